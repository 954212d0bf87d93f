{{- $name := include "kleak.name" . -}}
{{- $shared := printf "%s:%s" .Release.Namespace $name -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kleak.metadata" (list . dict) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $shared }}
  labels:
    {{- include "kleak.labels" . | nindent 4 }}
rules:
  # The API server's own addresses.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    {{- if not .Values.agent.serviceNames }}
    resourceNames: [kubernetes]
    {{- end }}
    verbs: [list, watch]
  {{- if .Values.agent.events }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $shared }}
  labels:
    {{- include "kleak.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $shared }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ quote .Release.Namespace }}
