# In a checkout this names no published image. Build one with `cargo xtask image` or deploy/Dockerfile, push it, and name it here.
image:
  repository: localhost/kleak
  # The chart's appVersion when empty. `TAG@sha256:DIGEST` pins the content.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The flags of `kleak agent`. An empty value leaves the agent's default.
agent:
  # "[::]:9747" where pods have IPv6 addresses first.
  listen: 0.0.0.0:9747
  # The control socket. The pod can write only to its folder, and to those of `state` and `record`.
  socket: /run/kleak/kleak.sock
  window: ""
  interval: ""
  staleAfter: ""
  watchTimeout: ""
  # Selectors of findings to mute, such as "namespace=kube-system,kind=dead_fd". A Job checks them before an install or upgrade.
  ignore: []
  maxSeries: null
  # Watch only this cgroup v2 folder of the node. It is then mounted read-only.
  cgroup: ""
  # The node's folder of links to container logs, whose names tell the agent each container's pod.
  containerLinks: /var/log/containers
  # More addresses of the API server, such as its load balancer, as HOST:PORT.
  apiserver: []
  # A Secret whose key `kubeconfig` is used in place of the service account.
  kubeconfigSecret: ""
  # Name destinations after Services. Off, the agent may read no Service but `default/kubernetes`.
  serviceNames: true
  # The namespaces whose pods the agents may read, for the image and the annotation kleak.dev/ignore. ["*"] is all.
  # The token of any node can then read the whole spec of those pods, with the passwords in their `env`.
  readPods: []
  # Post an Event on the pod of each finding.
  events: true
  # Keep a LeakReport for each leak, in its pod's namespace. With this and `events` off, the agent may write nothing.
  reports: true
  # A file of the node that carries findings and history over an upgrade or a crash. "" keeps none.
  # Each release has it in a folder of its own, here /var/lib/kleak/NAMESPACE_RELEASE/state.
  state: /var/lib/kleak/state
  # Count the goroutines of Go processes. Adds SYS_PTRACE, which exposes the memory of every process on the node.
  goroutines: false
  # Name the code behind a leak, in Go, Python, Java and Node. Adds SYS_PTRACE too.
  stacks: false
  # A file of the node to record each observation to, for `kleak replay`. Its folder is mounted, and made if need be.
  record: ""
  # error, warn, info or debug.
  logLevel: ""
  # text, or json for one object a line.
  logFormat: ""

# The definition of LeakReport. It is left alone if another release has installed it.
crds:
  install: true

# Lets each agent write only the reports and Events of its own node. Left out before Kubernetes 1.30, which cannot enforce it.
admissionPolicy:
  enabled: true

resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 128Mi

# Every node, the control plane included.
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
# Fargate and virtual nodes, where no DaemonSet can run, are left out whatever this says.
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# Where SELinux enforces: {type: spc_t}.
seLinuxOptions: {}
# CRI-O before 1.31 needs {type: Unconfined}, or a Localhost profile that allows bpf().
seccompProfile:
  type: RuntimeDefault
# More variables for the agent, as in a container. One replaces the chart's variable of the same name.
extraEnv: []
# As in a DaemonSet. When empty, an upgrade replaces a tenth of the agents at a time.
updateStrategy: {}

# For kube-prometheus-stack, give these two `labels: {release: NAME-OF-ITS-RELEASE}`.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # Steps after the chart's own, such as one that adds a `cluster` label.
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  labels: {}
  # Labels for every alert, such as the team to route it to.
  ruleLabels: {}
  # An alert for each leaking pod, in place of one for its workload.
  perPod: false
  # Where your people read docs/runbook.md.
  runbookUrl: docs/runbook.md

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

# The metrics name the pods and destinations of every namespace, so only your monitoring may reach them.
networkPolicy:
  enabled: true
  # These namespaces are admitted, and so is kleak's own. They are where Prometheus and its kin usually run.
  namespaces:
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
  # Peers as in a NetworkPolicy, to admit in place of all those namespaces. [] admits nobody.
  from: null
