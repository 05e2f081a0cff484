//! The statements whose stages are to overlap, and what they use.

use std::{mem, slice};

use alluvion_dataflow::is_region;
use alluvion_ir::analysis::{Access, Effects, defined_values, free_values, jumps_out};
use alluvion_ir::storage::{Memory, Partition, PartitionKind};
use alluvion_ir::{
    Affine, Block, DirectiveKind, Function, Key, Kind, Module, Operation, Value, walk, walk_blocks_mut,
};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{REQUEST, WHOLE_FUNCTION};
use crate::loops::{
    Analysis, Path, can_run_anywhere, conflicts, contains, declare_temporaries_inside, element_of, loop_mut,
    loop_of, unrolled_counters, written_in,
};
use crate::safety::is_overwritten;

/// An array with at most this many elements is made of registers, and travels as one item.
const SMALL_ARRAY: usize = 8;
/// The most banks that an array gets without being asked.
const MAX_UNASKED_BANKS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Of an array, or a directive about one.
    Declaration,
    /// Each process that needs its result computes it again.
    Common,
    /// Straight code or a fill, which joins a stage.
    Light,
    Stage,
}

/// Statements go by their positions.
pub struct Scope<'function> {
    pub module: &'function Module,
    pub function: &'function Function,
    pub analysis: &'function Analysis,
    pub statements: &'function [Operation],
    pub roles: Vec<Role>,
    /// The counters of the perfect nest around the statements, outermost first. Each process gets a copy of it.
    pub counters: Vec<Value>,
    /// How many loops lie outside that nest.
    pub depth: usize,
    /// Whether the nest may have more than one trip.
    pub repeats: bool,
    /// By the array, in program order.
    pub accesses: IndexMap<Value, Vec<Access>>,
    /// The arrays of which each trip has its own.
    pub locals: FxHashSet<Value>,
    directives: FxHashMap<Value, Vec<&'function Operation>>,
}

/// Removes a loop's request, and those of the functions that its body calls, whose stages become its own.
pub fn take_requests(marked: &mut Operation) -> Vec<usize> {
    let mut requests = Vec::from_iter(marked.attributes.remove(REQUEST).map(|number| number as usize));
    let body = &mut loop_mut(marked).body;
    for mut statement in mem::take(body) {
        if statement.attributes.has(WHOLE_FUNCTION) {
            requests.extend(take_requests(&mut statement));
            body.append(&mut loop_mut(&mut statement).body);
        } else {
            body.push(statement);
        }
    }
    requests
}

fn is_opened(operation: &Operation) -> bool {
    operation.attributes.has(Key::PIPELINE) || operation.attributes.has(Key::UNROLL)
}

/// Says why nothing in the loop at `path` can be a kernel.
pub fn obstacle(module: &Module, function: &Function, path: &Path) -> Option<&'static str> {
    let marked = path.operation(&function.body);
    let (body, mut effects) = (&loop_of(marked).body, Effects::default());
    let mut calls_with_state = false;
    walk(body, &mut |operation| {
        if let Kind::Call { callee, .. } = &operation.kind {
            effects.add(module, &module.functions[callee]);
            calls_with_state |= !effects.of(callee).states.is_empty();
        }
    });
    let is_pipelined = |(outer, _): &(&Operation, usize)| outer.attributes.has(Key::PIPELINE);
    let has_stream = |operation: &Operation| {
        operation.operands().iter().chain(&operation.results).any(|value| function.values.is_stream(*value))
    };
    let obstacle = if is_region(function) {
        "the loop is in the body of a region, and not in a kernel"
    } else if is_opened(marked) {
        "the loop is also pipelined or unrolled"
    } else if path.ancestors(&function.body).iter().any(is_pipelined) {
        "they lie in a pipelined loop"
    } else if jumps_out(body) {
        "a `break`, `continue` or `return` can skip some of them"
    } else if contains(body, has_stream) {
        "they use a stream of the kernel around them"
    } else if contains(body, |operation| matches!(operation.kind, Kind::Print { .. })) {
        "they print, in a design whose stream calls do not all block"
    } else if calls_with_state {
        "they call a region that has `Stateful` variables"
    } else {
        return None;
    };
    Some(obstacle)
}

/// Declares the loop's temporaries inside it, and takes each directive out of the statements that do not
/// declare its array.
pub fn arrange_declarations(function: &mut Function, counter: Value) {
    declare_temporaries_inside(function, counter);
    let body = &mut loop_mut(Path::to_loop(&function.body, counter).operation_mut(&mut function.body)).body;
    for mut statement in mem::take(body) {
        let own = defined_values(slice::from_ref(&statement));
        let is_foreign = |operation: &mut Operation| matches!(operation.kind, Kind::Directive { array, .. } if !own.contains(&array));
        for inner in statement.blocks_mut() {
            walk_blocks_mut(inner, &mut |block| body.extend(block.extract_if(.., is_foreign)));
        }
        body.push(statement);
    }
}

/// A slice that is passed to a function is copied in, even if the function only writes it. That copy would be a
/// second writer.
pub fn drop_overwritten_copies(function: &mut Function, counter: Value) {
    let body = &mut loop_mut(Path::to_loop(&function.body, counter).operation_mut(&mut function.body)).body;
    for position in (0..body.len()).rev() {
        let (statement, later) = body[position..].split_at(1);
        if statement[0].as_loop().is_none() {
            continue;
        }
        let [array] = Vec::from_iter(written_in(statement))[..] else { continue };
        let is_local = body[..position].iter().any(|earlier| earlier.results.contains(&array));
        if is_local
            && !contains(statement, |each| matches!(each.kind, Kind::Call { .. } | Kind::Assert { .. }))
            && is_overwritten(later, array, &function.values.array(array).shape)
        {
            body.remove(position);
        }
    }
}

/// Whether a statement takes many cycles, and does more than fill an array.
fn is_stage(statement: &[Operation], unrolled: &FxHashMap<Value, u64>) -> bool {
    let takes_time = |operation: &Operation| match &operation.kind {
        Kind::For(counted) => {
            counted.trip_count().is_none_or(|trips| trips > *unrolled.get(&counted.counter).unwrap_or(&1))
        }
        kind => matches!(kind, Kind::While { .. } | Kind::Call { .. }),
    };
    let computes = |operation: &Operation| {
        !matches!(operation.kind, Kind::For(_) | Kind::Constant(_) | Kind::Store { .. })
    };
    contains(statement, takes_time) && contains(statement, computes)
}

fn roles(statements: &[Operation], function: &Function) -> Vec<Role> {
    let (unrolled, mut computed_once) = (unrolled_counters(statements), FxHashSet::default());
    let role = |statement: &Operation| {
        if matches!(statement.kind, Kind::Allocate { .. } | Kind::Directive { .. }) {
            return Role::Declaration;
        }
        let is_free = statement.operands().iter().all(|operand| !computed_once.contains(operand));
        if is_free && can_run_anywhere(statement, &function.values) {
            return Role::Common;
        }
        computed_once.extend(statement.results.iter().copied());
        if is_stage(slice::from_ref(statement), &unrolled) { Role::Stage } else { Role::Light }
    };
    statements.iter().map(role).collect()
}

impl<'function> Scope<'function> {
    pub fn new(
        module: &'function Module,
        function: &'function Function,
        analysis: &'function Analysis,
        counter: Value,
    ) -> Self {
        let path = Path::to_loop(&function.body, counter);
        let marked = loop_of(path.operation(&function.body));
        let (analysed, context) = analysis.inside(counter);
        let found = analysis.accesses(analysed, &context);

        // A loop that holds nothing else joins in, unless it would tie stages together.
        let (mut nest, mut depth) = (vec![marked], context.loops.len() - 1);
        for (outer, _) in path.ancestors(&function.body).into_iter().rev() {
            let Some(counted) =
                outer.as_loop().filter(|counted| counted.body.len() == 1 && !is_opened(outer))
            else {
                break;
            };
            let leads_back = conflicts(&found, &found).any(|conflict @ [first, second]| {
                first.statement > second.statement && analysis.solver().carried(conflict, depth - 1).is_some()
            });
            if leads_back {
                break;
            }
            nest.insert(0, counted);
            depth -= 1;
        }

        let mut accesses = IndexMap::<_, Vec<_>>::new();
        for access in found {
            accesses.entry(access.array).or_default().push(access);
        }
        let allocations = marked.body.iter().filter(|each| matches!(each.kind, Kind::Allocate { .. }));
        let locals: FxHashSet<_> = allocations.map(Operation::result).collect();
        let roles = roles(&marked.body, function);
        // A call needs each of its arguments, even one whose elements it never touches.
        for (statement, operation) in marked.body.iter().enumerate() {
            let is_declaration = roles[statement] == Role::Declaration;
            for array in free_values(slice::from_ref(operation)) {
                if is_declaration || !locals.contains(&array) {
                    continue;
                }
                let known = accesses.entry(array).or_default();
                if let Err(position) = known.binary_search_by_key(&statement, |access| access.statement) {
                    let (context, span) = (context.clone(), operation.span.clone());
                    let (writes, indices, value, private_depth) = (false, None, None, 0);
                    let access =
                        Access { array, writes, indices, value, context, private_depth, statement, span };
                    known.insert(position, access);
                }
            }
        }
        let mut directives = FxHashMap::<_, Vec<_>>::default();
        walk(&function.body, &mut |operation| {
            if let Kind::Directive { array, .. } = operation.kind {
                directives.entry(array).or_default().push(operation);
            }
        });
        Self {
            module,
            function,
            analysis,
            statements: &marked.body,
            roles,
            counters: nest.iter().map(|counted| counted.counter).collect(),
            depth,
            repeats: nest.iter().any(|counted| counted.trip_count() != Some(1)),
            accesses,
            locals,
            directives,
        }
    }

    /// How many loops lie around the statements.
    pub fn inner_depth(&self) -> usize {
        self.depth + self.counters.len()
    }

    pub fn directives(&self, array: Value) -> &[&'function Operation] {
        self.directives.get(&array).map_or(&[], Vec::as_slice)
    }

    fn directive(&self, array: Value, wanted: DirectiveKind) -> Option<&Operation> {
        let is_wanted =
            |each: &&Operation| matches!(each.kind, Kind::Directive { kind, .. } if kind == wanted);
        self.directives(array).iter().copied().find(is_wanted)
    }

    pub fn memory(&self, array: Value) -> Memory {
        let directive = self.directive(array, DirectiveKind::Memory);
        directive.map(|directive| Memory::of(&directive.attributes)).unwrap_or_default()
    }

    pub fn is_partitioned(&self, array: Value) -> bool {
        self.directive(array, DirectiveKind::Partition).is_some()
    }

    /// Whether it is made of registers.
    pub fn is_small(&self, array: Value) -> bool {
        self.function.values.array(array).count() <= SMALL_ARRAY && self.memory(array) == Memory::default()
    }

    /// Whether a local goes from process to process as a whole. Otherwise they share it in place.
    pub fn is_handed_over(&self, array: Value) -> bool {
        let is_written = || self.accesses[&array].iter().any(|access| access.writes);
        self.locals.contains(&array) && (self.repeats || self.is_small(array) || !is_written())
    }

    /// The partitions that hardware gives a local array unasked, but only while no kernel is passed it.
    pub fn implied_partitions(&self, array: Value) -> Block {
        let (array_type, body) = (self.function.values.array(array), &self.function.body);
        if array_type.shape.is_empty() {
            return Block::new();
        }
        let is_local =
            contains(body, |each| matches!(each.kind, Kind::Allocate { .. }) && each.result() == array);
        if !is_local || self.is_partitioned(array) || self.memory(array) != Memory::default() {
            return Block::new();
        }
        let (unrolled, mut axes) = (unrolled_counters(body), Vec::from_iter(0..array_type.shape.len()));
        let mut whole = FxHashSet::default();
        walk(body, &mut |operation| {
            if let Some(counted) = operation.as_loop()
                && counted
                    .trip_count()
                    .is_some_and(|trips| trips <= *unrolled.get(&counted.counter).unwrap_or(&1))
            {
                whole.insert(counted.counter);
            }
            let is_fixed = |index: &Affine| !index.uses_any(|value| !whole.contains(&value));
            if array_type.count() > SMALL_ARRAY && operation.operands().contains(&array) {
                axes.retain(|axis| {
                    element_of(operation).is_some_and(|(_, indices)| is_fixed(&indices[*axis]))
                });
            }
        });
        axes.retain(|axis| array_type.shape[*axis] > 1);
        if axes.iter().map(|axis| array_type.shape[*axis]).product::<usize>() > MAX_UNASKED_BANKS {
            return Block::new();
        }
        let directive = |axis: usize| {
            let partition =
                Partition { kind: PartitionKind::Complete, dimension: axis as i64 + 1, factor: 0 };
            let kind = Kind::Directive { kind: DirectiveKind::Partition, array };
            let attributes = partition.attributes(&array_type.shape);
            Operation { attributes, ..Operation::new(kind, &[], &self.function.span) }
        };
        axes.into_iter().map(directive).collect()
    }
}
