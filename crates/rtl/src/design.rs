//! Takes a module through every stage.

use std::sync::OnceLock;

use alluvion_ir::{Diagnostic, Function, Key, Kind, Module, Signature, Span, contains, walk, walk_mut};
use alluvion_transform::passes::Watch;
use cranelift_entity::EntityRef;
use indexmap::IndexMap;

use crate::assemble::{Assembler, Netlist};
use crate::bus::{AGENT, Bus, functions_called_as};
use crate::circuit::{Circuit, Operator, StepId, Units};
use crate::closure::{self, Failure, Scheduled};
use crate::interface::Interface;
use crate::options::Options;
use crate::part::Part;
use crate::prepared::LOOP_NAMES;
use crate::resources::{AreaEstimate, CriticalPath, Model, Resources};
use crate::schedule::{self, ScheduledCircuit};
use crate::timing::{Interlock, Step};
use crate::{axi, lower, netlist, prepare, verilog};

/// A module as scheduled hardware.
#[derive(Clone)]
pub struct Design {
    /// What the hardware does, as IR that still runs. Results have become parameters, nothing prints or
    /// checks unless a kernel polls, each channel is a stream of its own, and the only calls are those of
    /// regions and their kernels. It carries the marks that [`Step`] describes.
    pub program: Module,
    /// What a schedule asked for and did not get, apart from intervals.
    pub remarks: Vec<Diagnostic>,
    pub options: Options,
    /// It is empty unless arrays stay in external memory.
    pub bus: Bus,
    pub(crate) units: Units,
    scheduled: Scheduled,
    /// The timed simulator has no need of it.
    netlist: OnceLock<Netlist>,
}

impl Design {
    /// Encodings must be lowered already. On a chip, an AXI wrapper has to fit and to meet the clock too.
    pub fn new(module: &Module, options: &Options) -> Result<Self, Diagnostic> {
        options.validate()?;
        Signature::of(module)?;
        match Self::attempt(module, options) {
            Ok((design, _)) => Ok(design),
            Err(Failure::Refused(refusal)) => Err(refusal),
            Err(Failure::TooSlow(path)) => Self::approach_from_below(module, options, path),
        }
    }

    /// Also gives the clock that it reaches, if it is for a chip.
    fn attempt(module: &Module, options: &Options) -> Result<(Self, f64), Failure> {
        let mut has_opened_loops = false;
        match Self::build(module, options, Some(&mut has_opened_loops)) {
            // A slower design is better than none.
            Err(_) if has_opened_loops => Self::build(module, options, None),
            outcome => outcome,
        }
    }

    /// Short loops are unrolled unasked only if there is a flag, which then says whether any were.
    fn build(
        module: &Module,
        options: &Options,
        mut opened: Option<&mut bool>,
    ) -> Result<(Self, f64), Failure> {
        let mut program = module.clone();
        let prepare::Build { mut estimator, remarks, polls, has_opened_loops, bus, .. } =
            prepare::prepare(&mut program, options, opened.is_some())?;
        for flag in opened.iter_mut() {
            **flag |= has_opened_loops;
        }
        let mut circuits = Vec::new();
        let memories = functions_called_as(&program, Key::MEMORY_CLIENT);
        for name in program.bottom_up().into_iter().filter(|name| !memories.contains(name)) {
            let (function, library) = (&mut program.functions[&name], &mut estimator.library);
            circuits.push(lower::lower_function(function, polls, &program.globals, module.top(), library));
        }
        let units = estimator.library.units;
        let (mut scheduled, netlist) =
            (Scheduled::new(estimator.scheduler, circuits, &units), OnceLock::new());
        let mut reached = 0.0;
        if options.part.chip.is_some() {
            let closed;
            (closed, reached) = match scheduled.close(&units, options, &bus) {
                Err(_) if has_dynamic_logic(&program, &scheduled) => {
                    return Self::build(module, &Options { is_static: true, ..options.clone() }, opened);
                }
                outcome => outcome?,
            };
            netlist.get_or_init(|| closed);
        }
        for (name, circuit) in &scheduled.circuits {
            if Watch::current().verify_each {
                schedule::verify(circuit).map_err(broken_rule)?;
            }
            mark_stages(&mut program.functions[name], circuit);
            mark_interlocks(&mut program.functions[name], &circuit.circuit);
        }
        let design = Self { program, remarks, options: options.clone(), bus, units, scheduled, netlist };
        if options.axi.is_some() && options.part.chip.is_some() {
            let (top, _) = axi::wrap(design.netlist()?, &Signature::of(module)?);
            reached = reached.min(closure::check_whole(&top, options)?);
        }
        Ok((design, reached))
    }

    /// Tries slower clocks. The design for one of them may reach the clock after all, by being shallower.
    /// Otherwise the refusal names the highest at which it builds, so that asking for that one is sure to work.
    fn approach_from_below(
        module: &Module,
        options: &Options,
        mut path: CriticalPath,
    ) -> Result<Self, Diagnostic> {
        let (mut works, mut fails, mut next) = (0.0, options.megahertz.ceil(), path.megahertz().floor());
        while works < next && next < fails {
            match Self::attempt(module, &Options { megahertz: next, ..options.clone() }) {
                Ok((design, reached)) if reached >= options.megahertz => {
                    return Ok(Self { options: options.clone(), ..design });
                }
                Ok(_) => (works, next) = (next, (next * 1.03).ceil()),
                Err(Failure::TooSlow(found)) => {
                    (fails, next) = (next, found.megahertz().floor().min((next * 0.97).floor()));
                    path = found;
                }
                // Fewer stages take fewer flip-flops.
                Err(Failure::Refused(_)) if works > 0.0 => break,
                Err(Failure::Refused(refusal)) => return Err(refusal),
            }
        }
        Err(closure::too_fast(options, works, &path))
    }

    /// For each function of the program, callees first.
    pub fn circuits(&self) -> &IndexMap<String, ScheduledCircuit> {
        &self.scheduled.circuits
    }

    /// A function's timing table.
    pub fn steps(&self, function: &str) -> impl Iterator<Item = &Step> {
        self.circuits()[function].schedules.values().map(|schedule| &schedule.timing)
    }

    /// Every circuit, stage by stage, for people to read.
    pub fn circuit_text(&self) -> String {
        let mut text = String::new();
        for scheduled in self.circuits().values() {
            schedule::print(&mut text, scheduled, &self.units).expect("a string takes any text");
        }
        text
    }

    pub(crate) fn netlist(&self) -> Result<&Netlist, Diagnostic> {
        let netlist = self.assembled();
        check_netlist(&netlist.0).map(|()| netlist)
    }

    fn assembled(&self) -> &Netlist {
        self.netlist.get_or_init(|| self.scheduled.assemble(&self.units, &self.options, &self.bus))
    }

    /// Each module's name and text, the top one first, and the top one's ports.
    pub fn verilog(&self) -> Result<(Vec<(String, String)>, Interface), Diagnostic> {
        let (top, interface) = self.netlist()?;
        Ok((verilog::print(top.hierarchy(), &self.options.part), interface.clone()))
    }

    /// The module around it for `interface="axi"`. `source` is what it was made from.
    pub fn wrapper(&self, source: &Module) -> Result<axi::Wrapper, Diagnostic> {
        let (netlist, part) = (self.netlist()?, &self.options.part);
        let (top, registers) = axi::wrap(netlist, &Signature::of(source)?);
        check_netlist(&top)?;
        let added = top.hierarchy().into_iter().filter(|module| !netlist.1.probes.contains_key(&module.name));
        let resources = Model::new(&top, part).area.kernels[0].1;
        Ok(axi::Wrapper { modules: verilog::print(added, part), registers, resources })
    }

    /// The functions of its circuits, without those that are generated to serve others.
    pub fn written_functions(&self) -> impl Iterator<Item = &String> {
        let agents = functions_called_as(&self.program, AGENT);
        self.circuits().keys().filter(move |function| !agents.contains(*function))
    }

    pub fn resources(&self) -> AreaEstimate {
        let mut area = Model::new(&self.assembled().0, &self.options.part).area;
        for (name, (instances, resources)) in &mut area.kernels {
            *resources += self
                .circuits()
                .get(name)
                .map_or_else(Default::default, |own| self.float_units_of(own, *instances));
        }
        area
    }

    /// The counts of float units alone, which need no netlist.
    pub fn float_units(&self) -> Resources {
        let mut instances = IndexMap::from([(self.program.top().name.as_str(), 1)]);
        let mut total = Resources::default();
        for (name, scheduled) in self.circuits().iter().rev() {
            let count = instances[name.as_str()];
            total += self.float_units_of(scheduled, count);
            walk(&self.program.functions[name].body, &mut |operation| {
                if let Kind::Call { callee, .. } = &operation.kind {
                    *instances.entry(callee).or_default() += count;
                }
            });
        }
        total
    }

    fn float_units_of(&self, scheduled: &ScheduledCircuit, instances: u64) -> Resources {
        let copies = scheduled.unit_copies().into_iter();
        copies
            .map(|(unit, copies)| Resources::of_units(&self.units[unit].signature, copies * instances))
            .sum()
    }

    /// Each kind of unit in the top function: its name, its copies, and what one takes.
    pub fn unit_prices(&self) -> Vec<(String, u64, Resources)> {
        let (name, top) = self.circuits().last().expect("there is a top function");
        let mut assembler =
            Assembler::new(name, &self.units, &self.scheduled.scheduler, &self.options, &self.bus);
        let price = |(unit, copies)| {
            let (module, signature) = (assembler.unit_module(unit, false), &self.units[unit].signature);
            let logic = Model::new(&module, &self.options.part).area.total();
            (signature.to_string(), copies, logic + Resources::of_units(signature, 1))
        };
        top.unit_copies().into_iter().map(price).collect()
    }

    /// By the delays of `part`, which need not be those that it was scheduled by.
    pub fn critical_path(&self, part: &Part) -> CriticalPath {
        Model::new(&self.assembled().0, part).critical_path()
    }
}

/// Whether `is_static` would leave something out.
fn has_dynamic_logic(program: &Module, scheduled: &Scheduled) -> bool {
    let joins_loops = |function: &Function| contains(&function.body, |each| each.attributes.has(LOOP_NAMES));
    scheduled.circuits.values().any(ScheduledCircuit::has_remedies)
        || program.functions.values().any(joins_loops)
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

/// Marks the loads and stores that interlocks compare.
fn mark_interlocks(function: &mut Function, circuit: &Circuit) {
    let (mut watched, mut number) = (&[][..], 0);
    walk_mut(&mut function.body, &mut |operation| {
        if let Some(step) = Step::begun_by(operation) {
            (watched, number) = (&circuit.steps[StepId::new(step)].interlocked, 0);
        } else if let Kind::Load { .. } | Kind::Store { .. } = operation.kind {
            for (position, own) in watched.iter().enumerate() {
                for (key, accesses) in [(Interlock::CHECKS, &own.checks), (Interlock::CLAIMS, &own.claims)] {
                    if accesses.iter().any(|(access, _)| *access == number) {
                        operation.attributes.set(key, position as i64);
                    }
                }
            }
            number += 1;
        }
    });
}

/// Verifies a netlist, if passes are being verified.
fn check_netlist(top: &netlist::Module) -> Result<(), Diagnostic> {
    if Watch::current().verify_each { netlist::verify(top).map_err(broken_rule) } else { Ok(()) }
}

fn broken_rule(problem: String) -> Diagnostic {
    Diagnostic::new("internal", problem, &Span::default()).help("this is a fault of the compiler")
}
