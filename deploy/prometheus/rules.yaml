groups:
  - name: kleak-workloads
    rules:
      # Needs nothing but the gauge, so it holds across restarts of the agent.
      #
      # Each block asks whether the count was over 1.75 times what it had been D earlier, at 20 of the last 21
      # points D/8 apart. That spans 2.4 D. A step keeps the ratio up for D, steady growth from nothing for 2.3 D,
      # and a sawtooth until its next fall. A block needs 3.5 D to fire and sees any period up to D, so values of
      # D that are 1.6 times apart report every period from 5 minutes to an hour before the sixth doubling.
      - alert: KleakConnectionsDoubling
        expr: |
          sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"}) >= 64
          and (
            count_over_time((
              sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"})
              > 1.75 * sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"} offset 400s)
            )[1050s:50s]) >= 20
            or count_over_time((
              sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"})
              > 1.75 * sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"} offset 640s)
            )[1680s:80s]) >= 20
            or count_over_time((
              sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"})
              > 1.75 * sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"} offset 1000s)
            )[2625s:125s]) >= 20
            or count_over_time((
              sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"})
              > 1.75 * sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"} offset 1600s)
            )[4200s:200s]) >= 20
            or count_over_time((
              sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"})
              > 1.75 * sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"} offset 2560s)
            )[6720s:320s]) >= 20
            or count_over_time((
              sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"})
              > 1.75 * sum by (cluster, node, namespace, pod, container, process, destination) (kleak_sockets{direction="outbound"} offset 4000s)
            )[10500s:500s]) >= 20
          )
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A process's connections keep doubling.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            holds {{ $value }} connections to {{ $labels.destination }}, and their number keeps doubling.
          runbook_url: docs/runbook.md#kleakconnectionsdoubling

      # The agent has waited for its evidence already, so findings need only a short `for`.
      - alert: KleakConnectionLeak
        expr: |
          max by (cluster, node, namespace, pod, container, process, direction, destination, kind) (
            kleak_finding{class="leak", kind!="goroutines"}
          ) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A process is leaking {{ if $labels.direction }}connections{{ else }}descriptors{{ end }}.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            leaks {{ if $labels.direction }}{{ $labels.direction }} connections to {{ $labels.destination }} ({{ $labels.kind }}){{ else }}descriptors{{ end }}.
          runbook_url: docs/runbook.md#kleakconnectionleak

      - alert: KleakGoroutineLeak
        expr: max by (cluster, node, namespace, pod, container, process) (kleak_finding{kind="goroutines"}) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A Go process is leaking goroutines.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            piles up goroutines that are blocked in one place.
          runbook_url: docs/runbook.md#kleakgoroutineleak

      # Only the alert about ports has a destination. A process that runs out of both gets one alert.
      - alert: KleakDescriptorExhaustionNear
        expr: |
          min by (cluster, node, namespace, pod, container, process) (
            kleak_finding_exhaustion_seconds{resource="fds"}
          ) < 1800
          or on (cluster, node, namespace, pod, container, process)
          min by (cluster, node, namespace, pod, container, process, destination) (
            kleak_finding_exhaustion_seconds{resource="ports"}
          ) < 1800
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A process is running out of {{ if $labels.destination }}ports{{ else }}file descriptors{{ end }}.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            {{ if eq $value 0.0 }}has reached{{ else }}will reach{{ end }}
            {{ with $labels.destination }}the end of its ports to {{ . }}{{ else }}its descriptor limit{{ end -}}
            {{ if gt $value 0.0 }} in {{ $value | humanizeDuration }}{{ end }}.
          runbook_url: docs/runbook.md#kleakdescriptorexhaustionnear

      # At the limit, or heading for it, the alert above speaks.
      - alert: KleakDescriptorsNearLimit
        expr: |
          max by (cluster, node, namespace, pod, container, process) (kleak_finding{kind="exhausted", direction=""}) == 1
          unless on (cluster, node, namespace, pod, container, process)
          kleak_finding_exhaustion_seconds{resource="fds"} < 1800
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A process stays near its descriptor limit.
          description: >-
            {{ $labels.process }} {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.node }}{{ end }}
            has had few descriptors to spare for ten minutes.
          runbook_url: docs/runbook.md#kleakdescriptorsnearlimit

      # The second half sees an outage whose clients each retry too slowly for a finding of their own.
      - alert: KleakApiServerResetStorm
        expr: |
          count by (cluster, destination) (kleak_finding{kind="reset_storm", destination="apiserver"} == 1)
          or
          sum by (cluster, destination) (
            rate(kleak_resets_received_total{destination="apiserver", outcome="refused"}[2m])
          ) >= 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Connections to the API server keep being reset or refused.
          description: Clients of the API server have run into five or more resets a second for five minutes.
          runbook_url: docs/runbook.md#kleakapiserverresetstorm

      # One alert for a destination, however many clients suffer. A listening port means little by itself, so
      # servers are told apart by namespace and container.
      - alert: KleakConnectionTrouble
        expr: |
          count by (cluster, destination) (
            kleak_finding{class="symptom", direction="outbound"} == 1
            unless kleak_finding{kind="reset_storm", destination="apiserver"}
          )
          or
          count by (cluster, namespace, container, destination) (
            kleak_finding{class="symptom", direction="inbound"} == 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Connections to one destination are in trouble.
          description: >-
            Open symptoms on connections to
            {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.container }}{{ $labels.destination }}: {{ $value }}.
          runbook_url: docs/runbook.md#kleakconnectiontrouble

  - name: kleak-agents
    rules:
      # A deleted DaemonSet leaves no target to be down, hence the second half.
      - alert: KleakAgentDown
        expr: |
          max by (cluster, instance) (up{job=~".*kleak.*"}) == 0
          or (
            count by (cluster) (last_over_time(up{job=~".*kleak.*"}[6h]))
            unless count by (cluster) (up{job=~".*kleak.*"})
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A kleak agent is down.
          description: >-
            {{ with $labels.instance }}The agent on {{ . }} cannot be scraped{{ else }}Every agent has gone{{ end }},
            so leaks go unseen.
          runbook_url: docs/runbook.md#kleakagentdown

      # The two probes left out here are optional: many kernels refuse them, and no finding needs them.
      - alert: KleakAgentBlind
        expr: |
          max by (cluster, instance) (time() - kleak_last_census_timestamp_seconds) > 600
          or
          min by (cluster, instance) (kleak_probe_attached{probe!~"tcp_close|reset_time_wait"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A kleak agent answers but does not see.
          description: The agent on {{ $labels.instance }} has stopped taking censuses, or lacks a probe that it needs.
          runbook_url: docs/runbook.md#kleakagentblind

      # A busy node skips a probe now and then, and the next census makes up for it.
      - alert: KleakAgentDroppingData
        expr: |
          sum by (cluster, instance, reason) (
            rate(kleak_dropped_total{reason!="probe_busy"}[5m]) > 0
            or rate(kleak_dropped_total{reason="probe_busy"}[5m]) > 10
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A kleak agent keeps dropping data.
          description: The agent on {{ $labels.instance }} has been dropping data for 15 minutes ({{ $labels.reason }}).
          runbook_url: docs/runbook.md#kleakagentdroppingdata
