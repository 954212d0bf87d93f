# promtool test rules deploy/prometheus/rules.test.yaml
# What each alert says, and the alerts about the API server and the agents. `cargo xtask deploy --check` runs these,
# and the incidents of xtask/src/deploy/alerts/scenes.rs.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a warning about a leak names the workload, its image and its number of pods
    interval: 1m
    input_series:
      - series: kleak_finding{node="a", namespace="db", pod="prober-0", container="app", process="node", direction="outbound", destination="apiserver", kind="doubling", class="leak"}
        values: 1x5
      - series: kleak_finding{node="b", namespace="db", pod="prober-1", container="app", process="node", direction="outbound", destination="apiserver", kind="doubling", class="leak"}
        values: 1x5
      - series: kleak_workload_info{node="a", namespace="db", pod="prober-0", container="app", workload="prober", workload_kind="StatefulSet", image="prober:1.4"}
        values: 1x5
      - series: kleak_workload_info{node="b", namespace="db", pod="prober-1", container="app", workload="prober", workload_kind="StatefulSet", image="prober:1.4"}
        values: 1x5
      - series: kleak_finding{node="a", unit="kubelet.service", process="kubelet", direction="outbound", destination="10.0.0.9:80", kind="dead_fd", class="leak"}
        values: 1x5
      - series: kleak_finding{node="a", namespace="ops", pod="checker", container="app", process="checker", kind="goroutines", class="leak"}
        values: 1x5
    alert_rule_test:
      - alertname: KleakConnectionsDoubling
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: db, workload: prober}
            exp_annotations:
              summary: The connections of prober keep doubling in 2 pods.
              description: |
                2 pods of StatefulSet db/prober (prober:1.4): doubling to apiserver.
              runbook_url: docs/runbook.md#kleakconnectionsdoubling
      - alertname: KleakConnectionLeak
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: kleak, node: a, unit: kubelet.service, workload: kubelet.service}
            exp_annotations:
              summary: kubelet.service leaks connections or other descriptors on a.
              description: |
                kubelet.service on a: dead_fd to 10.0.0.9:80.
              runbook_url: docs/runbook.md#kleakconnectionleak
      - alertname: KleakGoroutineLeak
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, workload: checker}
            exp_annotations:
              summary: checker leaks goroutines in 1 pod.
              description: |
                1 pod of ops/checker: goroutines.
              runbook_url: docs/runbook.md#kleakgoroutineleak

  - name: an alert about a limit says which, and how soon
    interval: 1m
    input_series:
      - series: kleak_finding{node="a", process="full", kind="exhausted", class="symptom"}
        values: 1x15
      - series: kleak_finding_exhaustion_seconds{node="a", process="full", kind="exhausted", resource="fds"}
        values: 0x15
      - series: kleak_finding{node="a", namespace="shop", pod="dialler", direction="outbound", destination="db/pg:5432", kind="abandoned", class="leak"}
        values: 1x15
      - series: kleak_finding_exhaustion_seconds{node="a", namespace="shop", pod="dialler", direction="outbound", destination="db/pg:5432", kind="abandoned", resource="ports"}
        values: 60x15
      - series: kleak_finding_exhaustion_seconds{node="a", namespace="shop", pod="dialler", direction="outbound", destination="db/pg:5432", kind="abandoned", resource="fds"}
        values: 600x15
      - series: kleak_finding{node="a", namespace="db", pod="cache", kind="exhausted", class="symptom"}
        values: 1x15
    alert_rule_test:
      - alertname: KleakDescriptorExhaustionNear
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: kleak, node: a, workload: full}
            exp_annotations:
              summary: full has run out of descriptors on a.
              description: |
                full on a: exhausted.
              runbook_url: docs/runbook.md#kleakdescriptorexhaustionnear
          - exp_labels: {severity: critical, namespace: shop, workload: dialler}
            exp_annotations:
              summary: dialler will run out of ports to db/pg:5432 in 1m 0s, with 1 pod at or near a limit.
              description: |
                1 pod of shop/dialler: abandoned to db/pg:5432.
              runbook_url: docs/runbook.md#kleakdescriptorexhaustionnear
      - alertname: KleakDescriptorsNearLimit
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: db, workload: cache}
            exp_annotations:
              summary: cache stays near its descriptor limit in 1 pod.
              description: |
                1 pod of db/cache: exhausted.
              runbook_url: docs/runbook.md#kleakdescriptorsnearlimit

  - name: a full server names who leaks, and a drained pool where it leads
    interval: 1m
    input_series:
      - series: kleak_finding{node="a", namespace="shop", pod="victim", direction="outbound", destination="db/pg:5432", kind="exhausted", class="symptom"}
        values: 1x5
      - series: kleak_finding_exhaustion_seconds{node="a", namespace="shop", pod="victim", direction="outbound", destination="db/pg:5432", kind="exhausted", resource="server"}
        values: 0x5
      - series: kleak_finding{node="b", namespace="ads", pod="culprit", direction="outbound", destination="db/pg:5432", kind="close_wait", class="leak"}
        values: 1x5
      - series: kleak_finding{node="a", namespace="shop", pod="web", direction="outbound", destination="shop/api:80", kind="drained", class="leak"}
        values: 1x5
    alert_rule_test:
      - alertname: KleakServerFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: db, destination: "db/pg:5432"}
            exp_annotations:
              summary: The server at db/pg:5432 is full, and turns away 1 client.
              description: |
                ads/culprit leaks connections to it.
              runbook_url: docs/runbook.md#kleakserverfull
      - alertname: KleakPoolDrained
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, workload: web}
            exp_annotations:
              summary: web has a pool with no connection left to lend in 1 pod.
              description: |
                1 pod of shop/web: drained to shop/api:80.
              runbook_url: docs/runbook.md#kleakpooldrained

  - name: trouble at a Service lists its clients, and trouble at a server its port
    interval: 1m
    input_series:
      - series: kleak_finding{node="a", namespace="shop", pod="x", direction="outbound", destination="db/pg:5432", kind="reset_storm", class="symptom"}
        values: 1x20
      - series: kleak_finding{node="b", namespace="ads", pod="y", direction="outbound", destination="db/pg:5432", kind="unanswered", class="symptom"}
        values: 1x20
      - series: kleak_finding{node="a", namespace="shop", pod="web", direction="inbound", destination=":80", kind="accept_queue", class="symptom"}
        values: 1x20
    alert_rule_test:
      - alertname: KleakConnectionTrouble
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: db, destination: "db/pg:5432"}
            exp_annotations:
              summary: Connections to db/pg:5432 are in trouble for 2 clients.
              description: |
                1 pod of ads/y: unanswered to db/pg:5432.
                1 pod of shop/x: reset_storm to db/pg:5432.
              runbook_url: docs/runbook.md#kleakconnectiontrouble
          - exp_labels: {severity: warning, namespace: shop, workload: web}
            exp_annotations:
              summary: The connections of web are in trouble in 1 pod.
              description: |
                1 pod of shop/web: accept_queue on :80.
              runbook_url: docs/runbook.md#kleakconnectiontrouble

  - name: a reset storm toward the API server is one alert, however many clients have it
    interval: 1m
    input_series:
      - series: kleak_finding{node="a", pod="x", direction="outbound", destination="apiserver", kind="reset_storm", class="symptom"}
        values: 1x20
      - series: kleak_finding{node="b", pod="y", direction="outbound", destination="apiserver", kind="reset_storm", class="symptom"}
        values: 1x20
      - series: kleak_resets_received_total{node="a", pod="x", destination="apiserver", outcome="refused"}
        values: 0+600x20
    alert_rule_test:
      - {alertname: KleakConnectionTrouble, eval_time: 15m}
      - &storm
        alertname: KleakApiServerResetStorm
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: kleak, destination: apiserver}
            exp_annotations:
              summary: Connections to the API server keep being reset or refused.
              description: Clients of the API server have run into five or more resets a second for five minutes.
              runbook_url: docs/runbook.md#kleakapiserverresetstorm

  - name: slow retries of many clients add up to a storm
    interval: 1m
    input_series:
      - series: kleak_resets_received_total{node="a", pod="x", destination="apiserver", outcome="refused"}
        values: 0+180x20
      - series: kleak_resets_received_total{node="b", pod="y", destination="apiserver", outcome="refused"}
        values: 0+180x20
    alert_rule_test: [*storm]

  - name: TLS goodbyes and one restart of the API server are no storm
    interval: 1m
    input_series:
      - series: kleak_resets_received_total{pod="x", destination="apiserver", outcome="unnoticed"}
        values: 0+6000x20
      - series: kleak_resets_received_total{pod="x", destination="apiserver", outcome="refused"}
        values: 0x4 9000x16
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m}

  - name: an agent is down when it stays away, and all are when none is left
    interval: 1m
    input_series:
      - {series: 'up{job="kleak", instance="a"}', values: 0x15 stale}
      - {series: 'up{job="kleak", instance="restarted"}', values: 1x5 0x3 1x6 stale}
      - {series: 'up{job="node-exporter", instance="a"}', values: 0x35}
    alert_rule_test:
      - {alertname: KleakAgentDown, eval_time: 9m}
      - alertname: KleakAgentDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: kleak, instance: a}
            exp_annotations:
              summary: A kleak agent is down.
              description: The agent on a cannot be scraped, so leaks go unseen.
              runbook_url: docs/runbook.md#kleakagentdown
      - alertname: KleakAgentDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: kleak}
            exp_annotations:
              summary: A kleak agent is down.
              description: Every agent has gone, so leaks go unseen.
              runbook_url: docs/runbook.md#kleakagentdown

  - name: an agent is blind without censuses or a required probe, not without an optional one
    interval: 1m
    input_series:
      - {series: 'kleak_last_census_timestamp_seconds{instance="stuck"}', values: 0x20}
      - {series: 'kleak_probe_attached{instance="unhooked", probe="state"}', values: 0x20}
      - {series: 'kleak_last_census_timestamp_seconds{instance="sound"}', values: 0+60x20}
      - {series: 'kleak_probe_attached{instance="sound", probe="tcp_close"}', values: 0x20}
      - {series: 'kleak_probe_attached{instance="sound", probe="reset_time_wait"}', values: 0x20}
    alert_rule_test:
      - alertname: KleakAgentBlind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: kleak, instance: stuck}
            exp_annotations:
              summary: A kleak agent answers but does not see.
              description: The agent on stuck has stopped taking censuses, or lacks a probe that it needs.
              runbook_url: docs/runbook.md#kleakagentblind
          - exp_labels: {severity: warning, namespace: kleak, instance: unhooked}
            exp_annotations:
              summary: A kleak agent answers but does not see.
              description: The agent on unhooked has stopped taking censuses, or lacks a probe that it needs.
              runbook_url: docs/runbook.md#kleakagentblind

  - name: steady drops fire, and neither one burst nor a trickle of skipped probes does
    interval: 1m
    input_series:
      - {series: 'kleak_dropped_total{instance="full", reason="socket_map_full"}', values: 0+100x20}
      - {series: 'kleak_dropped_total{instance="once", reason="socket_map_full"}', values: 0 5000x19}
      - {series: 'kleak_dropped_total{instance="busy", reason="probe_busy"}', values: 0+5x20}
    alert_rule_test:
      - alertname: KleakAgentDroppingData
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: kleak, instance: full, reason: socket_map_full}
            exp_annotations:
              summary: A kleak agent keeps dropping data.
              description: The agent on full has been dropping data for 15 minutes (socket_map_full).
              runbook_url: docs/runbook.md#kleakagentdroppingdata

  - name: the alerts about a node's agent go on when its pod is replaced
    interval: 1m
    input_series:
      - {series: 'up{job="kleak", node="down", instance="10.0.0.1:9747"}', values: 0x19 stale}
      - {series: 'up{job="kleak", node="down", instance="10.0.0.2:9747"}', values: _x22 0x18}
      - {series: 'up{job="kleak", node="a", instance="10.0.1.1:9747"}', values: 1x40}
      - {series: 'kleak_probe_attached{node="a", instance="10.0.1.1:9747", probe="state"}', values: 0x23 stale}
      - {series: 'kleak_probe_attached{node="a", instance="10.0.1.2:9747", probe="state"}', values: _x22 0x18}
      - {series: 'kleak_dropped_total{node="a", instance="10.0.1.1:9747", reason="series"}', values: 0+9x19 stale}
      - {series: 'kleak_dropped_total{node="a", instance="10.0.1.2:9747", reason="series"}', values: _x24 0+9x16}
    promql_expr_test:
      - expr: sum by (alertname, namespace, node, instance) (count_over_time(ALERTS{alertstate="firing"}[1199s]))
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="KleakAgentDown", namespace="kleak", node="down", instance="down"}', value: 20}
          - {labels: '{alertname="KleakAgentBlind", namespace="kleak", node="a", instance="a"}', value: 20}
          - {labels: '{alertname="KleakAgentDroppingData", namespace="kleak", node="a", instance="a"}', value: 20}
