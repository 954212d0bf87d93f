//! What mutes a finding: the selectors of `--ignore` and of a pod's annotation, and the workloads that they can name.

pub mod pod_names;
pub mod pods;
pub mod selector;
mod unmatchable;
