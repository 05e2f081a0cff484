//! From scheduled circuits to the netlist: one module for each function, each unit and each memory.
//!
//! The steps come first. Each use that they make of a port, a stream's end or a unit is a [`Request`].
//! Then each of those shared things is built, behind a multiplexer among its requests.

mod adapters;
mod datapath;
mod external;
mod hazards;
mod launch;
mod memories;
mod ports;
mod stalls;
mod steps;
mod storage;
mod streams;
mod units;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use ports::PortUse;
use rustc_hash::FxHashMap;
use streams::{StreamEnd, StreamEnds};
use units::UnitUses;

use crate::bus::{Bus, Link};
use crate::circuit::{BankId, Binding, Circuit, StorageId, StreamId, UnitId, Units};
use crate::interface::{Argument, Bank, Interface, MemoryInterface, Pipe};
use crate::netlist::{
    Body, Direction, Expression, FunctionProbes, MemoryModules, Module, ModuleBuilder, Names, Probes, Signal,
};
use crate::options::Options;
use crate::part::Part;
use crate::schedule::{GraphSchedule, ScheduledCircuit, Scheduler};

/// The top module, and its ports as the outside sees them.
pub type Netlist = (Arc<Module>, Interface);

/// Builds the modules of one design.
pub struct Assembler<'design> {
    part: &'design Part,
    units: &'design Units,
    unit_schedules: &'design PrimaryMap<UnitId, GraphSchedule>,
    stallable: bool,
    bus: &'design Bus,
    /// Every other module's name begins with this one, so that two designs can be built together.
    top: String,
    module_names: Names,
    functions: FxHashMap<&'design str, Arc<FunctionModule<'design>>>,
    unit_modules: FxHashMap<(UnitId, bool), Arc<Module>>,
    memories: MemoryModules,
    /// The names of the hand-written modules, once they are needed.
    template_names: FxHashMap<&'static str, String>,
}

/// A function's module, and what its callers need to know to connect it.
pub struct FunctionModule<'design> {
    pub module: Arc<Module>,
    circuit: &'design Circuit,
    ports: PortUse,
    banks: PrimaryMap<StorageId, Vec<Bank<Signal>>>,
    streams: PrimaryMap<StreamId, StreamEnds>,
    pipes: Vec<Pipe>,
    /// Its ports to the streams that end at a port to memory.
    far_ends: Vec<(Link, StreamEnd)>,
    memory: Option<MemoryInterface>,
}

/// One use of a port, a stream's end or a unit.
struct Request {
    /// True in the cycle of the use.
    happens: Expression,
    /// True then too, and never while another user needs it. It does not wait for stall signals.
    selects: Expression,
    operands: Vec<Expression>,
}

/// What requests are made of. A port has a number within its bank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SharedPort {
    Read(BankId, usize),
    Write(BankId, usize),
    Get(StreamId),
    Put(StreamId),
}

/// Builds one function's module.
struct FunctionAssembler<'own, 'design> {
    design: &'own mut Assembler<'design>,
    scheduled: &'design ScheduledCircuit,
    circuit: &'design Circuit,
    ports: &'own PortUse,
    builder: ModuleBuilder,
    clock: Signal,
    reset: Signal,
    start: Signal,
    done: Signal,
    stall: Option<Signal>,
    banks: PrimaryMap<StorageId, Vec<Bank<Signal>>>,
    streams: PrimaryMap<StreamId, StreamEnds>,
    requests: BTreeMap<SharedPort, Vec<Request>>,
    /// The ends of streams that an instance drives directly.
    wired: BTreeSet<SharedPort>,
    /// By the unit and the number of the copy.
    unit_uses: BTreeMap<(UnitId, usize), UnitUses>,
    probes: FunctionProbes,
    /// Its own and those of its instances.
    pipes: Vec<Pipe>,
    far_ends: Vec<(Link, StreamEnd)>,
}

impl<'design> Assembler<'design> {
    pub fn new(
        top: &str,
        units: &'design Units,
        scheduler: &'design Scheduler,
        options: &'design Options,
        bus: &'design Bus,
    ) -> Self {
        let mut module_names = Names::default();
        Self {
            part: &options.part,
            units,
            unit_schedules: &scheduler.units,
            stallable: options.stallable,
            bus,
            top: module_names.fresh(top),
            module_names,
            functions: FxHashMap::default(),
            unit_modules: FxHashMap::default(),
            memories: MemoryModules::default(),
            template_names: FxHashMap::default(),
        }
    }

    fn module_name(&mut self, wanted: &str) -> String {
        self.module_names.fresh(&format!("{}_{wanted}", self.top))
    }

    fn template_name(&mut self, wanted: &'static str) -> String {
        if !self.template_names.contains_key(wanted) {
            let name = self.module_name(wanted);
            self.template_names.insert(wanted, name);
        }
        self.template_names[wanted].clone()
    }

    /// Its callees must have been added before it.
    pub fn add(
        &mut self,
        scheduled: &'design ScheduledCircuit,
        is_top: bool,
    ) -> Arc<FunctionModule<'design>> {
        let circuit = &scheduled.circuit;
        let name = if is_top { self.top.clone() } else { self.module_name(&circuit.name) };
        let ports = PortUse::of(scheduled, &self.functions);
        let mut builder = ModuleBuilder::under(&self.top);
        let [clock, reset, start] =
            ["clock", "reset", "start"].map(|name| builder.signal(name, 1, Direction::Input));
        let done = builder.signal("done", 1, Direction::Output);
        let stall = self.stallable.then(|| builder.signal("stall", 1, Direction::Input));
        let mut assembler = FunctionAssembler {
            design: self,
            scheduled,
            circuit,
            ports: &ports,
            builder,
            clock,
            reset,
            start,
            done,
            stall,
            banks: PrimaryMap::new(),
            streams: PrimaryMap::new(),
            requests: BTreeMap::new(),
            wired: BTreeSet::new(),
            unit_uses: BTreeMap::new(),
            probes: FunctionProbes { function: circuit.name.clone(), ..FunctionProbes::default() },
            pipes: Vec::new(),
            far_ends: Vec::new(),
        };
        assembler.declare_storages();
        assembler.declare_streams();
        assembler.add_steps();
        assembler.add_units();
        assembler.add_storages();
        assembler.add_streams();
        let bus = assembler.design.bus;
        let memory = (is_top && !bus.ports.is_empty()).then(|| assembler.add_adapters(bus));
        let far_ends = if is_top { Vec::new() } else { assembler.pass_far_ends_up() };
        let FunctionAssembler { builder, banks, streams, probes, pipes, .. } = assembler;
        let title = vec![format!("The function {}.", circuit.name)];
        let module = builder.finish(&name, title, |items| Body::Logic(items, Some(probes)));
        let function =
            Arc::new(FunctionModule { module, circuit, ports, banks, streams, pipes, far_ends, memory });
        self.functions.insert(&circuit.name, function.clone());
        function
    }
}

impl FunctionModule<'_> {
    /// For the top function.
    pub fn interface(&self) -> Interface {
        let name = |signal: &Signal| self.module.name_of(*signal).to_owned();
        let argument = |binding: &Binding| {
            let Binding::Storage(id, _) = *binding else { unreachable!("the host passes only data") };
            let storage = &self.circuit.storages[id];
            Argument {
                name: storage.name.clone(),
                width: storage.width(),
                layout: storage.layout.clone(),
                banks: self.banks[id].iter().map(|bank| bank.map(name)).collect(),
                length: storage.length.and_then(|length| self.banks[length][0].value.as_ref().map(name)),
            }
        };
        let modules = self.module.hierarchy().into_iter();
        Interface {
            module: self.module.name.clone(),
            arguments: self.circuit.parameters.iter().map(argument).collect(),
            pipes: self.pipes.clone(),
            stallable: self.module.ports.contains_key("stall"),
            memory: self.memory.clone(),
            probes: modules.map(|module| (module.name.clone(), Probes::of(module))).collect(),
        }
    }
}

impl FunctionAssembler<'_, '_> {
    /// That the design is not stalled as a whole.
    fn running(&self) -> Expression {
        self.stall.map_or_else(Expression::always, |stall| !stall)
    }

    fn request(&mut self, port: SharedPort, request: Request) {
        self.requests.entry(port).or_default().push(request);
    }

    /// Drives a port's enable and its operands from its users. With none, they are zero.
    fn serve(&mut self, port: SharedPort, enable: Signal, operands: impl IntoIterator<Item = Signal>) {
        if self.wired.contains(&port) {
            return;
        }
        let requests = self.requests.remove(&port).unwrap_or_default();
        self.builder.assign(enable, any_happens(&requests));
        for (position, operand) in operands.into_iter().enumerate() {
            self.builder.assign(operand, selected_operand(&requests, position, operand.width));
        }
    }
}

fn any_happens(requests: &[Request]) -> Expression {
    Expression::any(requests.iter().map(|request| request.happens.clone()))
}

fn selected_operand(requests: &[Request], position: usize, width: u32) -> Expression {
    let options =
        requests.iter().map(|request| (request.selects.clone(), request.operands[position].clone()));
    Expression::one_of(options, width)
}
