{{- /* A template, because Helm installs what is in crds/ only with a first release, and never on an upgrade. */ -}}
{{- $install := dig "install" true (.Values.crds | default dict) -}}
{{- if $install -}}
{{- /* Helm refuses to take over the one of another release, which an uninstall leaves behind too. */ -}}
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
        - {name: Pod, type: string, jsonPath: .report.finding.pod, priority: 1}
        - {name: Process, type: string, jsonPath: .report.finding.process, priority: 1}
        - {name: Image, type: string, jsonPath: .report.finding.image, priority: 1}
        - {name: Node, type: string, jsonPath: .report.finding.node, priority: 1}
        - {name: Updated, type: date, jsonPath: .report.updated, priority: 1}
        - {name: Summary, type: string, jsonPath: .report.finding.summary}
      schema:
        openAPIV3Schema:
          description: A leak that kleak has found in a pod, or a process of a pod that is at a limit.
          type: object
          required: [report]
          properties:
            report:
              description: Written by the agent of the pod's node, and deleted a day after the finding has cleared.
              type: object
              required: [formatVersion, state, updated, finding]
              # A later agent may write more keys than this definition knows.
              x-kubernetes-preserve-unknown-fields: true
              # Else the server would list every key of the evidence a second time, in managedFields.
              x-kubernetes-map-type: atomic
              properties:
                formatVersion:
                  description: Rises only when a key goes or changes its meaning.
                  type: integer
                  minimum: 1
                state:
                  type: string
                  enum: [Open, Cleared]
                updated:
                  description: When it was last written. Ages in the text and in the explanation count from then.
                  type: string
                  format: date-time
                finding:
                  description: As in `kleak findings --output json`.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                text:
                  description: What `kleak explain` prints about this finding.
                  type: string
                explanation:
                  description: What `kleak explain --output json` prints about this finding.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
{{- end }}
