//! Brings loops to the one form that the rest of the optimiser expects, and tidies up after it.
//! Loops count by ones, subscripts name counters, and temporaries are private to the loops that use them.
//!
//! ```text
//! t: int32                          for n in range(4):
//! for i in range(1, 8, 2):    ->        t: int32 = A[2 * n + 1]
//!     t = A[i]; B[i] = t * t            B[2 * n + 1] = t * t
//! ```

use std::slice;

use alluvion_ir::analysis::{Guards, Ranges, jumps_out};
use alluvion_ir::{
    Block, Function, Kind, Operation, Substitution, Value, Values, walk, walk_blocks_mut, walk_mut,
};
use alluvion_transform::loops::{
    bounds, declaration, element_of, hoist_globals, limits, normalize_as, only_computes, substitute_all,
};
use alluvion_transform::scalar::remove_unused;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn prepare(function: &mut Function) {
    walk_blocks_mut(&mut function.body, &mut |block| {
        block.retain(|operation| !matches!(operation.kind, Kind::Directive { .. }))
    });
    hoist_globals(&mut function.body);
    count_by_ones(function);
    write_out_subscripts(&mut function.body, &function.values);
    let variables = plain_variables(function);
    let mut scopes = Scopes { values: &mut function.values, variables };
    scopes.narrow(&mut function.body, Variables::default(), &Variables::default());
    remove_unused(&mut function.body, only_computes);
    sink_buffers(&mut function.body, &function.values);
}

/// Moves a local array into the only loop that uses it, if each iteration fills it afresh.
pub(super) fn sink_buffers(block: &mut Block, values: &Values) {
    let is_buffer = |operation: &Operation| {
        matches!(operation.kind, Kind::Allocate { .. }) && !values.array(operation.result()).shape.is_empty()
    };
    if block.iter().any(is_buffer) {
        let mut users = FxHashMap::<Value, Option<usize>>::default();
        for (position, operation) in block.iter().enumerate() {
            walk(slice::from_ref(operation), &mut |inner| {
                for array in inner.operands().into_iter().filter(|operand| values.is_array(*operand)) {
                    let only = users.entry(array).or_insert(Some(position));
                    *only = only.filter(|only| *only == position);
                }
            });
        }
        let mut sunk = FxHashSet::default();
        for position in 0..block.len() {
            let Some(array) = is_buffer(&block[position]).then(|| block[position].result()) else { continue };
            let allocation = declaration(array, &block[position].span);
            if let Some(counted) =
                users.get(&array).copied().flatten().and_then(|user| block[user].as_loop_mut())
                && alluvion_transform::safety::is_overwritten(
                    &counted.body,
                    array,
                    &values.array(array).shape,
                )
            {
                counted.body.insert(0, allocation);
                sunk.insert(array);
            }
        }
        block.retain(|operation| !operation.results.iter().any(|result| sunk.contains(result)));
    }
    for inner in block.iter_mut().flat_map(Operation::blocks_mut) {
        sink_buffers(inner, values);
    }
}

fn count_by_ones(function: &mut Function) {
    let ranges = Ranges::new(function);
    let values = &mut function.values;
    walk_mut(&mut function.body, &mut |operation| {
        let Kind::For(counted) = &mut operation.kind else { return };
        let small =
            || counted.step < 1 << 32 && bounds(counted).all(|bound| limits(bound, &ranges).is_some());
        if counted.step > 1 && counted.lower.len() == 1 && small() {
            let counter = values.add_like(values[counted.counter].clone());
            normalize_as(counted, counter, values);
        }
    });
}

/// Makes subscripts and bounds name counters directly, not through an `Apply`.
pub(super) fn write_out_subscripts(block: &mut Block, values: &Values) {
    let mut guards = Guards::default();
    walk_mut(block, &mut |operation| {
        operation.for_each_input_mut(&mut |_| {}, &mut |expression| *expression = guards.expand(expression));
        if matches!(operation.kind, Kind::Apply(_) | Kind::Constant(_)) {
            guards.record(operation, values);
        }
    });
}

type Variables = FxHashSet<Value>;

/// The local scalar variables that only loads and stores touch.
fn plain_variables(function: &Function) -> Variables {
    let mut variables = Variables::default();
    walk(&function.body, &mut |operation| match operation.kind {
        Kind::Allocate { .. } if function.values.array(operation.result()).shape.is_empty() => {
            variables.insert(operation.result());
        }
        Kind::Load { .. } | Kind::Store { .. } => {}
        _ => {
            for operand in operation.operands() {
                variables.remove(&operand);
            }
        }
    });
    variables
}

/// Gives a loop its own copy of each variable that carries nothing into, around or out of it.
struct Scopes<'function> {
    values: &'function mut Values,
    variables: Variables,
}

impl Scopes<'_> {
    /// Adds the variables that a block may read before it sets them.
    fn exposed(&self, block: &[Operation], set: &mut Vec<Value>, found: &mut Variables) {
        let mark = set.len();
        for operation in block {
            match operation.kind {
                Kind::Load { array, .. } if self.variables.contains(&array) && !set.contains(&array) => {
                    found.insert(array);
                }
                _ => set.extend(self.set_by(operation)),
            }
            for inner in operation.blocks() {
                self.exposed(inner, set, found);
            }
        }
        set.truncate(mark);
    }

    fn set_by(&self, operation: &Operation) -> Option<Value> {
        match operation.kind {
            Kind::Store { array, .. } => Some(array),
            Kind::Allocate { .. } => Some(operation.result()),
            _ => None,
        }
        .filter(|array| self.variables.contains(array))
    }

    /// `live` may be read after the block, and `after_jump` after a `Break` or `Continue` in it.
    fn narrow(&mut self, block: &mut Block, mut live: Variables, after_jump: &Variables) {
        for operation in block.iter_mut().rev() {
            if let Some(variable) = self.set_by(operation) {
                live.remove(&variable);
            }
            self.exposed(slice::from_ref(operation), &mut Vec::new(), &mut live);
            if jumps_out(slice::from_ref(operation)) {
                live.extend(after_jump);
            }
            let span = operation.span.clone();
            if let Kind::For(counted) = &mut operation.kind {
                let mut private = IndexSet::new();
                let mut inner = Variables::default();
                walk(&counted.body, &mut |operation| {
                    inner.extend(self.set_by(operation).filter(|_| !operation.results.is_empty()));
                    private.extend(element_of(operation).map(|(array, _)| array).filter(|array| {
                        self.variables.contains(array) && !live.contains(array) && !inner.contains(array)
                    }));
                });
                let mut renamed = Substitution::default();
                for old in private {
                    let new = self.values.add_like(self.values[old].clone());
                    self.variables.insert(new);
                    renamed.insert(old, new);
                    counted.body.insert(0, declaration(new, &span));
                }
                substitute_all(&mut counted.body, &renamed);
            }
            let repeats = !matches!(operation.kind, Kind::If { .. });
            for inner in operation.blocks_mut() {
                self.narrow(inner, live.clone(), if repeats { &live } else { after_jump });
            }
        }
    }
}
