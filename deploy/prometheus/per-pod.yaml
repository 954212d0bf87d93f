# An alert for each process of each pod. These take the place of the alerts of the same names in rules.yaml, which
# the chart value `prometheusRule.perPod` does. Do not load them beside those.
groups:
  - name: kleak-pods
    rules:
      - alert: KleakConnectionsDoubling
        expr: |
          max by (cluster, node, unit, namespace, pod, container, process, destination) (
            kleak_finding{class="leak", kind="doubling"}
          ) == 1
        for: 1m
        keep_firing_for: 5m
        labels: &warning
          severity: warning
          namespace: &namespace '{{ or $labels.namespace "kleak" }}'
        annotations:
          summary: A process's connections keep doubling.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            holds connections to {{ $labels.destination }} whose number keeps doubling.
          runbook_url: docs/runbook.md#kleakconnectionsdoubling

      - alert: KleakConnectionLeak
        expr: |
          max by (cluster, node, unit, namespace, pod, container, process, direction, destination, kind) (
            kleak_finding{class="leak", kind!~"doubling|goroutines"}
          ) == 1
        for: 1m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: A process is leaking {{ if $labels.direction }}connections{{ else }}descriptors{{ end }}.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            leaks {{ if $labels.direction }}{{ $labels.direction }} connections to {{ $labels.destination }} ({{ $labels.kind }}){{ else }}descriptors{{ end }}.
          runbook_url: docs/runbook.md#kleakconnectionleak

      - alert: KleakGoroutineLeak
        expr: max by (cluster, node, unit, namespace, pod, container, process) (kleak_finding{kind="goroutines"}) == 1
        for: 1m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: A Go process is leaking goroutines.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            piles up goroutines that are blocked in one place.
          runbook_url: docs/runbook.md#kleakgoroutineleak

      - alert: KleakDescriptorExhaustionNear
        expr: |
          min by (cluster, node, unit, namespace, pod, container, process) (
            kleak_finding_exhaustion_seconds == 0
            or (kleak_finding_exhaustion_seconds < 1800 and ignoring (resource, class) kleak_finding{class="leak"})
          )
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
          namespace: *namespace
        annotations:
          summary: A process is running out of file descriptors or ports.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            {{ if eq $value 0.0 }}has reached a limit{{ else }}will reach a limit in {{ $value | humanizeDuration }}{{ end }}.
          runbook_url: docs/runbook.md#kleakdescriptorexhaustionnear

      # At the limit, or leaking toward it, the alert above speaks.
      - alert: KleakDescriptorsNearLimit
        expr: |
          max by (cluster, node, unit, namespace, pod, container, process) (kleak_finding{kind="exhausted", direction=""}) == 1
          unless on (cluster, node, unit, namespace, pod, container, process) (
            kleak_finding_exhaustion_seconds == 0
            or (kleak_finding_exhaustion_seconds < 1800 and ignoring (resource, class) kleak_finding{class="leak"})
          )
        for: 10m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: A process stays near its descriptor limit.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            has had few descriptors to spare for ten minutes.
          runbook_url: docs/runbook.md#kleakdescriptorsnearlimit
