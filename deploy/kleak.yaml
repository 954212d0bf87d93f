# Rendered from deploy/helm/kleak by `cargo xtask deploy`. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: kleak
  labels:
    # No lesser level admits hostPID, a hostPath volume or the BPF capability.
    pod-security.kubernetes.io/enforce: privileged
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
  # The workload, image and annotation of a pod that has a finding. The agent can list none.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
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
