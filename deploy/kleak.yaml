# Rendered from deploy/helm/kleak by `cargo xtask deploy`. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: kleak
  labels:
    # No lesser level admits hostPID, a hostPath volume or the BPF capability.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: kleak/templates/networkpolicy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kleak
  namespace: "kleak"
  labels:
    app.kubernetes.io/instance: kleak
    app.kubernetes.io/name: kleak
    app.kubernetes.io/version: 0.2.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: kleak
      app.kubernetes.io/instance: "kleak"
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: metrics
      from:
        - namespaceSelector:
            matchExpressions:
            - key: kubernetes.io/metadata.name
              operator: In
              values:
              - kleak
              - monitoring
              - prometheus
              - kube-prometheus-stack
              - observability
              - cattle-monitoring-system
              - openshift-monitoring
              - openshift-user-workload-monitoring
              - gmp-system
              - gke-gmp-system
              - kube-system

---
# Source: kleak/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kleak
  namespace: "kleak"
  labels:
    app.kubernetes.io/instance: kleak
    app.kubernetes.io/name: kleak
    app.kubernetes.io/version: 0.2.0
---
# Source: kleak/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: leakreports.kleak.dev
  labels:
    app.kubernetes.io/name: kleak
    app.kubernetes.io/instance: "kleak"
    app.kubernetes.io/version: "0.2.0"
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
      selectableFields:
        - jsonPath: .report.state
        - jsonPath: .report.finding.workload
      schema:
        openAPIV3Schema:
          description: A leak that kleak has found in a pod, or a process of a pod that is at a limit.
          type: object
          required: [report]
          properties:
            report:
              description: Written by the agent of the pod's node, and deleted a day after the finding
                has cleared.
              properties:
                expires:
                  description: An open report is written again before this time. Past it, no agent
                    keeps the report up, and its state is unknown.
                  format: date-time
                  nullable: true
                  type: string
                explanation:
                  description: What `kleak explain --output json` prints about this finding.
                  nullable: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                finding:
                  description: As in `kleak findings --output json`.
                  properties:
                    workload:
                      description: What controls the pod, such as a Deployment.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                formatVersion:
                  description: Rises only when a key goes or changes its meaning.
                  format: int32
                  minimum: 1
                  type: integer
                state:
                  enum:
                  - Open
                  - Cleared
                  type: string
                text:
                  description: What `kleak explain` prints about this finding.
                  type: string
                updated:
                  description: When it was last written. Ages in the text and in the explanation
                    count from then.
                  format: date-time
                  type: string
              required:
              - formatVersion
              - state
              - updated
              - finding
              type: object
              x-kubernetes-map-type: atomic
              x-kubernetes-preserve-unknown-fields: true

---
# Source: kleak/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "kleak:kleak"
  labels:
    app.kubernetes.io/name: kleak
    app.kubernetes.io/instance: "kleak"
    app.kubernetes.io/version: "0.2.0"
rules:
  # The API server's own addresses.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  # A report is owned by its node, whose uid it must give.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [kleak.dev]
    resources: [leakreports]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
# Source: kleak/templates/rbac.yaml
# Whoever may view a namespace may read its reports. `edit` and `admin` include `view`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "kleak:kleak:view"
  labels:
    app.kubernetes.io/name: kleak
    app.kubernetes.io/instance: "kleak"
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kleak.dev]
    resources: [leakreports]
    verbs: [get, list, watch]

---
# Source: kleak/templates/readpods.yaml
# For the workload, image and annotation of a pod that has a finding. `get` also shows a pod's `env`, and cannot be limited
# to one node, so nothing binds this role by default. `agent.readPods` does, or a team in its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "kleak:kleak:read-pods"
  labels:
    app.kubernetes.io/name: kleak
    app.kubernetes.io/instance: "kleak"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]

---
# Source: kleak/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "kleak:kleak"
  labels:
    app.kubernetes.io/name: kleak
    app.kubernetes.io/instance: "kleak"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "kleak:kleak"
subjects:
  - kind: ServiceAccount
    name: kleak
    namespace: "kleak"
---
# Source: kleak/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kleak
  namespace: "kleak"
  labels:
    app.kubernetes.io/instance: kleak
    app.kubernetes.io/name: kleak
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kleak
      app.kubernetes.io/instance: "kleak"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: kleak
        app.kubernetes.io/name: kleak
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: kleak
      # The census sees only the processes of its own pid namespace.
      hostPID: true
      # The links of a Service named kleak would look like settings.
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      containers:
        - name: kleak
          image: "localhost/kleak:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [agent]
          env:
            - name: KLEAK_NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: KLEAK_LISTEN
              value: "0.0.0.0:9747"
            - name: KLEAK_RELEASE
              value: "kleak_kleak"
            - name: KLEAK_SOCKET
              value: "/run/kleak/kleak.sock"
            - name: KLEAK_STATE
              value: "/state/state"
          ports:
            - name: metrics
              containerPort: 9747
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          # A restart loses the probes' counts and may lose history, so a busy node gets three minutes of patience.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Kubernetes gives added capabilities to no other user.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            # Only the links are here. The logs that they point to stay out of reach.
            - name: container-links
              mountPath: /var/log/containers
              readOnly: true
            - name: control-socket
              mountPath: "/run/kleak"
            - name: state
              mountPath: /state
      volumes:
        - name: container-links
          hostPath:
            path: "/var/log/containers"
            type: Directory
        - name: control-socket
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
        # Each release has its own folder, so two on one node share no file.
        - name: state
          hostPath:
            path: "/var/lib/kleak/kleak_kleak"
            type: DirectoryOrCreate

---
# Source: kleak/templates/admissionpolicy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "kleak.kleak"
  labels:
    app.kubernetes.io/name: kleak
    app.kubernetes.io/instance: "kleak"
    app.kubernetes.io/version: "0.2.0"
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
      expression: request.userInfo.username == 'system:serviceaccount:kleak:kleak'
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
# Source: kleak/templates/admissionpolicy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "kleak.kleak"
  labels:
    app.kubernetes.io/name: kleak
    app.kubernetes.io/instance: "kleak"
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: "kleak.kleak"
  validationActions: [Deny]
