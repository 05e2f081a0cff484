//! Makes a nest perfect, so that it can be permuted or coalesced. What stands beside an inner loop is
//! distributed into loops of its own, and the variables that it shares become arrays (scalar expansion).
//!
//! ```text
//! for j in range(N):              total: int32[N]
//!     total: int32 = 0            for j in range(N):
//!     for k in range(K):     ->       for k in range(K):
//!         total += A[j, k]                total[j] += A[j, k]
//!     B[j] = total                for j.after in range(N):
//!                                     B[j.after] = total[j.after]
//! ```

use std::mem;
use std::ops::Range;

use alluvion_ir::analysis::{Access, Usage, defined_values, free_values, jumps_out};
use alluvion_ir::{
    Affine, ArrayType, Block, Key, Kind, Loop, Operation, Substitution, Value, Values, clone_block, walk_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Analysis, Checker, Nest, Obstacle, Path, Result, can_run_anywhere, conflicts, contains, early_exit,
    element_mut, element_of, limits, loop_mut, loop_of, slice_for, substitute_all,
};
use crate::scalar::remove_unused;

/// The most elements that a variable may grow to when each iteration gets its own.
const MAX_EXPANDED_ELEMENTS: usize = 1 << 24;

/// Leaves nothing between the outermost and the innermost of `counters`, and gives the counters of all
/// the loops from the one to the other.
pub(super) fn make_perfect(nest: &mut Nest, counters: &[Value], checker: &mut Checker) -> Result<Vec<Value>> {
    let mut chain = nested_chain(nest, counters)?;
    chain.drain(..chain.iter().position(|counter| counters.contains(counter)).unwrap_or(0));
    let guards = Analysis::new(checker.module, nest).guards;
    for counter in &chain {
        let counted = nest.counted_mut(*counter);
        for bound in counted.lower.iter_mut().chain(&mut counted.upper) {
            *bound = guards.expand(bound);
        }
        if let Some(exit) = early_exit(&counted.body) {
            return Err(Obstacle::jump(exit));
        }
    }
    for level in (0..chain.len() - 1).rev() {
        let outer = nest.statement(chain[level]);
        if outer.blocks().any(|body| jumps_out(body)) {
            return Err(Obstacle::jump(outer));
        }
        sink_conditions(nest, chain[level], &chain[level + 1..])?;
        if nest.counted(chain[level]).body.len() > 1 {
            clear_around(nest, chain[level], &chain[level + 1..], checker)?;
        }
    }
    Ok(chain)
}

/// Checks that a loop may become three: over what precedes the operations `middle`, over those, and over what
/// follows.
pub(super) fn check_distribution(
    analysis: &Analysis,
    counter: Value,
    middle: Range<usize>,
    checker: &mut Checker,
) -> Result {
    let (body, context) = analysis.inside(counter);
    let parts = [&body[..middle.start], &body[middle.clone()], &body[middle.end..]];
    if let Some(operation) = parts.iter().filter_map(|part| analysis.ordered(part)).nth(1) {
        return Err(Obstacle::observed(operation));
    }
    let accesses = analysis.accesses(body, &context);
    let part = |access: &Access| (access.statement >= middle.start, access.statement >= middle.end);
    checker.keep_dependences(analysis, |matters| {
        let backward = conflicts(&accesses, &accesses).find(|&conflict| {
            part(conflict[0]) > part(conflict[1])
                && matters(conflict)
                && analysis.solver().carried(conflict, context.loops.len() - 1).is_some()
        })?;
        let when = format!("at a later `{}`", analysis.values.name(counter));
        Some(Obstacle::reversed(backward, &analysis.values, &when))
    })
}

/// Moves away what `outer` holds beside the perfect nest `inner`.
fn clear_around(nest: &mut Nest, outer: Value, inner: &[Value], checker: &mut Checker) -> Result {
    let analysis = Analysis::through_calls(checker.module, &nest.values, &nest.body);
    let position = nest.path(inner[0]).position;
    check_distribution(&analysis, outer, position..position + 1, checker)?;
    let usage = analysis.effects.usage(analysis.inside(outer).0, &analysis.values);

    let used_by_bounds: Vec<_> =
        inner.iter().flat_map(|counter| nest.statement(*counter).operands()).collect();
    let (path, mut shell) = nest.remove(outer);
    let counted = loop_mut(&mut shell);
    let mut after = counted.body.split_off(position + 1);
    let mut middle = counted.body.split_off(position);
    let mut before = mem::take(&mut counted.body);

    let (mut repeatable, unrepeatable) = repeatable_operations(&before, &usage);

    // What the inner bounds are computed from goes ahead of the whole nest.
    let mut replacement = slice_for(&repeatable, used_by_bounds.iter().copied());
    let runs = counted.trip_count().is_some_and(|count| count > 0);
    let can_hoist = |operation: &Operation| {
        let is_variable = matches!(&operation.kind, Kind::Load { indices, .. } if indices.is_empty());
        (runs || is_variable || can_run_anywhere(operation, &nest.values))
            && !operation.operands().contains(&outer)
    };
    if used_by_bounds.iter().any(|value| unrepeatable.contains(value)) || !replacement.iter().all(can_hoist) {
        let [outer, inner] = [outer, inner[0]].map(|counter| nest.values.name(counter));
        let reason = format!("the bounds of `{inner}` are computed from data in each iteration of `{outer}`");
        return Err(Obstacle::because(&reason, &middle[0].span));
    }
    let hoisted = defined_values(&replacement);
    for block in [&mut before, &mut repeatable] {
        block.retain(|operation| !operation.results.iter().any(|result| hoisted.contains(result)));
    }
    repeat_in(&repeatable, innermost_body(&mut middle, inner), &mut nest.values);
    repeat_in(&repeatable, &mut after, &mut nest.values);

    let parts = [&mut before, &mut middle, &mut after];
    replacement.extend(keep_shared(nest, &shell, &analysis, parts, &unrepeatable)?);
    replacement.extend(side_loop(nest, &shell, before, "before"));
    let last = side_loop(nest, &shell, after, "after");
    loop_mut(&mut shell).body = middle;
    replacement.push(shell);
    replacement.extend(last);
    nest.insert(&path, replacement);
    Ok(())
}

/// Those operations that give the same value anywhere in an iteration, and so can simply be computed again, and the
/// values of the others. `usage` is that of the whole iteration.
pub(super) fn repeatable_operations(
    block: &[Operation],
    usage: &FxHashMap<Value, Usage>,
) -> (Block, FxHashSet<Value>) {
    let is_constant = |array: &Value| !usage.get(array).is_some_and(|usage| usage.written);
    let (mut repeatable, mut unrepeatable) = (Vec::new(), defined_values(block));
    for operation in block {
        let is_pure =
            operation.is_pure() || matches!(&operation.kind, Kind::Load { array, .. } if is_constant(array));
        if is_pure && !operation.operands().iter().any(|operand| unrepeatable.contains(operand)) {
            unrepeatable.remove(&operation.result());
            repeatable.push(operation.clone());
        }
    }
    (repeatable, unrepeatable)
}

/// Expands the variables that the first part of the loop `shell` leaves for the later ones, and gives their
/// declarations.
pub(super) fn keep_shared(
    nest: &mut Nest,
    shell: &Operation,
    analysis: &Analysis,
    [before, middle, after]: [&mut Block; 3],
    unrepeatable: &FxHashSet<Value>,
) -> Result<Block> {
    let (outer, mut declarations) = (loop_of(shell).counter, Block::new());
    let shared = &free_values(middle) | &free_values(after);
    for value in shared.into_iter().filter(|value| unrepeatable.contains(value)) {
        let Some(declaration) = expand(value, outer, analysis, [before, middle, after], &mut nest.values)
        else {
            let what = nest.values[value].name.as_ref().map_or("a value".into(), |name| format!("`{name}`"));
            let reason =
                format!("{what} cannot be kept for every iteration of `{}`", nest.values.name(outer));
            return Err(Obstacle::because(&reason, &shell.span));
        };
        declarations.push(declaration);
    }
    // What was computed only for the other parts is theirs now.
    let computes =
        |operation: &&Operation| operation.is_pure() || matches!(operation.kind, Kind::Load { .. });
    let computed: FxHashSet<_> = before.iter().filter(computes).map(Operation::result).collect();
    remove_unused(before, |operation| operation.results.iter().any(|result| computed.contains(result)));
    Ok(declarations)
}

fn innermost_body<'block>(block: &'block mut Block, counters: &[Value]) -> &'block mut Block {
    &mut loop_mut(Path::to_loop(block, counters[counters.len() - 1]).operation_mut(block)).body
}

/// The counters from the outermost loop to the deepest of `counters`, which must all be among them.
pub(super) fn nested_chain(nest: &Nest, counters: &[Value]) -> Result<Vec<Value>> {
    let chain = counters.iter().map(|counter| nest.chain_to(*counter)).max_by_key(Vec::len);
    let chain = chain.expect("there are counters");
    for (position, counter) in counters.iter().enumerate() {
        let (name, span) = (nest.values.name(*counter), &nest.statement(*counter).span);
        if counters[..position].contains(counter) {
            return Err(Obstacle::new(format!("names `{name}` twice"), span));
        }
        if !chain.contains(counter) {
            let other = nest.values.name(chain[chain.len() - 1]);
            let predicate = format!("needs loops inside one another, and `{other}` is not inside `{name}`");
            return Err(Obstacle::new(predicate, span));
        }
    }
    Ok(chain)
}

/// Moves the conditions between `outer` and the perfect nest `inner` into that nest.
fn sink_conditions(nest: &mut Nest, outer: Value, inner: &[Value]) -> Result {
    let body = &mut loop_mut(nest.path(outer).operation_mut(&mut nest.body)).body;
    loop {
        let mut path = Path::to_loop(body, inner[0]);
        let Some((position, which)) = path.steps.pop() else { return Ok(()) };
        let block = path.block_mut(body);
        let mut branching = block.remove(position);
        let span = branching.span.clone();
        let blocked = |what| Err(Obstacle::because(&format!("of this {what} between the loops"), &span));
        let Kind::If { condition, then, otherwise } = &mut branching.kind else { return blocked("`while`") };
        let (condition, branch) = (*condition, if which == 0 { then } else { otherwise });
        let mut after = branch.split_off(path.position + 1);
        let mut middle = branch.split_off(path.position);
        let can_lift = |operation: &&Operation| match &operation.kind {
            Kind::Load { indices, .. } => indices.is_empty(),
            Kind::Allocate { .. } => true,
            _ => can_run_anywhere(operation, &nest.values),
        };
        let mut replacement: Block = branch.drain(..branch.iter().take_while(can_lift).count()).collect();
        replacement.extend(
            branch.extract_if(.., |operation| {
                matches!(operation.kind, Kind::Allocate { .. } | Kind::Constant(_))
            }),
        );
        let local = defined_values(branch);
        if [&middle, &after]
            .into_iter()
            .any(|part| free_values(part).iter().any(|value| local.contains(value)))
        {
            return blocked("`if`");
        }
        let conditional = |block: &mut Block| {
            let mut branches = [mem::take(block), Vec::new()];
            branches.rotate_left(which);
            let [then, otherwise] = branches;
            block.push(Operation::new(Kind::If { condition, then, otherwise }, &[], &span));
        };
        conditional(innermost_body(&mut middle, inner));
        if !after.is_empty() {
            conditional(&mut after);
        }
        if branching.blocks().any(|branch| !branch.is_empty()) {
            replacement.push(branching);
        }
        block.splice(position..position, replacement.into_iter().chain(middle).chain(after));
    }
}

/// Starts `block` with its own copy of those `operations` that it needs.
pub(super) fn repeat_in(operations: &[Operation], block: &mut Block, values: &mut Values) {
    let mut renamed = Substitution::default();
    let copies = clone_block(&slice_for(operations, free_values(block)), None, values, &mut renamed);
    substitute_all(block, &renamed);
    block.splice(0..0, copies);
}

/// Gives a local array one more dimension, indexed by `counter`, and returns its new declaration.
fn expand(
    array: Value,
    counter: Value,
    analysis: &Analysis,
    parts: [&mut Block; 3],
    values: &mut Values,
) -> Option<Operation> {
    let declares = |operation: &Operation| {
        matches!(operation.kind, Kind::Allocate { .. }) && operation.result() == array
    };
    let mut declaration = parts[0].remove(parts[0].iter().position(declares)?);
    let (low, high) = limits(&counter.into(), &analysis.ranges)?;
    let old = values.array(array);
    let expanded = ArrayType::new(old.element, [&[(high - low + 1) as usize], &old.shape[..]].concat());
    let used_whole =
        |operation: &Operation| operation.operands().contains(&array) && element_of(operation).is_none();
    if expanded.count() > MAX_EXPANDED_ELEMENTS
        || expanded.validate().is_err()
        || parts.iter().any(|part| contains(part, used_whole))
    {
        return None;
    }
    let wider = values.add_like(values[array].clone());
    values[wider].value_type = expanded.into();
    declaration.results[0] = wider;
    for part in parts {
        walk_mut(part, &mut |operation| {
            if let Some((used, indices)) = element_mut(operation)
                && *used == array
            {
                *used = wider;
                indices.insert(0, Affine::from(counter) - low);
            }
        });
    }
    Some(declaration)
}

/// A loop like `shell` around `body`, with `suffix` added to its names.
fn side_loop(nest: &mut Nest, shell: &Operation, mut body: Block, suffix: &str) -> Option<Operation> {
    let original = shell.as_loop().filter(|_| !body.is_empty())?;
    let counter = nest.derived_counter(original.counter, suffix);
    substitute_all(&mut body, &[(original.counter, counter)].into_iter().collect());
    let mut side = Operation { kind: Kind::For(Loop { counter, body, ..original.clone() }), ..shell.clone() };
    if let Some(band) = shell.attributes.get(Key::NEST_NAME) {
        side.attributes.set(Key::NEST_NAME, format!("{band}_{suffix}").as_str());
    }
    Some(side)
}

/// Takes a perfect nest apart: its loops with empty bodies, outermost first, and the innermost body.
pub(super) fn take_apart(nest: Operation, depth: usize) -> (Block, Block) {
    let (mut shells, mut body, mut indices) = (Vec::new(), vec![nest], Vec::new());
    for _ in 0..depth {
        let mut shell = body.pop().expect("the nest is perfect");
        // Normalising a loop leaves the old counter's value at the top of its body.
        indices.append(&mut body);
        body = mem::take(&mut loop_mut(&mut shell).body);
        shells.push(shell);
    }
    (shells, [indices, body].concat())
}
