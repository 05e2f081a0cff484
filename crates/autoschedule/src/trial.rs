//! A private copy of the user's schedule, with the primitives that have been tried on it.

use alluvion_ir::storage::{Partition, PartitionKind};
use alluvion_ir::{Diagnostic, Function, Key, Kind, Module, Operation, Value, contains, walk};
use alluvion_transform::loops::{Floats, has_loops};
use alluvion_transform::schedule::{ArrayName, LoopName, Made, Primitive, Schedule, loop_spellings};

#[derive(Clone)]
pub struct Trial {
    pub module: Module,
    schedule: Schedule,
    /// How many primitives the user had applied.
    given: usize,
}

impl Trial {
    pub fn new(module: &Module, schedule: &Schedule) -> Self {
        Self { module: module.clone(), schedule: schedule.clone(), given: schedule.history().len() }
    }

    pub fn primitives(&self) -> &[Primitive] {
        &self.schedule.history()[self.given..]
    }

    pub fn apply(&mut self, primitive: Primitive) -> Result<Made, Diagnostic> {
        self.schedule.apply(&mut self.module, primitive)
    }

    /// The same for a primitive that might reorder a float sum, which it then must not.
    pub fn apply_in_order(&mut self, primitive: Primitive) -> Option<()> {
        Schedule::new(Floats::KeepOrder).apply(&mut self.module.clone(), primitive.clone()).ok()?;
        self.apply(primitive).ok().map(drop)
    }

    /// What a primitive must call these loops now. `None` if one is gone.
    pub fn names(&self, function: &str, counters: impl IntoIterator<Item = Value>) -> Option<Vec<LoopName>> {
        let spellings = loop_spellings(&self.module.functions[function]);
        let has_one_band = spellings.values().all(|own| own.band == spellings[0].band);
        let name = |counter| {
            let own = spellings.get(&counter)?;
            // With its band, a name stays right when the lines before it are edited.
            let is_short = has_one_band || own.band.is_empty() || own.in_operation.is_some();
            let name = if is_short { own.usual() } else { format!("{}.{}", own.band, own.name) };
            Some(LoopName { function: function.to_owned(), band: None, name })
        };
        counters.into_iter().map(name).collect()
    }

    pub fn name(&self, function: &str, counter: Value) -> Option<LoopName> {
        self.names(function, [counter])?.pop()
    }

    /// Asks for the stages of the loop over frames to overlap, or else those of the top function.
    pub fn overlap(&self) -> Primitive {
        let (top, frames) = (&self.module.top().name, frame_loop(&self.module).and_then(Operation::as_loop));
        frames
            .and_then(|each| self.overlap_loop(top, each.counter))
            .unwrap_or(Primitive::Dataflow(top.clone()))
    }

    /// `None` for a loop with no name.
    pub fn overlap_loop(&self, function: &str, counter: Value) -> Option<Primitive> {
        let own = loop_spellings(&self.module.functions[function])
            .swap_remove(&counter)
            .filter(|own| !own.band.is_empty())?;
        Some(Primitive::DataflowLoop(LoopName {
            function: function.to_owned(),
            band: Some(own.band),
            name: own.name,
        }))
    }

    /// `dimension` counts from 1, and 0 stands for all.
    pub fn partition_completely(&mut self, target: &ArrayName, dimension: i64) -> Result<Made, Diagnostic> {
        let partition = Partition { kind: PartitionKind::Complete, dimension, factor: 0 };
        self.apply(Primitive::Partition { target: target.clone(), partition })
    }

    /// Gives an array so many cyclic banks along each axis.
    pub fn partition(
        &mut self,
        target: &ArrayName,
        shape: &[usize],
        banks: &[usize],
    ) -> Result<(), Diagnostic> {
        for (axis, count) in banks.iter().enumerate().filter(|(_, count)| **count > 1) {
            let partition =
                Partition { kind: PartitionKind::Cyclic, dimension: axis as i64 + 1, factor: *count as i64 };
            if *count < shape[axis] {
                self.apply(Primitive::Partition { target: target.clone(), partition })?;
            } else {
                self.partition_completely(target, partition.dimension)?;
            }
        }
        Ok(())
    }

    /// The counters of the loops that the user has split, moved or merged, and of all in the same statements.
    pub fn reshaped_by_user(&self, function: &Function) -> Vec<Value> {
        let original = self.schedule.original().and_then(|original| original.functions.get(&function.name));
        let Some(original) = original.filter(|_| self.given > 0) else { return Vec::new() };
        let written = Vec::from_iter(original.body.chunks(1).map(counters));
        function.body.chunks(1).map(counters).filter(|own| !written.contains(own)).flatten().collect()
    }
}

/// In program order.
pub fn counters(block: &[Operation]) -> Vec<Value> {
    let mut found = Vec::new();
    walk(block, &mut |operation| found.extend(operation.as_loop().map(|counted| counted.counter)));
    found
}

/// Whether the user has said how this loop is to be built. A buffer's loops are pipelined unasked.
pub fn is_annotated(operation: &Operation) -> bool {
    let attributes = &operation.attributes;
    attributes.has(Key::PIPELINE) && !attributes.has(Key::BUFFER)
        || attributes.has(Key::UNROLL)
        || attributes.has(Key::PARALLEL)
}

/// Whether the user has asked nothing of these statements' loops.
pub fn is_free(statements: &[Operation]) -> bool {
    !contains(statements, |each| is_annotated(each) || each.attributes.has(Key::DATAFLOW))
}

/// The loops whose stages are asked to overlap, each with its function. `None` if no function's are either.
pub fn overlapping_loops(module: &Module) -> Option<Vec<(String, Value)>> {
    let mut marked = Vec::new();
    for function in module.functions.values() {
        walk(&function.body, &mut |operation| {
            let counted = operation.as_loop().filter(|_| operation.attributes.has(Key::DATAFLOW));
            marked.extend(counted.map(|counted| (function.name.clone(), counted.counter)));
        });
    }
    (!marked.is_empty() || module.functions.values().any(|function| function.attributes.has(Key::DATAFLOW)))
        .then_some(marked)
}

/// The loop over frames or items: one of known length that holds all the top function's work.
pub fn frame_loop(module: &Module) -> Option<&Operation> {
    let takes_time = |operation: &&Operation| {
        let own = std::slice::from_ref(*operation);
        has_loops(own) || contains(own, |each| matches!(each.kind, Kind::While { .. } | Kind::Call { .. }))
    };
    let [only] = Vec::from_iter(module.top().body.iter().filter(takes_time))[..] else { return None };
    only.as_loop()?.trip_count().filter(|trips| *trips > 1).map(|_| only)
}
