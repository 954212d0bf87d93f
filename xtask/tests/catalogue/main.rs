//! Every pattern that kleak must report or spare, on real sockets, side by side under one agent.
//!
//! The scene is played once, and each test then checks its own two pods.

mod healthy;
mod leaks;
mod restart;
mod row;
mod scene;
mod state;
mod symptoms;

/// Makes a test of each function that returns a row, and lists them all in `ROWS`.
macro_rules! rows {
    ($($(#[$attribute:meta])* fn $name:ident() -> Row $body:block)*) => {
        pub const ROWS: &[(&str, fn() -> Row)] = &[$((stringify!($name), || $body),)*];
        $(
            $(#[$attribute])*
            #[test]
            fn $name() {
                crate::scene::assert_row(stringify!($name));
            }
        )*
    };
}
use rows;
