//! `compute_at`: two nests become one, level by level, down to the target loop.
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

use alluvion_ir::analysis::{Access, Context, Direction, Pair, free_values, jumps_out};
use alluvion_ir::{
    Affine, Block, Diagnostic, Kind, Loop, Operation, Span, Value, Values, substitute_counter,
};

use super::bounds::tidy;
use super::edit::{Draft, Editor, build};
use super::legality::{broken, conflicts, directions, jumps, visible};
use super::nest::{Path, chain_to, loop_of, loop_of_mut, normalize, push_guarded, statement};
use super::perfect::constraints;
use super::reorder::action_text;
use super::study::Study;
use super::{LoopName, Result, refusal};

/// The longest delay that is tried, in iterations.
const MAX_DELAY: u64 = 64;

impl Editor<'_> {
    pub fn compute_at(&mut self, from: &LoopName, target: &LoopName) -> Result {
        let axes = [from.clone(), target.clone()];
        let action = action_text("compute_at", &axes)?;
        let (mut draft, sites) = self.draft_loops(&axes)?;
        let [mut moved, kept] = [0, 1].map(|side| chain_to(&draft.body, sites[side].counter));
        let shared = moved.iter().zip(&kept).take_while(|(left, right)| left == right).count();
        if shared == moved.len().min(kept.len()) {
            let message = format!("{action} needs two loops of which neither is inside the other");
            return Err(refusal(message, &statement(&draft.body, sites[0].counter).span));
        }
        // The target sets the depth, so a shallower loop stands for its whole nest.
        while moved.len() < kept.len() {
            let inner: Vec<_> = loop_of(&draft.body, moved[moved.len() - 1])
                .body
                .iter()
                .filter_map(Operation::as_loop)
                .collect();
            let [only] = inner[..] else { break };
            moved.push(only.counter);
        }
        for (&moved, &kept) in moved.iter().zip(&kept).skip(shared) {
            self.merge_siblings(&mut draft, moved, kept, &action)?;
        }
        tidy(&mut draft.body, &draft.values);
        self.commit(draft);
        Ok(())
    }

    /// Merges `moved` into `kept`, and with it any loop between them that must run between them.
    fn merge_siblings(&mut self, draft: &mut Draft, mut moved: Value, kept: Value, action: &str) -> Result {
        loop {
            let [from, to] = [moved, kept].map(|counter| Path::to_loop(&draft.body, counter));
            if from.steps != to.steps {
                let [moved, target] = [moved, kept].map(|counter| draft.values.name(counter));
                let message = format!(
                    "{action} is not possible, because `{moved}` and `{target}` run under different conditions"
                );
                return Err(refusal(message, &statement(&draft.body, kept).span));
            }
            let (first, second) = (from.position.min(to.position), from.position.max(to.position));
            let Some((position, refused)) = self.bring_together(draft, &from, first, second, action) else {
                return self.merge_neighbours(draft, moved, kept, MAX_DELAY, action);
            };
            let between = from.block(&draft.body)[position].as_loop().map(|counted| counted.counter);
            let Some(between) = between.filter(|counter| draft.values[*counter].name.is_some()) else {
                return Err(refused);
            };
            self.merge_siblings(draft, moved, between, action).map_err(|_| refused)?;
            moved = between;
        }
    }

    /// Moves what lies between two statements above the first or below the second. Otherwise gives
    /// a statement that can go neither way, and why.
    fn bring_together(
        &mut self,
        draft: &mut Draft,
        path: &Path,
        first: usize,
        second: usize,
        action: &str,
    ) -> Option<(usize, Diagnostic)> {
        let study = Study::deep(self.module, &draft.values, &draft.body);
        let (block, context) = (path.block(&study.body), study.context(path));
        let written = path.block(&draft.body);
        let accesses: Vec<_> =
            (first..=second).map(|position| study.accesses(&block[position..=position], &context)).collect();
        let same = directions(context.loops.len(), &[]);
        let dependence = |earlier: usize, later: usize| {
            let [one, other] = [earlier, later].map(|position| &block[position..=position]);
            let used = free_values(&written[later..=later]);
            if written[earlier].results.iter().any(|result| used.contains(result))
                || jumps_out(one)
                || jumps_out(other)
            {
                let message =
                    format!("{action} is not possible, because this must run between the two loops");
                return Some(refusal(message, &written[if earlier == first { later } else { earlier }].span));
            }
            if let (Some(operation), Some(_)) = (study.ordered(one), study.ordered(other)) {
                return Some(visible(action, operation));
            }
            conflicts(&accesses[earlier - first], &accesses[later - first])
                .find(|(one, other)| !self.schedule.unchecked && one.may_depend(other, &same, &study.ranges))
                .map(|(one, other)| broken(&study, action, one, other, "later"))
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
        let block = path.block_mut(&mut draft.body);
        let mut statements: Vec<_> = (first..).zip(block.drain(first..=second)).collect();
        statements.sort_by_key(|(position, _)| match *position {
            position if position == first || position == second => 1,
            position if followers.contains(&position) => 2,
            _ => 0,
        });
        block.splice(first..first, statements.into_iter().map(|(_, statement)| statement));
        None
    }

    /// Merges a loop into its neighbour `kept`. On a refusal the draft still means the same.
    pub fn merge_neighbours(
        &mut self,
        draft: &mut Draft,
        moved: Value,
        kept: Value,
        max_delay: u64,
        action: &str,
    ) -> Result {
        let mut counters = [moved, kept];
        counters.sort_by_key(|counter| Path::to_loop(&draft.body, *counter).position);
        let stepped = counters.iter().any(|counter| loop_of(&draft.body, *counter).step != 1);
        for counter in counters {
            if stepped {
                normalize(loop_of_mut(&mut draft.body, counter), &mut draft.values);
            }
            let counted = loop_of(&draft.body, counter);
            if jumps_out(&counted.body) {
                return Err(jumps(action, statement(&draft.body, counter)));
            }
            if counted.step != 1 {
                return Err(refusal(
                    "a loop with a step and several lower bounds cannot be merged",
                    &statement(&draft.body, counter).span,
                ));
            }
        }
        let study = Study::deep(self.module, &draft.values, &draft.body);
        let delay = self.least_delay(&study, counters, max_delay, action)?;

        let mut plain = Study::plain(self.module, &draft.values, &draft.body);
        let path = Path::to_loop(&draft.body, counters[0]);
        let context = plain.context(&path);
        let span = statement(&draft.body, kept).span.clone();
        // Both loops' bounds, as values of the merged counter.
        let [first, second] = [(counters[0], 0), (counters[1], delay)].map(|(counter, delay)| {
            let counted = loop_of(&draft.body, counter);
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
            return Err(refusal(
                format!("{action} is not possible, because the bounds of the loops cannot be compared"),
                &span,
            ));
        }
        let mut merged = Loop { counter: kept, lower, upper, step: 1, body: Vec::new() };
        let mut inside = context;
        inside.enter_loop(&merged, &plain.guards);
        plain.ranges.record_counter(kept, &merged.lower, &merged.upper, 1);
        for (counter, own, delay) in [(counters[0], first, 0), (counters[1], second, delay)] {
            let mut body = mem::take(&mut loop_of_mut(&mut draft.body, counter).body);
            substitute_counter(&mut body, &mut draft.values, counter, &(Affine::from(kept) - delay));
            let known: Vec<_> = constraints(&merged).collect();
            let facts: Vec<_> = constraints(&own)
                .filter(|fact| !known.contains(fact) && !inside.proves_non_negative(fact, &plain.ranges))
                .collect();
            guard_inside(&mut body, &facts, &mut draft.values, &span);
            merged.body.extend(body);
        }
        *loop_of_mut(&mut draft.body, kept) = merged;
        path.block_mut(&mut draft.body).remove(path.position + usize::from(moved == counters[1]));
        Ok(())
    }

    /// The least amount by which the merged counter must exceed the second loop's own.
    fn least_delay(
        &mut self,
        study: &Study,
        counters: [Value; 2],
        max_delay: u64,
        action: &str,
    ) -> Result<i64> {
        let [(first_body, first_context), (second_body, second_context)] =
            counters.map(|counter| study.inside(counter));
        if let (Some(operation), Some(_)) = (study.ordered(first_body), study.ordered(second_body)) {
            return Err(visible(action, operation));
        }
        let [first_loop, second_loop] = counters.map(|counter| loop_of(&study.body, counter));
        let aligned = study.guards.expand(&(first_loop.lower[0].clone() - second_loop.lower[0].clone()));
        let mut delay = aligned.as_constant().unwrap_or(0);
        // Past half of the first loop, the two would hardly overlap.
        let limit =
            delay + first_loop.trip_count().map_or(max_delay, |count| max_delay.min(count / 2)) as i64;
        let overtakes = |first: &Access, second: &Access, delay: i64| {
            let mut pair = Pair::overlapping(first, second, first_context.loops.len() - 1, &study.ranges);
            pair.order(&counters[0].into(), Direction::Later, &(Affine::from(counters[1]) + delay));
            pair.is_possible()
        };
        let (firsts, seconds) =
            (study.accesses(first_body, &first_context), study.accesses(second_body, &second_context));
        for (first, second) in conflicts(&firsts, &seconds) {
            if !overtakes(first, second, delay) {
                continue;
            }
            if !overtakes(first, second, limit) {
                delay = (delay..=limit).find(|delay| !overtakes(first, second, *delay)).unwrap_or(limit);
            } else if !self.may_swap(study, first, second) {
                let when = format!("at an earlier `{}`", study.values.name(counters[1]));
                return Err(broken(study, action, first, second, &when));
            }
        }
        Ok(delay)
    }
}

/// Those bounds of either loop that hold for the other too. `sign` is 1 for lower bounds.
fn outer_bounds(
    first: &[Affine],
    second: &[Affine],
    sign: i64,
    context: &Context,
    study: &Study,
) -> Vec<Affine> {
    let mut found = Vec::new();
    for (own, others) in [(first, second), (second, first)] {
        for bound in own {
            let is_inside = |other: &Affine| {
                context.proves_non_negative(&((other.clone() - bound.clone()) * sign), &study.ranges)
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
