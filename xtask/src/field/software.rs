//! The servers and Python libraries of the corpus, at fixed releases.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::{python, shell::Run, tools};

/// What `{python}` can import.
const PYPI: &[&str] = &[
    "aiohttp==3.14.5",
    "datadog==0.56.0",
    "gunicorn==27.0.1",
    "httpx==0.29.0",
    "ipykernel==7.4.0",
    "jupyter-server==2.21.3",
    "paho-mqtt==2.2.0",
    "psycopg[binary]==3.3.11",
    "psycopg-pool==3.3.4",
    "pymemcache==4.0.0",
    "pymysql==1.2.4",
    "redis==8.2.1",
    "requests==2.34.2",
    "setproctitle==1.3.8",
    "sqlalchemy==2.1.10",
    "supervisor==4.3.0",
    "urllib3==2.8.1",
    "waitress==3.0.2",
];

/// A placeholder, the Debian 12 package that has the program, and its path there. The archive keeps only the last
/// revision of a package, so the pin ends at the upstream release.
const DEBIAN: &[(&str, &str, &str)] = &[
    ("etcd", "etcd-server=3.4.23-*", "usr/bin/etcd"),
    ("haproxy", "haproxy=2.6.12-*", "usr/sbin/haproxy"),
    ("initdb", "postgresql-15=15.*", "usr/lib/postgresql/15/bin/initdb"),
    ("mariadb", "mariadb-server-core=1:10.11.*", "usr/sbin/mariadbd"),
    ("memcached", "memcached=1.6.18-*", "usr/bin/memcached"),
    ("mosquitto", "mosquitto=2.0.11-*", "usr/sbin/mosquitto"),
    ("mosquitto_sub", "mosquitto-clients=2.0.11-*", "usr/bin/mosquitto_sub"),
    ("nginx", "nginx=1.22.1-*", "usr/sbin/nginx"),
    ("nginx_stream", "libnginx-mod-stream=1.22.1-*", "usr/lib/nginx/modules/ngx_stream_module.so"),
    ("pgbouncer", "pgbouncer=1.18.0-*", "usr/sbin/pgbouncer"),
    ("postgres", "postgresql-15=15.*", "usr/lib/postgresql/15/bin/postgres"),
    ("prometheus", "prometheus=2.42.0*", "usr/bin/prometheus"),
    ("redis", "redis-server=5:7.0.15-* redis-tools=5:7.0.15-*", "usr/bin/redis-server"),
    ("rsyslog", "rsyslog=8.2302.0-*", "usr/sbin/rsyslogd"),
    ("rsyslog_lib", "rsyslog=8.2302.0-*", "usr/lib"),
    ("socat", "socat=1.7.4.4-*", "usr/bin/socat"),
];

/// Installs what a placeholder stands for, and gives its path. `None` if it is not one of this file's.
pub fn variable(name: &str) -> Result<Option<String>> {
    let path = if name == "python" {
        python::debian_environment(&format!("field-python-{}", digest(&PYPI.join(" "))), PYPI)?
            .join("bin/python3")
    } else if name == "mongod" {
        tools::conda("mongodb-8.0.23", &["mongodb=8.0.23"])?.join("bin/mongod")
    } else if let Some((_, packages, path)) = DEBIAN.iter().find(|(placeholder, ..)| *placeholder == name) {
        debian(packages)?.join(path)
    } else {
        return Ok(None);
    };
    Ok(Some(path.display().to_string()))
}

/// Unpacks packages, since installing a server would start it. The shared libraries that they need are installed.
fn debian(packages: &str) -> Result<PathBuf> {
    let name = packages.split('=').next().unwrap_or(packages);
    tools::cached(&format!("debian-{name}-{}", digest(packages)), |folder| {
        fs::create_dir_all(folder)?;
        tools::apt_update()?;
        Command::new("apt-get")
            .args(["download", "-qq"])
            .args(packages.split(' '))
            .current_dir(folder)
            .read()?;
        let archives: Vec<_> = fs::read_dir(folder)?.collect::<Result<_, _>>()?;
        archives.iter().try_for_each(|archive| unpack(&archive.path(), folder))
    })
}

fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    let depends = Command::new("dpkg-deb").arg("--field").arg(archive).arg("Depends").read()?;
    let names = depends.split(',').filter_map(|dependency| dependency.split_whitespace().next());
    tools::apt(
        &names.filter(|name| name.starts_with("lib") && !name.starts_with("libjs-")).collect::<Vec<_>>(),
    )?;
    Command::new("dpkg-deb").arg("--extract").args([archive, folder]).run()?;
    Ok(fs::remove_file(archive)?)
}

fn digest(text: &str) -> String {
    let hash = Sha256::digest(text);
    format!("{:08x}", u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]))
}
