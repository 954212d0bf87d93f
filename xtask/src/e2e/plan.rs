//! The order of the cases, and which earlier ones each of them needs.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::{
    access, database, events, goroutines, healthy, install, leaks, outage, prometheus, release, shop,
    stages::{Case, Stage},
    upgrade,
};

/// Cases that run side by side. `a => b` is a chain, in which `b` runs after `a` has passed.
macro_rules! stage {
    ($($($case:path)=>+),* $(,)?) => { &[$(&[$((stringify!($case), $case)),+]),*] };
}

/// Rows of `case => [needed, ...]`.
macro_rules! needs {
    ($($case:path => [$($needed:path),+ $(,)?]),* $(,)?) => {
        &[$(((stringify!($case), $case), &[$((stringify!($needed), $needed)),+])),*]
    };
}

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
    stage![upgrade::open_findings_and_their_alerts_outlast_an_upgrade => goroutines::the_agent_reads_goroutines],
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

/// What a case takes over from earlier ones, beyond the installation: a pod, a finding, a right or a flag of the agent.
/// Choosing the case by name also runs those, and whatever they need in turn.
const NEEDS: &[(Case, &[Case])] = needs![
    // These run `exec` in the pod `web`.
    leaks::spdystream_writes_after_fin => [healthy::a_sound_cluster_with_probes_and_kubectl_exec_has_no_leak],
    leaks::kept_exec_handles_are_the_clients_leak_and_not_the_relays => [
        healthy::a_sound_cluster_with_probes_and_kubectl_exec_has_no_leak,
    ],
    goroutines::spdystreams_stranded_goroutines_are_found => [
        healthy::a_sound_cluster_with_probes_and_kubectl_exec_has_no_leak,
        goroutines::the_agent_reads_goroutines,
    ],

    // The agent must read pods of `default`, for the annotation and for the name of the Deployment.
    events::a_bad_annotation_mutes_nothing_and_gets_an_event => [
        access::a_team_lets_the_agents_read_its_own_pods_and_no_others,
    ],
    database::six_replicas_fill_it_and_one_critical_alert_names_them_and_not_the_bystander => [
        access::a_team_lets_the_agents_read_its_own_pods_and_no_others,
    ],

    // These look at the API server's leak.
    access::a_leak_in_a_pod_that_may_not_be_read_says_so_and_nothing_warns => [
        leaks::failed_execs_make_the_api_server_leak,
    ],
    leaks::descriptors_are_counted_after_ss_has_lost_them => [leaks::failed_execs_make_the_api_server_leak],

    shop::six_leaking_replicas_give_one_alert_with_the_deployment_and_the_image => [
        shop::a_server_is_ready_for_the_shop,
    ],
    shop::an_annotation_mutes_one_replica_within_a_window => [
        shop::six_leaking_replicas_give_one_alert_with_the_deployment_and_the_image,
    ],
    shop::a_fixed_rollout_clears_the_alert => [
        shop::six_leaking_replicas_give_one_alert_with_the_deployment_and_the_image,
    ],
    shop::view_reads_a_deleted_pods_explanation_and_nothing_of_another_namespace => [
        leaks::failed_execs_make_the_api_server_leak,
        shop::an_annotation_mutes_one_replica_within_a_window,
        shop::a_fixed_rollout_clears_the_alert,
    ],

    upgrade::a_slow_leak_is_two_windows_old => [shop::a_server_is_ready_for_the_shop],
    upgrade::open_findings_and_their_alerts_outlast_an_upgrade => [
        leaks::failed_execs_make_the_api_server_leak,
        shop::six_leaking_replicas_give_one_alert_with_the_deployment_and_the_image,
        upgrade::a_slow_leak_is_two_windows_old,
    ],
    upgrade::the_upgrade_has_not_delayed_the_slow_leaks_finding => [
        upgrade::open_findings_and_their_alerts_outlast_an_upgrade,
    ],
    upgrade::no_finding_has_had_a_second_event => [
        upgrade::open_findings_and_their_alerts_outlast_an_upgrade,
        // While this runs, the new agent has the time to post a second Event.
        shop::an_annotation_mutes_one_replica_within_a_window,
    ],

    goroutines::counts_agree_with_the_api_servers_and_the_kubelets_own => [goroutines::the_agent_reads_goroutines],
    goroutines::forgotten_watches_are_named_by_their_line_and_their_resource => [
        goroutines::the_agent_reads_goroutines,
    ],
    goroutines::the_agent_stayed_within_its_memory_limit => [
        goroutines::counts_agree_with_the_api_servers_and_the_kubelets_own,
    ],

    // It connects to the Service `database`.
    outage::the_agent_works_through_an_outage_of_the_api_server => [
        healthy::static_pods_host_networks_host_processes_and_services_are_named,
    ],
    // An agent that still had its rights could write a deleted report again.
    install::reports_go_with_their_node => [install::the_least_permissions_suffice_and_none_are_survived],
];

/// The dashboard has a query for nearly every metric, so its case needs the series of all cases before it.
const NEEDS_ALL_EARLIER: &str = "prometheus::every_dashboard_query_has_an_answer";

/// Every stage, in the order in which they run.
pub fn stages() -> impl Iterator<Item = Stage> {
    INSTALLATION.iter().chain(CASES).copied()
}

/// The names of the cases to run: all of them if there are no `words`, and otherwise the installation, the cases that
/// have one of the words in their name, and those that they need.
pub fn choose(words: &[String]) -> Result<BTreeSet<&'static str>> {
    let all = names(stages());
    let mut chosen = BTreeSet::from_iter(names(INSTALLATION.iter().copied()));
    if words.is_empty() {
        chosen.extend(&all);
    }
    for word in words {
        ensure!(all.iter().any(|name| name.contains(word)), "no case has {word:?} in its name");
        chosen.extend(all.iter().filter(|name| name.contains(word)));
    }
    if chosen.contains(NEEDS_ALL_EARLIER) {
        chosen.extend(all.iter().take_while(|name| **name != NEEDS_ALL_EARLIER));
    }
    // A case needs only earlier ones, so one pass from the end also finds what those need.
    for name in all.iter().rev() {
        if chosen.contains(name) {
            chosen.extend(needed_by(name));
        }
    }
    Ok(chosen)
}

fn names(stages: impl Iterator<Item = Stage>) -> Vec<&'static str> {
    stages.flatten().copied().flatten().map(|(name, _)| *name).collect()
}

fn needed_by(name: &str) -> Vec<&'static str> {
    let rows = NEEDS.iter().filter(|((case, _), _)| *case == name);
    rows.flat_map(|(_, needed)| *needed).map(|(name, _)| *name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cases that run after the installation, in their order.
    fn run_for(words: &[&str]) -> Vec<&'static str> {
        let chosen = choose(&words.iter().copied().map(String::from).collect::<Vec<_>>()).unwrap();
        assert!(names(INSTALLATION.iter().copied()).iter().all(|name| chosen.contains(name)));
        names(CASES.iter().copied()).into_iter().filter(|name| chosen.contains(name)).collect()
    }

    #[test]
    fn whatever_a_case_needs_has_passed_before_it_begins() {
        let mut earlier_stages = Vec::new();
        for stage in stages() {
            for chain in stage {
                let mut passed = earlier_stages.clone();
                for (name, _) in *chain {
                    for needed in needed_by(name) {
                        assert!(passed.contains(&needed), "{name} can begin before {needed} has passed");
                    }
                    passed.push(*name);
                }
            }
            earlier_stages.extend(names([stage].into_iter()));
        }
    }

    #[test]
    fn a_chosen_case_brings_what_it_needs_and_no_more() {
        assert_eq!(
            run_for(&["forgotten_watches"]),
            [
                "goroutines::the_agent_reads_goroutines",
                "goroutines::forgotten_watches_are_named_by_their_line_and_their_resource",
            ]
        );
        assert_eq!(
            run_for(&["a_fixed_rollout"]),
            [
                "shop::a_server_is_ready_for_the_shop",
                "shop::six_leaking_replicas_give_one_alert_with_the_deployment_and_the_image",
                "shop::a_fixed_rollout_clears_the_alert",
            ]
        );
        assert!(run_for(&["plain_manifest"]).is_empty());
    }

    #[test]
    fn the_dashboards_case_brings_every_earlier_one() {
        let chosen = run_for(&["dashboard"]);
        assert_eq!(chosen.last(), Some(&NEEDS_ALL_EARLIER));
        assert!(names(CASES.iter().copied()).starts_with(&chosen));
    }

    #[test]
    fn no_word_chooses_every_case_and_an_unknown_word_is_refused() {
        assert_eq!(run_for(&[]), names(CASES.iter().copied()));
        assert!(choose(&["dashboard".into(), "nonsense".into()]).is_err());
    }
}
