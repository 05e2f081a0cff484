//! Runs a saved program on a board, and talks to it while it runs.
//!
//! ```no_run
//! use alluvion_runtime::{Patience, Program};
//!
//! let program = Program::load("filter.alv")?;
//! let (mut samples, mut results) = (program.pipe("samples")?, program.pipe("results")?);
//! let run = program.launch(&mut [])?; // Dropping `run` stops the kernels.
//! samples.write(&7i16.to_le_bytes(), &Patience::FOREVER)?;
//! let mut item = [0; 2];
//! results.read(&mut item, &Patience::FOREVER)?;
//! # Ok::<(), alluvion_runtime::Error>(())
//! ```

mod buffer;
mod error;
mod hal;
mod kernel_interface;
mod pipe;
mod program;
mod transport;
mod waiting;

pub use alluvion_board::registers::Status;
pub use alluvion_board::{discovery, lock};
pub use buffer::Buffer;
pub use error::{Error, ErrorKind, Result};
pub use hal::{Board, Channel, Direction};
pub use pipe::Pipe;
pub use program::{Argument, Program, Run};
pub use waiting::{Caller, Patience};
