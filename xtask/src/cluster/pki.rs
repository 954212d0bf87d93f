//! Throwaway certificates, and a kubeconfig for each.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use serde_json::json;

use super::node::{NODE, NODE_IP};
use crate::shell::Run;

/// Fills `folder` with `ca.crt`, `tokens.key` and, for each component, `NAME.crt`, `NAME.key` and `NAME.conf`.
pub fn create(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let openssl =
        |arguments: String| Command::new("openssl").args(arguments.split(' ')).current_dir(folder).read();
    let request = "req -x509 -days 2 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    openssl(format!("{request} -subj /CN=kleak-test -keyout ca.key -out ca.crt"))?;
    openssl("ecparam -genkey -noout -name prime256v1 -out tokens.key".into())?;

    for (name, subject) in [
        ("admin", "/O=system:masters/CN=admin"),
        ("apiserver", "/O=system:masters/CN=apiserver"),
        ("controller-manager", "/CN=system:kube-controller-manager"),
        ("scheduler", "/CN=system:kube-scheduler"),
        ("proxy", "/CN=system:kube-proxy"),
        ("kubelet", &format!("/O=system:nodes/CN=system:node:{NODE}")),
    ] {
        openssl(format!(
            "{request} -subj {subject} -keyout {name}.key -out {name}.crt -CA ca.crt -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
             -addext subjectAltName=IP:127.0.0.1,IP:10.96.0.1,IP:{NODE_IP}"
        ))?;
        let cluster = json!({"server": format!("https://{NODE_IP}:6443"), "certificate-authority": "ca.crt"});
        let user = json!({"client-certificate": format!("{name}.crt"), "client-key": format!("{name}.key")});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        });
        fs::write(folder.join(format!("{name}.conf")), kubeconfig.to_string())?;
    }
    Ok(())
}
