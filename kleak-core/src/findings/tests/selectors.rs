//! `--ignore`.

use crate::{
    findings::FindingKind,
    observation::{Destination, Direction},
    selectors::selector::{Labels, Selector},
    simulation::scene::owner,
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
        "workload=web",
        "namespace={shop,Typo}",
        "pod=[!A-Z]eb-[]0]",
        "process={app,kube-controller-manager}",
    ];
    let others = [
        "namespace=shop,pod=db-*",
        "pod=web",
        "workload=web-0",
        "process=Web Content",
        "process=a b=c",
        "process=kube-controller*",
        "pod=",
        "class=symptom",
        "destination=[fd00::2]:443",
        "destination=10.0.{1,2}.*:5432",
        "destination=10.*",
        "destination=*/db:*",
        "destination=shop/*",
        "destination=api*",
        "destination=:80??",
        "destination={kubelet,127.0.0.1:[0-9]*}",
        "destination=",
    ];
    let (owner, to) = (
        owner("web-0", "app"),
        Destination::Address("[fd00::1]:443".parse::<std::net::SocketAddr>().unwrap().into()),
    );
    let finding = Labels::new(&owner, FindingKind::DeadFd, Some((Direction::Outbound, &to)));
    // A recording keeps its selectors as text.
    let parse = |text: &str| text.parse::<Selector>().unwrap().to_string().parse::<Selector>().unwrap();
    for text in matching {
        assert!(parse(text).matches(&finding, &|| "web"), "{text}");
    }
    for text in others {
        assert!(!parse(text).matches(&finding, &|| "web"), "{text}");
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
        ("namespace=shop pod=web-*", "a comma is missing before `pod`"),
        ("kind=churn Namespace == shop", "a comma is missing before `Namespace`"),
        ("process=java\tkind=churn", "a comma is missing before `kind`"),
        ("namespace=Shop", "`namespace=Shop` can match nothing: the name of a namespace has only"),
        ("namespace=shop test", "can match nothing"),
        ("namespace={Shop,a_b}", "can match nothing"),
        ("container=a.b", "can match nothing"),
        ("pod=shop/web-0", "can match nothing"),
        ("pod=~\"web.*\"", "can match nothing"),
        ("workload=deploy/web", "can match nothing"),
        ("process=kube-controller-manager", "cuts the name of a process to 15 bytes"),
        ("destination=shop/db", "a destination is apiserver,"),
        ("destination=10.0.0.0/8", "a CIDR is no glob"),
        ("destination=10.0.0.0/8:5432", "a CIDR is no glob"),
        ("destination=10.0.0.0/8:*", "a CIDR is no glob"),
        ("destination=[fd00::]/8:*", "a CIDR is no glob"),
        ("destination=localhost:6379", "does not know host names"),
        ("destination=db.example.com:*", "does not know host names"),
        ("destination=*.rds.amazonaws.com:5432", "does not know host names"),
        ("destination={db,cache}.shop.svc*", "does not know host names"),
        ("destination=10.0.0:80", "a destination is apiserver,"),
        ("destination=shop/db:65536", "a destination is apiserver,"),
        ("destination=[fd00:0::1]:443", "writes that address as [fd00::1]:443"),
        ("destination=[::ffff:10.0.0.1]:80", "writes that address as 10.0.0.1:80"),
        ("kind=churn,class=leak", "no finding has that kind, class and direction"),
        (&format!("pod={}a{}", "{a,".repeat(300), "}".repeat(300)), "more than 32 braces"),
    ];
    for (text, cause) in cases {
        let error = text.parse::<Selector>().unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}
