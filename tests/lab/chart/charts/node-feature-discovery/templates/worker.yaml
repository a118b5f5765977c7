apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-node-feature-discovery-worker
spec:
  selector:
    matchLabels: {role: worker}
  template:
    metadata:
      labels: {role: worker}
    spec:
      priorityClassName: system-node-critical
      tolerations: {{ toJson .Values.worker.tolerations }}
      affinity: {{ toJson .Values.worker.affinity }}
      nodeSelector: {{ toJson .Values.worker.nodeSelector }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - {name: worker, image: "{{ .Values.image.repository }}:v1"}
      volumes:
        - {name: sys, hostPath: {path: /sys}}
