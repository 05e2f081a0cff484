//! Takes a module through every stage.

use std::sync::{Arc, OnceLock};

use alluvion_ir::{Diagnostic, Function, Kind, Module, Signature, Span, walk_mut};
use alluvion_transform::passes::Watch;
use indexmap::IndexMap;

use crate::circuit::Operator;
use crate::estimate::Estimator;
use crate::interface::Interface;
use crate::options::Options;
use crate::resources::{self, AreaEstimate};
use crate::schedule::{self, ScheduledCircuit};
use crate::timing::Step;
use crate::{lower, netlist, prepare, verilog};

/// The top module, and its ports as the outside sees them.
type Netlist = (Arc<netlist::Module>, Interface);

/// A module as scheduled hardware.
#[derive(Clone)]
pub struct Design {
    /// What the hardware does, as IR that still runs. Results have become parameters, nothing prints or
    /// checks unless a kernel polls, each channel is a stream of its own, and the only calls are those of
    /// regions and their kernels. It carries the marks that [`Step`] describes.
    pub program: Module,
    /// For each function of the program, callees first.
    pub circuits: IndexMap<String, ScheduledCircuit>,
    /// What a schedule asked for and did not get, apart from intervals.
    pub remarks: Vec<Diagnostic>,
    pub options: Options,
    estimator: Estimator,
    /// The timed simulator has no need of it.
    netlist: OnceLock<Netlist>,
}

impl Design {
    /// Encodings must be lowered already.
    pub fn new(module: &Module, options: &Options) -> Result<Self, Diagnostic> {
        options.validate()?;
        Signature::of(module)?;
        let mut program = module.clone();
        let prepare::Build { mut estimator, remarks, polls } = prepare::prepare(&mut program, options)?;
        let mut circuits = IndexMap::new();
        for name in program.bottom_up() {
            let (function, library) = (&mut program.functions[&name], &mut estimator.library);
            let circuit = lower::lower_function(function, polls, &program.globals, module.top(), library);
            let scheduled = estimator.scheduler.schedule(circuit, &library.units);
            if Watch::current().verify_each {
                schedule::verify(&scheduled).map_err(broken_rule)?;
            }
            mark_stages(function, &scheduled);
            circuits.insert(name, scheduled);
        }
        Ok(Self { program, circuits, remarks, options: options.clone(), estimator, netlist: OnceLock::new() })
    }

    /// A function's timing table.
    pub fn steps(&self, function: &str) -> impl Iterator<Item = &Step> {
        self.circuits[function].schedules.values().map(|schedule| &schedule.timing)
    }

    /// Every circuit, stage by stage, for people to read.
    pub fn circuit_text(&self) -> String {
        let mut text = String::new();
        for scheduled in self.circuits.values() {
            schedule::print(&mut text, scheduled, &self.estimator.library.units)
                .expect("a string takes any text");
        }
        text
    }

    pub(crate) fn netlist(&self) -> Result<&Netlist, Diagnostic> {
        let netlist = self.assembled();
        check_netlist(&netlist.0).map(|()| netlist)
    }

    fn assembled(&self) -> &Netlist {
        self.netlist.get_or_init(|| {
            let ((name, top), callees) =
                self.circuits.as_slice().split_last().expect("there is a top function");
            let mut assembler = self.estimator.assembler(name);
            for callee in callees.values() {
                assembler.add(callee, false);
            }
            let top = assembler.add(top, true);
            (top.module.clone(), top.interface())
        })
    }

    /// Each module's name and text, the top one first, and the top one's ports.
    pub fn verilog(&self) -> Result<(Vec<(String, String)>, Interface), Diagnostic> {
        let (top, interface) = self.netlist()?;
        Ok((verilog::print(top.hierarchy()), interface.clone()))
    }

    pub fn resources(&self) -> AreaEstimate {
        resources::estimate(&self.assembled().0, &self.options.part)
    }
}

/// Tells each stream call of the function its stage. The circuit has its calls in the order of the text.
fn mark_stages(function: &mut Function, scheduled: &ScheduledCircuit) {
    let mut stages = scheduled.steps().flat_map(|(step, schedule)| {
        let calls = step.graph.built().filter(|(_, node)| matches!(node.operator, Operator::StreamCall(..)));
        calls.map(|(call, _)| schedule.slots[call].stage)
    });
    walk_mut(&mut function.body, &mut |operation| {
        if let Kind::Stream { .. } = operation.kind {
            Step::set_stage(operation, stages.next().expect("every call was lowered"));
        }
    });
}

/// Verifies a netlist, if passes are being verified.
pub(crate) fn check_netlist(top: &netlist::Module) -> Result<(), Diagnostic> {
    if Watch::current().verify_each { netlist::verify(top).map_err(broken_rule) } else { Ok(()) }
}

fn broken_rule(problem: String) -> Diagnostic {
    Diagnostic::new("internal", problem, &Span::default()).help("this is a fault of the compiler")
}
