//! A board that runs its program on this processor, in a thread of its own, behind the same C
//! interface as a vendor's. Its pipes hold exactly their depth.

mod board;
mod describe;
mod exports;
mod hardware;
mod link;
mod memory;
mod pace;
mod processor;
mod saved;

pub use exports::interface;
pub use hardware::{Settings, add_hardware};
pub use saved::{Unlinked, autodiscovery, load, needs_renewal, saved_source, with_resident};

/// Why the board refused a call: a word for the kind of mistake, and a message.
type Refusal = (&'static str, String);
