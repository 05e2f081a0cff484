//! Loop flattening: a loop joins the pipeline inside it, which then does not drain between rows. Statements
//! beside the inner loop move into it, under guards for its first and last iterations.
//!
//! ```text
//! for i in range(M):                for i, j in grid(M, N):  # one pipeline
//!     total = 0                         if j == 0: total = 0
//!     for j in range(N):      ->        total += A[i, j]
//!         total += A[i, j]              if j == N - 1: B[i] = total
//!     B[i] = total
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::{Context, jumps_out};
use alluvion_ir::{Affine, Binary, Block, Loop, Operation, Predicate};
use alluvion_transform::loops::{Level, loop_mut, normalize_as, surround};

use super::shape::Shaper;
use crate::prepared::{FLATTEN, is_straight};

/// The iterations of a pipeline are numbered in 64 bits.
const MAX_TRIPS: i64 = 1 << 40;

impl Shaper<'_> {
    /// The loop as part of the one pipeline in its body, after the declarations that move out.
    pub fn flattened(&mut self, mut outer: Operation) -> Option<Block> {
        self.builder.span = outer.span.clone();
        let mut inside = self.context.clone();
        inside.enter(&outer, 0, &self.facts.guards);
        let counted = outer.as_loop_mut().filter(|counted| counted.step == 1 && !jumps_out(&counted.body))?;
        let position = counted.body.iter().position(|each| !is_straight(slice::from_ref(each)))?;
        let after = counted.body.split_off(position + 1);
        let (mut inner, before) = (counted.body.pop()?, mem::take(&mut counted.body));
        let mut declarations = Block::new();
        let mut levels = pipeline_levels(&inner).filter(|_| is_straight(&after))?;
        let is_early =
            |bound: &Affine| before.iter().flat_map(|each| &each.results).all(|value| !bound.uses(*value));
        let trips = levels
            .iter()
            .try_fold(1, |trips: i64, level| trips.checked_mul(level.constant_trips().unwrap_or(1)));
        if !levels.iter().flat_map(|level| level.lower.iter().chain(&level.upper)).all(is_early)
            || trips? > MAX_TRIPS
        {
            return None;
        }
        levels[0] = self.make_regular(&mut inner, &inside, &mut declarations)?;
        let body =
            &mut (1..levels.len()).fold(inner.as_loop_mut()?, |level, _| loop_mut(&mut level.body[0])).body;

        surround(self.builder, body, [before, after], &levels, &mut declarations);
        counted.body = vec![inner];
        outer.attributes.set(FLATTEN, ());
        declarations.push(outer);
        Some(declarations)
    }

    /// Makes a pipeline start at a constant and run at least once, if need be with a trip that does nothing.
    fn make_regular(
        &mut self,
        inner: &mut Operation,
        inside: &Context,
        declarations: &mut Block,
    ) -> Option<Level> {
        let is_nest = inner.attributes.has(FLATTEN);
        let counted = inner.as_loop_mut()?;
        let [start] = &counted.lower[..] else { return None };
        let lengths: Vec<_> = counted.upper.iter().map(|upper| upper.clone() - start.clone()).collect();
        let has = |trips: i64| {
            lengths
                .iter()
                .all(|length| inside.proves_non_negative(&(length.clone() - trips), &self.facts.ranges))
        };
        if has(1) && start.as_constant().is_some() {
            return Some(Level::of(counted));
        }
        let outer = inside.loops.last()?.counter?;
        let padded = match &lengths[..] {
            _ if is_nest => return None,
            _ if has(1) => None,
            [length] if has(0) => Some(length.clone() + 1),
            [length] if !length.uses(outer) => {
                let mut end = None;
                declarations.extend(self.builder.nested(|builder| {
                    let length = builder.apply(length.clone());
                    end = Some(builder.binary_with(Binary::Maximum, length, 1).into());
                }));
                end
            }
            _ => return None,
        };
        let counter = self.builder.values.add_like(self.builder.values[counted.counter].clone());
        normalize_as(counted, counter, &mut self.builder.values);
        if let Some(end) = padded {
            counted.upper = vec![end];
            counted.body = self.builder.nested(|builder| {
                let is_real = builder.compare_affine(Predicate::Less, counter.into(), lengths[0].clone());
                builder.if_then(is_real, |builder| builder.block = mem::take(&mut counted.body));
            });
        }
        Some(Level::of(counted))
    }
}

/// The loops of a pipeline that nothing leaves early.
fn pipeline_levels(operation: &Operation) -> Option<Vec<Level>> {
    let counted @ Loop { step: 1, body, .. } = operation.as_loop()? else { return None };
    let mut levels = vec![Level::of(counted)];
    if operation.attributes.has(FLATTEN) {
        levels.extend(pipeline_levels(&body[0])?);
    } else if !is_straight(body) || jumps_out(body) {
        return None;
    }
    Some(levels)
}
