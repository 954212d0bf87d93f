//! Which frames can be blamed, by their function's name.

/// The first elements of the standard library's import paths. A program's own paths need not have a dot in theirs.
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
}
