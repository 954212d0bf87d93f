//! Seeded scenes with random rates, sizes, noise and missed censuses.
//!
//! `KLEAK_TRIALS=1000 cargo test --lib findings::tests::random -- --nocapture` tries more of them.

use fastrand::Rng;

use super::symptoms::BROKEN_PIPE;
use crate::{
    findings::FindingKind as Kind,
    observation::{Event, SocketState},
    simulation::{
        outcome::{Outcome, is_near},
        scene::{Connection, HELD, PINGED, Peer, SERVED, Scene},
        traffic::{Times, any_size, exponential, uniform},
    },
};

/// Runs `trial` on as many seeds as asked, each with a scene and a source of choices.
///
/// Chance can make a leak pause or a healthy load grow, so one trial in `odds` may fail.
fn trials(name: &str, odds: u64, trial: impl Fn(Scene, &mut Rng) -> Result<(), String>) {
    let count = std::env::var("KLEAK_TRIALS").map_or(30, |count| count.parse().unwrap());
    let failures: Vec<String> = (0..count)
        .filter_map(|seed| {
            let mut rng = Rng::with_seed(!seed);
            let mut scene = Scene::seeded(seed).roomy().sampled(rng.u32(20..=60)).agent_starting(-rng.f64());
            scene.missed = uniform(&mut rng, 0.0..0.1);
            trial(scene, &mut rng).err().map(|story| format!("seed {seed}: {story}"))
        })
        .collect();
    println!("{name}: {} of {count} wrong\n{}", failures.len(), failures[..failures.len().min(8)].join("\n"));
    assert!(failures.len() as u64 <= count / odds);
}

fn silent(outcome: &Outcome) -> Result<(), String> {
    if outcome.changes.is_empty() { Ok(()) } else { Err(outcome.story()) }
}

/// One finding of `kind`, in time, that never clears.
fn found(outcome: &Outcome, kind: Kind, deadline: f64) -> Result<(), String> {
    let in_time = outcome.opened().any(|(at, finding)| finding.kind == kind && at <= deadline);
    if in_time && outcome.changes.len() == 1 {
        Ok(())
    } else {
        Err(format!("{kind:?} by {deadline:.2}: {}", outcome.story()))
    }
}

/// Adds one kind of healthy traffic, or none, to the same group until `end`.
fn with_noise(scene: Scene, rng: &mut Rng, end: f64, like: Connection) -> Scene {
    let start = if rng.bool() { 0.0 } else { -3.0 };
    match rng.u8(0..5) {
        0 => scene.burst(uniform(rng, -2.0..2.0), rng.u32(1..300), like),
        1 => scene.watches(start..end, (rng.u32(1..40), 1), 0.5..1.0, like),
        2 => scene.sawtooth(start..end, uniform(rng, 0.1..0.5), uniform(rng, 5.0..100.0), like),
        3 => {
            let brief = |_, rng: &mut _| Connection { stay: uniform(rng, 0.0..0.25), ..like };
            scene.opening(start..end, Times::AtRandom(any_size(rng, 30.0..600.0)), brief)
        }
        _ => scene,
    }
}

/// When a count that began at `first` has passed 64 and doubled five times, and a census has seen that.
fn five_doublings(scene: &Scene, period: f64, first: u32) -> f64 {
    let count = |at: &f64| {
        scene.connections.iter().filter(|one| (one.born..one.born + one.stay).contains(at)).count()
    };
    let mut times = (0..240).map(|step| f64::from(step) * period / 20.0);
    // That census may come three intervals later.
    times.find(|at| count(at) > 64.max(32 * first as usize - 1)).unwrap() + 0.15
}

fn either_end(rng: &mut Rng) -> Connection {
    Connection { pinged: rng.bool(), ..if rng.bool() { HELD } else { SERVED } }
}

#[test]
fn piles_are_found_in_time() {
    trials("piles", 100, |scene, rng| {
        let kinds: [(&[_], _); 4] = [
            (&[], Kind::Abandoned),
            (&[(0.02, SocketState::CloseWait)], Kind::CloseWait),
            (&[(0.0, SocketState::Dead)], Kind::DeadFd),
            (&[(0.02, SocketState::FinWait)], Kind::HalfClosed),
        ];
        let ((states, kind), like) = (kinds[rng.usize(0..6).saturating_sub(2)], either_end(rng));
        // On a server, pings are use.
        let is_symptom = kind == Kind::Abandoned && like.peer == SERVED.peer;
        let (deadline, like) = if is_symptom { (8.0, SERVED) } else { (3.0, like) };
        let times = Times::AtRandom(any_size(rng, 30.0..150.0));
        let scene = scene.opening(0.0..deadline + 2.0, times, |_, _| Connection { states, ..like });
        found(&with_noise(scene, rng, deadline + 2.0, like).run(deadline + 2.0), kind, deadline)
    });
}

#[test]
fn slow_leaks_are_found_in_time() {
    trials("slow leaks", 30, |scene, rng| {
        let rate = any_size(rng, 1.0 / 6.0..8.0);
        // As long as 36 sockets take at one an hour, or the next larger scale at a higher rate.
        let deadline = (72.0 / rate).min(216.0);
        let scene = scene.sampled(16).opening(0.0..deadline, Times::AtRandom(rate), |_, _| HELD);
        let outcome = scene.watches(0.0..deadline, (rng.u32(0..5), 1), 0.5..3.0, PINGED).run(deadline);
        if outcome.kinds().contains(&Kind::Abandoned) { Ok(()) } else { Err(format!("{rate} a window")) }
    });
}

#[test]
fn reloads_at_uneven_times_are_found_by_the_fifth() {
    trials("reloads", 100, |mut scene, rng| {
        let (mut at, mut deadline, used_every) = (0.0, 0.0, Some(uniform(rng, 0.05..0.45)));
        for reload in 1..=8 {
            let gap = uniform(rng, 2.4..3.6);
            scene = scene.burst(at, 10, Connection { used_until: gap, used_every, ..HELD });
            deadline = if reload == 5 { at + 1.0 } else { deadline };
            at += gap;
        }
        found(&scene.run(at), Kind::Abandoned, deadline)
    });
}

#[test]
fn doubling_is_found_in_time_with_its_period() {
    trials("doubling", 30, |scene, rng| {
        let (period, jitter) = (any_size(rng, 0.125..6.0), uniform(rng, 0.0..0.33));
        let (first, like) = (rng.u32(1..5), Connection { pinged: true, ..either_end(rng) });
        let lifetime = period * (1.0 - jitter)..period * (1.0 + jitter);
        let scene =
            scene.watches(0.0..period * 10.0 - period * f64::from(first).log2(), (first, 2), lifetime, like);
        let deadline = five_doublings(&scene, period, first);
        let outcome = scene.run(deadline);
        found(&outcome, Kind::Doubling, deadline)
            .map_err(|story| format!("{first} x {period:.2} ~{jitter:.2} {story}"))?;
        let finding = outcome.opened().next().unwrap().1;
        if is_near(finding, "doubling_seconds", period * 600.0, 0.25) {
            Ok(())
        } else {
            Err(format!("{period}: {}", outcome.story()))
        }
    });
}

#[test]
fn rates_are_found_in_time_at_a_short_window() {
    trials("rates", 100, |scene, rng| {
        let kinds: [(&[_], _, _); 3] = [
            (BROKEN_PIPE, Kind::WriteAfterFin, 1.5..2.5),
            (&[Event::ReceivedRefused], Kind::ResetStorm, 7.0..50.0),
            (&[Event::Opened], Kind::Churn, 310.0..500.0),
        ];
        let (events, kind, rates) = kinds[rng.usize(0..3)].clone();
        let times = Times::AtRandom(8.0 * any_size(rng, rates));
        let scene = scene.short(8).happening(0.0..5.0, times, events, |_| (Peer::Address(0), HELD.pid));
        found(&scene.run(5.0), kind, 2.0)
    });
}

#[test]
fn bounded_loads_raise_nothing() {
    // Three silent pools to one address can open at such times that each seems to have stranded the last.
    trials("bounded loads", 100, |mut scene, rng| {
        let like = either_end(rng);
        for _ in 0..2 {
            scene = with_noise(scene, rng, 9.0, like);
        }
        let (start, length) = (uniform(rng, 0.0..2.0), uniform(rng, 0.01..0.33));
        silent(&scene.steady(start..start + length, any_size(rng, 10.0..400.0) / length, like).run(9.0))
    });
}

#[test]
fn servers_filling_up_raise_nothing() {
    trials("servers filling up", 30, |scene, rng| {
        let (like, typical, rise) = (either_end(rng), uniform(rng, 0.2..2.0), any_size(rng, 0.1..20.0));
        let (start, spread) = (if rng.bool() { 0.0 } else { uniform(rng, 0.0..0.3) }, rng.bool());
        let load = (any_size(rng, 40.0..300.0), |time: f64| start + (time / rise).max(0.0));
        let stay = |rng: &mut Rng| {
            if spread { exponential(rng, typical) } else { typical * uniform(rng, 0.25..1.75) }
        };
        silent(
            &scene
                .sampled(20)
                .varying(-6.0..16.0, load, |rng| Connection { stay: stay(rng), ..like })
                .run(16.0),
        )
    });
}

#[test]
fn proxies_filling_up_raise_nothing() {
    trials("proxies filling up", 100, |scene, rng| {
        let session = |_, rng: &mut _| Connection { stay: uniform(rng, 6.0..48.0), pinged: true, ..SERVED };
        let mut scene =
            scene.sampled(16).opening(0.0..18.0, Times::AtRandom(any_size(rng, 20.0..200.0)), session);
        let relayed = |it: &Connection| Connection { born: it.born + 0.001, peer: HELD.peer, ..*it };
        scene.connections.extend(scene.connections.iter().map(relayed).collect::<Vec<_>>());
        silent(&scene.run(30.0))
    });
}

#[test]
fn a_day_of_steady_turnover_raises_nothing() {
    trials("steady turnover", 100, |scene, rng| {
        let (like, typical, size) = (either_end(rng), any_size(rng, 0.1..20.0), any_size(rng, 10.0..80.0));
        let visitor = |_, rng: &mut _| Connection { stay: exponential(rng, typical), ..like };
        let scene =
            scene.sampled(16).opening(-5.0 * typical..144.0, Times::AtRandom(size / typical), visitor);
        silent(&scene.run(144.0))
    });
}

#[test]
fn doubling_in_uneven_steps_is_found_in_time() {
    trials("doubling in steps", 30, |scene, rng| {
        let (period, jitter, first) = (any_size(rng, 0.2..4.5), uniform(rng, 0.0..0.33), rng.u32(1..9));
        let (mut counts, mut at, mut count) = (vec![(0.0, first)], 0.0, first);
        while count <= 64 || count < 32 * first {
            (at, count) = (at + period * uniform(rng, 1.0 - jitter..1.0 + jitter), count * 2);
            // For a moment none of the new connections may be there yet, or all of the old ones still.
            counts.extend([(at, rng.u32(0..=count * 3 / 2)), (at + 0.02, count)]);
        }
        let outcome = scene.following(counts, PINGED).run(at + 0.15);
        if outcome.kinds().contains(&Kind::Doubling) {
            Ok(())
        } else {
            Err(format!("{first} every {period} ~{jitter}"))
        }
    });
}

#[test]
fn bursts_of_any_size_raise_nothing() {
    trials("bursts", 100, |mut scene, rng| {
        let (like, mut at) = (either_end(rng), 0.0);
        while at < 30.0 {
            let (size, stay) = (any_size(rng, 1.0..200.0), any_size(rng, 0.05..1.0));
            scene = scene.steady(at..at + 0.02, size / 0.02, Connection { stay, ..like });
            at += exponential(rng, 0.4);
        }
        silent(&scene.sampled(20).run(30.0))
    });
}

#[test]
fn doubling_among_other_traffic_is_found_once_the_whole_count_has_doubled_five_times() {
    trials("doubling among other traffic", 30, |scene, rng| {
        let (period, jitter, others) = (any_size(rng, 0.2..3.0), uniform(rng, 0.0..0.33), rng.u32(1..12));
        let end = period * 10.5;
        let scene = scene.watches(0.0..end, (1, 2), period * (1.0 - jitter)..period * (1.0 + jitter), PINGED);
        let brief = |_, rng: &mut _| Connection { stay: uniform(rng, 0.0..0.25), ..PINGED };
        let scene = match rng.u8(0..3) {
            0 => scene.opening(-1.0..end, Times::AtRandom(8.0 * f64::from(others)), brief),
            1 => scene.sawtooth(-1.0..end, uniform(rng, 0.1..0.5), 2.0 * f64::from(others), PINGED),
            _ => scene.watches(-1.0..end, (others, 1), 0.5..1.0, PINGED),
        };
        let deadline = five_doublings(&scene, period, others + 1);
        let outcome = scene.run(deadline);
        let story = || format!("every {period:.2} ~{jitter:.2} beside {others}: {}", outcome.story());
        if outcome.kinds().contains(&Kind::Doubling) { Ok(()) } else { Err(story()) }
    });
}
