{{/*
The agent does not start with a bad selector, so one in `agent.ignore` must fail the install instead. These templates follow
selector.rs and unmatchable.rs in kleak-agent/src/findings. `cargo xtask deploy --check` holds both to the same verdicts.
*/}}

{{/* Takes `agent.ignore`. */}}
{{- define "kleak.checkSelectors" -}}
{{- $all := join ";" . }}
{{- if and $all (regexMatch `^[;\s]*$` $all) }}{{ fail "agent.ignore: it is empty" }}{{ end }}
{{- range regexSplit `[;\n]` $all -1 }}
  {{- with $selector := trim . }}
    {{- with include "kleak.selectorFaults" . | trim }}
      {{- fail (printf "agent.ignore: in %q, %s" $selector (splitList "\n" . | first)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What is wrong with one selector, a line for each fault. */}}
{{- define "kleak.selectorFaults" }}
{{- $fields := list "namespace" "workload" "pod" "container" "unit" "process" "direction" "destination" "kind" "class" }}
{{- $choices := dict
      "direction" (list "outbound" "inbound")
      "class" (list "leak" "symptom")
      "kind" (list "doubling" "abandoned" "close_wait" "dead_fd" "half_closed" "write_after_fin" "reset_storm" "stalled"
                   "unread" "accept_queue" "unanswered" "churn" "goroutines" "threads" "descriptors" "exhausted") }}
{{- $leaks := list "doubling" "abandoned" "close_wait" "dead_fd" "half_closed" "unread" "goroutines" "threads" "descriptors" }}

{{- /* Only a comma outside {a,b} ends a term. */}}
{{- $lines := "" }}
{{- $depth := 0 }}
{{- range splitList "" . }}
  {{- if eq . "{" }}{{ $depth = add1 $depth }}{{ else if eq . "}" }}{{ $depth = sub $depth 1 | max 0 }}{{ end }}
  {{- $lines = print $lines (and (eq . ",") (eq $depth 0) | ternary "\n" .) }}
{{- end }}

{{- $regexes := dict }}
{{- range splitList "\n" $lines }}
  {{- with $term := trim . }}
    {{- $halves := regexSplit "=" $term 2 }}
    {{- $name := first $halves | trim | lower }}
    {{- $value := last $halves | trimPrefix "=" | trim | trimAll `"'` }}
    {{- $text := regexReplaceAll `\s*,\s*` (trim $value) "," }}
    {{- if hasKey $choices $name }}{{ $text = lower $text | replace "-" "_" }}{{ end }}
    {{- /* The brackets of an IPv6 address are no character class. */}}
    {{- $glob := eq $name "destination" | ternary (regexReplaceAll `^\[([^\]]*)\]?` $text "${1}") $text }}
    {{- $regex := include "kleak.globToRegex" $glob }}
    {{- $isChoice := not (hasKey $choices $name) }}
    {{- range get $choices $name | default list }}{{ $isChoice = or $isChoice (regexMatch $regex .) }}{{ end }}
    {{- $secondField := regexFind (printf `(?i)\s(%s)\s*=` (join "|" $fields)) (last $halves) }}

    {{- if $secondField }}
a comma is missing before `{{ trimSuffix "=" $secondField | trim }}`; write FIELD=GLOB,FIELD=GLOB
    {{- else if eq (len $halves) 1 }}
`{{ $term }}` is not FIELD=GLOB
    {{- else if not (has $name $fields) }}
unknown field `{{ first $halves | trim }}`; the fields are {{ join ", " $fields }}
    {{- else if gt (regexFindAll `\{` $value -1 | len) 32 }}
the {{ $name }} has more than 32 braces
    {{- else if not (regexMatch (print $regex "|") "") }}
`{{ $value }}` is not a glob
    {{- else if not $isChoice }}
no {{ $name }} is called `{{ $value }}`; there are {{ get $choices $name | join ", " }}
    {{- else if hasKey $regexes $name }}
`{{ $name }}` is given twice; for either of two values write {{ $name }}={a,b}
    {{- else }}
      {{- with include "kleak.whyUnmatchable" (list $name $text) }}
`{{ $name }}={{ $text }}` can match nothing: {{ . }}
      {{- end }}
    {{- end }}
    {{- $_ := set $regexes $name $regex }}
  {{- end }}
{{- end }}

{{- $isConsistent := false }}
{{- range $kind := $choices.kind }}
  {{- range $direction := $choices.direction }}
    {{- $isVictim := and (eq $direction "inbound") (has $kind (list "doubling" "abandoned")) }}
    {{- $class := and (has $kind $leaks) (not $isVictim) | ternary "leak" "symptom" }}
    {{- $isConsistent = or $isConsistent (and
          (regexMatch (get $regexes "kind") $kind)
          (regexMatch (get $regexes "class") $class)
          (regexMatch (get $regexes "direction") $direction)) }}
  {{- end }}
{{- end }}
{{- if not $regexes }}
the selector is empty; write FIELD=GLOB, as in namespace=kube-system
{{- else if not $isConsistent }}
it can match nothing: no finding has that kind, class and direction together
{{- end }}
{{- end }}

{{/* Why no value of a field can match a glob, if none can. Takes the two. */}}
{{- define "kleak.whyUnmatchable" }}
{{- $field := first . }}
{{- $glob := last . }}
{{- if has $field (list "namespace" "container") }}
  {{- if include "kleak.shortestMatch" (list $glob `[a-z0-9-]`) | contains "!" -}}
    the name of a {{ $field }} has only lower-case letters, digits and `-`
  {{- end }}
{{- else if has $field (list "pod" "workload") }}
  {{- if include "kleak.shortestMatch" (list $glob `[a-z0-9.-]`) | contains "!" -}}
    the name of a {{ $field }} has only lower-case letters, digits, `-` and `.`
  {{- end }}
{{- else if eq $field "process" }}
  {{- /* Other names are written with escapes, which make them longer. */}}
  {{- if and (not (regexMatch `[[:^ascii:]\\]` $glob)) (gt (include "kleak.shortestMatch" (list $glob ".") | len) 15) -}}
    the kernel cuts the name of a process to 15 bytes
  {{- end }}
{{- else if eq $field "destination" }}
  {{- $port := regexFind `:[0-9]{1,5}$` $glob | trimPrefix ":" }}
  {{- $hasForm := or (regexMatch `^(|apiserver|kubelet|other|unknown)$|[*?[{\\]` $glob) (and $port (le (atoi $port) 65535)) }}
  {{- if or (not $hasForm) (include "kleak.shortestMatch" (list $glob `[a-z0-9./:[\]*-]`) | contains "!") -}}
    a destination is apiserver, kubelet, NAMESPACE/SERVICE:PORT, IP:PORT or :PORT
  {{- end }}
{{- end }}
{{- end }}
