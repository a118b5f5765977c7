apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata: {name: cluster-policy}
spec:
  {{- range $section := list "cdi" "mig" "hostPaths" "daemonsets" "toolkit" "devicePlugin" "gfd" "migManager" "dcgmExporter" }}
  {{ $section }}: {{ get $.Values $section | toJson }}
  {{- end }}
  {{- $driver := get .Values "driver" }}
  driver: {{ merge (dict "upgradePolicy" (dict "podDeletion" $driver.upgradePolicy.gpuPodDeletion)) $driver | toJson }}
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
      imagePullSecrets: [{{ range .Values.operator.imagePullSecrets }}{name: {{ . }}},{{ end }}]
      containers:
        - name: gpu-operator
          image: {{ .Values.operator.repository }}/gpu-operator:{{ .Chart.AppVersion }}
