//! The CPU's loop optimiser. It reorders iterations, and never the operations on one element, so
//! no bit of any result changes.
//!
//! ```text
//! for i, j, k in grid(M, N, K):         for j in range(0, N, 32), on threads, 32 lanes each:
//!     C[i, j] += A[i, k] * B[k, j]  ->      panel = B[:, j]
//!                                           for i in range(0, M, 4):
//!                                               c0, c1, c2, c3 = C[i : i + 4, j]
//!                                               for k in range(K): c0 += A[i, k] * panel[k]; ...
//!                                               C[i : i + 4, j] = c0, c1, c2, c3
//! ```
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
mod optimizer;
mod panels;
mod prepare;
mod promote;
mod report;
mod reuse;
mod search;
mod split;
mod threads;
mod tile;
mod time;
mod unroll;
mod wavefront;

use std::mem;

use alluvion_ir::analysis::{Context, Effects};
use alluvion_ir::{Key, Module};
use alluvion_transform::loops::{has_loops, only_computes};
use alluvion_transform::scalar::remove_unused;
pub use lanes::{lane_stride, updates_in_place, varying_values};
pub use machine::{Machine, Tuning};
use optimizer::Optimizer;
pub use panels::transposed_columns;
use report::NestReport;
pub use report::Report;

use crate::Target;

/// On a loop of at most this many iterations, all of which may run in lockstep. The loops inside it
/// have the same bounds in every lane.
pub const LANES: Key<i64> = Key::internal("cpu.lanes");
/// On a lockstep loop with several registers to a value: the fewer lanes in which a partial vector runs.
pub const PARTIAL_LANES: Key<i64> = Key::internal("cpu.partial_lanes");
/// On a loop, directly in lockstep but for other loops, that copies a row for each lane to or from a panel.
/// Loops inside it cover whole axes of both. Its value is how many bytes ahead to prefetch, or zero.
pub const TRANSPOSE: Key<i64> = Key::internal("cpu.transpose");
/// On a lockstep loop with no loop inside: the size in bytes from which an array's rows are prefetched.
pub const PREFETCH: Key<i64> = Key::internal("cpu.prefetch");
/// On a loop whose iterations may run on different threads: how many are worth handing over at once.
pub const THREADS: Key<i64> = Key::internal("cpu.threads");
/// On a loop that already has the shape that it should run in.
pub const SHAPED: Key<()> = Key::internal("cpu.shaped");

pub fn optimize_loops(module: &mut Module, target: &Target) -> Report {
    let effects = Effects::new(module);
    let mut report = Report::default();
    for function in module.functions.values_mut() {
        if !has_loops(&function.body) {
            continue;
        }
        prepare::prepare(function);
        let mut optimizer = Optimizer::new(mem::take(&mut function.values), &effects, target);
        let mut body = mem::take(&mut function.body);
        optimizer.learn(&body);
        let mut context = Context::default();
        optimizer.fuse(&mut body, &mut context);
        for operation in mem::take(&mut body) {
            let nest = NestReport::of(&function.name, &operation, optimizer.values());
            let mut form = optimizer.plan_block(vec![operation], &mut context, true);
            if let Some(nest) = nest {
                optimizer.learn(&form.block);
                optimizer.promote(&mut form.block, &mut context, None);
                optimizer.learn(&form.block);
                optimizer.share_among_threads(&mut form.block, &mut context, &mut form.notes);
                let cycles = optimizer.cycles(&form.block);
                optimizer.mark_finished(&mut form.block, 1.0, cycles);
                optimizer.apply_jams(&mut form.block);
                report.add(nest, form.notes);
            }
            body.extend(form.block);
        }
        function.values = optimizer.builder.values;
        prepare::write_out_subscripts(&mut body, &function.values);
        remove_unused(&mut body, only_computes);
        function.body = body;
        *function = function.renumbered();
    }
    report
}
