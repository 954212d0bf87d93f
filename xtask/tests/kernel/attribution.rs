//! Whose each socket and event is.

use std::fs;

use anyhow::Result;
use xtask::{
    lab::{Agent, Network},
    shell::Run,
    workload::{Puppet, Step},
};

use crate::{
    counting::{counting, expect_now},
    scene::{Backend, FAMILIES, Pair, QUICK, expect, holding},
};

#[test]
fn pods_of_every_layout_and_the_host_are_told_apart_on_one_network() -> Result<()> {
    counting(|lab| {
        const UID: &str = "3b5d1c9e-7a2f-4c60-9d18-e0f1a2b3c4d5";
        const HASH: &str = "0123456789abcdef0123456789abcdef";
        let slice = format!("kubepods.slice/kubepods-pod{}.slice", UID.replace('-', "_"));
        let agent = lab.agent(&QUICK)?;
        // Sharing the host's network is all that makes a pod hostNetwork.
        let mut backend = Backend::new(&lab)?;
        let containers = [
            ("kube-system", "etcd-node-1", "etcd", HASH, format!("kubepods/burstable/pod{HASH}/{{id}}")),
            ("shop", "cart-0", "app", UID, format!("{slice}/cri-containerd-{{id}}.scope")),
            ("shop", "cart-0", "proxy", UID, format!("{slice}/crio-{{id}}.scope/container")),
            (
                "shop",
                "kind-0",
                "app",
                UID,
                format!("docker-{HASH}{HASH}.scope/kubelet.slice/{slice}/docker-{{id}}.scope"),
            ),
        ];
        let mut puppets = vec![backend.serve(lab.host(&backend.network)?.puppet("sshd")?, 9)?];
        for (count, (namespace, pod, container, uid, layout)) in (1..).zip(&containers) {
            let place =
                lab.container(&backend.network, &format!("{namespace}/{pod}"), container, uid, layout)?;
            puppets.push(backend.serve(place.puppet("server")?, count)?);
            expect(
                &agent,
                &[("namespace", namespace), ("pod", pod), ("container", container), ("process", "server")],
                &holding(count),
            )?;
        }
        expect(
            &agent,
            &[("namespace", ""), ("pod", ""), ("container", ""), ("process", "sshd")],
            &holding(9),
        )?;
        // The backend is outside `--cgroup`.
        expect(&agent, &[], &holding(19))
    })
}

#[test]
fn namesakes_on_the_host_are_told_apart_by_their_units() -> Result<()> {
    counting(|lab| {
        let (agent, mut backend, mut puppets) = (lab.agent(&QUICK)?, Backend::new(&lab)?, Vec::new());
        for count in [2, 3] {
            let host = lab.host(&backend.network)?;
            puppets.push(backend.serve(host.puppet("java")?, count)?);
            let unit = host.cgroup().file_name().unwrap_or_default().to_string_lossy();
            expect(&agent, &[("unit", &unit), ("process", "java")], &holding(count))?;
        }
        puppets.push(backend.serve(lab.pod_on(&backend.network, "shop/cart")?.puppet("java")?, 4)?);
        expect(&agent, &[("unit", ""), ("process", "java")], &holding(4))
    })
}

#[test]
fn a_job_that_comes_and_goes_between_two_censuses_keeps_its_names() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut backend = Backend::new(&lab)?;
        agent.pause()?;
        let job = lab.pod_on(&backend.network, "batch/report-x7")?;
        drop(backend.serve(job.puppet("curl")?, 3)?);
        job.stop()?;
        agent.resume()?;
        expect(&agent, &[("pod", "report-x7"), ("process", "curl")], "opened outbound=3; closed outbound=3")
    })
}

#[test]
fn a_container_is_not_taken_for_the_host_while_its_link_is_on_the_way() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut backend = Backend::new(&lab)?;
        let pod = lab.pod_on(&backend.network, "shop/new")?;
        let (link, parked) = (pod.link().unwrap(), lab.folder().join("parked"));
        fs::rename(link, &parked)?;
        let _client = backend.serve(pod.puppet("app")?, 3)?;
        agent.fresh_metrics()?;
        fs::rename(&parked, link)?;
        expect(&agent, &[("pod", "new")], &holding(3))?;
        assert_eq!(agent.metrics()?.select("kleak_sockets", &[("pod", "")]).count(), 0);
        Ok(())
    })
}

#[test]
fn an_inherited_socket_counts_once_and_goes_to_the_child_that_keeps_it() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut pair = Pair::new(&lab, "fork", FAMILIES[0])?;
        pair.connect("all", 6)?;
        let child = pair.server.take(&Step::Fork { name: "worker".into(), pid: None })?;
        expect(&agent, &[("pod", "server")], "held established=6; opened inbound=6")?;
        pair.server.close("all")?;
        expect(&agent, &[("process", "server")], "opened inbound=6")?;
        expect(&agent, &[("process", "worker")], "held established=6")?;
        pair.server.take(&Step::Reap { pid: child })?;
        expect(&agent, &[("process", "worker")], "closed inbound=6")
    })
}

#[test]
fn a_thread_s_sockets_carry_the_name_of_its_process() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut pair = Pair::new(&lab, "thread", FAMILIES[0])?;
        pair.client.take(&Step::ConnectFromThread { set: "one".into(), to: pair.to })?;
        expect(&agent, &[("pod", "client"), ("process", "client")], &holding(1))
    })
}

#[test]
fn the_api_server_and_kubelets_are_named() -> Result<()> {
    counting(|lab| {
        let agent = lab
            .agent(&[&QUICK[..], &["--apiserver", "127.0.0.5:6443", "--apiserver", "[::1]:6443"]].concat())?;
        let network = Network::new()?;
        let (mut client, mut server) =
            (lab.pod_on(&network, "a/b")?.puppet("client")?, lab.outside(&network)?.puppet("server")?);
        let places = [
            ("127.0.0.5:6443", 1),
            ("[::1]:6443", 2),
            ("127.0.0.6:6443", 4),
            ("127.0.0.7:10250", 8),
            ("127.0.0.8:10250", 16),
        ];
        for (address, count) in places {
            let to = server.listen(address)?;
            client.connect(&mut server, to, "all", count)?;
        }
        expect(&agent, &[], &holding(31))?;
        assert_eq!(
            agent.metrics()?.by("kleak_sockets", &[], "destination"),
            "127.0.0.6:6443=4 apiserver=3 kubelet=24"
        );
        Ok(())
    })
}

#[test]
fn an_agent_in_nested_pid_and_cgroup_namespaces_sees_its_own_processes_by_its_own_pids() -> Result<()> {
    counting(|lab| {
        let mut backend = Backend::new(&lab)?;
        let mut nested = lab.tool("unshare")?;
        nested
            .args(["--pid", "--cgroup", "--fork", "--kill-child", "--mount-proc"])
            .arg(lab.binary())
            .arg("agent")
            .args(QUICK);
        let agent = Agent::start(&mut nested, lab.folder())?;
        let inside = |command: &mut std::process::Command| {
            command.arg(format!("--pid=/proc/{}/ns/pid_for_children", agent.process.pid()));
        };

        let pod = lab.pod_on(&backend.network, "kind/inside")?;
        let mut command = pod.command("nsenter")?;
        inside(&mut command);
        let mut visible = backend.serve(
            Puppet::start(command.arg(xtask::build::xtask()?).args(["workload", "app", "puppet"]))?,
            4,
        )?;
        let _other_node = backend.serve(lab.pod_on(&backend.network, "kind/outside")?.puppet("app")?, 7)?;
        expect(&agent, &[], &holding(4))?;

        // A fork answers with the pid that its own namespace gives the child.
        let pid = visible.take(&Step::Fork { name: "child".into(), pid: None })?;
        visible.close("all")?;
        let mut scan = lab.tool("nsenter")?;
        inside(&mut scan);
        scan.args(["unshare", "--cgroup", "--mount-proc"])
            .arg(lab.binary())
            .args(["scan", "--output", "json"]);
        let scan: serde_json::Value = serde_json::from_str(&scan.read()?)?;
        let groups: Vec<_> =
            scan["groups"].as_array().unwrap().iter().map(|group| (&group["pod"], &group["pids"])).collect();
        assert_eq!(groups, [(&"inside".into(), &[pid].into())]);
        Ok(())
    })
}

#[test]
fn a_process_that_renames_itself_keeps_its_name_over_a_restart_until_it_calls_exec() -> Result<()> {
    counting(|lab| {
        let state = lab.path("state");
        let flags = ["--window", "4s", "--state", &state];
        // The agent accepts a new name only for a quarter of a window after a process starts. Under emulation a
        // puppet may take longer than that to name itself, so it starts before the agent.
        let mut app = lab.pod("shop/worker")?.puppet("worker")?;
        let mut agent = lab.agent(&flags)?;
        app.listen("127.0.0.1:80")?;
        app.connect_to_self(Some("all"), 2, 1)?;
        // Wait out that quarter of a window.
        std::thread::sleep(std::time::Duration::from_secs(1));
        agent.fresh_metrics()?;

        app.take(&Step::Rename { name: "worker: busy".into() })?;
        app.connect_to_self(Some("all"), 2, 1)?;
        let metrics = agent.fresh_metrics()?;
        for metric in ["kleak_sockets", "kleak_connections_opened_total"] {
            expect_now(&agent, metric, &metrics.by(metric, &[], "process"), "worker=8")?;
        }
        agent.process.end(rustix::process::Signal::TERM)?;
        agent = lab.agent(&flags)?;
        assert_eq!(agent.fresh_metrics()?.by("kleak_sockets", &[], "process"), "worker=8");

        agent.process.end(rustix::process::Signal::TERM)?;
        app.take(&Step::Exec { name: "successor".into() })?;
        // This step does nothing, but its answer shows that the new program has named itself.
        app.close("")?;
        agent = lab.agent(&flags)?;
        assert_eq!(agent.fresh_metrics()?.by("kleak_sockets", &[], "process"), "successor=8");
        Ok(())
    })
}
