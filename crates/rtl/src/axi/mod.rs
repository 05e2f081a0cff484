//! A wrapper that gives a design AXI4-Lite control and an AXI4 port to memory.
//!
//! A run has phases: one to load each array into banks on the chip, one for the design, and one to store
//! each array that it writes. In memory an array is the host's own slots, or its image if it is encoded.

mod arrays;
mod bus;
mod registers;
mod walk;

use std::sync::Arc;

use alluvion_ir::{Diagnostic, Signature, Span};
use alluvion_transform::safety::overwritten_parameters;
use arrays::Transfer;
use bus::{BusSignal, full_signals};
use registers::Control;
pub use registers::{Register, Role};

use crate::design::Design;
use crate::interface::{Interface, Pipe};
use crate::netlist::Direction::{self, Input, Internal, Output};
use crate::netlist::{Body, Expression, MemoryModules, Module, ModuleBuilder, Names, Signal, Template};
use crate::options::Options;
use crate::resources::{Model, Resources};
use crate::verilog;

const NARROWEST_BUS: u32 = 32;
const WIDEST_BUS: u32 = 1024;
/// The widest bus that is chosen unasked. Vitis platforms take no more.
const USUAL_BUS: u32 = 512;

pub struct Wrapper {
    /// Each new module's name and text, the top one first.
    pub modules: Vec<(String, String)>,
    pub registers: Vec<Register>,
    /// The data bits of the port to memory. A design with no array has no such port.
    pub bus_width: Option<u32>,
    /// What it adds to the design's own.
    pub resources: Resources,
}

struct WrapperBuilder {
    builder: ModuleBuilder,
    module_names: Names,
    memories: MemoryModules,
    clock: Signal,
    reset: Signal,
    /// The design, and the connections of its instance so far.
    core: Arc<Module>,
    connections: Vec<(Signal, Expression)>,
}

/// The mover's signals that go to every array. `mover.sv` describes them.
struct MoverSide {
    arrives: Signal,
    arriving: Signal,
    fetches: Signal,
}

fn refusal(problem: String) -> Diagnostic {
    Diagnostic::new("unsupported", problem, &Span::default())
}

/// A design that fits its chip and meets its clock with the wrapper around it.
pub fn design(
    source: &alluvion_ir::Module,
    options: &Options,
    bus_width: Option<u32>,
) -> Result<Design, Diagnostic> {
    Design::inside(source, options, Some(&|design| Ok(assemble(design, source, bus_width)?.top)))
}

/// `source` is what the design was made from. With no `bus_width`, the bus suits the widest element.
pub fn wrap(
    design: &Design,
    source: &alluvion_ir::Module,
    bus_width: Option<u32>,
) -> Result<Wrapper, Diagnostic> {
    let Assembled { top, registers, bus_width } = assemble(design, source, bus_width)?;
    let ((_, interface), part) = (design.netlist()?, &design.options.part);
    let added = top.hierarchy().into_iter().filter(|module| !interface.probes.contains_key(&module.name));
    let resources = Model::new(&top, part).area.kernels[0].1;
    Ok(Wrapper { modules: verilog::print(added, part), registers, bus_width, resources })
}

struct Assembled {
    top: Arc<Module>,
    registers: Vec<Register>,
    bus_width: Option<u32>,
}

fn assemble(
    design: &Design,
    source: &alluvion_ir::Module,
    bus_width: Option<u32>,
) -> Result<Assembled, Diagnostic> {
    let ((core, interface), signature) = (design.netlist()?, &Signature::of(source)?);
    if let Some(width) =
        bus_width.filter(|width| !width.is_power_of_two() || !(NARROWEST_BUS..=WIDEST_BUS).contains(width))
    {
        return Err(refusal(format!(
            "an AXI bus has a power of two from {NARROWEST_BUS} to {WIDEST_BUS} bits, not {width}"
        )));
    }
    if let Some(open) = interface.arguments.iter().find(|argument| argument.layout.is_dynamic()) {
        let problem = format!("the AXI wrapper keeps `{}` on the chip, so it must know its size", open.name);
        return Err(refusal(problem).help("declare the largest size and pass the length, or use a host pipe"));
    }
    let mut transfers = Transfer::all(interface, signature, &overwritten_parameters(source));
    let widest = transfers.iter().map(|transfer| 8 * transfer.slot_bytes.next_power_of_two()).max();
    let bus_width = widest.map(|widest| bus_width.unwrap_or(widest.clamp(NARROWEST_BUS, USUAL_BUS)));
    let registers = registers::map(interface, signature);
    let top = WrapperBuilder::new(core).finish(interface, &registers, &mut transfers, bus_width);
    crate::design::check_netlist(&top)?;
    Ok(Assembled { top, registers, bus_width })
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
        let (memories, core) = (MemoryModules::default(), core.clone());
        Self { builder, module_names, memories, clock, reset: active_high, core, connections: Vec::new() }
    }

    fn finish(
        mut self,
        interface: &Interface,
        registers: &[Register],
        transfers: &mut [Transfer],
        bus_width: Option<u32>,
    ) -> Arc<Module> {
        let [top, control, mover] = ["axi", "axi_control", "axi_mover"]
            .map(|ending| self.module_names.fresh(&format!("{}_{ending}", interface.module)));
        let done = self.builder.signal("done", 1, Internal);
        for (port, signal) in [("clock", self.clock), ("reset", self.reset), ("done", done)] {
            self.connect_core(port, signal);
        }
        if interface.stallable {
            self.connect_core("stall", Expression::constant(0, 1));
        }
        for pipe in &interface.pipes {
            self.add_pipe(pipe);
        }
        let loads = transfers.iter().filter(|transfer| transfer.loads).count();
        let phases = loads + 1 + transfers.iter().filter(|transfer| transfer.stores).count();
        let control = self.add_control(&control, registers, interface, phases as u32);
        let running = control.phase.bit(loads);
        self.connect_core("start", control.enters & running);
        if let Some(bus_width) = bus_width {
            for (transfer, phase) in transfers.iter_mut().filter(|transfer| transfer.loads).zip(0..) {
                transfer.loading = Some(control.phase.bit(phase));
            }
            for (transfer, phase) in transfers.iter_mut().filter(|transfer| transfer.stores).zip(loads + 1..)
            {
                transfer.storing = Some(control.phase.bit(phase));
            }
            for transfer in transfers.iter_mut() {
                transfer.piece_bytes = num_integer::gcd(transfer.slot_bytes, bus_width / 8);
            }
            let moved = self.add_mover(&mover, bus_width / 8, transfers, &control, running);
            self.builder.assign(control.leaves, done | moved);
        } else {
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
            let name = format!("{}_{ending}", pipe.stem);
            let inner = &self.core.signals[self.core.ports[&name].id];
            let port = self.port(&name, inner.width, inner.direction);
            self.connect_core(&name, port);
        }
    }

    /// Gives the signal that says that a job has ended.
    fn add_mover(
        &mut self,
        module: &str,
        bus_bytes: u32,
        transfers: &[Transfer],
        control: &Control,
        running: Signal,
    ) -> Signal {
        let piece_bytes = transfers.iter().map(|transfer| transfer.piece_bytes).max().unwrap_or(1);
        let most_bytes = transfers.iter().map(Transfer::bytes).max().unwrap_or(1);
        let count_bits = ((most_bytes + 2 * u64::from(bus_bytes)).ilog2() + 1).max(13);
        let mut ports = self.bus("m_axi_gmem", full_signals(8 * bus_bytes), true);
        self.builder.heading("The port to memory");
        let [moved, failed, arrives, fetches] =
            ["moved", "mover_failed", "arrives", "fetches"].map(|name| self.builder.declare(name, 1));
        let side =
            MoverSide { arrives, arriving: self.builder.declare("arriving", 8 * piece_bytes), fetches };
        let mut stored = Vec::new();
        for transfer in transfers {
            let piece = self.add_array(transfer, &side);
            stored.extend(transfer.storing.map(Expression::from).zip(piece));
        }

        self.builder.heading("The job of each phase");
        let mut of_job = |name: &str, value: &dyn Fn(&Transfer) -> Expression| {
            let option = |transfer: &Transfer| {
                (Expression::any(transfer.loading.into_iter().chain(transfer.storing)), value(transfer))
            };
            let width = value(&transfers[0]).width;
            self.builder.wire(&format!("job_{name}"), Expression::one_of(transfers.iter().map(option), width))
        };
        let address = of_job("address", &|transfer| control.held[transfer.position].into());
        let bytes = of_job("bytes", &|transfer| Expression::constant(transfer.bytes(), count_bits));
        let size =
            of_job("size", &|transfer| Expression::constant(transfer.piece_bytes, bus_bytes.ilog2() + 2));
        let argument = of_job("argument", &|transfer| Expression::constant(transfer.position, 16));
        let stores = self
            .builder
            .wire("job_stores", Expression::any(transfers.iter().filter_map(|transfer| transfer.storing)));
        let fetched = self.builder.wire("fetched", Expression::one_of(stored, 8 * piece_bytes + 1));
        let own = [
            ("clock", Input, self.clock),
            ("reset", Input, self.reset),
            ("stores", Input, stores),
            ("address", Input, address),
            ("bytes", Input, bytes),
            ("size", Input, size),
            ("ends", Output, moved),
            ("failed", Output, failed),
            ("arrives", Output, arrives),
            ("arriving", Output, side.arriving),
            ("fetches", Output, fetches),
            ("fetched", Input, fetched.slice(0, 8 * piece_bytes)),
            ("replaces", Input, fetched.slice(8 * piece_bytes, 1)),
        ];
        ports.extend(own.map(|(port, direction, signal)| (port.to_owned(), direction, signal.into())));
        ports.push(("begins".into(), Input, control.enters & !running));
        self.builder.template_instance(
            "mover",
            module,
            Template::AxiMover { bus_bytes, piece_bytes, count_bits },
            ports,
        );
        self.builder.assign(control.failed, moved & failed);
        let error =
            Expression::concatenate([argument.into(), Expression::constant(0, 14), stores.into(), !stores]);
        let cleared = (self.reset | control.launches, Expression::constant(0, 32));
        self.builder.register(control.status, [cleared, (control.failed.into(), error)]);
        moved
    }
}
