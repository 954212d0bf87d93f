{{/*
The agent does not start with a bad selector, so one in `agent.ignore` must fail the install instead. These templates
follow kleak-agent/src/findings/selector.rs, and `cargo xtask deploy --check` holds the two to the same verdicts.
*/}}

{{/* Takes `agent.ignore`. */}}
{{- define "kleak.checkSelectors" -}}
{{- $all := join ";" . }}
{{- if and $all (regexMatch `^[;\s]*$` $all) }}{{ fail "agent.ignore: it is empty" }}{{ end }}
{{- range regexSplit `[;\n]` $all -1 }}
  {{- with $selector := trim . }}
    {{- with include "kleak.selectorFault" . | trim }}
      {{- fail (printf "agent.ignore: in %q, %s" $selector (splitList "\n" . | first)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What is wrong with one selector, a line for each fault. */}}
{{- define "kleak.selectorFault" }}
{{- $fields := list "namespace" "pod" "container" "unit" "process" "direction" "destination" "kind" "class" }}
{{- $choices := dict
      "direction" (list "outbound" "inbound")
      "class" (list "leak" "symptom")
      "kind" (list "doubling" "abandoned" "close_wait" "dead_fd" "half_closed" "write_after_fin" "reset_storm" "stalled"
                   "unread" "accept_queue" "unanswered" "churn" "goroutines" "descriptors" "exhausted") }}

{{- /* Only a comma outside {a,b} ends a term. */}}
{{- $lines := "" }}
{{- $depth := 0 }}
{{- range splitList "" . }}
  {{- if eq . "{" }}{{ $depth = add1 $depth }}{{ else if eq . "}" }}{{ $depth = sub $depth 1 | max 0 }}{{ end }}
  {{- $lines = print $lines (and (eq . ",") (eq $depth 0) | ternary "\n" .) }}
{{- end }}

{{- $seen := dict }}
{{- range splitList "\n" $lines }}
  {{- with $term := trim . }}
    {{- $halves := regexSplit "=" $term 2 }}
    {{- $name := first $halves | trim | lower }}
    {{- $value := last $halves | trimPrefix "=" | trim | trimAll `"'` }}
    {{- $glob := regexReplaceAll `\s*,\s*` (trim $value) "," }}
    {{- if hasKey $choices $name }}{{ $glob = lower $glob | replace "-" "_" }}{{ end }}
    {{- /* The brackets of an IPv6 address are no character class. */}}
    {{- if eq $name "destination" }}{{ $glob = regexReplaceAll `^\[([^\]]*)\]?` $glob "${1}" }}{{ end }}
    {{- $regex := include "kleak.globToRegex" $glob }}
    {{- $matched := not (hasKey $choices $name) }}
    {{- range get $choices $name | default list }}{{ $matched = or $matched (regexMatch $regex .) }}{{ end }}

    {{- if eq (len $halves) 1 }}
`{{ $term }}` is not FIELD=GLOB
    {{- else if not (has $name $fields) }}
unknown field `{{ first $halves | trim }}`; the fields are {{ join ", " $fields }}
    {{- else if not (regexMatch (print $regex "|") "") }}
`{{ $value }}` is not a glob
    {{- else if not $matched }}
no {{ $name }} is called `{{ $value }}`; there are {{ get $choices $name | join ", " }}
    {{- else if hasKey $seen $name }}
`{{ $name }}` is given twice; for either of two values write {{ $name }}={a,b}
    {{- end }}
    {{- $_ := set $seen $name true }}
  {{- end }}
{{- end }}
{{- if not $seen }}
the selector is empty; write FIELD=GLOB, as in namespace=kube-system
{{- end }}
{{- end }}

{{/* A malformed glob gives a malformed expression, which `regexMatch` takes to match nothing. */}}
{{- define "kleak.globToRegex" -}}
{{- $regex := "" }}
{{- $depth := 0 }}
{{- range regexFindAll `\\.|\[[!^]?(?:\[:[a-z]+:\]|.)(?:\[:[a-z]+:\]|[^\]])*\]|.` . -1 }}
  {{- $piece := trimPrefix `\` . | regexQuoteMeta }}
  {{- if or (has . (list "[" `\`)) (and (eq . "}") (eq $depth 0)) }}{{ $piece = `\8` }}
  {{- else if hasPrefix "[" . }}{{ $piece = regexReplaceAll `^\[!` (replace `\` `\\` .) "[^" }}
  {{- else if eq . "*" }}{{ $piece = ".*" }}
  {{- else if eq . "?" }}{{ $piece = "." }}
  {{- else if eq . "{" }}{{ $piece = "(" }}{{ $depth = add1 $depth }}
  {{- else if eq . "}" }}{{ $piece = ")" }}{{ $depth = sub $depth 1 }}
  {{- else if and (eq . ",") (gt $depth 0) }}{{ $piece = "|" }}
  {{- end }}
  {{- $regex = print $regex $piece }}
{{- end -}}
^{{ $regex }}$
{{- end }}
