//! Connections that we have shut down, the peer never closes, and the application still holds.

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
    meaning: "The application has sent its FIN and waits for the peer's, which never comes. \
              The kernel does not time out a socket that is still held.",
    causes: &[
        "The code calls shutdown, or end() in Node.js, where it means close.",
        "A proxy passes on one side's EOF and waits for the other side without a deadline.",
    ],
    next_step: "Put a deadline on the wait after the shutdown, and see why the peer does not close.",
};

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let pile = pile::find(subject, open, SocketState::FinWait)?;
    let (count, since) = pile.count_in(subject, SocketState::FinWait);
    let connections = counted(count, "connection");
    let summary =
        format!("{connections} {} shut down and still waiting for the peer{since}", subject.place());
    Some(pile.verdict(subject, Verdict::new(summary, json!({}))))
}
