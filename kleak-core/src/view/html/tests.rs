use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::{
    query::{Answer, Explained, Request},
    report::Target,
    simulation::scene::{HELD, PID, Scene},
    view::{explain, schema},
};

/// Markup that would end any element or attribute that it stood in unescaped.
const HOSTILE: &str = "</title></pre>'\"><img src=x>&amp;";
const ESCAPED: &str = "&lt;/title&gt;&lt;/pre&gt;&#39;&quot;&gt;&lt;img src=x&gt;&amp;amp;";

/// A leak of 60 sockets a window, with a workload, an image and an origin.
fn leak() -> Explained {
    let detector = Scene::new().roomy().steady(0.0..4.0, 60.0, HELD).run(4.0).detector;
    let Ok(Answer::Explained(mut explained)) = Request::Explain(Target::Pid(PID)).answer(&detector) else {
        panic!("no explanation")
    };
    let finding = &mut explained.explanation.findings[0].finding;
    (finding.workload_kind, finding.workload) = ("Deployment".into(), "web".into());
    finding.image = "example.test/web:1.2".into();
    let frame = json!({"function": "main.audit", "file": "shop/audit.go", "line": 41});
    let origin = json!({"function": "main.audit", "file": "shop/audit.go", "line": 41, "sockets": 214,
        "role": "last_used", "stack": [frame]});
    finding.evidence.origins = Some(vec![serde_json::from_value(origin).unwrap()]);
    finding.evidence.traced = Some(218);
    explained
}

fn html(explained: &Explained) -> String {
    page(&explain::sections(explained, usize::MAX), explained.now, &explained.versions)
}

#[test]
fn the_page_and_the_terminal_tell_the_workload_the_image_and_the_origin_in_the_same_words() {
    let explained = leak();
    let lines: Vec<_> = explain::explain(&explained, usize::MAX).iter().map(ToString::to_string).collect();
    let (text, html) = (lines.join("\n"), html(&explained));
    let summary = &explained.explanation.findings[0].finding.summary;
    let origin = "214 of 218 were last used at shop/audit.go:41 audit";
    for words in ["Deployment/web", "example.test/web:1.2", origin, "Sockets held to 10.0.0.1:443"] {
        assert!(text.contains(words) && html.contains(words), "{words}");
    }
    assert!(text.contains(summary) && html.contains(&escape(summary)));
}

#[test]
fn the_next_step_points_to_the_origin_only_if_there_is_one() {
    let mut explained = leak();
    let step = "Open the code that is marked above";
    assert!(html(&explained).contains(step));
    explained.explanation.findings[0].finding.evidence.origins = None;
    assert!(!html(&explained).contains(step));
}

#[test]
fn the_page_and_the_json_have_the_time_of_the_census_and_the_versions() {
    let mut explained = leak();
    explained.now = Duration::from_secs(1_767_366_245);

    let (kernel, release) = ("6.12.9", env!("CARGO_PKG_VERSION"));
    let json = serde_json::to_value(schema::Explain::new(&explained)).unwrap();
    assert_eq!(json["captured_at"], "2026-01-02T15:04:05Z");
    assert_eq!(json["versions"], json!({"kleak": release, "kernel": kernel}));
    let html = html(&explained);
    assert!(
        html.contains("2026-01-02T15:04:05Z") && html.contains(&format!("kleak {release}, Linux {kernel}"))
    );
}

#[test]
fn the_plot_is_drawn_from_zero_with_each_count_for_as_long_as_it_held() {
    let points = [(400.0, 10), (200.0, 10), (100.0, 45), (0.0, 20)];
    let history = points.map(|(seconds_ago, count)| crate::growth::Point { seconds_ago, count });
    let figure = svg::figure(&crate::view::plot::Plot::new(&history, f32::INFINITY, style::LEAK).unwrap());
    // Heights count down from the top, 46.
    assert!(figure.contains(r#"d="M0 46V36h400V1h200V26h200V46""#), "{figure}");
    assert!(figure.contains("<span>6m40s ago</span><span>3m20s ago</span><span>now</span>"), "{figure}");
}

#[test]
fn names_stay_text_wherever_they_stand() {
    /// Replaces every string that a process, a pod or a node can choose.
    fn poison(value: &mut Value, key: &str) {
        const NAMES: &str = "node namespace pod container unit process workload workload_kind image destination \
                             summary function file address thread kernel";
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| poison(value, key)),
            Value::Array(items) => items.iter_mut().for_each(|item| poison(item, key)),
            Value::String(text) if NAMES.split(' ').any(|name| name == key) => *text = HOSTILE.into(),
            _ => {}
        }
    }
    let mut explained = leak();
    // So that there is a list of other findings too.
    explained.explanation.findings.push(explained.explanation.findings[0].clone());
    let mut poisoned = serde_json::to_value(&explained).unwrap();
    poison(&mut poisoned, "");
    let poisoned = html(&serde_json::from_value(poisoned).unwrap());
    assert!(poisoned.matches(ESCAPED).count() > 20, "{poisoned}");
    let tags = |html: &str| {
        let names = html.split('<').map(|rest| rest.split([' ', '>']).next().unwrap().to_owned());
        names.collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(tags(&poisoned), tags(&html(&explained)));
    assert!(!poisoned.contains("src=x>"), "{poisoned}");
}

#[test]
fn the_page_refers_to_nothing_outside_it() {
    let html = html(&leak());
    for reference in ["<script", "<link", "src=", "href=", "url(", "@import", "//"] {
        assert!(!html.contains(reference), "{reference}");
    }
}
