//! The passes that take a module to what the lowering knows. Afterwards the only calls are those of
//! regions and their kernels, and instances that are alike share a function.

mod banks;
mod calls;
mod constants;
mod extremes;
mod flatten;
mod instances;
mod interchange;
mod limits;
mod promote;
mod registers;
mod shape;
mod sizes;
mod sums;
mod tables;
mod tensors;
mod unroll;
mod updates;

use alluvion_dataflow as dataflow;
use alluvion_ir::{Diagnostic, Kind, Module, StreamAction, verify, walk, walk_blocks_mut};
use alluvion_transform::scalar::{self, Variables, Widths};
use alluvion_transform::{lower, safety, schedule};

use crate::lower::Library;

/// Gives the remarks about what was asked for and cannot be done.
pub fn prepare(module: &mut Module, library: &mut Library) -> Result<Vec<Diagnostic>, Diagnostic> {
    // First the kernels: every call that stays becomes an instance of a module.
    module.remove_unreachable();
    limits::refuse_foreign_code(module)?;
    schedule::unroll_parallel_loops(module);
    schedule::make_streams(module);
    dataflow::expand_instances(module)?;
    dataflow::detach_depths(module);
    drop_checks(module);
    safety::drop_needless_fills(module);
    lower::results_to_parameters(module);
    calls::inline_all(module)?;
    dataflow::state_to_parameters(module);
    sizes::close_open_sizes(module);
    scalar::simplify(module, Variables::Forward);
    limits::refuse_large_items(module)?;

    // Banks come before sharing, because instances that use different banks can be one module.
    let layouts = banks::choose_layouts(module);
    limits::refuse_many_banks(module, &layouts)?;
    instances::share_instances(module, &layouts);
    constants::share_across_constants(module);
    scalar::simplify(module, Variables::Forward);

    // Then each module's body. Unrolling makes subscripts constant, which decides what can be registers.
    tables::tabulate_math(module);
    lower::lower_math(module, &|_, _| false);
    lower::lower_fixed(module);
    drop_checks(module);
    let mut remarks = Vec::new();
    for function in module.functions.values_mut() {
        unroll::open_pipelined_loops(function, &mut remarks);
        unroll::unroll(function)?;
    }
    scalar::simplify(module, Variables::Forward);
    safety::drop_needless_fills(module);
    for function in module.functions.values_mut() {
        registers::split_small_arrays(function);
        registers::write_out_fills(function);
        tensors::unroll_register_operations(function);
        unroll::unroll(function)?;
        registers::widen_copies(function);
        unroll::unroll(function)?;
        updates::join_updates(function);
    }
    scalar::simplify(module, Variables::Forward);
    module.functions.values_mut().for_each(extremes::balance_extremes);
    module.functions.values_mut().for_each(|function| scalar::narrow_widths(function, Widths::Any));
    scalar::simplify(module, Variables::Forward);
    module.functions.values_mut().for_each(sums::balance_sums);
    scalar::remove_dead_code(module);
    limits::refuse_wide_operators(module)?;

    // Loops are shaped last, because each choice is made by scheduling the final operations.
    let (polls, top) = (polls(module), module.top().name.clone());
    for function in module.functions.values_mut() {
        tensors::name_loops(function);
        calls::gather_launches(function);
        shape::shape_loops(function, function.name == top, polls, library);
    }
    verify(module).map(|()| remarks)
}

/// Whether any stream call does not block.
pub fn polls(module: &Module) -> bool {
    let blocks = |action| matches!(action, StreamAction::Get | StreamAction::Put);
    let mut polls = false;
    for function in module.functions.values() {
        walk(&function.body, &mut |operation| {
            polls |= matches!(operation.kind, Kind::Stream { action, .. } if !blocks(action))
        });
    }
    polls
}

/// Hardware neither prints nor checks. Where time decides values, only this program can tell the timed
/// simulator what to print and when to fail, so there they stay, and the lowering passes over them.
fn drop_checks(module: &mut Module) {
    if polls(module) {
        return;
    }
    for function in module.functions.values_mut() {
        walk_blocks_mut(&mut function.body, &mut |block| {
            block.retain(|operation| !matches!(operation.kind, Kind::Assert { .. } | Kind::Print { .. }))
        });
    }
}
