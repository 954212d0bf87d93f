//! Established connections that keep arriving and never leave.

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
    inbound_class: Class::Symptom,
    meaning: "New connections keep arriving and the old ones are never closed.",
    causes: &[
        "An error path returns without closing the connection or the response body.",
        "A new client, transport or pool is made for each request, and keeps its idle connection.",
        "A watch or stream is started again without cancelling the one before.",
        "Inbound: one of the listed clients leaks and this server has no idle timeout, \
         or clients simply stay for longer than kleak has watched.",
    ],
    next_step: "Match the growth rate with a request or error rate in the logs, and follow that path \
                to where it should close.",
};

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let pile = pile::find(subject, open, SocketState::Established)?;
    let (count, since) = pile.count_in(subject, SocketState::Established);
    let connections = counted(count, "connection");
    let what =
        if pile.is_from_one_look() { "that fell silent one by one" } else { "of which the old never leave" };
    let summary = format!("{connections} {} {what}{since}", subject.place());
    Some(pile.verdict(subject, Verdict::new(summary, json!({}))))
}
