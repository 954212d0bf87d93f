//! `cargo xtask e2e`: the built image and the chart on a real cluster, with real leaks and a real Prometheus.

mod access;
mod agent;
mod database;
mod events;
mod goroutines;
mod healthy;
mod install;
mod leaks;
mod outage;
pub(crate) mod pods;
pub(crate) mod programs;
mod prometheus;
mod release;
mod shop;
mod stages;
mod timing;
mod upgrade;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use self::stages::{Stage, stage};
use crate::{architecture::Architecture, build, cluster, go, image, released};

/// These leave the chart installed, with Prometheus scraping it. Every other case needs that.
const INSTALLATION: &[Stage] = &[
    stage![install::the_plain_manifest_gives_a_ready_agent, events::a_lasting_leak_begins],
    stage![
        release::the_last_release_finds_the_lasting_leak
            => release::a_bad_selector_fails_the_upgrade_before_anything_changes
            => release::the_upgrade_runs_the_new_binary_and_keeps_the_finding_and_its_report,
        database::postgresql_runs_behind_a_service,
    ],
    stage![
        access::the_default_token_is_refused_a_pod,
        access::the_token_is_refused_another_nodes_report,
        access::the_token_is_refused_the_events_of_another_node_and_of_the_kubelet,
    ],
    stage![install::the_chart_gives_a_confined_agent_that_prometheus_scrapes],
];

/// The stages follow each other, because each changes what the next one sees.
const CASES: &[Stage] = &[
    stage![
        healthy::a_sound_cluster_with_probes_and_kubectl_exec_has_no_leak,
        healthy::static_pods_host_networks_host_processes_and_services_are_named,
        healthy::a_deleted_pods_series_go => shop::a_server_is_ready_for_the_shop,
        events::the_event_of_a_lasting_leak_is_renewed_and_points_to_its_report,
    ],
    stage![
        leaks::the_old_informer_doubles_and_the_fixed_one_does_not,
        leaks::spdystream_writes_after_fin,
        database::clients_agrees_with_its_own_count_by_workload,
        leaks::kept_exec_handles_are_the_clients_leak_and_not_the_relays,
        access::a_team_lets_the_agents_read_its_own_pods_and_no_others
            => events::a_bad_annotation_mutes_nothing_and_gets_an_event,
    ],
    // The API server leaks from here on, so the case in which it only relays has to be over.
    stage![
        leaks::failed_execs_make_the_api_server_leak
            => access::a_leak_in_a_pod_that_may_not_be_read_says_so_and_nothing_warns,
        shop::six_leaking_replicas_give_one_alert_with_the_deployment_and_the_image
            => upgrade::a_slow_leak_is_two_windows_old,
    ],
    stage![leaks::nothing_else_has_a_finding],
    stage![upgrade::open_findings_and_their_alerts_outlast_an_upgrade],
    stage![
        goroutines::counts_agree_with_the_api_servers_and_the_kubelets_own,
        // The database's many findings use up the node's allowance of Events, so they come after the last awaited one.
        goroutines::spdystreams_stranded_goroutines_are_found
            => database::six_replicas_fill_it_and_one_critical_alert_names_them_and_not_the_bystander,
        goroutines::forgotten_watches_are_named_by_their_line_and_their_resource,
        leaks::descriptors_are_counted_after_ss_has_lost_them,
        upgrade::the_upgrade_has_not_delayed_the_slow_leaks_finding,
        shop::an_annotation_mutes_one_replica_within_a_window
            => upgrade::no_finding_has_had_a_second_event
            => shop::a_fixed_rollout_clears_the_alert
            => shop::view_reads_a_deleted_pods_explanation_and_nothing_of_another_namespace,
    ],
    stage![
        goroutines::the_agent_stayed_within_its_memory_limit,
        prometheus::every_dashboard_query_has_an_answer
    ],
    stage![outage::the_agent_works_through_an_outage_of_the_api_server],
    stage![install::the_least_permissions_suffice_and_none_are_survived],
    stage![install::reports_go_with_their_node],
];

/// Builds everything, and runs [`cases`] in a new cluster. `binary` is a static `kleak` to use as it is.
pub fn run(binary: Option<PathBuf>, only: &[String]) -> Result<()> {
    for word in only.chunks(1) {
        let mut cases = INSTALLATION.iter().chain(CASES).copied().flatten().copied().flatten();
        ensure!(cases.any(|case| stages::is_chosen(case, word)), "no case has {:?} in its name", word[0]);
    }
    build::build_plugin()?;
    let programs = programs::install(go::Build::new("kubeexec", go::OLDEST))?;
    programs::add_servers(&programs)?;
    programs::lint()?;
    let binary = binary.map_or_else(build::statically_linked, Ok)?;
    let image = image::kleak(&[(Architecture::HOST, binary)], image::DEFAULT_TAG)?;
    released::image()?;
    let mut command =
        vec![std::env::current_exe()?.into(), "e2e-cases".into(), image.into(), programs.into()];
    command.extend(only.iter().map(Into::into));
    cluster::run(&command)
}

/// Runs inside the node.
pub fn cases(image: &Path, programs: &Path, only: &[String]) -> Result<()> {
    cluster::import(image)?;
    cluster::import(&released::image()?)?;
    pods::offer(programs)?;
    stages::run(INSTALLATION, &[])?;
    stages::run(CASES, only)
}
