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
    app.kubernetes.io/version: 0.1.0
---
# Source: kleak/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "kleak:kleak"
  labels:
    app.kubernetes.io/name: kleak
    app.kubernetes.io/instance: "kleak"
    app.kubernetes.io/version: "0.1.0"
rules:
  # The API server's own addresses.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Source: kleak/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "kleak:kleak"
  labels:
    app.kubernetes.io/name: kleak
    app.kubernetes.io/instance: "kleak"
    app.kubernetes.io/version: "0.1.0"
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
    app.kubernetes.io/version: 0.1.0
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
        app.kubernetes.io/version: 0.1.0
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
          image: "localhost/kleak:0.1.0"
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
