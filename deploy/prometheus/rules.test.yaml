# promtool test rules deploy/prometheus/rules.test.yaml
# `cargo xtask deploy --check` runs these, and tries KleakConnectionsDoubling on many more curves.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: doubling fires over all states together, and spares a server whose clients double
    interval: 5m
    input_series:
      - series: kleak_sockets{node="a", namespace="db", pod="prober-0", container="app", process="node", direction="outbound", destination="apiserver", state="established"}
        values: 1 2 4 8 16 32 32 64
      - series: kleak_sockets{node="a", namespace="db", pod="prober-0", container="app", process="node", direction="outbound", destination="apiserver", state="close_wait"}
        values: 0 0 0 0 0 0 32 64
      - series: kleak_sockets{node="a", namespace="db", pod="server", direction="inbound", destination=":80", state="established"}
        values: 1 2 4 8 16 32 64 128
    alert_rule_test:
      - {alertname: KleakConnectionsDoubling, eval_time: 25m}
      - alertname: KleakConnectionsDoubling
        eval_time: 34m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, namespace: db, pod: prober-0, container: app, process: node, destination: apiserver}
            exp_annotations:
              summary: A process's connections keep doubling.
              description: node in db/prober-0 holds 64 connections to apiserver, and their number keeps doubling.
              runbook_url: docs/runbook.md#kleakconnectionsdoubling

  - name: each kind of leak has one alert, which ends with its finding
    interval: 1m
    input_series:
      - series: kleak_finding{node="a", process="kubelet", direction="outbound", destination="10.0.0.9:80", kind="dead_fd", class="leak"}
        values: 1x5 stale
      - series: kleak_finding{node="a", namespace="ops", pod="checker", container="app", process="checker", kind="goroutines", class="leak"}
        values: 1x5 stale
      - series: kleak_finding{node="a", process="curl", direction="outbound", destination="10.0.0.9:80", kind="churn", class="symptom"}
        values: 1x10
    alert_rule_test:
      - alertname: KleakConnectionLeak
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, process: kubelet, direction: outbound, destination: "10.0.0.9:80", kind: dead_fd}
            exp_annotations:
              summary: A process is leaking connections.
              description: kubelet on a leaks outbound connections to 10.0.0.9:80 (dead_fd).
              runbook_url: docs/runbook.md#kleakconnectionleak
      - alertname: KleakGoroutineLeak
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, namespace: ops, pod: checker, container: app, process: checker}
            exp_annotations:
              summary: A Go process is leaking goroutines.
              description: checker in ops/checker piles up goroutines that are blocked in one place.
              runbook_url: docs/runbook.md#kleakgoroutineleak
      - {alertname: KleakConnectionLeak, eval_time: 7m}
      - {alertname: KleakGoroutineLeak, eval_time: 7m}

  - name: exhaustion is critical within half an hour, and no sooner
    interval: 1m
    input_series:
      - series: kleak_finding_exhaustion_seconds{node="a", namespace="db", pod="prober-0", process="node", kind="doubling", resource="fds"}
        values: 2400-60x30
    alert_rule_test:
      - {alertname: KleakDescriptorExhaustionNear, eval_time: 10m}
      - alertname: KleakDescriptorExhaustionNear
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, node: a, namespace: db, pod: prober-0, process: node}
            exp_annotations:
              summary: A process is running out of file descriptors.
              description: node in db/prober-0 will reach its descriptor limit in 25m 0s.
              runbook_url: docs/runbook.md#kleakdescriptorexhaustionnear

  - name: a leak of other descriptors has no destination to name
    interval: 1m
    input_series:
      - series: kleak_finding{node="a", process="statsd", kind="descriptors", class="leak"}
        values: 1x5
    alert_rule_test:
      - alertname: KleakConnectionLeak
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, process: statsd, kind: descriptors}
            exp_annotations:
              summary: A process is leaking descriptors.
              description: statsd on a leaks descriptors.
              runbook_url: docs/runbook.md#kleakconnectionleak

  - name: a limit that is reached is critical, once for each process, and one that is only near is a warning
    interval: 1m
    input_series:
      - series: kleak_finding_exhaustion_seconds{node="a", process="both", kind="exhausted", resource="fds"}
        values: 0x15
      - series: kleak_finding_exhaustion_seconds{node="a", process="both", kind="abandoned", destination="db:5432", resource="ports"}
        values: 60x15
      - series: kleak_finding_exhaustion_seconds{node="a", process="dialler", kind="abandoned", destination="db:5432", resource="ports"}
        values: 60x15
      - series: kleak_finding{node="a", process="both", kind="exhausted", class="symptom"}
        values: 1x15
      - series: kleak_finding{node="a", process="cache", kind="exhausted", class="symptom"}
        values: 1x15
    alert_rule_test:
      - alertname: KleakDescriptorExhaustionNear
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, node: a, process: both}
            exp_annotations:
              summary: A process is running out of file descriptors.
              description: both on a has reached its descriptor limit.
              runbook_url: docs/runbook.md#kleakdescriptorexhaustionnear
          - exp_labels: {severity: critical, node: a, process: dialler, destination: "db:5432"}
            exp_annotations:
              summary: A process is running out of ports.
              description: dialler on a will reach the end of its ports to db:5432 in 1m 0s.
              runbook_url: docs/runbook.md#kleakdescriptorexhaustionnear
      - alertname: KleakDescriptorsNearLimit
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, process: cache}
            exp_annotations:
              summary: A process stays near its descriptor limit.
              description: cache on a has had few descriptors to spare for ten minutes.
              runbook_url: docs/runbook.md#kleakdescriptorsnearlimit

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
          - exp_labels: {severity: warning, destination: apiserver}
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

  - name: symptoms make one alert for a destination, and one for each server
    interval: 1m
    input_series:
      - series: kleak_finding{node="a", namespace="shop", pod="x", direction="outbound", destination="db/pg:5432", kind="reset_storm", class="symptom"}
        values: 1x20
      - series: kleak_finding{node="b", namespace="ads", pod="y", direction="outbound", destination="db/pg:5432", kind="unanswered", class="symptom"}
        values: 1x20
      - series: kleak_finding{node="a", namespace="shop", pod="z", container="web", direction="inbound", destination=":80", kind="accept_queue", class="symptom"}
        values: 1x20
    alert_rule_test:
      - {alertname: KleakConnectionTrouble, eval_time: 9m}
      - alertname: KleakConnectionTrouble
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, destination: "db/pg:5432"}
            exp_annotations:
              summary: Connections to one destination are in trouble.
              description: "Open symptoms on connections to db/pg:5432: 2."
              runbook_url: docs/runbook.md#kleakconnectiontrouble
          - exp_labels: {severity: warning, namespace: shop, container: web, destination: ":80"}
            exp_annotations:
              summary: Connections to one destination are in trouble.
              description: "Open symptoms on connections to shop/web:80: 1."
              runbook_url: docs/runbook.md#kleakconnectiontrouble

  - name: an agent is down when it stays away, and all are when none is left
    interval: 1m
    input_series:
      - {series: 'up{job="kleak", instance="a"}', values: 0x15 stale}
      - {series: 'up{job="kleak", instance="restarted"}', values: 1x5 0x3 1x6 stale}
      - {series: 'up{job="node-exporter", instance="a"}', values: 0x30}
    alert_rule_test:
      - {alertname: KleakAgentDown, eval_time: 9m}
      - alertname: KleakAgentDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: A kleak agent is down.
              description: The agent on a cannot be scraped, so leaks go unseen.
              runbook_url: docs/runbook.md#kleakagentdown
      - alertname: KleakAgentDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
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
          - exp_labels: {severity: warning, instance: stuck}
            exp_annotations:
              summary: A kleak agent answers but does not see.
              description: The agent on stuck has stopped taking censuses, or lacks a probe that it needs.
              runbook_url: docs/runbook.md#kleakagentblind
          - exp_labels: {severity: warning, instance: unhooked}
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
          - exp_labels: {severity: warning, instance: full, reason: socket_map_full}
            exp_annotations:
              summary: A kleak agent keeps dropping data.
              description: The agent on full has been dropping data for 15 minutes (socket_map_full).
              runbook_url: docs/runbook.md#kleakagentdroppingdata
