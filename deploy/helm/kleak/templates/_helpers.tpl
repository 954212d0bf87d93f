{{- define "kleak.name" -}}
{{ contains "kleak" .Release.Name | ternary .Release.Name (printf "%s-kleak" .Release.Name) }}
{{- end }}

{{- define "kleak.selector" -}}
app.kubernetes.io/name: kleak
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kleak.labels" -}}
{{ include "kleak.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The name, namespace and labels of an object. Takes the root context and the object's extra labels. */}}
{{- define "kleak.metadata" -}}
{{- $root := first . -}}
name: {{ include "kleak.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "kleak.labels" $root | fromYaml) (last . | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* The state file, given `agent`. `helm upgrade --reuse-values` leaves a newer value undefined, so its default is here too. */}}
{{- define "kleak.state" -}}
{{ dig "state" "/var/lib/kleak/state" . }}
{{- end }}

{{/* The given affinity, less Fargate and virtual nodes: the agent tolerates their taints, and would stay pending there. */}}
{{- define "kleak.affinity" -}}
{{- $realNodes := list
      (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate"))
      (dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet")) }}
{{- $affinity := deepCopy (. | default dict) }}
{{- $nodes := $affinity.nodeAffinity | default dict }}
{{- /* A node need match only one term, so each term must leave them out. */}}
{{- $terms := ($nodes.requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms | default (list dict) }}
{{- range $terms }}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $realNodes) }}
{{- end }}
{{- $_ := set $nodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) }}
{{- set $affinity "nodeAffinity" $nodes | toYaml }}
{{- end }}

{{/* Settings are variables, not arguments, so that commands run through `kubectl exec` have them too. */}}
{{- define "kleak.settings" -}}
KLEAK_LISTEN: {{ .listen | quote }}
KLEAK_SOCKET: {{ .socket | quote }}
KLEAK_WINDOW: {{ .window | quote }}
KLEAK_INTERVAL: {{ .interval | quote }}
KLEAK_STALE_AFTER: {{ .staleAfter | quote }}
KLEAK_WATCH_TIMEOUT: {{ .watchTimeout | quote }}
KLEAK_IGNORE: {{ join ";" .ignore | quote }}
KLEAK_MAX_SERIES: {{ with .maxSeries }}{{ int . | quote }}{{ end }}
KLEAK_CGROUP: {{ if .cgroup }}/cgroup{{ end }}
KLEAK_APISERVER: {{ join "," .apiserver | quote }}
KLEAK_KUBECONFIG: {{ if .kubeconfigSecret }}/etc/kleak/kubeconfig{{ end }}
KLEAK_NO_SERVICE_NAMES: {{ not .serviceNames }}
KLEAK_NO_EVENTS: {{ not .events }}
KLEAK_NO_REPORTS: {{ not (dig "reports" true .) }}
KLEAK_STATE: {{ with include "kleak.state" . }}{{ printf "/state/%s" (base .) | quote }}{{ end }}
KLEAK_GOROUTINES: {{ .goroutines | default false }}
KLEAK_STACKS: {{ .stacks | default false }}
KLEAK_RECORD: {{ with .record }}{{ printf "/recordings/%s" (base .) | quote }}{{ end }}
KLEAK_LOG_LEVEL: {{ .logLevel | quote }}
{{- end }}
