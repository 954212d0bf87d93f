//! Descriptors whose connection is gone.

use serde_json::json;

use super::{Family, Rule, Test};
use crate::{
    findings::{
        Class, pile,
        subject::Subject,
        verdict::{Basis, Verdict},
    },
    snapshot::SocketState,
    text::counted,
};

pub const RULE: Rule = Rule {
    test: Test::Group(judge),
    family: Family::State,
    class: Class::Leak,
    inbound_class: Class::Leak,
    meaning: "These connections were reset, refused or timed out, and their descriptors are still held. \
              ss and netstat do not show them.",
    causes: &[
        "A failed connect is retried on a new socket, and the failed one is not closed.",
        "A read or write error ends the handler without a close.",
        "Connections were leaked while alive, and the peer has since given up on them.",
    ],
    next_step: "Look at the error path of the code that talks to this destination, and at why its connections fail.",
};

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let pile = pile::find(subject, open, SocketState::Dead)?;
    let (count, since) = pile.count_in(subject, SocketState::Dead);
    let summary =
        format!("{} held for dead connections {}{since}", counted(count, "descriptor"), subject.place());
    Some(pile.verdict(subject, Verdict::new(summary, json!({}))))
}
