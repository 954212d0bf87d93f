//! Connections that the peer has closed and the application has not.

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
    meaning: "The peer has closed these connections, and the application still holds them.",
    causes: &[
        "If the EOF was read: the code that handles the end of the stream does not close the socket.",
        "If not: nothing reads the socket any more. It was dropped without a close, \
         or its handler is blocked on something else.",
    ],
    next_step: "If the EOF was read, look at the end-of-stream path. If not, take a thread or goroutine dump \
                and see what holds the sample descriptors.",
};

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let pile = pile::find(subject, open, SocketState::CloseWait)?;
    let waiting = subject.sockets_except(&pile.named).filter(|socket| socket.state == SocketState::CloseWait);
    let (all, read) = (waiting.clone().count(), waiting.filter(|socket| socket.fin_consumed).count());
    let eof = match read {
        _ if all == 0 => String::new(),
        0 => ", EOF not read".to_owned(),
        _ if read == all => ", EOF read".to_owned(),
        _ => format!(", EOF read on {read}"),
    };
    let (count, since) = pile.count_in(subject, SocketState::CloseWait);
    let connections = counted(count, "connection");
    let summary = format!("{connections} {} closed by the peer and still held{since}{eof}", subject.place());
    Some(pile.verdict(subject, Verdict::new(summary, json!({"eof_read": read, "eof_unread": all - read}))))
}
