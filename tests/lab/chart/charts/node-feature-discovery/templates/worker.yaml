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
      containers:
        - {name: worker, image: registry.k8s.io/nfd/node-feature-discovery}
      volumes:
        - {name: sys, hostPath: {path: /sys}}
