//! `--ignore`.

use super::scene::owner;
use crate::{
    findings::{FindingKind, Selector, selector::Labels},
    naming::Destination,
    snapshot::Direction,
};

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
    let (owner, to) = (
        owner("web-0", "app"),
        Destination::Address("[fd00::1]:443".parse::<std::net::SocketAddr>().unwrap().into()),
    );
    let finding =
        Labels { owner: &owner, kind: FindingKind::DeadFd, group: Some((Direction::Outbound, &to)) };
    // A recording keeps its selectors as text.
    let parse = |text: &str| text.parse::<Selector>().unwrap().to_string().parse::<Selector>().unwrap();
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
