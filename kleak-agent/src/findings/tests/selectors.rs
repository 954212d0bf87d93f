//! `--ignore`.

use super::scene::{Connection, HELD, Scene};
use crate::findings::{Finding, FindingKind, Selector};

fn finding() -> Finding {
    let outcome =
        Scene::new().burst(0.0, 20, Connection { unread: 9000, ..HELD }).agent_starting(1.0).run(1.0);
    let mut finding = outcome.reports(FindingKind::Unread, 1.0);
    (finding.kind, finding.destination) = (FindingKind::DeadFd, "[fd00::1]:443".into());
    finding
}

#[test]
fn a_selector_matches_when_all_its_terms_do_however_they_are_typed() {
    let matching = [
        "namespace=shop,pod=web-*,kind=dead_fd",
        " namespace = shop , Kind = dead-fd, ",
        "pod==\"web-?\"",
        "kind={close_wait, dead_fd},class=leak,direction=out*",
        "destination=[fd00::1]:443",
        "destination=[fd00::*]:*",
    ];
    let others = ["namespace=shop,pod=db-*", "pod=web", "pod=", "class=symptom", "destination=[fd00::2]:443"];
    let (finding, parse) = (finding(), |text: &str| text.parse::<Selector>().unwrap());
    for text in matching {
        assert!(parse(text).matches(&finding), "{text}");
    }
    for text in others {
        assert!(!parse(text).matches(&finding), "{text}");
    }
}

#[test]
fn a_bad_selector_is_refused_with_its_cause() {
    let cases = [
        (" ", "empty"),
        ("kube-system", "`kube-system` is not FIELD=GLOB"),
        ("ns=shop", "unknown field `ns`; the fields are namespace,"),
        ("kind=leak", "no kind is called `leak`; there are doubling,"),
        ("direction=up", "no direction is called `up`"),
        ("pod=web-[", "`web-[` is not a glob"),
        ("pod=a,pod=b", "`pod` is given twice"),
    ];
    for (text, cause) in cases {
        let error = text.parse::<Selector>().unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}
