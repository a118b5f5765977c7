# The lab chart's one template on real nodes, where only loaded images can run.
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata: {name: cluster-policy}
spec: {{ pick .Values "hostPaths" "daemonsets" "driver" "toolkit" "devicePlugin" | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-operator
  labels: {app.kubernetes.io/component: gpu-operator}
spec:
  selector:
    matchLabels: {app: gpu-operator}
  template:
    metadata:
      labels: {app: gpu-operator, app.kubernetes.io/component: gpu-operator}
    spec:
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      containers: [{name: gpu-operator, image: "gke.gcr.io/pause:3.8"}]
