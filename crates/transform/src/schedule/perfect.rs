//! Makes a nest perfect, so that `reorder` and `fuse` can treat it as a whole.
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

use alluvion_ir::analysis::{defined_values, free_values, jumps_out};
use alluvion_ir::{
    Affine, ArrayType, Block, Kind, Loop, Operation, Substitution, Value, Values, clone_block, walk_mut,
};
use rustc_hash::FxHashSet;

use super::bounds::limits;
use super::edit::{Draft, Editor};
use super::legality::jumps;
use super::nest::{
    Path, can_run_anywhere, chain_to, drop_unused, early_exit, find, loop_of, loop_of_mut, new_counter,
    statement, substitute_all,
};
use super::study::Study;
use super::{Result, refusal};

/// The most elements that a variable may grow to when each iteration gets its own.
const MAX_EXPANDED_ELEMENTS: usize = 1 << 24;

impl Editor<'_> {
    /// Leaves nothing between the outermost and the innermost of `counters`, and gives the
    /// counters of all the loops from the one to the other.
    pub fn make_perfect(
        &mut self,
        draft: &mut Draft,
        counters: &[Value],
        action: &str,
    ) -> Result<Vec<Value>> {
        let mut chain = nested_chain(draft, counters, action)?;
        chain.drain(..chain.iter().position(|counter| counters.contains(counter)).unwrap_or(0));
        let guards = Study::plain(self.module, &draft.values, &draft.body).guards;
        for counter in &chain {
            let counted = loop_of_mut(&mut draft.body, *counter);
            counted
                .lower
                .iter_mut()
                .chain(&mut counted.upper)
                .for_each(|bound| *bound = guards.expand(bound));
            if let Some(exit) = early_exit(&counted.body) {
                return Err(jumps(action, exit));
            }
        }
        for level in (0..chain.len() - 1).rev() {
            let outer = statement(&draft.body, chain[level]);
            if outer.blocks().any(|body| jumps_out(body)) {
                return Err(jumps(action, outer));
            }
            sink_conditions(draft, chain[level], &chain[level + 1..], action)?;
            if loop_of(&draft.body, chain[level]).body.len() > 1 {
                self.clear_around(draft, chain[level], &chain[level + 1..], action)?;
            }
        }
        Ok(chain)
    }

    /// Moves away what `outer` holds beside the perfect nest `inner`.
    fn clear_around(&mut self, draft: &mut Draft, outer: Value, inner: &[Value], action: &str) -> Result {
        let study = Study::deep(self.module, &draft.values, &draft.body);
        let middle = Path::to_loop(&draft.body, inner[0]).position;
        self.check_distribution(&study, outer, middle, action)?;
        let usage = study.effects.usage(study.inside(outer).0, &study.values);
        let is_constant = |array: &Value| !usage.get(array).is_some_and(|usage| usage.written);

        let path = Path::to_loop(&draft.body, outer);
        let needed_by_bounds =
            inner.iter().flat_map(|counter| statement(&draft.body, *counter).operands()).collect();
        let mut shell = path.block_mut(&mut draft.body).remove(path.position);
        let span = shell.span.clone();
        let counted = shell.as_loop_mut().expect("the path leads to a loop");
        let mut after = counted.body.split_off(middle + 1);
        let mut nest = counted.body.split_off(middle);
        let mut before = mem::take(&mut counted.body);

        // What gives the same value anywhere in the iteration is simply computed again.
        let mut unsteady = defined_values(&before);
        let mut steady = Vec::new();
        for operation in &before {
            let repeatable = operation.is_pure()
                || matches!(&operation.kind, Kind::Load { array, .. } if is_constant(array));
            if repeatable && !operation.operands().iter().any(|operand| unsteady.contains(operand)) {
                unsteady.remove(&operation.result());
                steady.push(operation.clone());
            }
        }
        let mut replacement = slice_for(&steady, needed_by_bounds);
        let runs = counted.trip_count().is_some_and(|count| count > 0);
        let can_hoist = |operation: &Operation| {
            let is_variable = matches!(&operation.kind, Kind::Load { indices, .. } if indices.is_empty());
            (runs || is_variable || can_run_anywhere(operation, &draft.values))
                && !operation.operands().contains(&outer)
        };
        let bounds_vary = inner
            .iter()
            .flat_map(|counter| statement(&nest, *counter).operands())
            .any(|value| unsteady.contains(&value));
        if bounds_vary || !replacement.iter().all(can_hoist) {
            let [outer, inner] = [outer, inner[0]].map(|counter| draft.values.name(counter));
            let reason =
                format!("the bounds of `{inner}` are computed from data in each iteration of `{outer}`");
            return Err(refusal(format!("{action} is not possible, because {reason}"), &nest[0].span));
        }
        let hoisted = defined_values(&replacement);
        for block in [&mut before, &mut steady] {
            block.retain(|operation| !operation.results.iter().any(|result| hoisted.contains(result)));
        }
        repeat_in(&steady, &mut loop_of_mut(&mut nest, inner[inner.len() - 1]).body, &mut draft.values);
        repeat_in(&steady, &mut after, &mut draft.values);

        let mut shared = free_values(&nest);
        shared.extend(free_values(&after));
        for value in shared.into_iter().filter(|value| unsteady.contains(value)) {
            let parts = [&mut before, &mut nest, &mut after];
            let Some(declaration) = expand(value, outer, &study, parts, &mut draft.values) else {
                let what =
                    draft.values[value].name.as_ref().map_or("a value".into(), |name| format!("`{name}`"));
                let outer = draft.values.name(outer);
                let reason = format!("{what} cannot be kept for every iteration of `{outer}`");
                return Err(refusal(format!("{action} is not possible, because {reason}"), &span));
            };
            replacement.push(declaration);
        }
        drop_unused(&mut before);
        replacement.extend(side_loop(&shell, before, "before", &mut draft.values));
        let last = side_loop(&shell, after, "after", &mut draft.values);
        shell.as_loop_mut().expect("the path leads to a loop").body = nest;
        replacement.extend([shell].into_iter().chain(last));
        path.block_mut(&mut draft.body).splice(path.position..path.position, replacement);
        Ok(())
    }
}

/// The counters from the outermost loop to the deepest of `counters`, which must all be among them.
pub fn nested_chain(draft: &Draft, counters: &[Value], action: &str) -> Result<Vec<Value>> {
    let chain = counters.iter().map(|counter| chain_to(&draft.body, *counter)).max_by_key(Vec::len);
    let chain = chain.expect("there are counters");
    for (position, counter) in counters.iter().enumerate() {
        let (name, span) = (draft.values.name(*counter), &statement(&draft.body, *counter).span);
        if counters[..position].contains(counter) {
            return Err(refusal(format!("{action} names `{name}` twice"), span));
        }
        if !chain.contains(counter) {
            let other = draft.values.name(chain[chain.len() - 1]);
            let message =
                format!("{action} needs loops inside one another, and `{other}` is not inside `{name}`");
            return Err(refusal(message, span));
        }
    }
    Ok(chain)
}

/// Moves the conditions between `outer` and the perfect nest `inner` into that nest.
fn sink_conditions(draft: &mut Draft, outer: Value, inner: &[Value], action: &str) -> Result {
    let body = &mut loop_of_mut(&mut draft.body, outer).body;
    loop {
        let mut path = Path::to_loop(body, inner[0]);
        let Some((position, which)) = path.steps.pop() else { return Ok(()) };
        let block = path.block_mut(body);
        let mut branching = block.remove(position);
        let span = branching.span.clone();
        let blocked = |what| {
            Err(refusal(format!("{action} is not possible, because of this {what} between the loops"), &span))
        };
        let Kind::If { condition, then, otherwise } = &mut branching.kind else { return blocked("`while`") };
        let (condition, branch) = (*condition, if which == 0 { then } else { otherwise });
        let mut after = branch.split_off(path.position + 1);
        let mut nest = branch.split_off(path.position);
        let can_lift = |operation: &&Operation| match &operation.kind {
            Kind::Load { indices, .. } => indices.is_empty(),
            Kind::Allocate { .. } => true,
            _ => can_run_anywhere(operation, &draft.values),
        };
        let mut replacement: Block = branch.drain(..branch.iter().take_while(can_lift).count()).collect();
        replacement.extend(
            branch.extract_if(.., |operation| {
                matches!(operation.kind, Kind::Allocate { .. } | Kind::Constant(_))
            }),
        );
        let local = defined_values(branch);
        if [&nest, &after].into_iter().any(|part| free_values(part).iter().any(|value| local.contains(value)))
        {
            return blocked("`if`");
        }
        let conditional = |block: &mut Block| {
            let mut branches = [mem::take(block), Vec::new()];
            branches.rotate_left(which);
            let [then, otherwise] = branches;
            block.push(Operation::new(Kind::If { condition, then, otherwise }, &[], &span));
        };
        conditional(&mut loop_of_mut(&mut nest, inner[inner.len() - 1]).body);
        if !after.is_empty() {
            conditional(&mut after);
        }
        if branching.blocks().any(|branch| !branch.is_empty()) {
            replacement.push(branching);
        }
        block.splice(position..position, replacement.into_iter().chain(nest).chain(after));
    }
}

/// Those of `operations` that `needed` values come from.
pub fn slice_for(operations: &[Operation], mut needed: FxHashSet<Value>) -> Block {
    let mut found = Vec::new();
    for operation in operations.iter().rev() {
        if needed.contains(&operation.result()) {
            needed.extend(operation.operands());
            found.push(operation.clone());
        }
    }
    found.reverse();
    found
}

/// Starts `block` with its own copy of those `operations` that it needs.
fn repeat_in(operations: &[Operation], block: &mut Block, values: &mut Values) {
    let mut renamed = Substitution::default();
    let copies = clone_block(
        &slice_for(operations, free_values(block).into_iter().collect()),
        None,
        values,
        &mut renamed,
    );
    substitute_all(block, &renamed);
    block.splice(0..0, copies);
}

/// Gives a local array one more dimension, indexed by `counter`, and returns its new declaration.
fn expand(
    array: Value,
    counter: Value,
    study: &Study,
    parts: [&mut Block; 3],
    values: &mut Values,
) -> Option<Operation> {
    let declares = |operation: &Operation| {
        matches!(operation.kind, Kind::Allocate { .. }) && operation.result() == array
    };
    let mut declaration = parts[0].remove(parts[0].iter().position(declares)?);
    let (low, high) = limits(&counter.into(), &study.ranges)?;
    let old = values.array(array);
    let expanded = ArrayType::new(old.element, [&[(high - low + 1) as usize], &old.shape[..]].concat());
    let used_whole = |operation: &Operation| {
        operation.operands().contains(&array)
            && !matches!(operation.kind, Kind::Load { .. } | Kind::Store { .. })
    };
    if expanded.count() > MAX_EXPANDED_ELEMENTS
        || expanded.validate().is_err()
        || parts.iter().any(|part| find(part, used_whole).is_some())
    {
        return None;
    }
    let wider = values.add_like(values[array].clone());
    values[wider].value_type = expanded.into();
    declaration.results[0] = wider;
    for part in parts {
        walk_mut(part, &mut |operation| {
            if let Kind::Load { array: used, indices } | Kind::Store { array: used, indices, .. } =
                &mut operation.kind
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
fn side_loop(shell: &Operation, mut body: Block, suffix: &str, values: &mut Values) -> Option<Operation> {
    let original = shell.as_loop().filter(|_| !body.is_empty())?;
    let counter = new_counter(values, &format!("{}.{suffix}", values.name(original.counter)));
    substitute_all(&mut body, &[(original.counter, counter)].into_iter().collect());
    let mut side = Operation { kind: Kind::For(Loop { counter, body, ..original.clone() }), ..shell.clone() };
    if let Some(band) = shell.attributes.text("op_name") {
        side.attributes.set("op_name", format!("{band}_{suffix}").as_str());
    }
    Some(side)
}

/// Takes a perfect nest apart: its loops with empty bodies, outermost first, and the innermost body.
pub fn take_apart(nest: Operation, depth: usize) -> (Block, Block) {
    let (mut shells, mut body, mut indices) = (Vec::new(), vec![nest], Vec::new());
    for _ in 0..depth {
        let mut shell = body.pop().expect("the nest is perfect");
        // Normalising a loop leaves the old counter's value at the top of its body.
        indices.append(&mut body);
        body = mem::take(&mut shell.as_loop_mut().expect("the nest is perfect").body);
        shells.push(shell);
    }
    (shells, [indices, body].concat())
}

/// Expressions that are at least zero exactly within a loop's bounds.
pub fn constraints(counted: &Loop) -> impl Iterator<Item = Affine> {
    let above = counted.lower.iter().map(|lower| Affine::from(counted.counter) - lower.clone());
    above.chain(counted.upper.iter().map(|upper| upper.clone() - counted.counter - 1))
}
