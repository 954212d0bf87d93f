//! What the kernel needs to capture a Go program's stacks, and the frames of those that it has captured.

use kleak_common::trace::GoLayout;
use kleak_core::code::{
    Call, Reason, Result,
    go::{Role, is_own, streams},
};

use super::{binary::Binary, code, names::Symbols, types::Struct};
use crate::symbols::{Image, at_most};

/// A type, and a function that allocates it and so refers to its description.
#[derive(Clone, Copy)]
struct Allocation {
    of_type: &'static str,
    function: &'static str,
}

const G: Allocation = Allocation { of_type: "*runtime.g", function: "runtime.malg" };
const HCHAN: Allocation = Allocation { of_type: "*runtime.hchan", function: "runtime.makechan" };
const SUDOG: Allocation = Allocation { of_type: "*runtime.sudog", function: "runtime.acquireSudog" };
const PERSIST_CONN: Allocation =
    Allocation { of_type: "*http.persistConn", function: "net/http.(*Transport).dialConn" };
const WANT_CONN: Allocation =
    Allocation { of_type: "*http.wantConn", function: "net/http.(*Transport).getConn" };
const P: Allocation = Allocation { of_type: "*runtime.p", function: "runtime.procresize" };
const ALLOCATIONS: [Allocation; 6] = [G, HCHAN, SUDOG, PERSIST_CONN, WANT_CONN, P];

/// Those types are allocated well within this much of the code.
const MAX_CODE: usize = 16 << 10;

/// The offsets that the kernel needs. Addresses are without the load bias. A program without `http.Transport` has an
/// empty range for it.
pub fn layout(binary: &Binary, image: &Image) -> Result<GoLayout> {
    let is_wanted = |name: &[u8]| ALLOCATIONS.iter().any(|it| it.function.as_bytes() == name);
    let functions = binary.functions.named(image, is_wanted)?;
    let code_of = |Allocation { function, .. }| {
        let code = functions.iter().find(|(found, _)| found == function.as_bytes()).map(|(_, code)| code);
        code.ok_or_else(|| Reason::Binary.because(format!("it lacks the function {function}")))
    };
    let allocated = |allocation: Allocation| {
        let code = code_of(allocation)?;
        let bytes = image.up_to(code.start, at_most(code.end - code.start, MAX_CODE))?;
        Struct::among(
            image,
            binary.functions.module(),
            &code::references(binary.architecture, &bytes, code.start),
            allocation.of_type,
        )
    };
    let g = allocated(G)?;
    let shift = g.shift_of_offsets()?;
    let offset = |of: &Struct, path: &[&str]| {
        let offset = of.offset(image, binary.functions.module(), path, shift)?;
        u16::try_from(offset).map_err(|_| Reason::Binary.because("a field lies outside its structure"))
    };
    let mut layout = GoLayout {
        g_stack_hi: offset(&g, &["stack", "hi"])?,
        g_sched_pc: offset(&g, &["sched", "pc"])?,
        g_sched_bp: offset(&g, &["sched", "bp"])?,
        g_atomicstatus: offset(&g, &["atomicstatus"])?,
        g_goid: offset(&g, &["goid"])?,
        g_parent_goid: offset(&g, &["parentGoid"]).unwrap_or(0),
        g_gopc: offset(&g, &["gopc"])?,
        ..GoLayout::default()
    };
    let scheduler = || -> Result<_> {
        let m = g.behind(image, binary.functions.module(), "m")?;
        let members = [g.member("m", shift)?, m.member("p", shift)?, allocated(P)?.member("runnext", shift)?];
        Ok(members.map(|member| u16::try_from(member.offset).unwrap_or(0)))
    };
    // Only the watch on new goroutines needs these three, so sockets can be followed without them.
    [layout.g_m, layout.m_p, layout.p_runnext] = scheduler().unwrap_or_default();
    // A program that only serves keeps a few methods of `Transport`, and not those that dial.
    if let Ok(dial) = code_of(PERSIST_CONN) {
        let (sudog, want_conn) = (allocated(SUDOG)?, allocated(WANT_CONN)?);
        layout.hchan_recvq = offset(&allocated(HCHAN)?, &["recvq"])?;
        // From Go 1.26 it is a pair, whose second half always holds the address.
        layout.sudog_c =
            offset(&sudog, &["c", "maybeTraceablePtr", "vu"]).or_else(|_| offset(&sudog, &["c"]))?;
        layout.persist_conn_closech = offset(&allocated(PERSIST_CONN)?, &["closech"])?;
        layout.want_conn_result =
            offset(&want_conn, &["result"]).or_else(|_| offset(&want_conn, &["ready"]))?;
        // A file's functions are laid out in their order, and every `go` statement that starts a worker lies between
        // these two. Other methods of `Transport` are in other files, on both sides of the server's code.
        layout.transport = [code_of(WANT_CONN)?.start, dial.end];
    }
    Ok(layout)
}

/// Names the stacks of one process.
pub struct Stacks<'a> {
    pub binary: &'a Binary,
    pub symbols: Symbols<'a>,
    /// What the loader added to the executable's addresses.
    pub bias: u64,
}

impl Stacks<'_> {
    /// Innermost first, up to the first address that is no Go code of the executable.
    pub fn calls(&mut self, return_addresses: &[u64]) -> Result<Vec<Call>> {
        let mut calls = Vec::new();
        for address in return_addresses {
            let Some(location) = self.symbols.location(address.wrapping_sub(self.bias))? else { break };
            // From client-go 0.31 on, only the compiler's wrapper around a generic `Watch` has the resource in its name.
            let shown =
                location.frames.iter().filter(|(it, role)| *role != Role::Hidden || streams(it).is_some());
            let main_module = self.binary.main_module.as_deref();
            calls.extend(shown.map(|(frame, role)| Call {
                frame: frame.clone(),
                is_own: *role == Role::Program && is_own(frame, main_module),
            }));
        }
        Ok(calls)
    }
}
