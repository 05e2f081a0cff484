//! The SystemVerilog around a design, for simulators and test benches.
//!
//! The design sits in a generated module, the *harness*, whose only input is the clock. It models the
//! memories and the host's ends of pipes, and checks the contract of the ports. All that it holds is in
//! one array of 32-bit words, through which `alluvion-cosimulation` makes calls.

mod map;
mod progress;
mod testbench;
mod text;

use std::sync::Arc;

use alluvion_cosimulation::Tables;
use alluvion_ir::{Diagnostic, Module, Signature};
use alluvion_rtl::{Design, Interface, ScheduledCircuit};
use progress::Watch;

/// A design's text, and all that it takes to run it.
pub struct Harness {
    /// Each module's name and text, the top one first.
    pub modules: Vec<(String, String)>,
    /// The harness's own module.
    pub name: String,
    pub tables: Arc<Tables>,
    /// About how long a call takes, as far as the bounds of its loops say.
    pub estimated_cycles: f64,
    text: String,
    interface: Interface,
}

impl Harness {
    /// `design` was made from `module`.
    pub fn new(module: &Module, design: &Design) -> Result<Self, Diagnostic> {
        let (signature, (modules, interface)) = (Signature::of(module)?, design.verilog()?);
        let networks = alluvion_dataflow::elaborate(&mut module.clone())?;
        let pipes = networks.get(&signature.name).into_iter().flat_map(|network| &network.host_pipes);
        let host_pipes: Vec<_> = pipes.map(|(_, pipe)| pipe.clone()).collect();
        let mut watch = Watch::new(design, &interface, &host_pipes);
        watch.name_streams(&networks);
        let map = map::allocate(&interface, &host_pipes, watch.words());
        let name = own_name("harness", &interface);
        let (text, complaints) = text::write(&name, &interface, &map, &watch);
        let estimated_cycles =
            design.circuits().values().map(ScheduledCircuit::estimated_cycles).fold(0.0, f64::max);
        let is_stateful = module.globals.values().any(|global| !global.constant);
        let tables =
            Tables { signature, host_pipes, is_stateful, map, probes: watch.into_words(), complaints };
        Ok(Self { modules, name, text, tables: Arc::new(tables), estimated_cycles, interface })
    }

    /// The design and the harness as one text.
    pub fn source(&self) -> String {
        self.modules.iter().map(|(_, text)| text).chain([&self.text]).map(String::as_str).collect()
    }

    /// Whether random stalls have anything to act on.
    pub fn can_stall(&self) -> bool {
        self.interface.stallable || self.interface.memory.is_some() || !self.tables.host_pipes.is_empty()
    }
}

/// A name that none of the design's modules has: the others' begin with the top one's, and none ends in `_`.
fn own_name(wanted: &str, interface: &Interface) -> String {
    format!("{wanted}{}", if interface.module == wanted { "_" } else { "" })
}
