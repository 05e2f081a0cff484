//! SystemVerilog, and the timing table that the timed simulator shares.

mod interface;
mod layout;
mod options;
pub mod timing;

pub use interface::{Argument, Bank, Interface, MemoryPort, Pipe};
pub use layout::{Layout, Split};
pub use options::Options;
