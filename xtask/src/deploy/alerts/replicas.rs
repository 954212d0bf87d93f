//! Replicas on many nodes, each with too few stranded sockets for a finding of its own.

use serde_json::json;

use super::{
    scene::{Owner, Scene},
    scenes::{ABANDONED, CART, LEAK, cart},
};

const PG: &str = "db/pg:5432";
const END: u32 = 130;

/// The replicas strand their first sockets at different times within the first 20 minutes.
fn three_an_hour(replica: u32, minute: u32) -> u32 {
    (minute + replica % 20) / 20
}

/// A healthy pod strands its first socket at five minutes of age, and one more every five until it has `most`.
fn warming_up(age: u32, most: u32) -> u32 {
    (age / 5).min(most)
}

fn leaking(scene: Scene, replicas: u32, until: u32) -> Scene {
    (0..replicas).fold(scene, |scene, replica| {
        scene.stranded(&cart(1, replica), PG, 0..until, |minute| three_an_hour(replica, minute))
    })
}

pub fn scenes() -> Vec<Scene> {
    let scene = |name| Scene::new(name).lasting(END);
    let warning = json!({"severity": "warning", "namespace": "shop", "workload": "cart"});
    let bystander = Owner::pod("shop/search-0", "node-0");
    vec![
        leaking(scene("200 replicas on 200 nodes that each leak three an hour are one alert"), 200, END)
            .stranded(&bystander, PG, 0..END, |_| 3)
            .fires(LEAK, CART, 92..END)
            .says(
                100,
                LEAK,
                &warning,
                "cart leaks connections or other descriptors in 200 pods.",
                "200 pods of Deployment shop/cart (cart:1): stranded to db/pg:5432.\n",
            ),
        leaking(scene("replicas that leak in sum share the alert of the one that has a finding"), 20, END)
            .open(&cart(1, 0), ABANDONED, 60..END)
            .fires(LEAK, CART, 61..END)
            .says(
                120,
                LEAK,
                &warning,
                "cart leaks connections or other descriptors in 20 pods.",
                "1 pod of Deployment shop/cart (cart:1): abandoned to db/pg:5432.\n\
                 19 pods of Deployment shop/cart (cart:1): stranded to db/pg:5432.\n",
            ),
        leaking(scene("the alert ends when the replicas that leak have gone"), 20, 110).fires(
            LEAK,
            CART,
            97..110,
        ),
        (0..200).fold(
            scene("a scale-out from 20 to 200 replicas over two hours is no alert"),
            |scene, replica| {
                let start = u32::saturating_sub(replica, 20) * 2 / 3;
                scene.stranded(&cart(1, replica), PG, start..END, |minute| warming_up(minute - start, 4))
            },
        ),
        (0..100).fold(
            scene("a slow rollout to an image that strands more in each pod is no alert"),
            |scene, replica| {
                let swap = 10 + replica;
                scene.stranded(&cart(1, replica), PG, 0..swap, |_| 1).stranded(
                    &cart(2, replica),
                    PG,
                    swap..END,
                    |minute| warming_up(minute - swap, 5),
                )
            },
        ),
        (0..50).fold(
            scene("pools that all grow during a peak of half an hour are no alert"),
            |scene, replica| {
                scene.stranded(&cart(1, replica), PG, 0..END, |minute| 2 + minute.clamp(60, 90) / 3 - 20)
            },
        ),
    ]
}

/// With the values of [`super::scenes::by_pod`].
pub fn by_pod() -> Scene {
    let labels = format!(r#"team="sre", {CART}, kind="stranded", direction="outbound", destination="{PG}""#);
    leaking(Scene::new("replicas that leak only in sum still share one alert").lasting(END), 20, END).fires(
        LEAK,
        &labels,
        97..END,
    )
}
