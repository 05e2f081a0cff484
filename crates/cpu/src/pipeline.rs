//! The passes that take a module to what the emitter knows: integers, float32 and float64, no
//! results, and no operation that can fault without an `Assert`.

use alluvion_dataflow::{self as dataflow, Networks};
use alluvion_ir::{Diagnostic, Module, verify};
use alluvion_transform::optimize::{Machine, Report, optimize_loops};
use alluvion_transform::scalar::{self, Variables, Widths};
use alluvion_transform::{lower, safety};

pub fn prepare(module: &mut Module, machine: &Machine) -> Result<(Report, Networks), Diagnostic> {
    module.remove_unreachable();
    let networks = dataflow::elaborate(module)?;
    dataflow::guard_shared_arrays(module, &networks)?;
    dataflow::make_processes_whole(module, &networks);
    // Before results move, because a returned array that needs its zeros then gets a loop for them.
    safety::drop_needless_fills(module);
    lower::results_to_parameters(module);
    scalar::inline_small_calls(module);
    scalar::simplify(module, Variables::Forward);
    lower::lower_math(module, &|_, _| false);
    lower::lower_fixed(module);
    lower::copy_reused_floats(module);
    lower::lower_bfloat(module, &|_| false);
    scalar::simplify(module, Variables::Forward);
    // Checks come before narrowing, which may hide the ranges that they are proven from.
    scalar::hoist_invariants(module);
    safety::insert_checks(module);
    for function in module.functions.values_mut() {
        scalar::narrow_widths(function, Widths::Machine);
        // Only now is it known which sums need more than a word.
        if scalar::split_wide_sums(function) {
            scalar::narrow_widths(function, Widths::Machine);
        }
    }
    scalar::remove_dead_code(module);
    safety::drop_needless_fills(module);
    dataflow::outline_work(module);
    let report = optimize_loops(module, machine);
    dataflow::add_bursts(module);
    verify(module).map(|()| (report, networks))
}
