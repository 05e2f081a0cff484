//! Loop transformations, and the checks that make them safe. The schedule primitives, the CPU's
//! optimiser and the hardware passes are its clients.
//!
//! A loop's handle is its counter, which outlives edits. The library has two layers.
//!
//! [`permute()`], [`fuse()`], [`coalesce()`], [`cut()`], [`tile()`], [`reassociate()`] and [`split`] take a [`Nest`] and handles. Each
//! makes its change or gives an [`Obstacle`]. A [`Checker`] tells them whether float reductions may be reordered.
//!
//! ```text
//! let mut nest = Nest::new(statements, &values);
//! let mut checker = Checker::new(&module, Floats::KeepOrder);
//! permute(&mut nest, &[j, i], &mut checker)?;      // on an obstacle, drop the nest
//! let statements = nest.into_block(&mut values);
//! ```
//!
//! The parts under those serve a client that keeps its own analyses up to date, as a search does:
//! the [`Solver`], [`Statements`] for distribution, [`Promotion`], [`strip_mine()`], [`normalize`] and
//! unrolling. They never reorder a reduction. Outlining is [`alluvion_ir::Module::outline`].

mod analysis;
mod bounds;
mod build;
mod coalesce;
mod cut;
mod dependence;
mod distribute;
mod footprint;
mod fuse;
mod legality;
mod nest;
mod perfect;
mod permute;
mod privatize;
mod promote;
mod reassociate;
mod sink;
mod strip_mine;
pub(crate) mod text;
mod tile;
mod tree;
mod unroll;

pub use alluvion_ir::analysis::use_counts;
pub use alluvion_ir::{contains, find};
pub use analysis::Analysis;
pub use bounds::{constraints, is_in_range, limits, prune_bounds, scan, simplify, tidy};
pub use build::{
    build, counting, declaration, hoist_globals, operation_of, push_guarded, substitute_all, transfer,
};
pub use coalesce::coalesce;
pub use cut::cut;
pub use dependence::{
    Conflict, Solver, are_always_apart, are_apart, conflict_positions, conflicts, counter_at, subscripts,
};
pub use distribute::{Dependences, Statements};
pub use footprint::{Extent, Footprint, Redirection, buffer_type, overwrites, retarget, within_buffer};
pub use fuse::{fuse, fuse_neighbours};
pub use legality::{Checker, Floats, Obstacle, Result};
pub use nest::Nest;
pub use permute::permute;
pub use privatize::{declare_temporaries_inside, privatize};
pub use promote::Promotion;
pub use reassociate::reassociate;
pub use sink::{Level, name_values_directly, push_first_trip, sink, surround, zero_registers};
pub use strip_mine::{normalize, normalize_as, split, strip_mine};
pub use tile::{Tiling, tile};
pub use tree::{
    Path, bounds, can_run_anywhere, early_exit, element_mut, element_of, has_loops, is_return, loop_mut,
    loop_of, only_computes, perfect_nest, slice_for, uses_any, written_in,
};
pub use unroll::{copy_iteration, unroll_by, unroll_completely, unrolled_counters, unrolled_extent};
