//! The incidents that are critical: a full server, a drained pool, and a limit that is near.

use std::ops::Range;

use serde_json::json;

use super::{
    scene::{END, Finding, Owner, Scene},
    scenes::{ABANDONED, CART, CLIENTS_PILE_UP, CRITICAL, EXHAUSTED, LEAK, QUEUE, RESETS, TROUBLE, cart},
};

const FULL: &str = "KleakServerFull";
const DRAINED: &str = "KleakPoolDrained";

const PG: &str = "db/pg:5432";
const AT_PG: &str = r#"namespace="db", destination="db/pg:5432""#;

pub fn scenes() -> Vec<Scene> {
    let mut scenes = vec![single_samples(), ramp()];
    scenes.extend(full_servers().into_iter().chain(drained_pools()).chain([threads()]));
    scenes
}

/// For the rules as Google's Prometheus evaluates them.
pub fn without_staleness() -> [Scene; 3] {
    let lasting = Scene::new("a symptom that lasts is still an alert")
        .open(&cart(1, 0), QUEUE, 0..END)
        .fires(TROUBLE, CART, 10..END);
    [single_samples(), ramp(), lasting].map(Scene::without_staleness)
}

fn turned_away(scene: Scene, client: &Owner, at: &'static str, minutes: Range<u32>) -> Scene {
    scene.near(client, Finding("symptom", "exhausted", at), (0.0, "server"), minutes)
}

pub fn single_samples() -> Scene {
    let pod = |name| Owner::pod(name, "a");
    let scene = Scene::new("a limit, an outage or a symptom that is in one scrape only is no alert")
        .near(&pod("ops/full"), EXHAUSTED, (0.0, "fds"), 5..6)
        .near(&pod("ops/filling"), CLIENTS_PILE_UP, (900.0, "fds"), 2..5)
        .near(&pod("ops/filling"), CLIENTS_PILE_UP, (0.0, "fds"), 5..6)
        .open(&pod("ops/pool"), Finding("symptom", "drained", "db/redis:6379"), 5..6)
        .open(&pod("ops/web"), QUEUE, 5..6)
        .open(&pod("ops/watcher"), Finding("symptom", "reset_storm", "apiserver"), 5..6);
    turned_away(scene, &pod("ops/client"), PG, 5..6)
}

/// The limit comes in minute 17. The agent has the leak at 65% of it, just after the scrape of minute 11.
fn ramp() -> Scene {
    let pod = cart(1, 0);
    let scene = Scene::new("on a ramp of 17 minutes the critical alert comes four minutes before the limit")
        .near(&cart(1, 1), ABANDONED, (9000.0, "fds"), 0..3)
        // One low forecast, which is also this pod's last.
        .near(&cart(1, 1), ABANDONED, (100.0, "fds"), 3..4)
        .open(&cart(1, 1), ABANDONED, 4..END);
    (12..END)
        .fold(scene, |scene, minute| {
            scene.near(
                &pod,
                ABANDONED,
                (f64::from(17_u32.saturating_sub(minute)) * 60.0, "fds"),
                minute..minute + 1,
            )
        })
        .fires(LEAK, CART, 1..END)
        .fires(CRITICAL, CART, 13..END)
}

fn full_servers() -> Vec<Scene> {
    let critical = json!({"severity": "critical", "namespace": "db", "destination": PG});
    let (bystander, batch) = (Owner::pod("shop/search-0", "a"), Owner::host("b", "report.service", "python"));
    let batch_alert = r#"namespace="kleak", node="b", unit="report.service", workload="report.service""#;

    let filled =
        Scene::new("six replicas fill a server: one critical alert names those that leak, and no bystander");
    let filled = (0..6).fold(filled, |scene, replica| {
        let pod = cart(1, replica);
        turned_away(scene, &pod, PG, 5..END).open(&pod, ABANDONED, 5..END).stranded(&pod, PG, 0..END, |_| 14)
    });
    let filled = turned_away(filled, &bystander, PG, 5..END)
        .stranded(&bystander, PG, 0..END, |_| 9)
        .open(&bystander, Finding("symptom", "drained", PG), 5..END)
        .open(&Owner::pod("ads/bidder-0", "a"), RESETS, 5..END)
        .near(&Owner::pod("db/pg-0", "a"), Finding("symptom", "exhausted", ":5432"), (0.0, "server"), 5..END)
        .open(&batch, ABANDONED, 5..END)
        .stranded(&batch, PG, 0..END, |_| 4);

    let holds = |scene: Scene, owner: &Owner, count: f64| {
        let labels = format!(r#"direction="outbound", destination="{PG}", state="established""#);
        scene.series(&owner.series("kleak_sockets", &labels), 0..END, |_| count)
    };
    let crowded = Scene::new("where pools are only too big together, the alert lists them and accuses none");
    let crowded = holds(holds(crowded, &Owner::pod("ads/bidder-0", "a"), 70.0), &batch, 30.0);

    let places = [
        (Owner::pod("shop/cart-0", "a"), "127.0.0.1:6432"),
        (Owner::pod("shop/cart-1", "b"), "127.0.0.1:6432"),
        (Owner::pod("ads/bidder-0", "a"), "127.0.0.1:6432"),
        (Owner::pod("ads/ranker-0", "a"), "[::1]:6432"),
        (Owner::pod("shop/search-0", "a"), "10.9.0.7:3306"),
        (Owner::pod("ads/feed-0", "b"), "10.9.0.7:3306"),
        (Owner::host("a", "web.service", "ruby"), "172.17.0.2:5432"),
        (Owner::host("a", "cron.service", "ruby"), "172.17.0.2:5432"),
        (Owner::host("b", "web.service", "ruby"), "172.17.0.2:5432"),
    ];
    let addresses =
        Scene::new("an address is one server for all pods, unless it is local to a pod or a host");
    let addresses =
        places.iter().fold(addresses, |scene, (client, at)| turned_away(scene, client, at, 0..END));
    let alerts = [
        r#"namespace="shop", workload="cart", destination="127.0.0.1:6432""#,
        r#"namespace="ads", workload="bidder", destination="127.0.0.1:6432""#,
        r#"namespace="ads", workload="ranker", destination="[::1]:6432""#,
        r#"namespace="kleak", destination="10.9.0.7:3306""#,
        r#"namespace="kleak", node="a", destination="172.17.0.2:5432""#,
        r#"namespace="kleak", node="b", destination="172.17.0.2:5432""#,
    ];
    vec![
        filled.fires(FULL, AT_PG, 6..END).fires(LEAK, CART, 6..END).fires(LEAK, batch_alert, 6..END).says(
            10,
            FULL,
            &critical,
            "The server at db/pg:5432 is full, and turns away 7 clients.",
            "Deployment shop/cart leaks connections to it, and holds 84 unused.\n\
             report.service on b leaks connections to it, and holds 4 unused.\n",
        ),
        turned_away(crowded, &bystander, PG, 0..20).fires(FULL, AT_PG, 1..25).says(
            10,
            FULL,
            &critical,
            "The server at db/pg:5432 is full, and turns away 1 client.",
            "No client is known to leak, so their pools may be too big together.\n\
             app in ads/bidder-0 holds 70.\npython on b holds 30.\n",
        ),
        alerts.into_iter().fold(addresses, |scene, labels| scene.fires(FULL, labels, 1..END)),
    ]
}

fn drained_pools() -> [Scene; 2] {
    ["leak", "symptom"].map(|class| {
        Scene::new("a drained pool is one critical alert, with whatever its waiting requests bring about")
            .open(&cart(1, 0), Finding(class, "drained", PG), 0..END)
            .open(&cart(1, 1), Finding(class, "drained", PG), 5..END)
            .open(&cart(1, 0), QUEUE, 0..END)
            .near(&cart(1, 0), EXHAUSTED, (0.0, "fds"), 10..END)
            .fires(DRAINED, CART, 1..END)
    })
}

fn threads() -> Scene {
    let labels = |severity| json!({"severity": severity, "namespace": "shop", "workload": "cart"});
    let findings = "1 pod of Deployment shop/cart (cart:1): threads.\n";
    Scene::new("a leak of threads is called that")
        .near(&cart(1, 0), Finding("leak", "threads", ""), (600.0, "threads"), 0..END)
        .fires(LEAK, CART, 1..END)
        .fires(CRITICAL, CART, 1..END)
        .says(5, LEAK, &labels("warning"), "cart leaks threads in 1 pod.", findings)
        .says(
            5,
            CRITICAL,
            &labels("critical"),
            "cart will run out of threads in 10m 0s, with 1 pod at or near a limit.",
            findings,
        )
}
