//! Releases of the JDK, and the Java programs of the tests and the corpus with their libraries.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;

use crate::{
    architecture::Architecture,
    shell::{Run, root, target},
    tools,
};

/// Debian's, which compiles every program.
pub const OLDEST: &str = "17";
/// All that kleak reads.
pub const RELEASES: [&str; 3] = [OLDEST, "21", "25"];

/// What the programs can import: Debian's package, and its jar in `/usr/share/java`.
const JARS: &[(&str, &str)] = &[
    ("junit4", "junit4"),
    ("libcommons-dbcp2-java", "commons-dbcp2"),
    ("libcommons-logging-java", "commons-logging"),
    ("libcommons-pool2-java", "commons-pool2"),
    ("libhamcrest-java", "hamcrest"),
    ("libhikaricp-java", "HikariCP"),
    ("libhttpclient-java", "httpclient"),
    ("libhttpcore-java", "httpcore"),
    ("libnetty-java", "netty-buffer"),
    ("libnetty-java", "netty-common"),
    ("libnetty-java", "netty-resolver"),
    ("libnetty-java", "netty-transport"),
    ("libokhttp-java", "okhttp"),
    ("libokio-java", "okio"),
    ("libpostgresql-jdbc-java", "postgresql"),
    ("libslf4j-java", "slf4j-api"),
    ("libslf4j-java", "slf4j-nop"),
    ("libtomcat10-embed-java", "tomcat10-embed-core"),
    ("libtomcat10-java", "tomcat10-annotations-api"),
];

/// The `java` of a release.
pub fn launcher(release: &str) -> Result<PathBuf> {
    if release == OLDEST {
        tools::apt(&["openjdk-17-jdk-headless"])?;
        return Ok(format!("/usr/lib/jvm/java-17-openjdk-{}/bin/java", Architecture::HOST.debian()).into());
    }
    // The JDK's other dependencies are for graphics and sound, which no test uses.
    let folder = tools::conda(
        &format!("openjdk-{release}"),
        &["--no-deps", &format!("openjdk={release}"), "libzlib"],
    )?;
    Ok(folder.join("lib/jvm/bin/java"))
}

/// Compiles the files in a folder, with warnings as errors, and gives the class path that runs them.
pub fn compile(sources: &Path) -> Result<String> {
    tools::apt(&JARS.iter().map(|(package, _)| *package).collect::<Vec<_>>())?;
    let jars = JARS.iter().map(|(_, jar)| format!("/usr/share/java/{jar}.jar")).collect::<Vec<_>>().join(":");
    let classes = target().join("java").join(sources.strip_prefix(root())?);
    fs::create_dir_all(&classes)?;
    Command::new(launcher(OLDEST)?.with_file_name("javac"))
        // The manifests of Debian's jars name optional jars that are not installed, which `path` would report.
        .args(["-Xlint:all,-path,-classfile", "-Werror", "-classpath", &jars, "-d"])
        .arg(&classes)
        .args(fs::read_dir(sources)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?)
        .run()?;
    Ok(format!("{}:{jars}", classes.display()))
}

/// The class path of the shop.
pub fn shop() -> Result<String> {
    compile_once("xtask/java/shop")
}

/// A process compiles a folder of the checkout once, so that no test replaces the classes that another runs.
pub fn compile_once(folder: &'static str) -> Result<String> {
    static CLASS_PATHS: Mutex<BTreeMap<&str, String>> = Mutex::new(BTreeMap::new());
    let _turn = tools::turn("java-classes")?;
    let mut known = CLASS_PATHS.lock().unwrap_or_else(PoisonError::into_inner);
    if !known.contains_key(folder) {
        known.insert(folder, compile(&root().join(folder))?);
    }
    Ok(known[folder].clone())
}
