//! Perfect nests of loops: reordering them, and joining the halves of a split loop.
//!
//! ```text
//! for outer, inner in grid(4, 8): f(8 * outer + inner)     ->     for n in range(32): f(n)
//! for n in range(32): f(n // 8, n % 8)                     ->     for i, j in grid(4, 8): f(i, j)
//! ```

use std::mem;

use alluvion_ir::analysis::{Access, Context};
use alluvion_ir::{
    Affine, Atom, Block, Kind, Loop, Operation, Span, Value, substitute_counter, walk, walk_mut,
};
use alluvion_transform::loops::{
    bounds, constraints, loop_mut, loop_of, operation_of, scan, simplify, uses_any, written_in,
};

use super::optimizer::Optimizer;

const MAX_LOOPS: usize = 12;

/// Loops with a step of one, each directly inside the last. Their own bodies are empty.
#[derive(Clone)]
pub(super) struct Band {
    pub loops: Vec<Loop>,
    pub body: Block,
    pub span: Span,
}

impl Band {
    /// The longest band that starts at a loop. What is computed between its loops moves inside them.
    pub fn of(mut outer: Loop, span: &Span) -> Self {
        let written = written_in(&outer.body);
        let mut body = mem::take(&mut outer.body);
        let mut loops = vec![outer];
        while let Some((Operation { kind: Kind::For(inner), .. }, before)) = body.split_last() {
            let sinks = |operation: &Operation| {
                (operation.is_pure()
                    || matches!(operation.kind, Kind::Load { array, .. } if !written.contains(&array)))
                    && !bounds(inner).any(|bound| bound.uses(operation.result()))
            };
            if inner.step != 1 || loops.len() == MAX_LOOPS || !before.iter().all(sinks) {
                break;
            }
            let Some(Operation { kind: Kind::For(mut inner), .. }) = body.pop() else {
                unreachable!("matched")
            };
            body.append(&mut inner.body);
            loops.push(inner);
        }
        Self { loops, body, span: span.clone() }
    }

    pub fn counters(&self) -> Vec<Value> {
        self.loops.iter().map(|counted| counted.counter).collect()
    }

    pub fn into_operation(self) -> Operation {
        let nest = |body, counted| vec![operation_of(Loop { body, ..counted }, &self.span)];
        self.loops.into_iter().rev().fold(self.body, nest).remove(0)
    }

    pub fn is_rectangular(&self) -> bool {
        let counters = self.counters();
        !self.loops.iter().flat_map(bounds).any(|bound| uses_any(bound, |value| counters.contains(&value)))
    }
}

impl Optimizer<'_> {
    /// The context of a band's body.
    pub fn inside_band(&self, band: &Band, context: &Context) -> Context {
        let mut inner = context.clone();
        for counted in &band.loops {
            inner.enter_loop(counted, &self.guards);
        }
        inner
    }

    pub fn band_accesses(&self, band: &Band, context: &Context) -> Vec<Access> {
        self.accesses(&band.body, &self.inside_band(band, context))
    }

    /// The band with its loops in another order, if that is legal. It shares the old one's values.
    pub fn permuted(
        &self,
        band: &Band,
        accesses: &[Access],
        order: &[Value],
        context: &Context,
    ) -> Option<Band> {
        let counters = band.counters();
        if !self.may_permute(accesses, context.loops.len(), &counters, order) {
            return None;
        }
        let mut permuted = band.clone();
        permuted.loops.sort_by_key(|counted| order.iter().position(|counter| *counter == counted.counter));
        if counters != order && !band.is_rectangular() {
            let domain = band.loops.iter().flat_map(constraints).collect();
            let guards = scan(domain, &mut Vec::from_iter(&mut permuted.loops), &self.ranges).ok()?;
            if !guards.is_empty() {
                return None;
            }
        }
        Some(permuted)
    }

    /// Joins two loops that only ever appear as `size * outer + inner`, as a schedule's `split` leaves them.
    pub fn join_split_loops(&mut self, band: &Band, context: &Context) -> Option<Band> {
        let counters = band.counters();
        for (position, inner) in band.loops.iter().enumerate() {
            let size = inner.upper.iter().filter_map(Affine::as_constant).min().unwrap_or(0);
            if inner.lower != [0.into()] || !(1..1 << 24).contains(&size) {
                continue;
            }
            for outer in band.loops[..position].iter().filter(|outer| outer.constant_bounds().is_some()) {
                let joint = |expression: &Affine| {
                    let factors =
                        expression.coefficient(outer.counter).zip(expression.coefficient(inner.counter));
                    factors.is_some_and(|(high, low)| Some(high) == low.checked_mul(size))
                };
                // A partial last tile ends the inner loop at `end - size * outer`.
                let tile = Affine::from(outer.counter) * size;
                let ends = inner.upper.iter().filter(|upper| upper.as_constant().is_none());
                let Some(ends) = ends
                    .map(|upper| (upper.clone() + tile.clone()).as_constant())
                    .collect::<Option<Vec<_>>>()
                else {
                    continue;
                };
                let mut others =
                    band.loops.iter().filter(|other| other.counter != inner.counter).flat_map(bounds);
                let mut together =
                    !others.any(|bound| bound.uses(outer.counter) || bound.uses(inner.counter));
                let mut bare = false;
                walk(&band.body, &mut |operation| {
                    operation.for_each_input(
                        &mut |value| bare |= [outer.counter, inner.counter].contains(value),
                        &mut |expression| together &= joint(expression),
                    )
                });
                if bare || !together {
                    continue;
                }
                let mut order = counters.clone();
                order.retain(|counter| *counter != outer.counter);
                order.insert(position - 1, outer.counter);
                if !self.may_permute(
                    &self.band_accesses(band, context),
                    context.loops.len(),
                    &counters,
                    &order,
                ) {
                    continue;
                }
                let (first, last) = outer.constant_bounds()?;
                let end = ends.into_iter().fold(last.checked_mul(size)?, i64::min);
                let mut joined = band.clone();
                joined.loops[position].lower = vec![first.checked_mul(size)?.into()];
                joined.loops[position].upper = vec![end.into()];
                joined.loops.retain(|counted| counted.counter != outer.counter);
                substitute_counter(&mut joined.body, &mut self.builder.values, outer.counter, &0.into());
                return Some(joined);
            }
        }
        None
    }

    /// Makes two loops of one whose counter is only a row and a column in disguise, as `fuse` leaves it.
    pub fn separate_fused_loop(&mut self, operation: &Operation) -> Option<Operation> {
        let counted = loop_of(operation);
        let (0, count) = counted.constant_bounds()? else { return None };
        let (mut size, mut has_remainder) = (0, false);
        walk(&counted.body, &mut |inner| {
            inner.for_each_input(&mut |_| {}, &mut |expression| {
                for (atom, _) in expression.terms() {
                    match atom {
                        Atom::FloorDivide(whole, divisor) if whole.as_value() == Some(counted.counter) => {
                            size = size.max(*divisor)
                        }
                        Atom::Modulo(whole, _) => has_remainder |= whole.as_value() == Some(counted.counter),
                        _ => {}
                    }
                }
            })
        });
        if !has_remainder || size < 2 || size >= count || count % size != 0 {
            return None;
        }
        let counters = [(); 2].map(|()| self.counter_like(counted.counter));
        let mut body = self.copy_block(&counted.body);
        let position = Affine::from(counters[0]) * size + counters[1];
        substitute_counter(&mut body, &mut self.builder.values, counted.counter, &position);
        self.builder.span = operation.span.clone();
        let shape = [(count / size) as usize, size as usize];
        let mut nest = self.builder.nested(|builder| builder.push_nest(&counters, &shape, body));
        self.learn(&nest);
        walk_mut(&mut nest, &mut |inner| {
            inner.for_each_input_mut(&mut |_| {}, &mut |expression| {
                *expression = simplify(expression, &self.ranges)
            })
        });
        self.learn(&nest);
        let columns = &mut loop_mut(&mut nest[0]).body[0];
        if let Some(separated) = self.separate_fused_loop(columns) {
            *columns = separated;
        }
        nest.pop()
    }

    /// A copy of a band as one operation, without needless bounds. The analyses know it.
    pub fn realize(&mut self, band: Band, context: &Context) -> Operation {
        let mut nest = vec![self.copy(&band.into_operation())];
        self.learn(&nest);
        self.prune_all_bounds(&mut nest, &mut context.clone());
        nest.remove(0)
    }

    pub fn prune_all_bounds(&mut self, block: &mut Block, context: &mut Context) {
        for operation in block {
            if let Kind::For(counted) = &mut operation.kind {
                self.prune_bounds(counted, context);
            }
            self.descend(operation, context, Self::prune_all_bounds);
        }
    }
}
