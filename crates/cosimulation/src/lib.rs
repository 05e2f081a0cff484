//! Calls a design that runs in Verilator or Icarus Verilog. It holds no compiler, so a host can link it alone.
//!
//! `alluvion-harness` puts the design in a module that keeps all it holds in one array of 32-bit `words`.
//! A *driver*, which is the same for every design, lets another process write and read those words and
//! run the clock, and `session` makes calls out of that.

mod driver;
mod pipes;
mod session;
mod shadow;
mod slots;
mod waveform;
pub mod words;

use alluvion_ir::{HostPipe, Signature};
pub use driver::{ICARUS_DRIVER, VERILATOR_DRIVER};
use serde::{Deserialize, Serialize};
pub use session::{Simulation, Stalls};
pub use waveform::Waveform;

/// What a session needs to know of one harness.
#[derive(Serialize, Deserialize)]
pub struct Tables {
    pub signature: Signature,
    pub host_pipes: Vec<HostPipe>,
    /// Whether one call can change what the next one gives.
    pub is_stateful: bool,
    pub map: words::Map,
    pub probes: words::ProbeWords,
    /// What each check of the ports says when it fails.
    pub complaints: Vec<String>,
}
