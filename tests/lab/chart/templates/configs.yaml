{{- if .Values.devicePlugin.config.create }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Values.devicePlugin.config.name }}}
data: {{ toJson .Values.devicePlugin.config.data }}
{{- end }}
---
{{- if .Values.migManager.config.create }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Values.migManager.config.name }}}
data: {{ toJson .Values.migManager.config.data }}
{{- end }}
