//! A board that runs its program on this processor, in a thread of its own, behind the same C
//! interface as a vendor's. Its pipes hold exactly their depth.

mod board;
mod describe;
mod exports;
mod link;
mod memory;
mod pace;
pub mod processor;
mod saved;

pub use describe::describe;
pub use exports::interface;
pub use saved::{RUNTIME, another_build, check_compatible, load, with_resident};

/// Why the board refused a call: a word for the kind of mistake, and a message.
type Refusal = (&'static str, String);
