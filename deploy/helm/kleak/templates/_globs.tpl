{{/* The globs of selectors, for _selectors.tpl. */}}

{{/* Finds one piece of a glob: an escaped character, a class, or any other character. */}}
{{- define "kleak.globPiece" -}}
\\.|\[[!^]?.[^\]]*\]|.
{{- end }}

{{/* A malformed glob gives a malformed expression, which `regexMatch` takes to match nothing. */}}
{{- define "kleak.globToRegex" -}}
{{- $malformed := `\8` }}
{{- $regex := "" }}
{{- $depth := 0 }}
{{- range regexFindAll (include "kleak.globPiece" .) . -1 }}
  {{- $piece := trimPrefix `\` . | regexQuoteMeta }}
  {{- if or (has . (list "[" `\`)) (and (eq . "}") (eq $depth 0)) }}{{ $piece = $malformed }}
  {{- else if hasPrefix "[" . }}{{ $piece = regexReplaceAll `^\[!` (replace `\` `\\` . | replace "[" `\[` | trimPrefix `\`) "[^" }}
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

{{/*
Takes a well-formed glob, and a class of the characters that a name may have. Gives an x for each character of the
shortest such name that matches, and among them a ! if none does.
*/}}
{{- define "kleak.shortestMatch" -}}
{{- $allowed := last . }}
{{- $shape := "" }}
{{- range regexFindAll (include "kleak.globPiece" .) (first .) -1 }}
  {{- if has . (list "{" "," "}") }}{{ $shape = print $shape . }}
  {{- else if ne . "*" }}
    {{- $shape = print $shape (or (eq . "?") (hasPrefix "[" .) (trimPrefix `\` . | regexMatch $allowed) | ternary "x" "!") }}
  {{- end }}
{{- end }}
{{- /* Each round replaces an innermost {a,b} with its best alternative. */}}
{{- range regexFindAll `\{` $shape -1 }}
  {{- with $braces := regexFind `\{[^{}]*\}` $shape }}
    {{- $best := "!" }}
    {{- range trimAll "{}" $braces | splitList "," }}
      {{- if and (not (contains "!" .)) (or (eq $best "!") (lt (len .) (len $best))) }}{{ $best = . }}{{ end }}
    {{- end }}
    {{- $shape = replace $braces $best $shape }}
  {{- end }}
{{- end }}
{{- $shape }}
{{- end }}
