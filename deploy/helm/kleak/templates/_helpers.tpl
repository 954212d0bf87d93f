{{- define "kleak.name" -}}
{{ contains "kleak" .Release.Name | ternary .Release.Name (printf "%s-kleak" .Release.Name) }}
{{- end }}

{{/* A name for this release that is unique in the cluster. */}}
{{- define "kleak.release" -}}
{{ .Release.Namespace }}_{{ .Release.Name }}
{{- end }}

{{- define "kleak.readPodsRole" -}}
{{ .Release.Namespace }}:{{ include "kleak.name" . }}:read-pods
{{- end }}

{{/* "true" if the release gets the admission policy, or else empty. `helm upgrade --reuse-values` from 0.1.0 leaves the value undefined, so its default is here too. */}}
{{- define "kleak.hasAdmissionPolicy" -}}
{{- if and (dig "enabled" true (.Values.admissionPolicy | default dict)) (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{- define "kleak.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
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

{{/* The fields of a pod that say where it runs, and how it gets its image. */}}
{{- define "kleak.placement" -}}
affinity:
  {{- include "kleak.affinity" .Values.affinity | nindent 2 }}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
{{- with $value }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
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
KLEAK_NO_REPORTS: {{ not .reports }}
KLEAK_STATE: {{ with .state }}{{ printf "/state/%s" (base .) | quote }}{{ end }}
KLEAK_GOROUTINES: {{ .goroutines | default false }}
KLEAK_STACKS: {{ .stacks | default false }}
KLEAK_RECORD: {{ with .record }}{{ printf "/recordings/%s" (base .) | quote }}{{ end }}
KLEAK_LOG_LEVEL: {{ .logLevel | quote }}
KLEAK_LOG_FORMAT: {{ .logFormat | quote }}
{{- end }}
