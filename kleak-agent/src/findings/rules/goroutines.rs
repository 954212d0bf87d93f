//! Goroutines that pile up.

use super::{Family, Rule, Test};
use crate::findings::Class;

pub const RULE: Rule = Rule {
    test: Test::Process,
    family: Family::Alone,
    class: Class::Leak,
    inbound_class: Class::Leak,
    meaning: "Goroutines with one creator pile up, blocked in one place.",
    causes: &["A handler or watch is started again and again, and never stopped or drained."],
    next_step: "Find what should end the goroutines that the named function starts.",
};
