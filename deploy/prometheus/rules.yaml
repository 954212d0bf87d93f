# Needs Prometheus 2.42 or later, for `keep_firing_for`. docs/alerts.md gives the design.
#
# An alert about a workload has the labels cluster, namespace and workload, and for a host process node and unit
# too. Whatever can change while it fires (pods, kinds, destinations, images) is in its annotations, since a new
# label would resolve it and fire another.
#
# An alert without a namespace of its own gets that of the agents. That is done with `label_replace`, because many
# versions of Prometheus forget how long an alert has been active at a restart if one of its labels is a template.
#
# Google's Prometheus never marks a series as stale. There, one sample is visible for five minutes, and for five more
# after each recording rule. So no alert relies on `for` alone to pass over a single sample.
groups:
  # One group, so that each alert sees what was recorded in the same evaluation.
  - name: kleak-workloads
    rules:
      # Each container's workload. What an agent had from the API server, which includes the image, wins over its guess.
      - record: container:kleak_workload:info
        expr: |
          topk by (cluster, namespace, pod, container) (1,
            max by (cluster, namespace, pod, container, workload, workload_kind, image) (
              last_over_time(kleak_workload_info{image!=""}[5m])
              or on (cluster, namespace, pod, container) last_over_time(kleak_workload_info[5m])
            )
          )

      # How many stranded sockets a workload has gained toward one destination in 20 minutes, beyond what its pods explain.
      # - Each process is compared with itself, so a pod that is added or replaced gains nothing.
      # - A healthy pod strands a few sockets as it warms up, so the first ten minutes of a series are left out.
      # - Healthy counts wander, and the sum of many wanders further. So each process is allowed a quarter of a socket.
      - record: workload:kleak_stranded_sockets:gain20m
        expr: |
          sum by (cluster, namespace, workload, destination) (
            (kleak_stranded_sockets - kleak_stranded_sockets offset 20m - 0.25 and kleak_stranded_sockets offset 30m)
            * on (cluster, namespace, pod, container) group_left (workload) container:kleak_workload:info
          ) >= 4

      # A leak gains in four such stretches in a row, whereas pools that grow at a peak gain in one or two. It then
      # counts as a leak until there has been no gain for 20 minutes.
      - record: workload:kleak_stranded_sockets:leaking
        expr: |
          workload:kleak_stranded_sockets:gain20m
          and last_over_time(workload:kleak_stranded_sockets:gain20m[2m] offset 20m)
          and last_over_time(workload:kleak_stranded_sockets:gain20m[2m] offset 40m)
          and last_over_time(workload:kleak_stranded_sockets:gain20m[2m] offset 60m)
          or (
            last_over_time(workload:kleak_stranded_sockets:gain20m[20m])
            and last_over_time(workload:kleak_stranded_sockets:leaking[5m])
          )

      # Findings, without the labels of the agent that reported them. A leak is held for five minutes, which carries
      # it over a missed scrape or an upgrade. `keep_firing_for` would do that too, but would also keep a warning
      # firing beside the one that replaces it. A symptom's value is the time at which it was last scraped.
      - record: process:kleak_finding:held
        expr: |
          max by (cluster, node, unit, namespace, pod, container, process, direction, destination, kind, class) (
            label_replace(
              label_replace(
                timestamp(kleak_finding) or last_over_time(kleak_finding{class="leak"}[5m]), "node", "", "pod", ".+"
              ),
              "namespace", "kleak", "namespace", ""
            )
          )

      # The same with a workload, which for a host process is its unit, or else its own name. The last part adds the
      # pods of workloads that leak only in sum, as leaks of kind `stranded`, so that they share the alerts below.
      - record: workload:kleak_finding:held
        expr: |
          process:kleak_finding:held
          * on (cluster, namespace, pod, container) group_left (workload, workload_kind, image) container:kleak_workload:info
          or ignoring (workload, workload_kind, image)
          label_replace(
            label_replace(
              label_replace(process:kleak_finding:held, "workload", "$1", "process", "(.+)"), "workload", "$1", "unit", "(.+)"
            ),
            "workload", "$1", "pod", "(.+)"
          )
          or on (cluster, namespace, pod, container, process, destination, class)
          label_replace(
            label_replace(
              group by (cluster, namespace, pod, container, process, direction, destination) (
                kleak_stranded_sockets and on (cluster, namespace, destination) workload:kleak_stranded_sockets:leaking
              )
              * on (cluster, namespace, pod, container) group_left (workload, workload_kind, image) container:kleak_workload:info
              and on (cluster, namespace, workload, destination) workload:kleak_stranded_sockets:leaking,
              "kind", "stranded", "", ""
            ),
            "class", "leak", "", ""
          )

      # The time left of leaks that are within half an hour of a limit, and of anything that is at one. A symptom
      # has a forecast too, but that of a server under a rising load is no reason to wake anyone.
      #
      # It must be so now, in the scrape before (which `idelta` gives), and a minute ago. That takes the place of `for`.
      - record: workload:kleak_finding_exhaustion_seconds:critical
        expr: |
          min by (cluster, node, unit, namespace, pod, container, process, direction, destination, kind, resource) (
            label_replace(
              label_replace(
                (
                  kleak_finding_exhaustion_seconds == 0
                  and idelta(kleak_finding_exhaustion_seconds[6m]) == 0
                  and last_over_time(kleak_finding_exhaustion_seconds[5m] offset 1m) == 0
                ) or (
                  kleak_finding_exhaustion_seconds < 1800
                  and kleak_finding_exhaustion_seconds - idelta(kleak_finding_exhaustion_seconds[6m]) < 1800
                  and last_over_time(kleak_finding_exhaustion_seconds[5m] offset 1m) < 1800
                  and ignoring (resource, class) kleak_finding{class="leak"}
                ),
                "node", "", "pod", ".+"
              ),
              "namespace", "kleak", "namespace", ""
            )
          )
          * on (cluster, node, unit, namespace, pod, container, process, direction, destination, kind) group_left (workload)
          topk by (cluster, node, unit, namespace, pod, container, process, direction, destination, kind) (1,
            workload:kleak_finding:held ^ 0
          )

      # The clients that a full server turns away.
      - record: workload:kleak_finding:turned_away
        expr: |
          group by (cluster, namespace, workload, node, unit, pod, destination) (
            workload:kleak_finding_exhaustion_seconds:critical{resource="server", kind="exhausted", direction="outbound"}
          )

      # Those of them whose destination is one server for the whole cluster: a Service, the API server, or an address
      # that a pod dials, unless it is loopback or link-local. A host's addresses may belong to a bridge of its own.
      - record: workload:kleak_finding:turned_away_by_shared
        expr: |
          workload:kleak_finding:turned_away{destination=~"apiserver|.+/.+"}
          or workload:kleak_finding:turned_away{
            pod!="", destination=~"[0-9[].+", destination!~"(127|0|169[.]254)[.].+|[[](::1?[]]|fe80:).+"
          }

      # The unused connections of each workload that leaks toward a full server. Without a leak a workload is a
      # bystander, even if it holds a few.
      - record: workload:kleak_stranded_sockets:at_full_server
        expr: |
          sum by (cluster, namespace, workload, workload_kind, node, unit, destination) (
            topk by (cluster, node, unit, namespace, pod, container, process, destination) (1,
              workload:kleak_finding:held{class="leak"} ^ 0 and on (cluster, destination) workload:kleak_finding:turned_away
            )
            * on (cluster, node, unit, namespace, pod, container, process, destination) group_left ()
            max by (cluster, node, unit, namespace, pod, container, process, destination) (
              label_replace(
                label_replace(
                  kleak_stranded_sockets and on (cluster, destination) workload:kleak_finding:turned_away,
                  "node", "", "pod", ".+"
                ),
                "namespace", "kleak", "namespace", ""
              )
              or workload:kleak_finding:held{class="leak"} * 0 and on (cluster, destination) workload:kleak_finding:turned_away
            )
          )

      # Drained pools that were scraped twice, a minute apart. A pool that a full server keeps empty is that server's victim.
      - record: workload:kleak_finding:drained
        expr: |
          workload:kleak_finding:held{kind="drained"}
          and on (cluster, unit, pod, container, process, destination) (
            kleak_finding{kind="drained"}
            and count_over_time(kleak_finding{kind="drained"}[6m]) > 1
            and last_over_time(kleak_finding{kind="drained"}[5m] offset 1m)
          )
          unless on (cluster, namespace, workload, node, unit, destination) workload:kleak_finding:turned_away

      # Symptoms that no other alert covers. A leak or a drained pool covers those of its own workload, and a full
      # server those of its clients. Each also covers the connections that pile up at the destination. Metrics do not
      # say what serves a Service, so that is taken to be the workload of its name.
      - record: workload:kleak_finding:symptom_alone
        expr: |
          workload:kleak_finding:held{class="symptom"}
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding:held{class="leak"}
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding:held{kind="drained"}
          unless on (cluster, namespace, workload, node, unit, destination) workload:kleak_finding:turned_away
          unless on (cluster, destination) workload:kleak_finding:turned_away_by_shared
          unless (
            workload:kleak_finding:held{direction="inbound", kind=~"abandoned|doubling|exhausted"}
            and on (cluster, namespace, workload)
            label_replace(
              label_replace(
                label_replace(
                  group by (cluster, destination) (
                    workload:kleak_finding:held{class="leak"} or workload:kleak_finding:turned_away_by_shared
                  ),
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
              workload:kleak_finding:held{class="leak", kind!~"goroutines|drained"}
            )
          )
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding:held{class="leak", kind="doubling"}
        for: 1m
        labels: *warning
        annotations:
          summary: >-
            {{ $labels.workload }} leaks
            {{ if printf "workload:kleak_finding:held{cluster=%q, namespace=%q, workload=%q, node=%q, unit=%q, class='leak', kind!~'threads|goroutines|drained'}"
            $labels.cluster $labels.namespace $labels.workload $labels.node $labels.unit | query
            }}connections or other descriptors{{ else }}threads{{ end }}
            {{ with $labels.node }}on {{ . }}{{ else }}in {{ $value }} pod{{ if gt $value 1.0 }}s{{ end }}{{ end }}.
          description: *findings
          runbook_url: docs/runbook.md#kleakconnectionleak

      - alert: KleakGoroutineLeak
        expr: |
          count by (cluster, namespace, workload, node, unit) (
            group by (cluster, namespace, workload, node, unit, pod) (workload:kleak_finding:held{kind="goroutines"})
          )
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding:held{class="leak", kind!~"goroutines|drained"}
        for: 1m
        labels: *warning
        annotations:
          summary: >-
            {{ $labels.workload }} leaks goroutines
            {{ with $labels.node }}on {{ . }}{{ else }}in {{ $value }} pod{{ if gt $value 1.0 }}s{{ end }}{{ end }}.
          description: *findings
          runbook_url: docs/runbook.md#kleakgoroutineleak

      # One alert for the server, however many clients it turns away. Where the destination is not one server for the
      # whole cluster, the alert is for the workload, or for the node in the case of host processes outside containers.
      - alert: KleakServerFull
        expr: |
          label_replace(
            label_replace(
              count by (cluster, destination) (workload:kleak_finding:turned_away_by_shared)
              or count by (cluster, destination, node) (
                workload:kleak_finding:turned_away{pod="", unit!~"(docker|libpod)-.+"}
                unless on (cluster, destination) workload:kleak_finding:turned_away_by_shared
              )
              or count by (cluster, destination, namespace, workload, node, unit) (
                (workload:kleak_finding:turned_away{pod!=""} or workload:kleak_finding:turned_away{unit=~"(docker|libpod)-.+"})
                unless on (cluster, destination) workload:kleak_finding:turned_away_by_shared
              ),
              "namespace", "$1", "destination", "(.+)/.+"
            ),
            "namespace", "kleak", "namespace", ""
          )
        keep_firing_for: 5m
        labels: &critical
          severity: critical
        annotations:
          summary: >-
            The server at {{ $labels.destination }} is full, and turns away {{ $value }} client{{ if gt $value 1.0 }}s{{ end }}
            {{- with $labels.workload }} of {{ . }}{{ end }}{{ with $labels.node }} on {{ . }}{{ end }}.
          # The victims are not named, or the first to notice would be taken for the cause.
          description: |-
            {{ $at := printf "cluster=%q, destination=%q" $labels.cluster $labels.destination -}}
            {{ with $labels.node }}{{ $at = printf "%s, node=%q, pod=''" $at . }}{{ end -}}
            {{ with $labels.workload }}{{ $at = printf "%s, namespace=%q, workload=%q" $at $labels.namespace . }}{{ end -}}
            {{ range printf "sort_desc(topk(5, workload:kleak_stranded_sockets:at_full_server{%s}))" $at | query -}}
              {{ with .Labels }}{{ if .node }}{{ .workload }} on {{ .node }}{{ else -}}
                {{ with .workload_kind }}{{ . }} {{ end }}{{ .namespace }}/{{ .workload }}{{ end }}{{ end }} leaks connections to it
                {{- if gt .Value 0.0 }}, and holds {{ .Value }} unused{{ end }}.
            {{ else -}}
              No client is known to leak, so their pools may be too big together.
            {{ range printf "sort_desc(topk(5, sum by (namespace, pod, node, process) (kleak_sockets{%s, state='established'} > 0)))" $at | query -}}
              {{ with .Labels }}{{ .process }} {{ if .pod }}in {{ .namespace }}/{{ .pod }}{{ else }}on {{ .node }}{{ end }}{{ end }} holds {{ .Value }}.
            {{ end }}{{ end }}
          runbook_url: docs/runbook.md#kleakserverfull

      - alert: KleakPoolDrained
        expr: |
          count by (cluster, namespace, workload, node, unit) (
            group by (cluster, namespace, workload, node, unit, pod) (workload:kleak_finding:drained)
          )
        keep_firing_for: 5m
        labels: *critical
        annotations:
          summary: >-
            {{ $labels.workload }} has a pool with no connection left to lend
            {{ with $labels.node }}on {{ . }}{{ else }}in {{ $value }} pod{{ if gt $value 1.0 }}s{{ end }}{{ end }}.
          description: *findings
          runbook_url: docs/runbook.md#kleakpooldrained

      # Requests that wait for a drained pool use up descriptors and threads, and the alert above names the cause.
      - alert: KleakDescriptorExhaustionNear
        expr: |
          min by (cluster, namespace, workload, node, unit) (workload:kleak_finding_exhaustion_seconds:critical{resource!="server"})
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding:drained
        keep_firing_for: 5m
        labels: *critical
        annotations:
          summary: >-
            {{ $near := printf "workload:kleak_finding_exhaustion_seconds:critical{resource!='server', cluster=%q, namespace=%q, workload=%q, node=%q, unit=%q}"
            $labels.cluster $labels.namespace $labels.workload $labels.node $labels.unit -}}
            {{ $labels.workload }} {{ if eq $value 0.0 }}has run{{ else }}will run{{ end }} out of
            {{ range printf "bottomk(1, %s)" $near | query }}{{ if eq .Labels.resource "ports" }}ports to
            {{ .Labels.destination }}{{ else if eq .Labels.resource "threads" }}threads{{ else }}descriptors{{ end }}{{ end -}}
            {{ if gt $value 0.0 }} in {{ $value | humanizeDuration }}{{ end -}}
            {{ with $labels.node }} on {{ . }}{{ else }}{{ range printf "count(group by (pod) (%s))" $near | query }}, with
            {{ .Value }} pod{{ if gt .Value 1.0 }}s{{ end }} at or near a limit{{ end }}{{ end }}.
          description: *findings
          runbook_url: docs/runbook.md#kleakdescriptorexhaustionnear

      # At the limit the alert above speaks. Here and below, a symptom counts for five minutes after its last scrape at most.
      - alert: KleakDescriptorsNearLimit
        expr: |
          count by (cluster, namespace, workload, node, unit) (
            group by (cluster, namespace, workload, node, unit, pod) (
              workload:kleak_finding:symptom_alone{kind="exhausted", direction=""} > time() - 300
            )
          )
          unless on (cluster, namespace, workload, node, unit) workload:kleak_finding_exhaustion_seconds:critical{resource!="server"}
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
          label_replace(
            count by (cluster, destination) (
              workload:kleak_finding:symptom_alone{kind="reset_storm", destination="apiserver"} > time() - 300
            )
            or
            sum by (cluster, destination) (
              rate(kleak_resets_received_total{destination="apiserver", outcome="refused"}[2m])
            ) >= 5,
            "namespace", "kleak", "namespace", ""
          )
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
            label_replace(
              count by (cluster, destination) (
                group by (cluster, destination, namespace, workload, node, pod) (
                  workload:kleak_finding:symptom_alone{destination=~"apiserver|.+/.+", kind!~"churn|exhausted"} > time() - 300
                  unless workload:kleak_finding:symptom_alone{kind="reset_storm", destination="apiserver"}
                )
              ),
              "namespace", "$1", "destination", "(.+)/.+"
            )
            or
            count by (cluster, namespace, workload, node, unit) (
              group by (cluster, namespace, workload, node, unit, pod) (
                workload:kleak_finding:symptom_alone{destination!~"apiserver|.+/.+"} > time() - 300
                or workload:kleak_finding:symptom_alone{kind=~"churn|exhausted"} > time() - 300
              )
            )
            unless on (cluster, namespace, workload, node, unit) workload:kleak_finding:held{kind="exhausted", direction=""},
            "namespace", "kleak", "namespace", ""
          )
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
          label_replace(
            label_replace(max by (cluster, node) (up{job=~".*kleak.*", node!=""}), "instance", "$1", "node", "(.+)") == 0
            or max by (cluster, instance) (up{job=~".*kleak.*", node=""}) == 0
            or (last_over_time(cluster:kleak_agents:count[6h]) unless cluster:kleak_agents:count),
            "namespace", "kleak", "namespace", ""
          )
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
          label_replace(
            label_replace(group by (cluster, node) (instance:kleak_blind:info{node!=""}), "instance", "$1", "node", "(.+)")
            or instance:kleak_blind:info{node=""},
            "namespace", "kleak", "namespace", ""
          )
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
          label_replace(
            label_replace(sum by (cluster, node, reason) (instance:kleak_dropped:rate5m{node!=""}), "instance", "$1", "node", "(.+)")
            or instance:kleak_dropped:rate5m{node=""},
            "namespace", "kleak", "namespace", ""
          )
        for: 15m
        keep_firing_for: 5m
        labels: *warning
        annotations:
          summary: A kleak agent keeps dropping data.
          description: The agent on {{ $labels.instance }} has been dropping data for 15 minutes ({{ $labels.reason }}).
          runbook_url: docs/runbook.md#kleakagentdroppingdata
