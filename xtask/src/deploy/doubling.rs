//! Tries `KleakConnectionsDoubling` with promtool on curves too many and too long to write by hand.

use std::{fs, process::Command};

use anyhow::Result;
use serde_json::{Value, json};

use crate::shell::{Run, root};

const SCRAPE_SECONDS: u32 = 30;

/// In minutes: both ends of the promised range, and just past each period at which one block of the rule hands
/// over to the next, where it is slowest.
const PERIODS: [f64; 8] = [5.0, 6.8, 10.0, 10.8, 16.8, 26.8, 42.8, 60.0];

/// Longer than the slowest block of the rule needs.
const HEALTHY_MINUTES: f64 = 300.0;

const HAS_FIRED: &str =
    r#"max(max_over_time(ALERTS{alertname="KleakConnectionsDoubling", alertstate="firing"}[1d]))"#;

pub fn check() -> Result<()> {
    let tests: Vec<_> = leaking().into_iter().chain(healthy()).collect();
    let rules = root().join("deploy/prometheus/rules.yaml");
    let file = tempfile::NamedTempFile::new()?;
    fs::write(
        &file,
        json!({"rule_files": [rules], "evaluation_interval": "1m", "tests": tests}).to_string(),
    )?;
    Command::new(crate::tools::prometheus("promtool")?).args(["test", "rules"]).arg(file.path()).run()
}

fn leaking() -> Vec<Value> {
    let mut tests = Vec::new();
    for period in PERIODS {
        for (start, doublings) in [(1.0, 7.0), (3.0, 6.0), (500.0, 6.0)] {
            let deadline = period * doublings;
            let name = |shape| format!("{shape} from {start}, doubling every {period} minutes");
            tests.push(test(&name("smooth"), deadline, true, |minute| start * (minute / period).exp2()));
            tests.push(test(&name("steps"), deadline, true, |minute| {
                start * (minute / period).floor().exp2()
            }));
        }
        // The process has run quietly for an hour. Its two sound connections hide the first doubling.
        tests.push(test(&format!("late, every {period} minutes"), 60.0 + period * 8.0, true, |minute| {
            2.0 + ((minute - 60.0).max(0.0) / period).floor().exp2()
        }));
    }
    tests
}

fn healthy() -> Vec<Value> {
    let quiet = |name: &str, curve: &dyn Fn(f64) -> f64| test(name, HEALTHY_MINUTES, false, curve);
    let warm_up = |minute: f64| (minute.clamp(0.0, 3.0) / 3.0 * 8.0).exp2();
    let mut tests = vec![
        quiet("one step", &|minute| if minute < 70.0 { 20.0 } else { 400.0 }),
        quiet("one step from nothing", &|minute| if minute < 70.0 { 0.0 } else { 4000.0 }),
        quiet("two steps", &|minute| 20.0 * 5_f64.powf((minute / 10.0).floor().min(2.0))),
        quiet("a warm-up at the start", &warm_up),
        quiet("a warm-up later", &|minute| warm_up(minute - 70.0)),
        quiet("steady growth", &|minute| minute * 20.0),
        quiet("steady growth from a plateau", &|minute| 1.0 + (minute - 70.0).max(0.0) * 20.0),
    ];
    for period in [3.0, 4.7, 5.0, 5.4] {
        tests
            .push(quiet(&format!("a sawtooth of {period} minutes"), &|minute| 1.0 + minute % period * 100.0));
        tests.push(quiet(&format!("a warm-up every {period} minutes"), &|minute| warm_up(minute % period)));
    }
    tests
}

/// Expects the alert to have fired, or never to have, by minute `until`.
fn test(name: &str, until: f64, fires: bool, curve: impl Fn(f64) -> f64) -> Value {
    let values: Vec<_> = (0..u32::MAX)
        .map(|scrape| f64::from(scrape * SCRAPE_SECONDS) / 60.0)
        .take_while(|&minute| minute <= until)
        .map(|minute| curve(minute).floor().to_string())
        .collect();
    let expected = if fires { json!([{"labels": "{}", "value": 1}]) } else { json!([]) };
    json!({
        "name": name,
        "interval": format!("{SCRAPE_SECONDS}s"),
        "input_series": [{"series": r#"kleak_sockets{direction="outbound"}"#, "values": values.join(" ")}],
        "promql_expr_test": [{
            // promtool reports a failure by its expression, not by the test's name.
            "expr": format!("{HAS_FIRED} # {name}"),
            "eval_time": format!("{}s", (until * 60.0).floor()),
            "exp_samples": expected,
        }],
    })
}
