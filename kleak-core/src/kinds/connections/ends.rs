//! The two addresses of a connection, in a form that is the same for the client's socket and the server's.

use crate::observation::{Direction, Endpoint, Socket};

/// Both sockets of a connection have the same `client`. They differ in `server` if the client dialled a `ClusterIP`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ends {
    pub client: Endpoint,
    pub server: Endpoint,
}

impl Ends {
    pub fn of(direction: Direction, socket: &Socket) -> Self {
        match direction {
            Direction::Outbound => Self { client: socket.local, server: socket.peer },
            Direction::Inbound => Self { client: socket.peer, server: socket.local },
        }
    }

    /// What all the connections from one address to one server share. A sample seldom has both sockets of any one
    /// connection, so there they are matched by this.
    pub fn without_client_port(self) -> Self {
        Self { client: Endpoint { port: 0, ..self.client }, ..self }
    }
}
