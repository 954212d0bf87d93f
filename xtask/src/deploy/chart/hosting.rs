//! The chart where others put it: inside a parent, and over the values of an earlier release.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::render::{has, template, template_of};
use crate::{deploy::paths::chart, released, shell::Run};

fn optional_objects() -> Value {
    let on = json!({"enabled": true});
    json!({"podMonitor": on, "prometheusRule": on, "dashboard": on, "networkPolicy": {"enabled": true, "from": []}})
}

fn copy_chart(to: &Path) -> Result<()> {
    Command::new("cp").arg("-rL").arg(chart()).arg(to).run()
}

/// A parent passes down its `global` and the value of its `condition`, and may rename the chart.
pub fn a_subchart_gives_the_same_objects() -> Result<()> {
    let parent = tempfile::tempdir()?;
    let dependency = json!({
        "name": "kleak", "version": env!("CARGO_PKG_VERSION"), "alias": "leaks", "condition": "leaks.enabled",
    });
    let description =
        json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]});
    fs::write(parent.path().join("Chart.yaml"), description.to_string())?;
    fs::create_dir(parent.path().join("charts"))?;
    copy_chart(&parent.path().join("charts/kleak"))?;

    let mut values = json!({"global": {"domain": "example.org"}, "leaks": optional_objects()});
    values["leaks"]["enabled"] = true.into();
    let nested = template_of(parent.path(), &values)?.replace("platform/charts/leaks/", "kleak/");
    ensure!(nested == template(&optional_objects())?, "as a subchart, the chart gives:\n{nested}");
    values["leaks"]["enabled"] = false.into();
    ensure!(template_of(parent.path(), &values)?.trim().is_empty(), "a parent cannot turn the chart off");
    Ok(())
}

/// `helm upgrade --reuse-values` puts the old chart's values in place of this one's.
pub fn values_that_the_release_lacks_have_their_defaults() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("kleak");
    copy_chart(&copy)?;
    fs::copy(released::chart()?.join("values.yaml"), copy.join("values.yaml"))?;
    let upgraded = template_of(&copy, &optional_objects())?;
    has(&upgraded, &["ValidatingAdmissionPolicy"])?;
    ensure!(
        upgraded == template(&optional_objects())?,
        "over the released values, the chart gives:\n{upgraded}"
    );
    Ok(())
}
