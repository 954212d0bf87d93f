//! The lines that kleak should name, read from the programs' sources, and what its answer must look like.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Compiled in, since a VM has no checkout.
const SOURCES: [(&str, &str); 12] = [
    ("shop/audit.cjs", include_str!("../../node/shop/audit.cjs")),
    ("rpc/main.go", include_str!("../../go/src/rpc/main.go")),
    ("shop/with_datagrams.py", include_str!("../../python/shop/with_datagrams.py")),
    ("shop/with_pipes.py", include_str!("../../python/shop/with_pipes.py")),
    ("shop/Audit.java", include_str!("../../java/shop/Audit.java")),
    ("shop/audit.go", include_str!("../../go/src/shop/audit.go")),
    ("shop/with_aiohttp.py", include_str!("../../python/shop/with_aiohttp.py")),
    ("shop/with_asyncio.py", include_str!("../../python/shop/with_asyncio.py")),
    ("shop/with_kubernetes.py", include_str!("../../python/shop/with_kubernetes.py")),
    ("shop/with_requests.py", include_str!("../../python/shop/with_requests.py")),
    ("shop/with_socket.py", include_str!("../../python/shop/with_socket.py")),
    ("shop/with_threads.py", include_str!("../../python/shop/with_threads.py")),
];

/// A line that ends in the comment `site: NAME`.
#[derive(Debug)]
pub struct Site {
    file: &'static str,
    line: usize,
    function: &'static str,
}

impl Site {
    pub fn named(name: &str) -> Result<Self> {
        let mark = format!(" site: {name}");
        let find = |(file, source): (&'static str, &'static str)| {
            let index = source.lines().position(|line| line.ends_with(&mark))?;
            let function = source.lines().take(index).filter_map(declared_function).last()?;
            Some(Self { file, line: index + 1, function })
        };
        SOURCES.into_iter().find_map(find).with_context(|| format!("no line is marked{mark}"))
    }

    /// Whether an origin or a frame is in its function. Go puts the package before the name.
    fn shares_function_with(&self, frame: &Value) -> bool {
        frame["file"].as_str().is_some_and(|file| file.ends_with(self.file))
            && frame["function"].as_str().and_then(|name| name.rsplit('.').next()) == Some(self.function)
    }

    /// Whether an origin or a frame is this line.
    pub fn is(&self, frame: &Value) -> bool {
        self.shares_function_with(frame) && frame["line"] == self.line
    }

    /// The site as a finding's summary writes it, such as `shop/audit.go:41 auditStock`.
    fn text(&self) -> String {
        format!("{}:{} {}", self.file, self.line, self.function)
    }
}

/// The name of the function that this line declares, in Go, Python, Java or JavaScript.
fn declared_function(line: &str) -> Option<&str> {
    ["func ", "def ", "async def ", "  static void ", "function ", "async function "]
        .iter()
        .find_map(|keyword| line.strip_prefix(keyword))?
        .split('(')
        .next()
}

/// What kleak should say about a leak.
#[derive(Clone, Copy, Debug)]
pub enum Expected {
    /// Last used at this site.
    LastUsed(&'static str),
    /// Opened at this site.
    Opened(&'static str),
    /// Goroutines that were started under this site, and the words that follow it in the summary.
    Started(&'static str, &'static str),
    /// No origin lies outside the function of this site. It also passes if there is no origin.
    NothingOutside(&'static str),
    /// The first origin is in the function of this site. It may lack a line, as optimised JavaScript does.
    FirstIn(&'static str),
    /// No name, and a reason with these words.
    Unknown(&'static str),
}

impl Expected {
    /// Checks a finding's evidence and summary.
    pub fn check_finding(self, finding: &Value) -> Result<()> {
        let (evidence, summary) = (&finding["evidence"], finding["summary"].as_str().context("no summary")?);
        let is_explained = evidence["origin_unknown"].as_str().is_some_and(|reason| reason.contains(' '));
        ensure!(is_explained == evidence.get("origins").is_none(), "it needs either origins or a reason");
        self.check_origins(evidence)?;
        if is_explained {
            ensure!(!summary.contains("used at") && !summary.contains("opened at"), "the summary has a name");
        }
        if origins(evidence).first().is_some_and(|it| it.get("line").is_none()) {
            ensure!(summary.contains(", or in a function that it calls"), "the summary is too sure");
        }
        if let Some(place) = self.place()? {
            let (named, traced) = (sockets(&evidence["origins"][0]), &evidence["traced"]);
            ensure!(
                traced.as_u64().is_some_and(|traced| (named..2 * named).contains(&traced)),
                "no majority"
            );
            let sentence = format!("{named} of {traced} were {place}");
            ensure!(summary.contains(&sentence), "the summary lacks {sentence:?}");
        }
        Ok(())
    }

    /// Checks the `origins` of a finding's evidence, or of an entry in `left_open`.
    pub fn check_origins(self, evidence: &Value) -> Result<()> {
        let origins = origins(evidence);
        ensure!(origins.is_sorted_by(|one, next| sockets(one) >= sockets(next)), "the largest is not first");
        let (name, role) = match self {
            Self::LastUsed(name) => (name, "last_used"),
            Self::Opened(name) => (name, "opened"),
            Self::Started(name, _) => (name, "started"),
            Self::NothingOutside(name) => {
                let site = Site::named(name)?;
                ensure!(origins.iter().all(|it| site.shares_function_with(it)), "a name is outside {site:?}");
                return Ok(());
            }
            Self::FirstIn(name) => {
                let site = Site::named(name)?;
                let is_own = |origin: &Value| site.shares_function_with(origin);
                ensure!(origins.first().is_some_and(is_own), "the first origin is not in {site:?}");
                let innocent: u64 = origins.iter().filter(|it| !is_own(it)).map(sockets).sum();
                ensure!(innocent <= 2, "innocent code is named too");
                return Ok(());
            }
            Self::Unknown(words) => {
                ensure!(evidence.get("origins").is_none(), "it has a name");
                let reason = evidence["origin_unknown"].as_str().unwrap_or_default();
                ensure!(reason.contains(words), "the reason lacks {words:?}");
                return Ok(());
            }
        };
        let site = Site::named(name)?;
        let (first, others) = origins.split_first().context("it has no origin")?;
        ensure!(site.is(first) && first["role"] == role, "the first origin is not {role} at {site:?}");
        let stack = first["stack"].as_array().context("no stack")?;
        ensure!(stack.iter().any(|frame| site.is(frame)), "the stack lacks {site:?}");
        // A pool may hold two idle connections, which the healthy caller used last.
        ensure!(others.iter().map(sockets).sum::<u64>() <= 2, "innocent code is named too");
        Ok(())
    }

    /// Such as "last used at shop/audit.go:41 auditStock".
    pub fn place(self) -> Result<Option<String>> {
        Ok(match self {
            Self::LastUsed(name) => Some(format!("last used at {}", Site::named(name)?.text())),
            Self::Opened(name) => Some(format!("opened at {}", Site::named(name)?.text())),
            Self::Started(name, purpose) => {
                Some(format!("started at {}{purpose}", Site::named(name)?.text()))
            }
            Self::NothingOutside(_) | Self::FirstIn(_) | Self::Unknown(_) => None,
        })
    }
}

pub fn origins(evidence: &Value) -> &[Value] {
    evidence["origins"].as_array().map_or(&[], Vec::as_slice)
}

fn sockets(origin: &Value) -> u64 {
    origin["sockets"].as_u64().unwrap_or(0)
}
