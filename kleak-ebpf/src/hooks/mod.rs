//! The probes, named after what they attach to.

mod inet_sock_set_state;
mod tcp_close;
mod tcp_destroy_sock;
mod tcp_receive_reset;
mod tcp_send_reset;
