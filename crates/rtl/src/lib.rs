//! SystemVerilog, and the timing table that the timed simulator shares.
//!
//! `prepare` rewrites the IR for hardware, `lower` turns each function into a `circuit` of steps,
//! `schedule` gives every node of a step its stage, and `verilog` writes the text.

pub mod circuit;
mod interface;
mod layout;
mod lower;
mod options;
mod prepare;
mod prepared;
mod probes;
mod resources;
mod schedule;
pub mod timing;
mod verilog;

use alluvion_ir::{Diagnostic, HostPipe, Module, Signature};
use circuit::Circuit;
use indexmap::IndexMap;
pub use interface::{Argument, Bank, Interface, MemoryPort, Pipe};
pub use layout::{Layout, Split};
use lower::Library;
pub use options::Options;
pub use prepare::add_passes;
pub use probes::{CallProbe, Probes};
pub use resources::{Estimate, Resources};
use timing::Step;
pub use verilog::axi;

/// A module as scheduled hardware.
#[derive(Clone)]
pub struct Design {
    /// What the hardware does, as IR that still runs. Results have become parameters, nothing prints or
    /// checks unless a kernel polls, each channel is a stream of its own, and the only calls are those of
    /// regions and their kernels. It carries the marks that [`timing::Step`] describes.
    pub program: Module,
    /// For each function of the program.
    pub circuits: IndexMap<String, Circuit>,
    /// What a schedule asked for and did not get, apart from intervals.
    pub remarks: Vec<Diagnostic>,
    library: Library,
    stallable: bool,
}

impl Design {
    /// Encodings must be lowered already.
    pub fn new(module: &Module, options: &Options) -> Result<Self, Diagnostic> {
        options.validate()?;
        Signature::of(module)?;
        let mut program = module.clone();
        let prepare::Build { mut library, remarks, polls } = prepare::prepare(&mut program, options)?;
        let mut circuits = IndexMap::new();
        for name in program.bottom_up() {
            let mut circuit =
                lower::lower(&mut program.functions[&name], polls, &program.globals, &mut library);
            circuit.count_ports(&circuits);
            for stream in &mut circuit.streams {
                let pipe = stream.host_pipe.as_ref();
                stream.packet_data_width = pipe.and_then(|name| HostPipe::packet_width(module.top(), name));
            }
            circuits.insert(name, circuit);
        }
        Ok(Self { program, circuits, remarks, library, stallable: options.stallable })
    }

    /// A function's timing table.
    pub fn steps(&self, function: &str) -> impl Iterator<Item = &Step> {
        self.circuits[function].states.iter().map(|state| &state.step)
    }

    /// Each module's name and text, the top one first, and the top one's ports.
    pub fn verilog(&self) -> (Vec<(String, String)>, Interface) {
        verilog::write(&self.circuits, &self.library, self.stallable)
    }
}
