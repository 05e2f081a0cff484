//! Schedules: primitives that shape loops and memories, and never change a result.
//!
//! A primitive works on a `Draft`, a private copy of the statements that it concerns.
//! It proves the change safe there and then commits, so a refusal leaves nothing half done and the
//! cost follows the size of the nest, not of the design. The loop transformations themselves are in
//! [`crate::loops`].

mod compare;
mod compose;
mod control;
mod directory;
mod edit;
mod names;
mod passes;
mod primitives;
mod report;
mod spellings;

use std::mem;
use std::sync::Arc;

use alluvion_ir::storage::Partition;
use alluvion_ir::{Attribute, Diagnostic, Key, Module, Revision, Span};
pub use compare::equivalence::{Proof, prove_equal};
pub use compare::trials::{Comparison, compare};
use directory::Directory;
use edit::Editor;
pub use names::{ArrayName, LoopName, bands, function as function_named};
pub use passes::innermost::pipeline_innermost_loops;
pub use passes::io_buffers::{Movement, argument_directions, buffer_arguments, buffer_chosen_arguments};
pub use passes::overlap::overlap_stages;
pub use passes::parallel::unroll_parallel_loops;
pub use passes::streams::make_streams;
pub use primitives::reuse_at::reuse_window;
pub use primitives::to::Destination;
pub use primitives::unify::unify;
pub use report::listing::listing;
pub use report::requests::requests;
pub use spellings::{for_each_tensor_loop, label, loop_spellings};

use crate::links::Links;
use crate::loops::Floats;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// A primitive that does not apply to the code as it stands.
fn refusal(message: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::new("cannot-schedule", message, &span.first_line())
}

/// Checks a number that the user gave.
fn within(what: &str, number: i64, least: i64) -> Result<i64> {
    if (least..=i32::MAX.into()).contains(&number) {
        return Ok(number);
    }
    Err(refusal(format!("{what} must be from {least} to {}, not {number}", i32::MAX), &Span::default()))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    Split { axis: LoopName, factor: i64 },
    Reorder(Vec<LoopName>),
    Fuse(Vec<LoopName>),
    ComputeAt { from: LoopName, target: LoopName },
    Distribute { axis: LoopName, cuts: Vec<usize> },
    Tile { factors: Vec<(LoopName, i64)>, interval: i64, reassociates: bool },
    Reassociate { axis: LoopName, lanes: i64 },
    Unfold { function: String, band: String, axes: Vec<usize> },
    Unroll { axis: LoopName, factor: i64 },
    Pipeline { axis: LoopName, interval: i64, rewind: bool },
    Parallel(LoopName),
    DataflowLoop(LoopName),
    Dataflow(String),
    Inline(String),
    Place { function: String, affinity: Attribute },
    Partition { target: ArrayName, partition: Partition },
    Reshape { target: ArrayName, shape: Vec<i64> },
    BufferAt { target: ArrayName, axis: LoopName },
    ReuseAt { target: ArrayName, axis: LoopName },
    To { target: ArrayName, destination: Destination, depth: Option<i64> },
}

/// The loop or the array that a primitive made, for later primitives to name.
#[derive(Clone, Debug)]
pub enum Made {
    Nothing,
    Loop(LoopName),
    Array(ArrayName),
}

/// What has been done to one module. To try an alternative, clone both.
#[derive(Clone, Default)]
pub struct Schedule {
    /// The module before the first primitive.
    original: Option<Arc<Module>>,
    history: Vec<Primitive>,
    floats: Floats,
    /// Whether a primitive reordered the terms of a floating-point reduction.
    reassociated: bool,
    composed: compose::Composed,
    /// The state of the module that the two caches below describe. Other code may change it.
    revision: Option<Revision>,
    directory: Directory,
    links: Option<Arc<Links>>,
}

impl Schedule {
    /// Under [`Floats::KeepOrder`], a primitive that would reorder a float reduction is refused.
    pub fn new(floats: Floats) -> Self {
        Self { floats, ..Self::default() }
    }

    /// Applies a primitive, or leaves the module as it was.
    pub fn apply(&mut self, module: &mut Module, primitive: Primitive) -> Result<Made> {
        self.transaction(module, |editor| editor.apply(primitive))
    }

    pub fn history(&self) -> &[Primitive] {
        &self.history
    }

    /// The module before the first primitive, if there was one.
    pub fn original(&self) -> Option<&Module> {
        self.original.as_deref()
    }

    pub fn reorders_float_reduction(&self) -> bool {
        self.reassociated
    }

    /// An error that lists the function's arrays, unless this is one.
    pub fn check_array(&mut self, module: &mut Module, name: &ArrayName) -> Result {
        self.transaction(module, |editor| editor.find_arrays(name).map(drop))
    }

    pub fn band_of(&mut self, module: &mut Module, name: &LoopName) -> Result<String> {
        self.transaction(module, |editor| Ok(editor.find_loop(name)?.band))
    }

    fn forget_positions(&mut self) {
        (self.directory, self.links) = Default::default();
    }

    fn transaction<T>(
        &mut self,
        module: &mut Module,
        work: impl FnOnce(&mut Editor) -> Result<T>,
    ) -> Result<T> {
        self.original.get_or_insert_with(|| Arc::new(module.clone()));
        if self.revision != Some(module.functions.revision()) {
            self.forget_positions();
        }
        let (steps, reassociated) = (self.history.len(), self.reassociated);
        let mut editor = Editor::new(module, self);
        let outcome = alluvion_ir::limits::with_deep_stack(|| work(&mut editor));
        if outcome.is_err() {
            editor.roll_back();
            self.history.truncate(steps);
            self.reassociated = reassociated;
        }
        self.revision = Some(module.functions.revision());
        outcome
    }
}

impl Editor<'_> {
    /// Runs a primitive that reorders no float reduction, whatever the schedule allows or has done.
    fn in_order(&mut self, primitive: impl FnOnce(&mut Self) -> Result) -> Result {
        let floats = mem::replace(&mut self.schedule.floats, Floats::KeepOrder);
        let reassociated = mem::take(&mut self.schedule.reassociated);
        let outcome = primitive(self);
        (self.schedule.floats, self.schedule.reassociated) = (floats, reassociated);
        outcome
    }

    fn apply(&mut self, primitive: Primitive) -> Result<Made> {
        let mut made = Made::Nothing;
        match &primitive {
            Primitive::Split { axis, factor } => self.split(axis, *factor)?,
            Primitive::Reorder(axes) => self.reorder(axes)?,
            Primitive::Fuse(axes) => made = Made::Loop(self.fuse(axes)?),
            Primitive::ComputeAt { from, target } => self.compute_at(from, target)?,
            Primitive::Distribute { axis, cuts } => self.in_order(|editor| editor.distribute(axis, cuts))?,
            Primitive::Tile { factors, interval, reassociates: true } => {
                self.tile(factors, *interval, true)?
            }
            Primitive::Tile { factors, interval, .. } => {
                self.in_order(|editor| editor.tile(factors, *interval, false))?
            }
            Primitive::Reassociate { axis, lanes } => self.reassociate(axis, *lanes)?,
            Primitive::Unfold { function, band, axes } => self.unfold(function, band, axes)?,
            Primitive::Unroll { axis, factor } => self.unroll(axis, *factor)?,
            Primitive::Pipeline { axis, interval, rewind } => self.pipeline(axis, *interval, *rewind)?,
            Primitive::Parallel(axis) => self.mark_loop(axis, Key::PARALLEL)?,
            Primitive::DataflowLoop(axis) => self.mark_loop(axis, Key::DATAFLOW)?,
            Primitive::Dataflow(function) => self.mark_function(function, Key::DATAFLOW)?,
            Primitive::Inline(function) => self.mark_function(function, Key::INLINE)?,
            Primitive::Place { function, affinity } => self.place(function, affinity)?,
            Primitive::Partition { target, partition } => self.partition(target, *partition)?,
            Primitive::Reshape { target, shape } => self.reshape(target, shape)?,
            Primitive::BufferAt { target, axis } => made = Made::Array(self.buffer_at(target, axis)?),
            Primitive::ReuseAt { target, axis } => made = Made::Array(self.reuse_at(target, axis)?),
            Primitive::To { target, destination, depth } => self.to(target, destination, *depth)?,
        }
        self.schedule.history.push(primitive);
        Ok(made)
    }
}
