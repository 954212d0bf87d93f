//! Which frames of a Go program can be blamed.

use super::Frame;

/// What marks a file as a dependency's: a version from the module cache (even under `-trimpath`), a vendor folder, or
/// Debian's folder of Go sources.
const DEPENDENCY_PATHS: [&str; 3] = ["@v", "/vendor/", "/usr/share/gocode/"];

/// The first elements of the standard library's import paths. They are listed because the usual test, a dot in the
/// first element, fails for a module named like `shop`.
const STANDARD_LIBRARY: &str = "archive bufio bytes cmp compress container context crypto database debug embed \
    encoding errors expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin \
    reflect regexp runtime slices sort strconv strings sync syscall testing text time unicode unique vendor weak";

/// Packages that run or repeat a function of their caller's, by the last element of their path, so that forks
/// and copies count: Kubernetes's `wait` and `errgroup`.
const STARTER_PACKAGES: [&str; 2] = ["wait", "errgroup"];

/// Modules that only start goroutines, or wait, on their caller's behalf.
const PLUMBING_MODULES: [&str; 6] = [
    "golang.org/x/sync/",
    "golang.org/x/sys/",
    "golang.org/x/time/",
    "github.com/sourcegraph/conc",
    "github.com/panjf2000/ants",
    "gopkg.in/tomb",
];

/// Whose code a frame is. A later role is blamed before an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The runtime, and the wrappers that the compiler and cgo write.
    Hidden,
    /// The standard library and generic starters, which do what their caller asked for.
    Plumbing,
    /// The program and its other dependencies.
    Program,
}

impl Role {
    pub fn of(function: &str) -> Self {
        let package = package(function);
        let name = package.rsplit('/').next().unwrap_or_default();
        let root = package.split('/').next().unwrap_or_default();
        let is_glue = function.starts_with("sync.runtime_") || function.contains("._Cfunc_");
        if package == "runtime" || root == "internal" || is_glue {
            Self::Hidden
        } else if STANDARD_LIBRARY.split(' ').any(|standard| standard == root)
            || STARTER_PACKAGES.contains(&name)
            || PLUMBING_MODULES.iter().any(|module| package.contains(module))
        {
            Self::Plumbing
        } else {
            Self::Program
        }
    }
}

/// The import path in a function's name.
fn package(function: &str) -> &str {
    let name_start = function.rfind('/').map_or(0, |slash| slash + 1);
    &function[..function[name_start..].find('.').map_or(function.len(), |dot| name_start + dot)]
}

/// The import path of a function outside the standard library, up to its internal packages.
pub fn dependency(function: &str) -> Option<&str> {
    package(function).split("/internal/").next().filter(|_| Role::of(function) == Role::Program)
}

/// Whether `runtime.NumGoroutine` leaves out a goroutine that starts here (`runtime.isSystemGoroutine`).
/// The exceptions run the program's code: `main`, `iter.Pull` iterators and callbacks from C threads.
pub fn starts_system_goroutine(function: &[u8]) -> bool {
    function.strip_prefix(b"runtime.").is_some_and(|name| !matches!(name, b"main" | b"corostart" | b"goexit"))
}

/// Writes type arguments as `[...]`, as Go's tracebacks do. They can run to kilobytes.
pub fn without_type_arguments(function: &str) -> String {
    let Some((head, rest)) = function.split_once('[') else { return function.to_owned() };
    format!("{head}[...]{}", rest.rsplit_once(']').map_or("", |(_, tail)| tail))
}

/// Whether a frame is the program's own code, as far as that shows without its executable.
pub fn seems_own(frame: &Frame) -> bool {
    Role::of(&frame.function) == Role::Program && is_own(frame, None)
}

/// Whether a frame outside the standard library is the program's own, and no dependency's.
pub fn is_own(frame: &Frame, main_module: Option<&str>) -> bool {
    // The linker escapes each dot in the last part of a package's path.
    let function = frame.function.replace("%2e", ".");
    match main_module {
        _ if is_generated(frame) => false,
        _ if function.starts_with("main.") => true,
        // The external tests of a module's top package are in `MODULE_test`.
        Some(module) => function
            .strip_prefix(module)
            .is_some_and(|rest| rest.starts_with(['.', '/']) || rest.starts_with("_test.")),
        None => !DEPENDENCY_PATHS.iter().any(|part| frame.file.contains(part)) && !is_imported(&frame.file),
    }
}

/// A gRPC client's methods are generated into the program's own module, and only do what their caller asks.
fn is_generated(frame: &Frame) -> bool {
    frame.file.ends_with(".pb.go")
}

/// What a generated client's method asks for, going by its name: `watches of pods`, or `calls of Health/Watch`.
/// The name lies in the executable, so unlike a request's path it cannot be a user's data.
pub fn streams(frame: &Frame) -> Option<String> {
    let (package, rest) = frame.function.rsplit_once(".(*")?;
    let (receiver, method) = rest.split_once(").")?;
    if package.contains("/typed/") && method == "Watch" {
        return Some(format!("watches of {}", receiver.to_lowercase()));
    }
    let mut service = receiver.strip_suffix("Client").filter(|_| is_generated(frame))?.to_owned();
    service.get_mut(..1)?.make_ascii_uppercase();
    Some(format!("calls of {service}/{method}"))
}

/// Whether a relative path may be a dependency's. Bazel puts those under `external`, and `-trimpath` leaves their
/// import path, which begins with a host name. The program's own paths may begin with one too. An outer frame in
/// `main` is then blamed in their place.
fn is_imported(file: &str) -> bool {
    file.split_once('/')
        .is_some_and(|(first, _)| first == "external" || first.trim_matches('.').contains('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_and_its_dependencies_are_blamed() {
        for (function, role) in [
            ("runtime.gopark", Role::Hidden),
            ("internal/poll.(*FD).Read", Role::Hidden),
            ("sync.runtime_notifyListWait", Role::Hidden),
            ("main._Cfunc_pause", Role::Hidden),
            ("sync.(*WaitGroup).Go.func1", Role::Plumbing),
            ("net/http.(*conn).serve", Role::Plumbing),
            ("k8s.io/apimachinery/pkg/util/wait.BackoffUntil", Role::Plumbing),
            ("k8s.io/kubernetes/vendor/golang.org/x/sync/semaphore.(*Weighted).Acquire", Role::Plumbing),
            ("k8s.io/client-go/tools/cache.(*processorListener).pop", Role::Program),
            ("k8s.io/apimachinery/pkg/runtime.Decode", Role::Program),
            ("go.etcd.io/etcd/client/v3.(*watcher).run", Role::Program),
            ("shop/internal/cart.watch", Role::Program),
            ("main.wait", Role::Program),
        ] {
            assert_eq!(Role::of(function), role, "{function}");
        }
    }

    #[test]
    fn type_arguments_are_dropped_even_from_a_name_that_was_cut() {
        assert_eq!(without_type_arguments("a.(*Q[go.shape.[]net/url.URL]).Get"), "a.(*Q[...]).Get");
        assert_eq!(without_type_arguments("a.Map[go.shape.struct { X"), "a.Map[...]");
    }

    #[test]
    fn dependencies_are_told_by_the_main_module_or_else_by_their_path() {
        let own = |function: &str, file: &str, module| {
            is_own(&Frame { function: function.into(), file: file.into(), line: 1 }, module)
        };
        let module = Some("example.com/shop");
        assert!(own("main.run", "example.com/shop@v1.0.0/main.go", module));
        assert!(own("example.com/shop/cart.(*Cart).Add", "example.com/shop@v1.0.0/cart/cart.go", module));
        assert!(own("example.com/shop_test.TestAdd", "/src/add_test.go", module));
        assert!(own("example.com/shop%2ev1.Add", "/src/add.go", Some("example.com/shop.v1")));
        assert!(!own("example.com/shopify.Get", "/src/third_party/get.go", module));
        assert!(own("example.com/shop/cart.Add", "/src/cart/cart.go", None));
        assert!(!own(
            "github.com/lib/pq.(*conn).send",
            "/go/pkg/mod/github.com/lib/pq@v1.10.9/conn.go",
            None
        ));
        assert!(!own("github.com/lib/pq.(*conn).send", "/src/vendor/github.com/lib/pq/conn.go", None));
        assert!(!own("github.com/lib/pq.(*conn).send", "github.com/lib/pq/conn.go", None));
        assert!(!own("github.com/lib/pq.(*conn).send", "external/com_github_lib_pq/conn.go", None));
        assert!(!own("example.com/shop/api.(*cartClient).Follow", "/src/api/cart_grpc.pb.go", module));
        assert!(own("shop/cart.Add", "shop/cart/cart.go", None));
    }
}
