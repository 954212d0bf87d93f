//! `cargo xtask image`: the container image, made without a container engine.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::{
    architecture::Architecture,
    build, licences,
    shell::{Run, target},
};

/// What the chart runs unless it is told otherwise.
pub const DEFAULT_TAG: &str = concat!("localhost/kleak:", env!("CARGO_PKG_VERSION"));

/// The image's labels, which deploy/Dockerfile repeats.
pub const LABELS: [(&str, &str); 4] = [
    ("org.opencontainers.image.title", "kleak"),
    ("org.opencontainers.image.description", "Tells which pod is leaking connections, sockets or files"),
    ("org.opencontainers.image.version", env!("CARGO_PKG_VERSION")),
    ("org.opencontainers.image.licenses", env!("CARGO_PKG_LICENSE")),
];

/// Builds the image for these processors, or else for this machine's, and says how to push it.
pub fn run(tag: &str, wanted: &[Architecture]) -> Result<()> {
    let name = tag.rsplit('/').next().unwrap_or(tag);
    ensure!(
        name.split_once(':').is_some_and(|(name, version)| !name.is_empty() && !version.is_empty()),
        "write the image's name as REGISTRY/NAME:VERSION, not {tag:?}"
    );
    let binaries = build::releases(if wanted.is_empty() { &[Architecture::HOST] } else { wanted })?;
    let archive = kleak(&binaries, tag)?;
    let (size, archive) = (archive.metadata()?.len() as f64 / 1e6, archive.display());
    println!("{tag} is in {archive} ({size:.1} MB). Any one of these delivers it:");
    println!("  skopeo copy --all oci-archive:{archive} docker://REGISTRY/{name}");
    println!("  docker load --input {archive}    # for {}; then tag and push", binaries[0].0.debian());
    println!("  kind load image-archive {archive}");
    Ok(())
}

/// An archive of the image that deploy/Dockerfile describes: the static binary and its licences.
pub fn kleak(binaries: &[(Architecture, PathBuf)], tag: &str) -> Result<PathBuf> {
    let labels: Value = LABELS.into_iter().collect();
    let config =
        json!({"Env": ["PATH=/usr/local/bin"], "Entrypoint": ["kleak"], "Cmd": ["agent"], "Labels": labels});
    let mut layout = Layout::new()?;
    for (architecture, binary) in binaries {
        let files = tempfile::tempdir()?;
        let folder = files.path().join("usr/local/bin");
        fs::create_dir_all(&folder)?;
        fs::copy(binary, folder.join("kleak"))
            .with_context(|| format!("cannot read {}", binary.display()))?;
        licences::collect(&architecture.triple(), &files.path().join("licenses"))?;
        layout.add(*architecture, files.path(), &config)?;
    }
    let archive = target().join("kleak-image.tar");
    layout.write(tag, &archive)?;
    Ok(archive)
}

/// Writes an image of one layer for this machine.
pub fn pack(files: &Path, config: &Value, tag: &str, archive: &Path) -> Result<()> {
    let mut layout = Layout::new()?;
    layout.add(Architecture::HOST, files, config)?;
    layout.write(tag, archive)
}

/// An OCI image layout, with one image of one layer for each processor. The same files give the same bytes.
struct Layout {
    folder: TempDir,
    /// The descriptors of the images' manifests.
    images: Vec<Value>,
    /// The first image as `docker save` lists it. That format cannot give one name to several images.
    for_docker: Option<Value>,
}

impl Layout {
    fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::create_dir_all(folder.path().join("blobs/sha256"))?;
        Ok(Self { folder, images: Vec::new(), for_docker: None })
    }

    fn add(&mut self, architecture: Architecture, files: &Path, config: &Value) -> Result<()> {
        let layer = tempfile::NamedTempFile::new()?;
        tar(files, layer.path())?;
        let layer = self.blob("layer.v1.tar", &fs::read(layer)?)?;
        let config = json!({
            "architecture": architecture.debian(),
            "os": "linux",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        });
        let config = self.blob("config.v1+json", config.to_string().as_bytes())?;
        self.for_docker.get_or_insert_with(|| json!({"Config": path(&config), "Layers": [path(&layer)]}));
        let mut image = self.document("manifest.v1+json", json!({"config": config, "layers": [layer]}))?;
        image["platform"] = json!({"architecture": architecture.debian(), "os": "linux"});
        self.images.push(image);
        Ok(())
    }

    fn write(self, tag: &str, archive: &Path) -> Result<()> {
        let mut index = self.document("index.v1+json", json!({"manifests": self.images}))?;
        index["annotations"] = json!({
            "io.containerd.image.name": tag,
            "org.opencontainers.image.ref.name": tag.rsplit(':').next(),
        });
        let mut for_docker = self.for_docker.context("no image")?;
        for_docker["RepoTags"] = json!([tag]);
        for (name, content) in [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", json!({"schemaVersion": 2, "manifests": [index]})),
            ("manifest.json", json!([for_docker])),
        ] {
            fs::write(self.folder.path().join(name), content.to_string())?;
        }
        tar(self.folder.path(), archive)
    }

    /// Stores a manifest or an index, and returns its descriptor.
    fn document(&self, kind: &str, mut content: Value) -> Result<Value> {
        content["schemaVersion"] = 2.into();
        content["mediaType"] = media_type(kind).into();
        self.blob(kind, content.to_string().as_bytes())
    }

    /// Stores bytes under their digest, and returns their descriptor.
    fn blob(&self, kind: &str, bytes: &[u8]) -> Result<Value> {
        let sum = <[u8; 32]>::from(Sha256::digest(bytes)).map(|byte| format!("{byte:02x}")).concat();
        let descriptor =
            json!({"mediaType": media_type(kind), "digest": format!("sha256:{sum}"), "size": bytes.len()});
        fs::write(self.folder.path().join(path(&descriptor)), bytes)?;
        Ok(descriptor)
    }
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

/// Where a descriptor's bytes lie in the layout.
fn path(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().unwrap_or_default().replace(':', "/"))
}

/// Packs what `folder` holds. The same files give the same bytes, whoever owns them and whenever they were made.
pub fn tar(folder: &Path, archive: &Path) -> Result<()> {
    let mut names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort();
    Command::new("tar")
        .args(["--create", "--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"])
        .args(["--mode=u=rwX,go=rX", "--file"])
        .arg(archive)
        .arg("--directory")
        .arg(folder)
        .args(names)
        .run()
}
