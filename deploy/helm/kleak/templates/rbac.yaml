{{- $name := include "kleak.name" . -}}
{{- $shared := printf "%s:%s" .Release.Namespace $name -}}
{{- $reports := .Values.agent.reports -}}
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
  {{- if $reports }}
  # A report is owned by its node, whose uid it must give.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [kleak.dev]
    resources: [leakreports]
    verbs: [get, list, create, patch, delete]
  {{- end }}
  {{- if .Values.agent.events }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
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
{{- if $reports }}
---
# Whoever may view a namespace may read its reports. `edit` and `admin` include `view`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:view" $shared | quote }}
  labels:
    {{- include "kleak.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kleak.dev]
    resources: [leakreports]
    verbs: [get, list, watch]
{{- end }}
