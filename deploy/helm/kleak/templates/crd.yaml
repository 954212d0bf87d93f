{{- /* A template, because Helm installs what is in crds/ only with a first release, and never on an upgrade. */ -}}
{{- $install := .Values.crds.install -}}
{{- if $install -}}
{{- /* Helm refuses to take over a definition that another release has installed, even an uninstalled one. So leave that alone. */ -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "leakreports.kleak.dev" -}}
{{- $owner := dig "metadata" "annotations" dict . -}}
{{- $install = and (eq (get $owner "meta.helm.sh/release-name") $.Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) -}}
{{- end -}}
{{- end -}}
{{- if $install -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: leakreports.kleak.dev
  labels:
    {{- include "kleak.labels" . | nindent 4 }}
  annotations:
    # Deleting the definition would delete every report.
    helm.sh/resource-policy: keep
spec:
  group: kleak.dev
  scope: Namespaced
  names:
    kind: LeakReport
    listKind: LeakReportList
    singular: leakreport
    plural: leakreports
    shortNames: [leak]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .report.state}
        - {name: Finding, type: string, jsonPath: .report.finding.kind}
        - {name: Workload, type: string, jsonPath: .report.finding.workload}
        - {name: Destination, type: string, jsonPath: .report.finding.destination}
        - {name: Since, type: date, jsonPath: .report.finding.since}
        - {name: Muted, type: boolean, jsonPath: .report.finding.muted}
        - {name: Pod, type: string, jsonPath: .report.finding.pod, priority: 1}
        - {name: Process, type: string, jsonPath: .report.finding.process, priority: 1}
        - {name: Image, type: string, jsonPath: .report.finding.image, priority: 1}
        - {name: Node, type: string, jsonPath: .report.finding.node, priority: 1}
        - {name: Updated, type: date, jsonPath: .report.updated, priority: 1}
        - {name: Summary, type: string, jsonPath: .report.finding.summary, priority: 1}
      {{- if semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version }}
      selectableFields:
        - jsonPath: .report.state
        - jsonPath: .report.finding.workload
      {{- end }}
      schema:
        openAPIV3Schema:
          description: A leak that kleak has found in a pod, or a process of a pod that is at a limit.
          type: object
          required: [report]
          properties:
            report:
              {{- /* Generated from the struct in kleak-core/src/report/leak_report.rs, by its test. */}}
              {{- .Files.Get "files/report.schema.json" | required "the chart's files/report.schema.json is missing" | fromJson | toYaml | nindent 14 }}
{{- end }}
