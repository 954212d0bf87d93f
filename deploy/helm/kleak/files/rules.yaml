# Needs Prometheus 2.42 or later, for `keep_firing_for`. docs/alerts.md gives the design.
#
# An alert about a workload has the labels cluster, namespace and workload, and for a host process node and unit
# too. Whatever can change while it fires (pods, kinds, destinations, images) is in its annotations, since a new
# label would resolve it and fire another. One without a namespace of its own gets that of the agents.
groups:
  # One group, so that each alert sees what was recorded in the same evaluation.
  - name: kleak-workloads
    rules:
      # Findings, without the labels of the agent that reported them. A leak is held for five minutes, which carries
      # it over a missed scrape or an upgrade. `keep_firing_for` would do that too, but would also keep a warning
      # firing beside the one that replaces it.
      - record: process:kleak_finding:held
        expr: |
          max by (cluster, node, unit, namespace, pod, container, process, direction, destination, kind, class) (
            label_replace(last_over_time(kleak_finding{class="leak"}[5m]) or kleak_finding, "node", "", "pod", ".+")
          ) == 1

      # The same, with a workload. The first of these that exists is its name:
      # - what the agent says, and rather what it had from the API server (which includes the image) than its guess;
      # - the pod's name, less the suffixes that Kubernetes's controllers add;
      # - a host process's unit, or else its own name.
      - record: workload:kleak_finding:held
        expr: |
          process:kleak_finding:held{pod!=""}
          * on (cluster, namespace, pod, container) group_left (workload, workload_kind, image)
          topk by (cluster, namespace, pod, container) (1,
            last_over_time(kleak_workload_info{image!=""}[5m])
            or on (cluster, namespace, pod, container) last_over_time(kleak_workload_info[5m])
          )
          or ignoring (workload, workload_kind, image)
          label_replace(
            process:kleak_finding:held{pod!=""}, "workload", "$1$2$3", "pod",
            "(.+?)(?:-[bcdf4-9]{6,10}|-[0-9]{8,})?-[bcdfghjklmnpqrstvwxz24-9]{5}|(.+)-[0-9]+|(.+)"
          )
          or label_replace(process:kleak_finding:held{pod="", unit!=""}, "workload", "$1", "unit", "(.+)")
          or label_replace(process:kleak_finding:held{pod="", unit=""}, "workload", "$1", "process", "(.+)")

      # The time left of leaks that are within half an hour of a limit, and of anything that is at one. A symptom
      # has a forecast too, but that of a server under a rising load is no reason to wake anyone.
      - record: workload:kleak_finding_exhaustion_seconds:critical
        expr: |
          min by (cluster, node, unit, namespace, pod, container, process, direction, destination, kind, resource) (
            label_replace(
              kleak_finding_exhaustion_seconds == 0
              or (kleak_finding_exhaustion_seconds < 1800 and ignoring (resource, class) kleak_finding{class="leak"}),
              "node", "", "pod", ".+"
            )
          )
          * on (cluster, node, unit, namespace, pod, container, process, direction, destination, kind) group_left (workload)
          topk by (cluster, node, unit, namespace, pod, container, process, direction, destination, kind) (1,
            workload:kleak_finding:held
          )

      # Symptoms that no leak's warning covers. It covers those of its own workload, and the connections that pile up
      # at its destination. Metrics do not say what serves a Service, so that is taken to be the workload of its name.
      - record: workload:kleak_finding:symptom_alone
        expr: |
          workload:kleak_finding:held{class="symptom"}
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding:held{class="leak"}
          unless (
            workload:kleak_finding:held{direction="inbound", kind=~"abandoned|doubling"}
            and on (cluster, namespace, workload)
            label_replace(
              label_replace(
                label_replace(
                  group by (cluster, destination) (workload:kleak_finding:held{class="leak"}),
                  "destination", "kube-system/kube-apiserver:", "destination", "apiserver"
                ),
                "namespace", "$1", "destination", "(.+)/.+"
              ),
              "workload", "$1", "destination", ".+/(.+):.*"
            )
          )

      # A workload gets only the first of the next three warnings that applies. Their description lists all of its
      # findings. The agent has waited for its evidence already: `for` lets the API server correct a guessed name.
      - alert: KleakConnectionsDoubling
        expr: |
          count by (cluster, namespace, workload, node, unit) (
            group by (cluster, namespace, workload, node, unit, pod) (
              workload:kleak_finding:held{class="leak", kind="doubling"}
            )
          )
        for: 1m
        labels: &warning
          severity: warning
          namespace: &namespace '{{ or $labels.namespace "kleak" }}'
        annotations:
          summary: >-
            The connections of {{ $labels.workload }} keep doubling
            {{ with $labels.node }}on {{ . }}{{ else }}in {{ $value }} pod{{ if gt $value 1.0 }}s{{ end }}{{ end }}.
          # One line for each image, kind and destination, with leaks first.
          description: &findings |-
            {{ $of := printf "namespace=%q, workload=%q, node=%q, unit=%q" $labels.namespace $labels.workload $labels.node $labels.unit -}}
            {{ with $labels.destination }}{{ $of = printf "class='symptom', destination=%q" . }}{{ end -}}
            {{ $by := "namespace, workload, workload_kind, image, node, class, kind, direction, destination" -}}
            {{ $rows := printf "count by (%s) (group by (%s, pod) (workload:kleak_finding:held{cluster=%q, %s}))" $by $by $labels.cluster $of
              | query | sortByLabel "destination" | sortByLabel "image" | sortByLabel "kind" | sortByLabel "node"
              | sortByLabel "workload" | sortByLabel "namespace" | sortByLabel "class" -}}
            {{ range $index, $row := $rows }}{{ if lt $index 10 }}{{ with .Labels -}}
              {{ if .node }}{{ .workload }} on {{ .node }}{{ else -}}
                {{ $row.Value }} pod{{ if gt $row.Value 1.0 }}s{{ end }} of {{ with .workload_kind }}{{ . }} {{ end -}}
                {{ .namespace }}/{{ .workload }}{{ with .image }} ({{ . }}){{ end -}}
              {{ end }}: {{ .kind }}{{ if .destination }} {{ if eq .direction "inbound" }}on{{ else }}to{{ end }} {{ .destination }}{{ end }}.
            {{ end }}{{ else if eq $index 10 }}These are 10 of {{ len $rows }} lines.
            {{ end }}{{ end }}
          runbook_url: docs/runbook.md#kleakconnectionsdoubling

      - alert: KleakConnectionLeak
        expr: |
          count by (cluster, namespace, workload, node, unit) (
            group by (cluster, namespace, workload, node, unit, pod) (
              workload:kleak_finding:held{class="leak", kind!="goroutines"}
            )
          )
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding:held{class="leak", kind="doubling"}
        for: 1m
        labels: *warning
        annotations:
          summary: >-
            {{ $labels.workload }} leaks connections or other descriptors
            {{ with $labels.node }}on {{ . }}{{ else }}in {{ $value }} pod{{ if gt $value 1.0 }}s{{ end }}{{ end }}.
          description: *findings
          runbook_url: docs/runbook.md#kleakconnectionleak

      - alert: KleakGoroutineLeak
        expr: |
          count by (cluster, namespace, workload, node, unit) (
            group by (cluster, namespace, workload, node, unit, pod) (workload:kleak_finding:held{kind="goroutines"})
          )
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding:held{class="leak", kind!="goroutines"}
        for: 1m
        labels: *warning
        annotations:
          summary: >-
            {{ $labels.workload }} leaks goroutines
            {{ with $labels.node }}on {{ . }}{{ else }}in {{ $value }} pod{{ if gt $value 1.0 }}s{{ end }}{{ end }}.
          description: *findings
          runbook_url: docs/runbook.md#kleakgoroutineleak

      # Forecasts and symptoms are not held as leaks are, or one that was seen once would outlast `for`.
      - alert: KleakDescriptorExhaustionNear
        expr: min by (cluster, namespace, workload, node, unit) (workload:kleak_finding_exhaustion_seconds:critical)
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
          namespace: *namespace
        annotations:
          summary: >-
            {{ $near := printf "workload:kleak_finding_exhaustion_seconds:critical{cluster=%q, namespace=%q, workload=%q, node=%q, unit=%q}"
            $labels.cluster $labels.namespace $labels.workload $labels.node $labels.unit -}}
            {{ $labels.workload }} {{ if eq $value 0.0 }}has run{{ else }}will run{{ end }} out of
            {{ range printf "bottomk(1, %s)" $near | query }}{{ if eq .Labels.resource "ports" }}ports to
            {{ .Labels.destination }}{{ else }}descriptors{{ end }}{{ end -}}
            {{ if gt $value 0.0 }} in {{ $value | humanizeDuration }}{{ end -}}
            {{ with $labels.node }} on {{ . }}{{ else }}{{ range printf "count(group by (pod) (%s))" $near | query }}, with
            {{ .Value }} pod{{ if gt .Value 1.0 }}s{{ end }} at or near a limit{{ end }}{{ end }}.
          description: *findings
          runbook_url: docs/runbook.md#kleakdescriptorexhaustionnear

      # At the limit the alert above speaks.
      - alert: KleakDescriptorsNearLimit
        expr: |
          count by (cluster, namespace, workload, node, unit) (
            group by (cluster, namespace, workload, node, unit, pod) (
              workload:kleak_finding:symptom_alone{kind="exhausted", direction=""}
            )
          )
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding_exhaustion_seconds:critical
        for: 10m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: >-
            {{ $labels.workload }} stays near its descriptor limit
            {{ with $labels.node }}on {{ . }}{{ else }}in {{ $value }} pod{{ if gt $value 1.0 }}s{{ end }}{{ end }}.
          description: *findings
          runbook_url: docs/runbook.md#kleakdescriptorsnearlimit

      # The second half sees an outage whose clients each retry too slowly for a finding of their own.
      - alert: KleakApiServerResetStorm
        expr: |
          count by (cluster, destination) (workload:kleak_finding:symptom_alone{kind="reset_storm", destination="apiserver"})
          or
          sum by (cluster, destination) (
            rate(kleak_resets_received_total{destination="apiserver", outcome="refused"}[2m])
          ) >= 5
        for: 5m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: Connections to the API server keep being reset or refused.
          description: Clients of the API server have run into five or more resets a second for five minutes.
          runbook_url: docs/runbook.md#kleakapiserverresetstorm

      # A Service or the API server gets one alert, however many clients suffer. Any other destination, such as
      # `:8080`, `127.0.0.1:6379` or `*`, is another server in each workload, so there the workload gets the alert, as
      # it does for churn and full ports, which are its own doing. The warning above covers what a full process suffers.
      - alert: KleakConnectionTrouble
        expr: |
          label_replace(
            count by (cluster, destination) (
              group by (cluster, destination, namespace, workload, node, pod) (
                workload:kleak_finding:symptom_alone{destination=~"apiserver|.+/.+", kind!~"churn|exhausted"}
                unless workload:kleak_finding:symptom_alone{kind="reset_storm", destination="apiserver"}
              )
            ),
            "namespace", "$1", "destination", "(.+)/.+"
          )
          or
          count by (cluster, namespace, workload, node, unit) (
            group by (cluster, namespace, workload, node, unit, pod) (
              workload:kleak_finding:symptom_alone{destination!~"apiserver|.+/.+"}
              or workload:kleak_finding:symptom_alone{kind=~"churn|exhausted"}
            )
          )
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding:held{kind="exhausted", direction=""}
        for: 10m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: >-
            {{ with $labels.destination }}Connections to {{ . }} are in trouble for {{ $value }} client{{ if gt $value 1.0 }}s{{ end }}.
            {{- else }}The connections of {{ $labels.workload }} are in trouble
            {{ with $labels.node }}on {{ . }}{{ else }}in {{ $value }} pod{{ if gt $value 1.0 }}s{{ end }}{{ end }}.{{ end }}
          description: *findings
          runbook_url: docs/runbook.md#kleakconnectiontrouble

  # `instance` may be the address of the agent's pod, which an upgrade changes, so these put the node's name there.
  - name: kleak-agents
    rules:
      # Six hours of this one series cost far less to read than those of every agent.
      - record: cluster:kleak_agents:count
        expr: count by (cluster) (up{job=~".*kleak.*"})

      # A deleted DaemonSet leaves no target to be down, hence the second half.
      - alert: KleakAgentDown
        expr: |
          label_replace(max by (cluster, node) (up{job=~".*kleak.*", node!=""}), "instance", "$1", "node", "(.+)") == 0
          or max by (cluster, instance) (up{job=~".*kleak.*", node=""}) == 0
          or (last_over_time(cluster:kleak_agents:count[6h]) unless cluster:kleak_agents:count)
        for: 10m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: A kleak agent is down.
          description: >-
            {{ with $labels.instance }}The agent on {{ . }} cannot be scraped{{ else }}Every agent has gone{{ end }},
            so leaks go unseen.
          runbook_url: docs/runbook.md#kleakagentdown

      # The two probes left out here are optional: many kernels refuse them, and no finding needs them.
      - record: instance:kleak_blind:info
        expr: |
          group by (cluster, node, instance) (
            time() - kleak_last_census_timestamp_seconds > 600
            or kleak_probe_attached{probe!~"tcp_close|reset_time_wait"} == 0
          )

      - alert: KleakAgentBlind
        expr: |
          label_replace(group by (cluster, node) (instance:kleak_blind:info{node!=""}), "instance", "$1", "node", "(.+)")
          or instance:kleak_blind:info{node=""}
        for: 5m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: A kleak agent answers but does not see.
          description: The agent on {{ $labels.instance }} has stopped taking censuses, or lacks a probe that it needs.
          runbook_url: docs/runbook.md#kleakagentblind

      # A busy node skips a probe now and then, and the next census makes up for it.
      - record: instance:kleak_dropped:rate5m
        expr: |
          sum by (cluster, node, instance, reason) (
            rate(kleak_dropped_total{reason!="probe_busy"}[5m]) > 0
            or rate(kleak_dropped_total{reason="probe_busy"}[5m]) > 10
          )

      - alert: KleakAgentDroppingData
        expr: |
          label_replace(sum by (cluster, node, reason) (instance:kleak_dropped:rate5m{node!=""}), "instance", "$1", "node", "(.+)")
          or instance:kleak_dropped:rate5m{node=""}
        for: 15m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: A kleak agent keeps dropping data.
          description: The agent on {{ $labels.instance }} has been dropping data for 15 minutes ({{ $labels.reason }}).
          runbook_url: docs/runbook.md#kleakagentdroppingdata
