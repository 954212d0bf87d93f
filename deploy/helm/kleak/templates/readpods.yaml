{{- $role := include "kleak.readPodsRole" . -}}
{{- $namespaces := .Values.agent.readPods | default list | uniq -}}
# For the workload, image and annotation of a pod that has a finding. `get` also shows a pod's `env`, and cannot be limited
# to one node, so nothing binds this role by default. `agent.readPods` does, or a team in its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $role }}
  labels:
    {{- include "kleak.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
{{- range has "*" $namespaces | ternary (list "*") $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ eq . "*" | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ quote $role }}
  {{- if ne . "*" }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "kleak.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "kleak.name" $ }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
