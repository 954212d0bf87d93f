{{- /*
RBAC gives the agents of all nodes the same rights. This policy narrows each one's writes to its own node, which the API
server reads from the pod's token. Both the policy's API and the node's name in tokens came with Kubernetes 1.30.
*/ -}}
{{- if include "kleak.hasAdmissionPolicy" . -}}
{{- $name := printf "%s.%s" .Release.Namespace (include "kleak.name" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "kleak.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kleak.dev]
        apiVersions: ["*"]
        resources: [leakreports]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [events]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: written-by-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "kleak.name" . }}'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    # The object before and after the write. One of the two is null when it is created or deleted.
    - name: versions
      expression: "[dyn(oldObject), dyn(object)].filter(it, it != null)"
  validations:
    - expression: variables.node != ''
      reason: Forbidden
      message: a kleak agent may write only with the token of its pod, which names its node
    # A label holds 63 characters, so that of a longer name has its first 54 and a checksum.
    - expression: >-
        request.resource.resource != 'leakreports' || variables.versions.all(it,
          it.report.finding.?node.orValue('') == variables.node &&
          it.metadata.?ownerReferences.orValue([]).map(owner, owner.kind + '/' + owner.name) == ['Node/' + variables.node] &&
          (size(variables.node) <= 63
            ? it.metadata.?labels[?'kleak.dev/node'].orValue('') == variables.node
            : it.metadata.?labels[?'kleak.dev/node'].orValue('').startsWith(variables.node.substring(0, 54))))
      reason: Forbidden
      message: a kleak agent may write only the LeakReports of its own node
    - expression: >-
        request.resource.resource != 'events' || variables.versions.all(it,
          it.?source.?component.orValue('') == 'kleak' && it.?reportingComponent.orValue('') == 'kleak' &&
          it.?source.?host.orValue('') == variables.node && it.?reportingInstance.orValue('') == variables.node &&
          (it.involvedObject.?kind.orValue('') == 'Pod' ||
            it.involvedObject.?kind.orValue('') == 'Node' && it.involvedObject.?name.orValue('') == variables.node))
      reason: Forbidden
      message: a kleak agent may write only the Events of its own node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "kleak.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
