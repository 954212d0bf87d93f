{{/* The groups in a file of rules, with this release's runbook and namespace. Takes the root context and the file. */}}
{{- define "kleak.ruleFile" -}}
{{- $root := first . -}}
{{ $root.Files.Get (last .)
  | required (printf "the chart's %s is missing or empty" (last .))
  | replace "docs/runbook.md" $root.Values.prometheusRule.runbookUrl
  | replace `"namespace", "kleak",` (printf `"namespace", %q,` $root.Release.Namespace) }}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
{{- $ruleLabels := .Values.prometheusRule.ruleLabels | default dict }}
{{- range list "alertname" "severity" "namespace" "workload" "node" "unit" "pod" "container" "process" "direction" "destination" "kind" "instance" "reason" }}
{{- if hasKey $ruleLabels . }}
{{- fail (printf "prometheusRule.ruleLabels cannot set %q: that label tells kleak's alerts apart" .) }}
{{- end }}
{{- end }}

{{- $replacements := dict }}
{{- if .Values.prometheusRule.perPod }}
{{- range (include "kleak.ruleFile" (list . "files/per-pod.yaml") | fromYaml).groups | first | dig "rules" list }}
{{- $_ := set $replacements .alert . }}
{{- end }}
{{- end }}

{{- $spec := include "kleak.ruleFile" (list . "files/rules.yaml") | fromYaml }}
{{- with $spec.Error }}{{ fail (printf "the rules do not parse with this prometheusRule.runbookUrl: %s" .) }}{{ end }}
{{- range $group := $spec.groups }}
{{- $rules := list }}
{{- range $group.rules }}
{{- $rule := get $replacements (.alert | default "") | default . }}
{{- if $rule.alert }}
{{- range $name, $value := $ruleLabels }}{{ $_ := set $rule.labels $name (toString $value) }}{{ end }}
{{- end }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- $_ := set $group "rules" $rules }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kleak.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
