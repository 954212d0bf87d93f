{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kleak.metadata" (list . .Values.dashboard.labels) | nindent 2 }}
  {{- with .Values.dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  kleak.json: |
    {{- .Files.Get "files/dashboard.json" | required "the chart's files/dashboard.json is missing or empty" | nindent 4 }}
{{- end }}
