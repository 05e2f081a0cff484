//! Counts a design's cycles by running it, where the timed simulator cannot tell them ahead although no data decides
//! them, as in a long triangle.

use alluvion_ir::{Environment, Executable, Kind, Module, contains, run_on_copies, walk};
use alluvion_timed::{Programs, Simulator};
use alluvion_transform::loops::Analysis;
use rustc_hash::FxHashSet;

use crate::request::Linker;

/// Longer runs and larger arguments are left to the estimate.
const MAX_CYCLES: f64 = 3e7;
const MAX_BYTES: usize = 1 << 28;

/// Whether counters alone decide every branch, bound and subscript.
pub fn is_oblivious(module: &Module) -> bool {
    let analysis = Analysis::through_calls(module, &module.top().values, &module.top().body);
    let mut data = FxHashSet::from_iter(module.top().parameters.iter().copied());
    walk(&analysis.body, &mut |operation| {
        if !operation.is_pure() || operation.operands().iter().any(|operand| data.contains(operand)) {
            data.extend(operation.results.iter().copied());
        }
    });
    !contains(&analysis.body, |operation| {
        let mut follows_data = false;
        operation.for_each_input(&mut |_| {}, &mut |index| {
            follows_data |= index.uses_any(|value| data.contains(&value))
        });
        match operation.kind {
            Kind::While { .. } | Kind::Call { .. } | Kind::Stream { .. } | Kind::Length(_) => true,
            Kind::If { condition, .. } => data.contains(&condition),
            _ => follows_data,
        }
    })
}

/// The cycles of a call on zeros. `None` if that fails, as it may on an assertion, or would take long.
pub fn rehearse(
    simulator: &Simulator,
    estimate: f64,
    link: Linker,
    environment: &mut dyn Environment,
) -> Option<u64> {
    let sizes = Vec::from_iter(simulator.signature().ports().map(|port| port.array.bytes()));
    if estimate > MAX_CYCLES || sizes.iter().any(|bytes| *bytes > MAX_BYTES / sizes.len()) {
        return None;
    }
    let traced = link(&simulator.sources(true).ok()?.traced?)?;
    simulator.link(Programs { original: None, traced: Some(traced) });
    run_on_copies(simulator, &Vec::from_iter(sizes.into_iter().map(|bytes| vec![0; bytes])), environment)
        .ok()?;
    simulator.cycles(environment).ok()?
}
