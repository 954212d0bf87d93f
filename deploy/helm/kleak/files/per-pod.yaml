# An alert for each process of each pod. These take the place of the alerts of the same names in rules.yaml, which
# the chart value `prometheusRule.perPod` does. Do not load them beside those.
groups:
  - name: kleak-pods
    rules:
      - alert: KleakConnectionsDoubling
        expr: |
          label_replace(
            max by (cluster, node, unit, namespace, pod, container, process, destination) (
              kleak_finding{class="leak", kind="doubling"}
            ) == 1,
            "namespace", "kleak", "namespace", ""
          )
        for: 1m
        keep_firing_for: 5m
        labels: &warning
          severity: warning
        annotations:
          summary: A process's connections keep doubling.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            holds connections to {{ $labels.destination }} whose number keeps doubling.
          runbook_url: docs/runbook.md#kleakconnectionsdoubling

      # Replicas that leak only in sum have no process to blame, so their alert stays with the workload.
      - alert: KleakConnectionLeak
        expr: |
          label_replace(
            max by (cluster, node, unit, namespace, pod, container, process, direction, destination, kind) (
              kleak_finding{class="leak", kind!~"doubling|goroutines|drained"}
            ) == 1
            or group by (cluster, namespace, workload, direction, destination, kind) (
              workload:kleak_finding:held{kind="stranded"}
              unless on (cluster, namespace, workload, destination) workload:kleak_finding:held{class="leak", kind!="stranded"}
            ),
            "namespace", "kleak", "namespace", ""
          )
        for: 1m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: A process is leaking {{ if $labels.direction }}connections{{ else if eq $labels.kind "threads" }}threads{{ else }}descriptors{{ end }}.
          description: >-
            {{ with $labels.workload }}{{ $labels.namespace }}/{{ . }}{{ else -}}
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}{{ end }}
            leaks {{ if $labels.direction }}{{ $labels.direction }} connections to {{ $labels.destination }} ({{ $labels.kind }}){{ else if eq $labels.kind "threads" }}threads{{ else }}descriptors{{ end }}.
          runbook_url: docs/runbook.md#kleakconnectionleak

      - alert: KleakGoroutineLeak
        expr: |
          label_replace(
            max by (cluster, node, unit, namespace, pod, container, process) (kleak_finding{kind="goroutines"}) == 1,
            "namespace", "kleak", "namespace", ""
          )
        for: 1m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: A Go process is leaking goroutines.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            piles up goroutines that are blocked in one place.
          runbook_url: docs/runbook.md#kleakgoroutineleak

      # As in rules.yaml, it must be so now, in the scrape before, and a minute ago.
      - alert: KleakDescriptorExhaustionNear
        expr: |
          label_replace(
            min by (cluster, node, unit, namespace, pod, container, process) (
              kleak_finding_exhaustion_seconds{resource!="server"} < 1800
              and (
                kleak_finding_exhaustion_seconds == 0
                and idelta(kleak_finding_exhaustion_seconds[6m]) == 0
                and last_over_time(kleak_finding_exhaustion_seconds[5m] offset 1m) == 0
                or kleak_finding_exhaustion_seconds - idelta(kleak_finding_exhaustion_seconds[6m]) < 1800
                and last_over_time(kleak_finding_exhaustion_seconds[5m] offset 1m) < 1800
                and ignoring (resource, class) kleak_finding{class="leak"}
              )
            ),
            "namespace", "kleak", "namespace", ""
          )
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: A process is running out of file descriptors, ports or threads.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            {{ if eq $value 0.0 }}has reached a limit{{ else }}will reach a limit in {{ $value | humanizeDuration }}{{ end }}.
          runbook_url: docs/runbook.md#kleakdescriptorexhaustionnear

      # At the limit, or leaking toward it, the alert above speaks.
      - alert: KleakDescriptorsNearLimit
        expr: |
          label_replace(
            max by (cluster, node, unit, namespace, pod, container, process) (kleak_finding{kind="exhausted", direction=""}) == 1
            unless on (cluster, node, unit, namespace, pod, container, process) (
              kleak_finding_exhaustion_seconds{resource!="server"} == 0
              or (kleak_finding_exhaustion_seconds{resource!="server"} < 1800 and ignoring (resource, class) kleak_finding{class="leak"})
            ),
            "namespace", "kleak", "namespace", ""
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
