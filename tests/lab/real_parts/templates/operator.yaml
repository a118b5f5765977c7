{{- /* There is no controller: the operands go straight to where node discovery would have led them. */}}
{{- $discovery := index .Values "node-feature-discovery" "worker" }}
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
{{- range $part := list "driver" "device-plugin" }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nvidia-{{ $part }}-daemonset
  labels: {app.kubernetes.io/managed-by: gpu-operator}
  # Real operands are no part of the release either. Helm would claim them by this label.
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
spec:
  selector:
    matchLabels: {app: nvidia-{{ $part }}-daemonset}
  template:
    metadata:
      labels: {app: nvidia-{{ $part }}-daemonset}
    spec:
      automountServiceAccountToken: false
      priorityClassName: {{ $.Values.daemonsets.priorityClassName }}
      tolerations: {{ toJson $.Values.daemonsets.tolerations }}
      affinity: {{ toJson $discovery.affinity }}
      {{- if eq $part "device-plugin" }}
      initContainers:
        - name: driver-validation
          image: lab.invalid/await-driver:1
          volumeMounts: [{name: driver, mountPath: /driver}]
      {{- end }}
      containers:
        - name: nvidia-{{ $part }}-ctr
          image: lab.invalid/{{ $part }}:1
          args: ["2"]
          volumeMounts:
            - {name: driver, mountPath: /driver}
            - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - {name: driver, hostPath: {path: /run/lab-driver, type: DirectoryOrCreate}}
        - {name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins}}
{{- end }}
