//! Where the HTTP/2 and gRPC libraries of a Go program keep a connection's open streams, and its socket.
//!
//! Each connection has one goroutine that reads its frames, in a method of the connection's structure. So that
//! goroutine's stack holds the structure's address, and the structure holds a map of the open streams.

use std::ops::Range;

use kleak_core::code::{Reason, Result};
use rustc_hash::FxHashMap;

use super::{
    binary::Binary,
    code,
    types::{Member, Shape, Struct},
};
use crate::symbols::{Image, Memory, at_most};

/// One side of one library.
struct Library {
    structure: &'static str,
    /// The method that reads frames.
    method: &'static str,
    /// The ends of the names that the function which allocates the structure has had. It is in the same package.
    constructors: &'static [&'static str],
    /// The members that hold the map of streams, and the `net.Conn`.
    members: [&'static str; 2],
    is_server: bool,
}

/// The first two are in `golang.org/x/net/http2` and in `net/http`'s copy of it. Before Go 1.27, that copy puts `http2`
/// in front of each name. The last two are gRPC's.
const LIBRARIES: [Library; 4] = [
    Library {
        structure: "serverConn",
        method: ").readFrames",
        constructors: &["Server).serveConn", "Server).ServeConn"],
        members: ["streams", "conn"],
        is_server: true,
    },
    Library {
        structure: "ClientConn",
        method: ").readLoop",
        constructors: &["Transport).newClientConn"],
        members: ["streams", "tconn"],
        is_server: false,
    },
    Library {
        structure: "http2Server",
        method: ").HandleStreams",
        constructors: &[".NewServerTransport", ".newHTTP2Server"],
        members: ["activeStreams", "conn"],
        is_server: true,
    },
    Library {
        structure: "http2Client",
        method: ").reader",
        constructors: &[".NewHTTP2Client", ".newHTTP2Client"],
        members: ["activeStreams", "conn"],
        is_server: false,
    },
];

/// A program may hold a few copies of each library. A crafted one may claim any number.
const MAX_READERS: usize = 16;
/// The constructors are shorter than this.
const MAX_CODE: usize = 32 << 10;
/// TLS, a multiplexer of protocols and a limiter each wrap a socket in three steps: interface, pointer and structure.
const MAX_STEPS: usize = 24;
const MAX_SHAPES: usize = 256;

/// A method that reads frames, and the layout of its receiver.
#[derive(Debug)]
pub struct FrameReader {
    code: Range<u64>,
    pub is_server: bool,
    /// The offset of the map of streams.
    pub streams: u64,
    socket: Member,
}

/// What one executable has of these libraries.
#[derive(Debug, Default)]
pub struct Http2 {
    pub readers: Vec<FrameReader>,
    /// The types that have been met on the way from a connection to its socket.
    shapes: FxHashMap<u64, Shape>,
}

impl Http2 {
    /// A library whose names or members have changed is left out, and its streams are not counted.
    pub fn find(binary: &Binary, image: &Image) -> Result<Self> {
        let is_wanted = |name: &[u8]| {
            let mut ends = LIBRARIES.iter().flat_map(|it| it.constructors.iter().chain([&it.method]));
            ends.any(|end| name.ends_with(end.as_bytes()))
        };
        let functions = binary.functions.named(image, is_wanted)?;
        let functions: Vec<_> =
            functions.iter().filter_map(|(name, code)| Some((str::from_utf8(name).ok()?, code))).collect();
        let pairs =
            functions.iter().flat_map(|function| LIBRARIES.iter().map(move |library| (function, library)));
        let readers = pairs.filter_map(|((name, code), library)| {
            let (package, structure) = name.strip_suffix(library.method)?.split_once(".(*")?;
            structure.ends_with(library.structure).then_some((library, package, structure, *code))
        });
        let readers = readers.take(MAX_READERS).filter_map(|(library, package, structure, code)| {
            let constructors = functions.iter().filter(|(name, _)| {
                name.strip_prefix(package).is_some_and(|rest| {
                    rest.starts_with('.') && library.constructors.iter().any(|end| rest.ends_with(end))
                })
            });
            let of_type = format!("*{}.{structure}", package.rsplit('/').next()?);
            let [streams, socket] = constructors
                .take(2)
                .find_map(|(_, code)| library.members(binary, image, code, &of_type).ok())?;
            Some(FrameReader {
                code: code.clone(),
                is_server: library.is_server,
                streams: streams.offset,
                socket,
            })
        });
        Ok(Self { readers: readers.collect(), shapes: FxHashMap::default() })
    }

    /// The index of the reader whose code contains `pc`, which is an address without the load bias.
    pub fn reader_at(&self, pc: u64) -> Option<usize> {
        self.readers.iter().position(|reader| reader.code.contains(&pc))
    }

    /// The descriptor of the connection at `address`, which is the receiver of the reader with this index.
    pub fn descriptor(
        &mut self,
        (binary, image, bias): (&Binary, &Image, u64),
        memory: &impl Memory,
        reader: usize,
        address: u64,
    ) -> Result<u32> {
        let mut shape = |of_type| {
            if let Some(known) = self.shapes.get(&of_type) {
                return Ok(*known);
            }
            let shape = Shape::read(image, binary.functions.module(), of_type, binary.layout.shift)?;
            if self.shapes.len() < MAX_SHAPES {
                self.shapes.insert(of_type, shape);
            }
            Ok(shape)
        };
        let Member { offset, mut of_type } = self.readers[reader].socket;
        let mut address = address.wrapping_add(offset);
        for _ in 0..MAX_STEPS {
            match shape(of_type)? {
                // Its first word leads to a table whose second word is the type of the value. A value that is one
                // pointer is the interface's second word, and any other lies where that word points.
                Shape::Interface => {
                    of_type = memory.word(memory.word(address)?.wrapping_add(8))?.wrapping_sub(bias);
                    address = address.wrapping_add(8);
                    if matches!(shape(of_type)?, Shape::Wrapper { is_one_word: false, .. }) {
                        address = memory.word(address)?;
                    }
                }
                Shape::Pointer { to } => (of_type, address) = (to, memory.word(address)?),
                Shape::Wrapper { inner, .. } => {
                    (of_type, address) = (inner.of_type, address.wrapping_add(inner.offset));
                }
                Shape::Socket { descriptor } => {
                    let descriptor = memory.word(address.wrapping_add(descriptor))?;
                    return descriptor.try_into().map_err(|_| Reason::Memory.because("a socket is closed"));
                }
                Shape::Other => break,
            }
        }
        Err(Reason::Memory.because("a connection leads to no socket"))
    }
}

impl Library {
    /// Finds its structure among the types that a constructor's code refers to.
    fn members(
        &self,
        binary: &Binary,
        image: &Image,
        code: &Range<u64>,
        of_type: &str,
    ) -> Result<[Member; 2]> {
        let bytes = image.up_to(code.start, at_most(code.end - code.start, MAX_CODE))?;
        let types = code::references(binary.architecture, &bytes, code.start);
        let structure = Struct::among(image, binary.functions.module(), &types, of_type)?;
        let [streams, socket] = self.members.map(|name| structure.member(name, binary.layout.shift));
        Ok([streams?, socket?])
    }
}
