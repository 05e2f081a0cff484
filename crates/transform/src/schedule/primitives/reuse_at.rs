//! `reuse_at`: a window that slides over an array is kept in a shift register, so that each element
//! is read once.
//!
//! ```text
//! for x in range(8):                    for x in range(10):
//!     B[x] = A[x] + A[x + 2]     ->         W[0] = W[1]; W[1] = W[2]; W[2] = A[x]
//!                                           if x >= 2:
//!                                               B[x - 2] = W[0] + W[2]
//! ```
//!
//! The loop then counts positions of the array. Stores go to both the array and the window, so a
//! stencil may work in place.

use std::mem;

use alluvion_ir::analysis::Pair;
use alluvion_ir::{
    Affine, ArrayType, Builder, Key, Kind, Module, Operation, Unroll, Value, substitute_counter, walk,
};

use super::buffer_at::{counters_for, push_transfer};
use crate::loops::{
    Checker, Extent, Floats, Footprint, Nest, Path, Redirection, buffer_type, build, can_run_anywhere,
    counting, fuse_neighbours, loop_mut, push_guarded, retarget, tidy, transfer, within_buffer,
};
use crate::schedule::edit::Editor;
use crate::schedule::{ArrayName, LoopName, Result, refusal};

/// Up to this many shifts are written out one by one; more become a loop.
const MAX_WRITTEN_SHIFTS: i64 = 16;

struct ShiftRegister {
    buffer: Value,
    /// What one iteration touches.
    extents: Vec<Extent>,
    /// The dimension that it slides along, and how far in each iteration.
    sliding: usize,
    stride: i64,
}

impl Editor<'_> {
    pub fn reuse_at(&mut self, target: &ArrayName, axis: &LoopName) -> Result<ArrayName> {
        let action = format!("`reuse_at({}, {})`", target.name, axis.name);
        let (mut draft, site) = self.draft_loop(axis)?;
        let counter = site.counter;
        let span = draft.nest.statement(counter).span.clone();
        let blocked = |reason: &str| refusal(format!("{action} is not possible, because {reason}"), &span);
        if draft.nest.counted(counter).lower.len() > 1 {
            return Err(blocked("the loop has several lower bounds"));
        }
        draft.nest.normalize(counter);
        let mut footprint = self.footprint(&draft, target, counter, &action)?;
        let nest = &mut draft.nest;
        let mirrored = drop_unrelated_stores(&mut footprint);
        if footprint.accesses.is_empty() {
            return Err(blocked(&format!("the loop does not read `{}`", target.name)));
        }
        let Some((sliding, stride, extents)) = sliding_window(&footprint, counter) else {
            let reason = format!(
                "the accesses to `{}` do not form a window that `{}` slides along one dimension",
                target.name, axis.name
            );
            return Err(
                blocked(&reason).help("`buffer_at` copies what each iteration uses, whatever its shape")
            );
        };
        let depth = nest.chain_to(counter).len() - 1;
        let name = self.unused_array_name(&draft.function, &format!("{}_reuse_{depth}", site.band));
        let shape: ArrayType = buffer_type(nest.values.scalar(footprint.array), &extents);
        shape.validate().map_err(|reason| blocked(&reason))?;
        let buffer = nest.values.add_named(shape, &name.name);
        let window = ShiftRegister { buffer, extents, sliding, stride };

        self.checked(|checker| {
            window.install(nest, footprint, counter, mirrored, checker);
            Ok(())
        })
        .map_err(|obstacle| obstacle.refusing(&action))?;
        self.commit(draft);
        Ok(name)
    }
}

/// The same for a pass, if the accesses form a window that it `accepts`, given the dimension that it slides along,
/// its stride and its extents. Gives the buffer, that dimension and the extents.
pub fn reuse_window(
    module: &Module,
    nest: &mut Nest,
    counter: Value,
    array: Value,
    name: &str,
    accepts: impl Fn(usize, i64, &[Extent]) -> bool,
) -> Option<(Value, usize, Vec<Extent>)> {
    let mut changed = (nest.counted(counter).lower.len() == 1).then(|| nest.clone())?;
    changed.normalize(counter);
    let mut footprint = Footprint::new(module, &changed, counter, array).ok()?;
    let mirrored = drop_unrelated_stores(&mut footprint);
    let (sliding, stride, extents) = sliding_window(&footprint, counter)
        .filter(|(sliding, stride, extents)| accepts(*sliding, *stride, extents))?;
    let buffer = changed.values.add_named(buffer_type(changed.values.scalar(array), &extents), name);
    let window = ShiftRegister { buffer, extents, sliding, stride };
    window.install(&mut changed, footprint, counter, mirrored, &mut Checker::new(module, Floats::KeepOrder));
    *nest = changed;
    Some((buffer, sliding, window.extents))
}

/// Merges each feeding loop into the loop of the same length that follows it, where that is
/// safe. One pipelined loop then takes in an element and gives out a result in each cycle.
fn absorb_feeds(nest: &mut Nest, checker: &mut Checker) {
    let mut feeds = Vec::new();
    walk(&nest.body, &mut |operation| {
        feeds.extend(
            operation.as_loop().filter(|_| operation.attributes.has(Key::FEED)).map(|feed| feed.counter),
        )
    });
    let mut merged = false;
    for feed in feeds.into_iter().rev() {
        let saved = nest.body.clone();
        let absorbed = expose_next_loop(nest, feed)
            .is_some_and(|next| fuse_neighbours(nest, feed, next, 0, checker).is_ok());
        if !absorbed {
            nest.body = saved;
        }
        merged |= absorbed;
    }
    if merged {
        absorb_feeds(nest, checker);
    }
}

/// Forgets the stores that no load can see. Says, for each store in order, whether it was kept.
fn drop_unrelated_stores(footprint: &mut Footprint) -> Vec<bool> {
    let loads: Vec<_> = footprint.accesses.iter().filter(|access| !access.writes).cloned().collect();
    let (outer, ranges) = (footprint.context.loops.len() - 1, &footprint.analysis.ranges);
    let mut kept = Vec::new();
    footprint.accesses.retain(|access| {
        let needed = !access.writes
            || loads.iter().any(|load| Pair::overlapping(access, load, outer, ranges).is_possible());
        if access.writes {
            kept.push(needed);
        }
        needed
    });
    kept
}

/// The dimension that `counter` slides along, its stride, and the window's extents.
fn sliding_window(footprint: &Footprint, counter: Value) -> Option<(usize, i64, Vec<Extent>)> {
    let shape = &footprint.array_type().shape;
    let (sliding, stride, moving) = (0..shape.len()).find_map(|dimension| {
        let moving = footprint.moving_extent(dimension).filter(|moving| moving.size < 1 << 24)?;
        let stride = moving
            .start
            .coefficient(counter)
            .filter(|stride| (1..1 << 20).contains(&stride.unsigned_abs()))?;
        Some((dimension, stride, moving))
    })?;
    let extent = |dimension: usize| match footprint.extent(dimension) {
        _ if dimension == sliding => Some(moving.clone()),
        Some(extent) if !extent.start.uses(counter) => Some(extent),
        _ => Some(Extent { start: 0.into(), size: i64::try_from(shape[dimension]).ok()?, driver: None }),
    };
    Some((sliding, stride, (0..shape.len()).map(extent).collect::<Option<_>>()?))
}

impl ShiftRegister {
    /// Makes the loop feed it and read from it. `mirrored` says which of its stores go to it too.
    fn install(
        &self,
        nest: &mut Nest,
        mut footprint: Footprint,
        counter: Value,
        mirrored: Vec<bool>,
        checker: &mut Checker,
    ) {
        let span = nest.statement(counter).span.clone();
        let counted = loop_mut(nest.path(counter).operation_mut(&mut nest.body));
        let mut body = build(&mut nest.values, &span, |builder| {
            let (guards, ranges) = (&footprint.analysis.guards, &footprint.analysis.ranges);
            let mut stores = mirrored.into_iter();
            let mut redirection =
                Redirection { array: footprint.array, context: footprint.context.clone(), guards, ranges };
            redirection.run(builder, mem::take(&mut counted.body), &mut |builder, access, indices| {
                if matches!(access.kind, Kind::Store { .. }) {
                    builder.push(access.clone());
                    if stores.next() == Some(false) {
                        return;
                    }
                }
                builder.push(retarget(access, self.buffer, within_buffer(&self.extents, indices)));
            });
        });
        // Iteration `n` runs once the last position of its window has come in.
        let (period, lead) = (self.stride.abs(), self.extents[self.sliding].size - 1);
        let ready = Affine::from(counter) - lead;
        substitute_counter(&mut body, &mut nest.values, counter, &ready.clone().floor_divide(period));
        let facts = [(lead > 0, ready.clone()), (period > 1, -ready.modulo(period))];
        let facts: Vec<_> = facts.into_iter().filter_map(|(needed, fact)| needed.then_some(fact)).collect();
        for upper in &mut counted.upper {
            *upper = (mem::take(upper) - 1) * period + lead + 1;
        }
        footprint.context.loops.pop();
        footprint.context.enter_loop(counted, &footprint.analysis.guards);
        footprint.analysis.ranges.record_counter(counter, &counted.lower, &counted.upper, 1);
        counted.body = build(&mut nest.values, &span, |builder| {
            self.feed(builder, &footprint, counter);
            push_guarded(builder, &facts, body);
        });
        nest.body.insert(0, Operation::new(Kind::Allocate { zeroed: true }, &[self.buffer], &span));
        absorb_feeds(nest, checker);
        tidy(nest);
    }

    /// Shifts the window by one position, and reads the slice that comes into it.
    fn feed(&self, builder: &mut Builder, footprint: &Footprint, counter: Value) {
        let moving = &self.extents[self.sliding];
        let (last, direction) = (moving.size - 1, self.stride.signum());
        // Slot `n`, counted from the oldest. A window that slides down fills from its top.
        let slot = |age: Affine| if direction > 0 { age } else { -age + last };
        let entering = moving.start.substitute(counter, &0.into()) + slot(counter.into());
        let mut fixed = self.extents.clone();
        fixed[self.sliding] = Extent { start: entering, size: 1, driver: None };

        let counters = counters_for(builder, &fixed, "feed");
        let offsets: Vec<_> = counters.iter().map(|counter| counter.map_or(0.into(), Affine::from)).collect();
        let (mut position, mut conditions) = (Vec::new(), Vec::new());
        for (dimension, extent) in fixed.iter().enumerate() {
            position.push(extent.start.clone() + offsets[dimension].clone());
            conditions.extend(footprint.in_range(builder, dimension, extent, &position[dimension]));
        }
        let place = |age: Affine| {
            let mut place = offsets.clone();
            place[self.sliding] = slot(age);
            place
                .into_iter()
                .zip(&self.extents)
                .filter(|(_, extent)| extent.size > 1)
                .map(|(index, _)| index)
                .collect()
        };
        let shift = |builder: &mut Builder, age: Affine| {
            let element = builder.load(self.buffer, place(age.clone() + 1));
            builder.store(element, self.buffer, place(age));
        };
        let mut body = builder.nested(|builder| {
            if last <= MAX_WRITTEN_SHIFTS {
                for age in 0..last {
                    shift(builder, age.into());
                }
            } else {
                let shifts =
                    builder.for_range(None, 0.into(), last.into(), |builder, age| shift(builder, age.into()));
                shifts.attributes.set(Key::UNROLL, Unroll::Completely);
            }
            let read = transfer(builder, (footprint.array, position), (self.buffer, place(last.into())));
            push_guarded(builder, &conditions, read);
        });
        // Dimensions before the sliding one are rows of an earlier buffer, which shift side by side.
        let loops = |dimensions: std::ops::Range<usize>| -> Vec<_> {
            dimensions.filter_map(|dimension| Some((counters[dimension]?, fixed[dimension].size))).collect()
        };
        let (mut sequential, side_by_side) = (loops(self.sliding..fixed.len()), loops(0..self.sliding));
        for (counter, size) in side_by_side.into_iter().rev() {
            if size > MAX_WRITTEN_SHIFTS {
                sequential.insert(0, (counter, size));
                continue;
            }
            body = vec![counting(counter, size, body, &builder.span)];
            body[0].attributes.set(Key::UNROLL, Unroll::Completely);
            body[0].attributes.set(Key::BUFFER, ());
        }
        let mut nest = builder.nested(|builder| push_transfer(builder, &sequential, body));
        for (counter, _) in sequential {
            Path::to_loop(&nest, counter).operation_mut(&mut nest).attributes.set(Key::FEED, ());
        }
        builder.block.extend(nest);
    }
}

/// If all that follows `feed` is one loop of the same length, perhaps under conditions, moves the
/// conditions inside it and makes it the next statement.
fn expose_next_loop(nest: &mut Nest, feed: Value) -> Option<Value> {
    let path = nest.path(feed);
    let block = path.block_mut(&mut nest.body);
    let mut rest = block.split_off(path.position + 1);
    let feeding = block.pop()?;
    let mut conditions = Vec::new();
    let mut next = loop {
        let last = rest.pop()?;
        if !rest.iter().all(|operation| can_run_anywhere(operation, &nest.values)) {
            return None;
        }
        block.append(&mut rest);
        match last.kind {
            Kind::If { condition, then, otherwise } if otherwise.is_empty() => {
                conditions.push(condition);
                rest = then;
            }
            _ => break last,
        }
    };
    let span = next.span.clone();
    let counted = next
        .as_loop_mut()
        .filter(|counted| counted.trip_count() == feeding.as_loop().and_then(|feed| feed.trip_count()))?;
    for condition in conditions.into_iter().rev() {
        let then = mem::take(&mut counted.body);
        counted.body.push(Operation::new(Kind::If { condition, then, otherwise: Vec::new() }, &[], &span));
    }
    let counter = counted.counter;
    block.extend([feeding, next]);
    Some(counter)
}
