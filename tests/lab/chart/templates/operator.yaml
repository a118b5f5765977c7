apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata: {name: cluster-policy}
spec:
  {{- range $section := list "cdi" "hostPaths" "daemonsets" "driver" "toolkit" "devicePlugin" "gfd" "dcgmExporter" }}
  {{ $section }}: {{ get $.Values $section | toJson }}
  {{- end }}
  validator: {{ merge (dict "version" .Chart.AppVersion) (get .Values "validator") | toJson }}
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
      priorityClassName: system-node-critical
      tolerations: {{ toJson .Values.operator.tolerations }}
      containers:
        - name: gpu-operator
          image: {{ .Values.operator.repository }}/gpu-operator:{{ .Chart.AppVersion }}
