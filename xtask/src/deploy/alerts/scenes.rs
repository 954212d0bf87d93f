//! Incidents, and every alert that each must give from its first minute to its last.

use serde_json::json;

use super::scene::{END, Finding, Owner, Scene};

const DOUBLING: &str = "KleakConnectionsDoubling";
pub const LEAK: &str = "KleakConnectionLeak";
const GOROUTINE_LEAK: &str = "KleakGoroutineLeak";
pub const CRITICAL: &str = "KleakDescriptorExhaustionNear";
const NEAR_LIMIT: &str = "KleakDescriptorsNearLimit";
pub const TROUBLE: &str = "KleakConnectionTrouble";

pub const ABANDONED: Finding = Finding("leak", "abandoned", "db/pg:5432");
const DOUBLES: Finding = Finding("leak", "doubling", "apiserver");
const GOROUTINES: Finding = Finding("leak", "goroutines", "");
pub const EXHAUSTED: Finding = Finding("symptom", "exhausted", "");
pub const RESETS: Finding = Finding("symptom", "reset_storm", "db/pg:5432");
pub const QUEUE: Finding = Finding("symptom", "accept_queue", ":8080");
pub const CLIENTS_PILE_UP: Finding = Finding("symptom", "abandoned", ":5432");

pub const CART: &str = r#"namespace="shop", workload="cart""#;

/// A replica of the Deployment `shop/cart`, on a node of its own.
pub fn cart(version: u32, replica: u32) -> Owner {
    Owner::pod(&cart_pod(version, replica), &format!("node-{replica}")).of(
        "Deployment",
        "cart",
        &format!("cart:{version}"),
    )
}

/// Kubernetes's suffixes have no vowels, and none of the digits 0, 1 and 3.
pub fn cart_pod(version: u32, replica: u32) -> String {
    let suffix: String = format!("{replica:05}").bytes().map(|digit| consonant(digit - b'0')).collect();
    format!("shop/cart-7d9f8c6b5{}-{suffix}", version + 3)
}

fn consonant(index: u8) -> char {
    b"bcdfghjklm"[usize::from(index)].into()
}

/// With the rules as they come.
pub fn by_workload() -> Vec<Scene> {
    replicas()
        .into_iter()
        .chain(gaps())
        .chain(causes())
        .chain(limits())
        .chain(owners())
        .chain(symptoms())
        .collect()
}

fn replicas() -> Vec<Scene> {
    let warning = json!({"severity": "warning", "namespace": "shop", "workload": "cart"});
    let critical = json!({"severity": "critical", "namespace": "shop", "workload": "cart"});
    let all = "200 pods of Deployment shop/cart (cart:1): abandoned to db/pg:5432.\n";
    let crowd = (0..200).fold(
        Scene::new(
            "200 replicas that begin to leak one after the other give one warning and one critical alert",
        ),
        |scene, replica| {
            let pod = cart(1, replica);
            scene.open(&pod, ABANDONED, replica / 20..END).near(
                &pod,
                ABANDONED,
                (600.0 + f64::from(replica) * 10.0, "fds"),
                15..END,
            )
        },
    );
    let socket_count = |owner: &Owner| {
        owner
            .series("kleak_sockets", r#"direction="outbound", destination="db/pg:5432", state="established""#)
    };
    vec![
        crowd
            .fires(LEAK, CART, 1..END)
            .fires(CRITICAL, CART, 16..END)
            .says(20, LEAK, &warning, "cart leaks connections or other descriptors in 200 pods.", all)
            .says(
                20,
                CRITICAL,
                &critical,
                "cart will run out of descriptors in 10m 0s, with 120 pods at or near a limit.",
                all,
            ),
        Scene::new("a canary whose share of the load doubles every five minutes is no alert")
            .series(&socket_count(&cart(2, 0)), 0..END, |minute| 8.0 * (minute / 5.0).exp2())
            .series(&socket_count(&cart(1, 1)), 0..END, |minute| 4096.0 - 8.0 * (minute / 5.0).exp2()),
        Scene::new(
            "a canary that leaks is named by its image, and not counted with replicas that only suffer",
        )
        .open(&cart(2, 0), ABANDONED, 0..END)
        .open(&cart(1, 1), RESETS, 0..END)
        .open(&cart(1, 2), RESETS, 0..END)
        .fires(LEAK, CART, 1..END)
        .says(
            5,
            LEAK,
            &warning,
            "cart leaks connections or other descriptors in 1 pod.",
            "1 pod of Deployment shop/cart (cart:2): abandoned to db/pg:5432.\n\
                 2 pods of Deployment shop/cart (cart:1): reset_storm to db/pg:5432.\n",
        ),
        Scene::new("a rollout in which both images leak is one alert throughout, which names both")
            .open(&cart(1, 0), ABANDONED, 0..20)
            .open(&cart(1, 1), ABANDONED, 0..22)
            .open(&cart(2, 2), ABANDONED, 15..END)
            .fires(LEAK, CART, 1..END)
            .says(
                18,
                LEAK,
                &warning,
                "cart leaks connections or other descriptors in 3 pods.",
                "2 pods of Deployment shop/cart (cart:1): abandoned to db/pg:5432.\n\
                 1 pod of Deployment shop/cart (cart:2): abandoned to db/pg:5432.\n",
            ),
        Scene::new("a fixed rollout clears both alerts five minutes after the last leaking pod has gone")
            .near(&cart(1, 0), ABANDONED, (900.0, "fds"), 0..18)
            .near(&cart(1, 1), ABANDONED, (900.0, "fds"), 0..20)
            .series(&socket_count(&cart(2, 0)), 18..END, |_| 10.0)
            .fires(LEAK, CART, 1..25)
            .fires(CRITICAL, CART, 1..25),
    ]
}

fn gaps() -> Vec<Scene> {
    let pod = cart(1, 0);
    let everything = |scene: Scene, through: &str, minutes: std::ops::Range<u32>| {
        let other = |name| Owner::pod(name, "node-0").through(through);
        scene
            .near(&pod.through(through), ABANDONED, (900.0, "fds"), minutes.clone())
            .open(&other("ops/prober"), DOUBLES, minutes.clone())
            .open(&other("ops/checker"), GOROUTINES, minutes.clone())
            .open(&other("ops/cache"), EXHAUSTED, minutes.clone())
            .open(&other("ops/web"), QUEUE, minutes)
    };
    let all_go_on = |scene: Scene| {
        scene
            .fires(LEAK, CART, 1..END)
            .fires(CRITICAL, CART, 1..END)
            .fires(DOUBLING, r#"namespace="ops", workload="prober""#, 1..END)
            .fires(GOROUTINE_LEAK, r#"namespace="ops", workload="checker""#, 1..END)
            .fires(NEAR_LIMIT, r#"namespace="ops", workload="cache""#, 10..END)
            .fires(TROUBLE, r#"namespace="ops", workload="web""#, 10..END)
    };
    let seen = |name, stretches: &[(&str, std::ops::Range<u32>)]| {
        let add = |scene, (through, minutes): &(&str, std::ops::Range<u32>)| {
            everything(scene, through, minutes.clone())
        };
        all_go_on(stretches.iter().fold(Scene::new(name), add))
    };
    let warning = json!({"severity": "warning", "namespace": "shop", "workload": "cart"});
    let counted_once = |scene: Scene| {
        scene.says(
            17,
            LEAK,
            &warning,
            "cart leaks connections or other descriptors in 1 pod.",
            "1 pod of Deployment shop/cart (cart:1): abandoned to db/pg:5432.\n",
        )
    };
    let unanswered = Owner::pod(&cart_pod(1, 0), "node-0").of("", "cart", "").through("new:9747");
    let bare = Owner::pod("ops/probe-1", "a");
    vec![
        counted_once(seen("missed scrapes resolve nothing", &[("a", 0..17), ("a", 18..30), ("a", 31..END)])),
        counted_once(seen(
            "an upgrade that leaves a node without an agent for four minutes resolves nothing",
            &[("old:9747", 0..15), ("new:9747", 19..END)],
        )),
        counted_once(seen(
            "an upgrade in which two agents report at once doubles nothing",
            &[("old:9747", 0..19), ("new:9747", 15..END)],
        )),
        counted_once(
            Scene::new(
                "a new agent that the API server has not answered yet changes neither alert nor image",
            )
            .open(&pod, ABANDONED, 0..15)
            .open(&unanswered, ABANDONED, 16..END)
            .fires(LEAK, CART, 1..END),
        ),
        Scene::new("a guessed name that the API server corrects never fires")
            .open(&bare.clone().of("", "probe", ""), ABANDONED, 0..1)
            .open(&bare.of("Pod", "probe-1", "probe:1"), ABANDONED, 1..END)
            .fires(LEAK, r#"namespace="ops", workload="probe-1""#, 2..END),
    ]
}

fn causes() -> Vec<Scene> {
    let postgres = Owner::pod("db/pg-0", "a");
    let warning = json!({"severity": "warning", "namespace": "shop", "workload": "cart"});
    let scattered = ["10.0.0.1:80", "10.0.0.2:80", "10.0.0.3:80", "10.0.0.4:80"]
        .into_iter()
        .flat_map(|to| ["abandoned", "close_wait", "dead_fd"].map(|kind| Finding("leak", kind, to)));
    let first_ten = ["abandoned", "close_wait", "dead_fd"]
        .into_iter()
        .flat_map(|kind| {
            (1..=4).map(move |last| format!("1 pod of shop/cart: {kind} to 10.0.0.{last}:80.\n"))
        })
        .take(10);
    vec![
        Scene::new(
            "one bug with several kinds of leak and symptoms at both ends is one warning and one page",
        )
        .open(&cart(1, 0), ABANDONED, 0..END)
        .open(&cart(1, 0), GOROUTINES, 0..END)
        .near(&cart(1, 1), Finding("leak", "close_wait", "*"), (60.0, "ports"), 0..END)
        .open(&cart(1, 2), Finding("leak", "descriptors", ""), 0..END)
        .near(&cart(1, 2), EXHAUSTED, (0.0, "fds"), 0..END)
        .open(&cart(1, 3), EXHAUSTED, 0..END)
        .open(&cart(1, 3), QUEUE, 0..END)
        .open(&cart(1, 4), RESETS, 0..END)
        .open(&cart(1, 4), Finding("symptom", "reset_storm", "apiserver"), 0..END)
        .open(&postgres, CLIENTS_PILE_UP, 0..END)
        .fires(LEAK, CART, 1..END)
        .fires(CRITICAL, CART, 1..END),
        Scene::new("doubling is the only warning for it, also at the API server and over a missed scrape")
            .open(&cart(1, 0), DOUBLES, 0..20)
            .open(&cart(1, 0), DOUBLES, 23..END)
            .open(&cart(1, 1), Finding("leak", "abandoned", "apiserver"), 0..END)
            .open(
                &Owner::pod("kube-system/kube-apiserver-a", "a").of("Node", "kube-apiserver", "apiserver:1"),
                Finding("symptom", "doubling", ":6443"),
                0..END,
            )
            .fires(DOUBLING, CART, 1..END),
        Scene::new("a warning ends when one that says more takes its place")
            .open(&cart(1, 0), GOROUTINES, 0..END)
            .open(&cart(1, 0), ABANDONED, 10..20)
            .open(&cart(1, 0), DOUBLES, 20..END)
            .fires(GOROUTINE_LEAK, CART, 1..10)
            .fires(LEAK, CART, 11..20)
            .fires(DOUBLING, CART, 21..END),
        scattered
            .zip(0..)
            .fold(Scene::new("a description stops at ten lines"), |scene, (finding, replica)| {
                scene.open(&cart(1, replica).of("", "cart", ""), finding, 0..END)
            })
            .fires(LEAK, CART, 1..END)
            .says(
                5,
                LEAK,
                &warning,
                "cart leaks connections or other descriptors in 12 pods.",
                &(first_ten.collect::<String>() + "These are 10 of 12 lines.\n"),
            ),
    ]
}

fn limits() -> Vec<Scene> {
    let pg = r#"namespace="db", workload="pg""#;
    let postgres = Owner::pod("db/pg-0", "a");
    vec![
        Scene::new("a leak is critical within half an hour of a limit, but not for one low forecast")
            .near(&cart(1, 0), ABANDONED, (1800.0, "fds"), 0..5)
            .near(&cart(1, 0), ABANDONED, (100.0, "fds"), 5..6)
            .open(&cart(1, 0), ABANDONED, 6..20)
            .near(&cart(1, 0), ABANDONED, (1799.0, "ports"), 20..END)
            .fires(LEAK, CART, 1..END)
            .fires(CRITICAL, CART, 21..END),
        Scene::new("a symptom is critical only at the limit, whatever its forecast")
            .near(&postgres, CLIENTS_PILE_UP, (300.0, "fds"), 0..30)
            .near(&postgres, CLIENTS_PILE_UP, (0.0, "fds"), 30..END)
            .fires(TROUBLE, pg, 10..END)
            .fires(CRITICAL, pg, 31..END),
        Scene::new("a process near its limit is one warning, with whatever else it suffers")
            .open(&postgres, EXHAUSTED, 0..END)
            .open(&postgres, QUEUE, 0..END)
            .fires(NEAR_LIMIT, pg, 10..END),
        Scene::new("a process at its limit is only critical")
            .near(&postgres, EXHAUSTED, (0.0, "fds"), 0..END)
            .open(&postgres, QUEUE, 0..END)
            .fires(CRITICAL, pg, 1..END),
    ]
}

fn owners() -> Vec<Scene> {
    let in_cluster = |scene: Scene, cluster: &str| {
        let labels = format!(r#"cluster="{cluster}", class="leak", kind="descriptors""#);
        let info = format!(r#"cluster="{cluster}", workload="cart""#);
        let scene = scene.series(&cart(1, 0).series("kleak_workload_info", &info), 0..END, |_| 1.0);
        scene.series(&cart(1, 0).series("kleak_finding", &labels), 0..END, |_| 1.0).fires(
            LEAK,
            &format!(r#"cluster="{cluster}", {CART}"#),
            1..END,
        )
    };
    let host = |node: &str, unit: &str| {
        format!(r#"namespace="kleak", node="{node}", unit="{unit}", workload="{unit}""#)
    };
    vec![
        ["east", "west"].into_iter().fold(Scene::new("namesakes in two clusters are two alerts"), in_cluster),
        Scene::new("host processes go by node and unit, or by name where they have no unit")
            .near(&Owner::host("a", "kafka.service", "java"), ABANDONED, (60.0, "fds"), 0..END)
            .open(&Owner::host("a", "kafka.service", "exporter"), ABANDONED, 0..END)
            .open(&Owner::host("a", "jenkins.service", "java"), ABANDONED, 0..END)
            .open(&Owner::host("b", "kafka.service", "java"), ABANDONED, 0..END)
            .open(&Owner::host("b", "", "statsd"), ABANDONED, 0..END)
            .open(&Owner::host("b", "", "sshd"), ABANDONED, 0..END)
            .fires(CRITICAL, &host("a", "kafka.service"), 1..END)
            .fires(LEAK, &host("a", "kafka.service"), 1..END)
            .fires(LEAK, &host("a", "jenkins.service"), 1..END)
            .fires(LEAK, &host("b", "kafka.service"), 1..END)
            .fires(LEAK, r#"namespace="kleak", node="b", workload="statsd""#, 1..END)
            .fires(LEAK, r#"namespace="kleak", node="b", workload="sshd""#, 1..END),
    ]
}

fn symptoms() -> Vec<Scene> {
    let sidecar = Finding("symptom", "reset_storm", "127.0.0.1:6379");
    let nginx =
        |node| format!(r#"namespace="kleak", node="{node}", unit="nginx.service", workload="nginx.service""#);
    vec![
        Scene::new("all clients of a Service share one alert, in the Service's namespace")
            .open(&cart(1, 0), RESETS, 0..END)
            .open(&cart(1, 1), Finding("symptom", "unanswered", "db/pg:5432"), 0..END)
            .open(&Owner::pod("ads/bidder-0", "a"), RESETS, 0..END)
            .open(&Owner::host("a", "backup.service", "dump"), RESETS, 0..END)
            .fires(TROUBLE, r#"namespace="db", destination="db/pg:5432""#, 10..END),
        Scene::new("servers that share only a port, a container's name or loopback are not merged")
            .open(&cart(1, 0), QUEUE, 0..END)
            .open(&cart(1, 1), QUEUE, 0..END)
            .open(&Owner::pod("shop/search-0", "a"), QUEUE, 0..END)
            .open(&Owner::pod("ads/bidder-0", "a"), sidecar, 0..END)
            .open(&Owner::pod("ads/ranker-0", "a"), sidecar, 0..END)
            .open(&Owner::host("a", "nginx.service", "nginx"), QUEUE, 0..END)
            .open(&Owner::host("b", "nginx.service", "nginx"), QUEUE, 0..END)
            .fires(TROUBLE, CART, 10..END)
            .fires(TROUBLE, r#"namespace="shop", workload="search""#, 10..END)
            .fires(TROUBLE, r#"namespace="ads", workload="bidder""#, 10..END)
            .fires(TROUBLE, r#"namespace="ads", workload="ranker""#, 10..END)
            .fires(TROUBLE, &nginx("a"), 10..END)
            .fires(TROUBLE, &nginx("b"), 10..END),
        Scene::new("churn toward several Services is one alert, for the client")
            .open(&cart(1, 0), Finding("symptom", "churn", "db/pg:5432"), 0..END)
            .open(&cart(1, 1), Finding("symptom", "churn", "db/redis:6379"), 0..END)
            .fires(TROUBLE, CART, 10..END),
        Scene::new("a symptom that ends within ten minutes is no alert").open(&cart(1, 0), RESETS, 0..9),
    ]
}

/// With `prometheusRule.perPod`, `ruleLabels: {team: sre}`, and the agents in the namespace `monitoring`.
pub fn by_pod() -> Vec<Scene> {
    let process = |pod: &str| {
        format!(r#"team="sre", node="a", namespace="shop", pod="{pod}", container="app", process="app""#)
    };
    let pod = |name: &str| Owner::pod(&format!("shop/{name}"), "a").of("StatefulSet", "cart", "cart:1");
    let abandoned = r#"kind="abandoned", direction="outbound", destination="db/pg:5432""#;
    let host = r#"team="sre", namespace="monitoring", node="a", unit="kafka.service", process="java""#;
    vec![
        Scene::new("each pod has alerts of its own, which outlast an upgrade")
            .near(&pod("cart-0"), ABANDONED, (60.0, "fds"), 0..15)
            .near(&pod("cart-0").through("new:9747"), ABANDONED, (60.0, "fds"), 19..END)
            .open(&pod("cart-1"), ABANDONED, 0..20)
            .open(&pod("cart-2"), DOUBLES, 0..END)
            .open(&pod("cart-3"), GOROUTINES, 0..END)
            .open(&pod("cart-4"), EXHAUSTED, 0..END)
            .near(&pod("cart-5"), EXHAUSTED, (0.0, "fds"), 0..END)
            .open(&Owner::host("a", "kafka.service", "java"), ABANDONED, 0..END)
            .fires(LEAK, &format!("{}, {abandoned}", process("cart-0")), 1..END)
            .fires(CRITICAL, &process("cart-0"), 1..END)
            .fires(LEAK, &format!("{}, {abandoned}", process("cart-1")), 1..25)
            .fires(DOUBLING, &format!(r#"{}, destination="apiserver""#, process("cart-2")), 1..END)
            .fires(GOROUTINE_LEAK, &process("cart-3"), 1..END)
            .fires(NEAR_LIMIT, &process("cart-4"), 10..END)
            .fires(CRITICAL, &process("cart-5"), 1..END)
            .fires(LEAK, &format!("{host}, {abandoned}"), 1..END),
        Scene::new("symptoms still go by workload, and are not critical short of the limit")
            .near(&pod("cart-0"), CLIENTS_PILE_UP, (300.0, "fds"), 0..END)
            .open(&pod("cart-1"), QUEUE, 0..END)
            .fires(TROUBLE, &format!(r#"team="sre", {CART}"#), 10..END),
        Scene::new("a pod's alert names the pod")
            .open(&pod("cart-2"), DOUBLES, 0..END)
            .fires(DOUBLING, &format!(r#"{}, destination="apiserver""#, process("cart-2")), 1..END)
            .says(
                5,
                DOUBLING,
                &json!({
                    "severity": "warning", "team": "sre", "node": "a", "namespace": "shop", "pod": "cart-2",
                    "container": "app", "process": "app", "destination": "apiserver",
                }),
                "A process's connections keep doubling.",
                "app in shop/cart-2 holds connections to apiserver whose number keeps doubling.",
            ),
    ]
}
