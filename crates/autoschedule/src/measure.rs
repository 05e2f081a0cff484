//! Builds a trial as the user would, and reads its cycles and its resources.

use alluvion_dataflow::is_region;
use alluvion_ir::interrupt::checkpoint;
use alluvion_ir::{Diagnostic, Environment, Module, Value};
use alluvion_rtl::{Design, Options, Resources};
use alluvion_timed::Simulator;
use alluvion_transform::encoding::{Words, has_encodings};
use alluvion_transform::schedule::make_streams;

use crate::rehearsal::rehearse;
use crate::request::Linker;
use crate::survey::Band;

/// The loops of a band are renamed to its number between these, to find its pipelines again.
const TAG: char = '\u{1}';

#[derive(Clone)]
pub struct Measurement {
    /// `None` if data decides them.
    pub cycles: Option<u64>,
    /// The same where they are known, and otherwise by typical lengths of loops.
    pub estimate: f64,
    pub interval: Option<u64>,
    /// Only the float units, unless the logic was asked for.
    pub resources: Resources,
    pub bands: Vec<BandTime>,
    /// Those of the user's other code, in the kernel that has most.
    pub other_cycles: f64,
    /// The arguments that stay in external memory.
    pub external: Vec<String>,
}

/// Over all its pipelines and their runs, by typical lengths of loops.
#[derive(Clone, Copy, Default)]
pub struct BandTime {
    pub cycles: f64,
    pub trips: f64,
}

/// A stage of the compiler has no output, and stops by unwinding.
struct Silent;

impl Environment for Silent {
    fn poll(&mut self) -> bool {
        checkpoint();
        true
    }

    fn print(&mut self, _: &str) -> bool {
        true
    }
}

/// A copy with the loops of each band renamed. `loops` gives those that it now has.
pub fn tagged(module: &Module, bands: &[Band], loops: &[Vec<Value>]) -> Module {
    let mut module = module.clone();
    for (number, (band, counters)) in bands.iter().zip(loops).enumerate() {
        let values = &mut module.functions[&band.function].values;
        // A loop with no name stays one, for the compiler treats those as its own copies.
        for counter in counters {
            if let Some(name) = &mut values[*counter].name {
                *name = format!("{TAG}{number}{TAG}");
            }
        }
    }
    module
}

/// What a measurement is to find out.
#[derive(Clone, Copy)]
pub struct Inquiry<'search> {
    pub options: &'search Options,
    pub bands: usize,
    /// The trips of the loop over frames, if its interval is wanted.
    pub frames: Option<u64>,
    pub counts_logic: bool,
    /// With it, cycles that are not known ahead are counted in a run, unless their estimate is over this.
    pub rehearsal: Option<(Linker<'search>, f64)>,
}

pub fn measure(mut module: Module, inquiry: Inquiry) -> Result<Measurement, Diagnostic> {
    let Inquiry { options, bands, frames, counts_logic, rehearsal } = inquiry;
    make_streams(&mut module);
    if has_encodings(&module) {
        alluvion_device::lower_encodings(&mut module, Words::Wide)?;
    }
    let design = Design::new(&module, options)?;
    let (mut cycles, mut estimate) = (None, estimated_cycles(&design, &design.program.top().name));
    // A design with host pipes has no cycles of its own.
    if let Ok(simulator) = Simulator::new(&module, &design) {
        cycles = simulator.cycles(&mut Silent).map_err(|fault| fault.diagnostic.clone())?;
        if let Some((link, _)) = rehearsal.filter(|(_, most)| cycles.is_none() && estimate <= *most) {
            cycles = rehearse(&simulator, estimate, link, &mut Silent);
        }
        estimate = cycles.map_or(estimate, |exact| exact as f64);
    }
    let mut resources = if counts_logic { design.resources().total() } else { design.float_units() };
    if counts_logic && options.axi.is_some() {
        resources += design.wrapper(&module)?.resources;
    }
    let (mut times, mut other_cycles, mut fill) = (vec![BandTime::default(); bands], 0.0, 0);
    for circuit in design.circuits().values() {
        let mut others = 0.0;
        for (logic, schedule) in circuit.steps() {
            fill += if logic.runs <= 1.0 { schedule.timing.depth as u64 } else { 0 };
            let (pipeline, cycles) =
                (&schedule.timing.pipeline, logic.runs * schedule.estimated_cycles(logic.iterations));
            let names = pipeline.iter().flat_map(|pipeline| &pipeline.loops);
            if let Some(band) =
                names.filter_map(|name| name.split(TAG).nth(1)?.parse::<usize>().ok()).next_back()
            {
                times[band].cycles += cycles + logic.runs;
                times[band].trips += logic.runs * logic.iterations;
            } else if pipeline.as_ref().is_some_and(|pipeline| !pipeline.name().is_empty()) {
                others += cycles;
            }
        }
        other_cycles = f64::max(other_cycles, others);
    }
    let interval = frames.map(|frames| (estimate as u64).saturating_sub(fill).div_ceil(frames).max(1));
    let external =
        design.bus.arrays.iter().filter(|array| !array.is_copied).map(|array| array.name.clone()).collect();
    Ok(Measurement { cycles, estimate, interval, resources, bands: times, other_cycles, external })
}

/// A region takes as long as its slowest kernel.
fn estimated_cycles(design: &Design, function: &str) -> f64 {
    let Some(circuit) = design.circuits().get(function) else { return 0.0 };
    let function = &design.program.functions[function];
    let callees = function.callees().into_iter().map(|callee| estimated_cycles(design, callee));
    circuit.estimated_cycles() + if is_region(function) { callees.fold(0.0, f64::max) } else { callees.sum() }
}
