//! The CPU's loop optimiser. It reorders iterations, and never the operations on one element, so
//! no bit of any result changes.
//!
//! Its central move is to run neighbouring iterations of a loop, inner loops and all, in lockstep
//! as the lanes of a vector. A variable inside that loop then is a register of accumulators, and an
//! array inside it is a packed panel. `offers` builds each legal form of a nest, `cost` estimates
//! them, and `search` keeps the cheapest. The result is ordinary IR: a back end that ignores the attributes
//! below still gets the right answer.
//!
//! The input must be checked already, so that only an `Assert` can fault.

mod band;
mod cost;
mod distribute;
mod fuse;
mod inspect;
mod jam;
mod lanes;
mod legality;
mod machine;
mod offers;
mod panels;
mod prepare;
mod promote;
mod report;
mod reuse;
mod search;
mod split;
mod study;
mod threads;
mod tile;
mod time;
mod unroll;
mod wavefront;

use std::mem;

use alluvion_ir::analysis::{Context, Effects};
use alluvion_ir::{Key, Module};

pub use lanes::{lane_stride, updates_in_place, varying_values};
pub use machine::Machine;
pub use panels::transposed_columns;
pub use report::{Nest, Report};
use study::Optimizer;

/// On a loop of at most this many iterations, all of which may run in lockstep. The loops inside it
/// have the same bounds in every lane.
pub const LANES: Key<i64> = Key::internal("cpu.lanes");
/// On a loop, directly in lockstep but for other loops, that copies a row for each lane to or from a panel.
/// Loops inside it cover whole axes of both. Its value is how many bytes ahead to prefetch, or zero.
pub const TRANSPOSE: Key<i64> = Key::internal("cpu.transpose");
/// On a lockstep loop with no loop inside: the size in bytes from which an array's rows are prefetched.
pub const PREFETCH: Key<i64> = Key::internal("cpu.prefetch");
/// On a loop whose iterations may run on different threads: how many are worth handing over at once.
pub const THREADS: Key<i64> = Key::internal("cpu.threads");
/// On a loop that already has the shape that it should run in.
pub const SHAPED: Key<()> = Key::internal("cpu.shaped");

pub fn optimize_loops(module: &mut Module, machine: &Machine) -> Report {
    let effects = Effects::new(module);
    let mut report = Report::default();
    for function in module.functions.values_mut() {
        if !study::has_loops(&function.body) {
            continue;
        }
        prepare::prepare(function);
        let mut optimizer = Optimizer::new(mem::take(&mut function.values), &effects, machine);
        let mut body = mem::take(&mut function.body);
        optimizer.learn(&body);
        let mut context = Context::default();
        optimizer.fuse(&mut body, &mut context);
        for operation in mem::take(&mut body) {
            let nest = Nest::of(&function.name, &operation, optimizer.values());
            let mut plan = optimizer.plan_block(vec![operation], &mut context, true);
            if let Some(nest) = nest {
                optimizer.learn(&plan.block);
                optimizer.promote(&mut plan.block, &mut context, None);
                optimizer.learn(&plan.block);
                optimizer.share_among_threads(&mut plan.block, &mut context, &mut plan.notes);
                let cycles = optimizer.cycles(&plan.block);
                optimizer.mark_finished(&mut plan.block, 1.0, cycles);
                optimizer.apply_jams(&mut plan.block);
                report.add(nest, plan.notes);
            }
            body.extend(plan.block);
        }
        function.values = optimizer.builder.values;
        prepare::write_out_subscripts(&mut body, &function.values);
        prepare::remove_unused(&mut body);
        function.body = body;
        *function = function.renumbered();
    }
    report
}
