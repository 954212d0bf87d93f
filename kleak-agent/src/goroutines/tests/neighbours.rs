//! The reader's bounds, beside a pod that wants all of them.

use std::sync::Arc;

use kleak_core::observation::{Owner, goroutines::Group};
use xtask::go::NEWEST;

use super::*;

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_pod_of_many_processes_leaves_every_goroutine_of_a_small_pod_followed() {
    let programs: Vec<_> = (0..8).map(|_| parked(Build::new("parked", NEWEST), 300)).collect();
    // The last one is alone in its pod. It wants less than half of the room, and more than an eighth.
    let pod =
        |index| Arc::new(Owner { pod: if index < 7 { "crowd" } else { "small" }.into(), ..Owner::default() });
    let listed: Vec<_> =
        programs.iter().zip(0..).map(|((program, _), index)| (id(program), pod(index))).collect();
    let mut reader = reader();
    reader.room = 1000;
    reader.pass(Duration::ZERO, listed.clone());
    let pass = reader.pass(Duration::from_secs(1), listed);
    let followed = |pod: &str| -> u32 {
        let readings = pass.readings.iter().filter(|reading| reading.owner.pod == pod);
        readings.flat_map(|reading| &reading.census.as_ref().unwrap().groups).map(Group::followed).sum()
    };
    assert_eq!(followed("small"), programs[7].1);
    assert!(followed("crowd") + followed("small") <= 1000);
}
