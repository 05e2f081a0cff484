//! A wrapper that gives a design AXI4-Lite control.
//!
//! A run has one or two phases: a check that its arrays do not overlap, and the design. After a failure the ports to
//! memory finish their bursts, and the design is reset.

mod memory;
mod registers;

use std::sync::Arc;

use alluvion_ir::Signature;
pub use registers::{Register, Role};

use crate::assemble::Netlist;
use crate::bus::signals::BusSignal;
use crate::interface::{Interface, Pipe};
use crate::netlist::Direction::{self, Input, Internal, Output};
use crate::netlist::{Body, Expression, Module, ModuleBuilder, Names, Signal};
use crate::resources::Resources;

pub struct Wrapper {
    /// Each new module's name and text, the top one first.
    pub modules: Vec<(String, String)>,
    pub registers: Vec<Register>,
    /// What it adds to the design's own.
    pub resources: Resources,
}

struct WrapperBuilder {
    builder: ModuleBuilder,
    module_names: Names,
    clock: Signal,
    reset: Signal,
    /// The design, and the connections of its instance so far.
    core: Arc<Module>,
    connections: Vec<(Signal, Expression)>,
}

pub(crate) fn wrap((core, interface): &Netlist, signature: &Signature) -> (Arc<Module>, Vec<Register>) {
    let registers = registers::map(interface, signature);
    (WrapperBuilder::new(core).finish(interface, &registers), registers)
}

impl WrapperBuilder {
    fn new(core: &Arc<Module>) -> Self {
        let (mut builder, mut module_names) =
            (ModuleBuilder::under(&format!("{}_axi", core.name)), Names::default());
        for module in core.hierarchy() {
            module_names.fresh(&module.name);
        }
        let [clock, reset] = ["ap_clk", "ap_rst_n"].map(|name| {
            builder.names.fresh(name);
            builder.signal(name, 1, Input)
        });
        let active_high = builder.signal("reset", 1, Internal);
        builder.assign(active_high, !reset);
        Self { builder, module_names, clock, reset: active_high, core: core.clone(), connections: Vec::new() }
    }

    fn module_name(&mut self, ending: &str) -> String {
        self.module_names.fresh(&format!("{}_{ending}", self.core.name))
    }

    fn finish(mut self, interface: &Interface, registers: &[Register]) -> Arc<Module> {
        let [top, control] = ["axi", "axi_control"].map(|ending| self.module_name(ending));
        let done = self.builder.signal("done", 1, Internal);
        self.connect_core("clock", self.clock);
        self.connect_core("done", done);
        if interface.stallable {
            self.connect_core("stall", Expression::constant(0, 1));
        }
        for pipe in interface.pipes.iter() {
            self.add_pipe(pipe);
        }
        for memory in interface.memory.iter() {
            self.add_memory_ports(memory);
        }
        let control =
            self.add_control(&control, registers, interface, 1 + u32::from(interface.memory.is_some()));
        self.connect_core("start", control.enters & control.phase.bit(control.phase.width as usize - 1));
        if let Some(memory) = &interface.memory {
            self.watch_memory(memory, &control, done);
        } else {
            self.connect_core("reset", self.reset);
            self.builder.assign(control.leaves, done);
            self.builder.assign(control.failed, Expression::constant(0, 1));
            self.builder.assign(control.status, Expression::constant(0, 32));
        }
        self.builder.heading("The design");
        self.builder.instance("core", self.core, self.connections);
        let mut title =
            vec![format!("The design {} with AXI4-Lite control. Its registers:", interface.module)];
        title.extend(registers::describe(registers));
        self.builder.finish(&top, title, |items| Body::Logic(items, None))
    }

    fn port(&mut self, name: &str, width: u32, direction: Direction) -> Signal {
        self.builder.names.fresh(name);
        self.builder.signal(name, width, direction)
    }

    /// Adds a bus's ports, and gives them as those of the hand-written module that they lead to.
    fn bus(
        &mut self,
        prefix: &str,
        signals: Vec<BusSignal>,
        is_manager: bool,
    ) -> Vec<(String, Direction, Expression)> {
        let connect = |(name, width, is_from_manager): BusSignal| {
            let direction = if is_from_manager == is_manager { Output } else { Input };
            let port = self.port(&format!("{prefix}_{name}"), width, direction);
            (name, direction, port.into())
        };
        signals.into_iter().map(connect).collect()
    }

    fn connect_core(&mut self, port: &str, value: impl Into<Expression>) {
        self.connections.push((self.core.ports[port], value.into()));
    }

    /// A new signal on one of the design's ports.
    fn core_signal(&mut self, port: &str) -> Signal {
        let signal = self.builder.declare(&format!("core_{port}"), self.core.ports[port].width);
        self.connect_core(port, signal);
        signal
    }

    /// A host pipe's ports go straight through.
    fn add_pipe(&mut self, pipe: &Pipe) {
        let sidebands = ["tuser", "tlast"].into_iter().filter(|_| pipe.packet_data_width.is_some());
        for ending in ["tvalid", "tready", "tdata"].into_iter().chain(sidebands) {
            self.pass_through(&format!("{}_{ending}", pipe.stem));
        }
    }

    fn pass_through(&mut self, name: &str) {
        let inner = &self.core.signals[self.core.ports[name].id];
        let port = self.port(name, inner.width, inner.direction);
        self.connect_core(name, port);
    }
}
