//! Fusion: two nests become one, level by level. The primitive is called `compute_at`.
//!
//! A consumer that reads ahead of its producer is delayed by as few iterations as make it safe:
//!
//! ```text
//! for i in range(10):                for j in range(10):
//!     B[i] = A[i]                        B[j] = A[j]
//! for j in range(9):            ->       if j >= 1:
//!     C[j] = B[j] + B[j + 1]                 C[j - 1] = B[j - 1] + B[j]
//! ```

use std::mem;

use alluvion_ir::analysis::{Context, Direction, free_values, jumps_out};
use alluvion_ir::{Affine, Block, Kind, Loop, Operation, Span, Value, Values, substitute_counter};

use super::{
    Analysis, Checker, Conflict, Nest, Obstacle, Path, Result, are_always_apart, build, conflicts,
    constraints, loop_of, push_guarded, subscripts, tidy,
};

/// The longest delay that is tried, in iterations.
const MAX_DELAY: u64 = 64;

/// Merges the nest of `from` into that of `target`, down to `target`.
pub fn fuse(nest: &mut Nest, from: Value, target: Value, checker: &mut Checker) -> Result {
    let mut moved = nest.chain_to(from);
    let kept = nest.chain_to(target);
    let shared = moved.iter().zip(&kept).take_while(|(left, right)| left == right).count();
    if shared == moved.len().min(kept.len()) {
        return Err(Obstacle::new(
            "needs two loops of which neither is inside the other",
            &nest.statement(from).span,
        ));
    }
    // The target sets the depth, so a shallower loop stands for its whole nest.
    while moved.len() < kept.len() {
        let inner: Vec<_> =
            nest.counted(moved[moved.len() - 1]).body.iter().filter_map(Operation::as_loop).collect();
        let [only] = inner[..] else { break };
        moved.push(only.counter);
    }
    for (&moved, &kept) in moved.iter().zip(&kept).skip(shared) {
        fuse_siblings(nest, moved, kept, checker)?;
    }
    tidy(nest);

    Ok(())
}

/// Merges `moved` into `kept`, and with it any loop between them that must run between them.
fn fuse_siblings(nest: &mut Nest, mut moved: Value, kept: Value, checker: &mut Checker) -> Result {
    loop {
        let [from, to] = [moved, kept].map(|counter| nest.path(counter));
        if from.steps != to.steps {
            let [moved, target] = [moved, kept].map(|counter| nest.values.name(counter));
            let reason = format!("`{moved}` and `{target}` run under different conditions");
            return Err(Obstacle::because(&reason, &nest.statement(kept).span));
        }
        let (first, second) = (from.position.min(to.position), from.position.max(to.position));
        let Some((position, refused)) = bring_together(nest, &from, first, second, checker) else {
            return fuse_neighbours(nest, moved, kept, MAX_DELAY, checker);
        };
        let between = from.block(&nest.body)[position].as_loop().map(|counted| counted.counter);
        let Some(between) = between.filter(|counter| nest.values[*counter].name.is_some()) else {
            return Err(refused);
        };
        fuse_siblings(nest, moved, between, checker).map_err(|_| refused)?;
        moved = between;
    }
}

/// Moves what lies between two statements above the first or below the second. Otherwise gives
/// a statement that can go neither way, and why.
fn bring_together(
    nest: &mut Nest,
    path: &Path,
    first: usize,
    second: usize,
    checker: &Checker,
) -> Option<(usize, Obstacle)> {
    let analysis = Analysis::through_calls(checker.module, &nest.values, &nest.body);
    let (block, context) = (path.block(&analysis.body), analysis.context(path));
    let written = path.block(&nest.body);
    let accesses: Vec<_> =
        (first..=second).map(|position| analysis.accesses(&block[position..=position], &context)).collect();

    let dependence = |earlier: usize, later: usize| {
        let [one, other] = [earlier, later].map(|position| &block[position..=position]);
        let used = free_values(&written[later..=later]);
        if written[earlier].results.iter().any(|result| used.contains(result))
            || jumps_out(one)
            || jumps_out(other)
        {
            let between = &written[if earlier == first { later } else { earlier }];
            return Some(Obstacle::because("this must run between the two loops", &between.span));
        }
        if let (Some(operation), Some(_)) = (analysis.ordered(one), analysis.ordered(other)) {
            return Some(Obstacle::observed(operation));
        }
        conflicts(&accesses[earlier - first], &accesses[later - first])
            .find(|conflict| analysis.solver().may_meet(*conflict, context.loops.len()))
            .map(|conflict| Obstacle::reversed(conflict, &analysis.values, "later"))
    };
    let mut followers = vec![first];
    for position in first + 1..second {
        if followers.iter().any(|earlier| dependence(*earlier, position).is_some()) {
            followers.push(position);
        }
    }
    if let Some(blocker) =
        followers[1..].iter().find_map(|earlier| Some((*earlier, dependence(*earlier, second)?)))
    {
        return Some(blocker);
    }
    let block = path.block_mut(&mut nest.body);
    let mut statements: Vec<_> = (first..).zip(block.drain(first..=second)).collect();
    statements.sort_by_key(|(position, _)| match *position {
        position if position == first || position == second => 1,
        position if followers.contains(&position) => 2,
        _ => 0,
    });
    block.splice(first..first, statements.into_iter().map(|(_, statement)| statement));
    None
}

/// Merges a loop into its neighbour `kept`. After an obstacle the nest still means the same.
pub fn fuse_neighbours(
    nest: &mut Nest,
    moved: Value,
    kept: Value,
    max_delay: u64,
    checker: &mut Checker,
) -> Result {
    let mut counters = [moved, kept];
    counters.sort_by_key(|counter| nest.path(*counter).position);
    let stepped = counters.iter().any(|counter| nest.counted(*counter).step != 1);
    for counter in counters {
        if stepped {
            nest.normalize(counter);
        }
        let counted = nest.counted(counter);
        if jumps_out(&counted.body) {
            return Err(Obstacle::jump(nest.statement(counter)));
        }
        if counted.step != 1 {
            return Err(Obstacle::because(
                "the loop has a step and several lower bounds",
                &nest.statement(counter).span,
            ));
        }
    }
    let analysis = Analysis::through_calls(checker.module, &nest.values, &nest.body);
    let delay = least_delay(&analysis, counters, max_delay, checker)?;

    let mut plain = Analysis::new(checker.module, nest);
    let path = nest.path(counters[0]);
    let context = plain.context(&path);
    let span = nest.statement(kept).span.clone();
    // Both loops' bounds, as values of the merged counter.
    let [first, second] = [(counters[0], 0), (counters[1], delay)].map(|(counter, delay)| {
        let counted = nest.counted(counter);
        let shifted =
            |bounds: &[Affine]| bounds.iter().map(|bound| plain.guards.expand(bound) + delay).collect();
        Loop {
            counter: kept,
            lower: shifted(&counted.lower),
            upper: shifted(&counted.upper),
            step: 1,
            body: Vec::new(),
        }
    });
    let lower = outer_bounds(&first.lower, &second.lower, 1, &context, &plain);
    let upper = outer_bounds(&first.upper, &second.upper, -1, &context, &plain);
    if lower.is_empty() || upper.is_empty() {
        return Err(Obstacle::because("the bounds of the loops cannot be compared", &span));
    }
    let mut merged = Loop { counter: kept, lower, upper, step: 1, body: Vec::new() };
    let mut inside = context;
    inside.enter_loop(&merged, &plain.guards);
    plain.ranges.record_counter(kept, &merged.lower, &merged.upper, 1);
    for (counter, own, delay) in [(counters[0], first, 0), (counters[1], second, delay)] {
        let mut body = mem::take(&mut nest.counted_mut(counter).body);
        substitute_counter(&mut body, &mut nest.values, counter, &(Affine::from(kept) - delay));
        let known: Vec<_> = constraints(&merged).collect();
        let facts: Vec<_> = constraints(&own)
            .filter(|fact| !known.contains(fact) && !inside.proves_non_negative(fact, &plain.ranges))
            .collect();
        guard_inside(&mut body, &facts, &mut nest.values, &span);
        merged.body.extend(body);
    }
    *nest.counted_mut(kept) = merged;
    path.block_mut(&mut nest.body).remove(path.position + usize::from(moved == counters[1]));
    Ok(())
}

/// The least amount by which the merged counter must exceed the second loop's own.
fn least_delay(
    analysis: &Analysis,
    counters: [Value; 2],
    max_delay: u64,
    checker: &mut Checker,
) -> Result<i64> {
    let [(first_body, first_context), (second_body, second_context)] =
        counters.map(|counter| analysis.inside(counter));
    if let (Some(operation), Some(_)) = (analysis.ordered(first_body), analysis.ordered(second_body)) {
        return Err(Obstacle::observed(operation));
    }
    let [first_loop, second_loop] =
        counters.map(|counter| loop_of(Path::to_loop(&analysis.body, counter).operation(&analysis.body)));
    let aligned = analysis.guards.expand(&(first_loop.lower[0].clone() - second_loop.lower[0].clone()));
    let mut delay = aligned.as_constant().unwrap_or(0);
    // Past half of the first loop, the two would hardly overlap.
    let limit = delay + first_loop.trip_count().map_or(max_delay, |count| max_delay.min(count / 2)) as i64;
    let overtakes = |conflict: Conflict, delay: i64| {
        let mut pair = analysis.solver().meeting(conflict, first_context.loops.len() - 1);
        pair.order(&counters[0].into(), Direction::Later, &(Affine::from(counters[1]) + delay));
        pair.is_possible()
    };
    let (firsts, seconds) =
        (analysis.accesses(first_body, &first_context), analysis.accesses(second_body, &second_context));
    for conflict in conflicts(&firsts, &seconds) {
        if are_always_apart(subscripts(conflict[0]), subscripts(conflict[1])) || !overtakes(conflict, delay) {
            continue;
        }
        if overtakes(conflict, limit) {
            // No delay helps, so the two must be free to swap.
            let when = format!("at an earlier `{}`", analysis.values.name(counters[1]));
            checker.keep_dependences(analysis, |matters| {
                matters(conflict).then(|| Obstacle::reversed(conflict, &analysis.values, &when))
            })?;
        } else {
            delay = (delay..=limit).find(|delay| !overtakes(conflict, *delay)).unwrap_or(limit);
        }
    }
    Ok(delay)
}

/// Those bounds of either loop that hold for the other too. `sign` is 1 for lower bounds.
fn outer_bounds(
    first: &[Affine],
    second: &[Affine],
    sign: i64,
    context: &Context,
    analysis: &Analysis,
) -> Vec<Affine> {
    let mut found = Vec::new();
    for (own, others) in [(first, second), (second, first)] {
        for bound in own {
            let is_inside = |other: &Affine| {
                context.proves_non_negative(&((other.clone() - bound.clone()) * sign), &analysis.ranges)
            };
            if !found.contains(bound) && others.iter().any(is_inside) {
                found.push(bound.clone());
            }
        }
    }
    found
}

/// Makes a body conditional. The test goes inside a perfect nest, so that deeper loops can merge too.
fn guard_inside(body: &mut Block, facts: &[Affine], values: &mut Values, span: &Span) {
    match &mut body[..] {
        _ if facts.is_empty() => {}
        [Operation { kind: Kind::For(inner), .. }] => guard_inside(&mut inner.body, facts, values, span),
        [Operation { kind: Kind::Apply(_), .. }, Operation { kind: Kind::For(inner), .. }] => {
            guard_inside(&mut inner.body, facts, values, span)
        }
        _ => *body = build(values, span, |builder| push_guarded(builder, facts, mem::take(body))),
    }
}
