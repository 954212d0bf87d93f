{{- with .Values.networkPolicy -}}
{{- if .enabled -}}
{{- /* Any tenant can give a pod any label, but only the API server sets the label with a namespace's name. */ -}}
{{- $names := prepend (.namespaces | default list) $.Release.Namespace | uniq -}}
{{- $byName := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" $names -}}
{{- $from := kindIs "slice" .from | ternary .from (list (dict "namespaceSelector" (dict "matchExpressions" (list $byName)))) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kleak.metadata" (list $ dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kleak.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with an empty `from` would admit everybody. */}}
  {{- with $from }}
  ingress:
    - ports:
        - port: metrics
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}
