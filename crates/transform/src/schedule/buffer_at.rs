//! `buffer_at`: each iteration of a loop works on a local copy of the part of an array that it touches.
//!
//! ```text
//! for i in range(M):                   for i in range(M):
//!     for k, j in grid(K, N):     ->       C_buffer: T[N]
//!         C[i, j] += ...                   for j_init in range(N): C_buffer[j_init] = C[i, j_init]
//!                                          for k, j in grid(K, N): C_buffer[j] += ...
//!                                          for j_back in range(N): C[i, j_back] = C_buffer[j_back]
//! ```

use std::mem;

use alluvion_ir::analysis::jumps_out;
use alluvion_ir::{Affine, Block, Builder, Span, Value};

use super::edit::{Editor, build};
use super::legality::jumps;
use super::nest::{counting, loop_of_mut, new_counter, push_guarded, statement};
use super::window::{Extent, Iteration, Redirection, buffer_type, overwrites, retarget, within_buffer};
use super::{ArrayName, LoopName, Result, refusal};

impl Editor<'_> {
    pub fn buffer_at(&mut self, target: &ArrayName, axis: &LoopName) -> Result<ArrayName> {
        let action = format!("`buffer_at({}, {})`", target.name, axis.name);
        let (mut draft, site) = self.draft_loop(axis)?;
        let iteration = self.iteration(&draft, target, site.counter, &action)?;
        let (array, whole) = (iteration.array, statement(&draft.body, site.counter));
        let span = whole.span.clone();
        let written = iteration.accesses.iter().any(|access| access.writes);
        if written && whole.blocks().any(|body| jumps_out(body)) {
            return Err(jumps(&action, whole));
        }
        let extents = extents(&iteration, &action, &span)?;
        let name = self.unused_array_name(&draft.function, &format!("{}_buffer", target.name));
        let body = &mut loop_of_mut(&mut draft.body, site.counter).body;
        *body = build(&mut draft.values, &span, |builder| {
            let buffer = builder.allocate(buffer_type(builder.scalar(array), &extents), Some(&name.name));
            if !overwrites(body, array, &extents) {
                sweep(builder, &iteration, &extents, "init", |builder, position| {
                    let element = builder.load(array, position.to_vec());
                    builder.store(element, buffer, within_buffer(&extents, position));
                });
            }
            let (guards, ranges) = (&iteration.study.guards, &iteration.study.ranges);
            Redirection { array, context: iteration.context.clone(), guards, ranges }.run(
                builder,
                mem::take(body),
                &mut |builder, access, indices| {
                    builder.push(retarget(access, buffer, within_buffer(&extents, indices)))
                },
            );
            if written {
                sweep(builder, &iteration, &extents, "back", |builder, position| {
                    let element = builder.load(buffer, within_buffer(&extents, position));
                    builder.store(element, array, position.to_vec());
                });
            }
        });
        self.commit(draft);
        Ok(name)
    }
}

/// What an iteration touches along each dimension.
pub fn extents(iteration: &Iteration, action: &str, span: &Span) -> Result<Vec<Extent>> {
    let extents: Option<Vec<_>> =
        (0..iteration.array_type().shape.len()).map(|dimension| iteration.extent(dimension)).collect();
    extents
        .filter(|extents| buffer_type(iteration.array_type().element, extents).validate().is_ok())
        .ok_or_else(|| {
            refusal(format!("{action} is not possible, because the buffer would have no fixed size"), span)
        })
}

/// A counter for each extent of more than one position, named after the loop that moves along it.
pub fn counters_for(builder: &mut Builder, extents: &[Extent], suffix: &str) -> Vec<Option<Value>> {
    let mut names = Vec::new();
    let mut counter = |(dimension, extent): (usize, &Extent)| {
        let driver = extent.driver.map(|driver| builder.values.name(driver).to_owned());
        let stem = driver
            .filter(|name| !name.is_empty() && !names.contains(name))
            .unwrap_or(format!("d{dimension}"));
        names.push(stem.clone());
        (extent.size > 1).then(|| new_counter(&mut builder.values, &format!("{stem}_{suffix}")))
    };
    extents.iter().enumerate().map(&mut counter).collect()
}

/// Loops, outermost first, that move data to or from a buffer. The innermost is pipelined.
pub fn push_transfer(builder: &mut Builder, loops: &[(Value, i64)], mut body: Block) {
    for (level, (counter, size)) in loops.iter().rev().enumerate() {
        let mut nest = counting(*counter, *size, body, &builder.span);
        nest.attributes.set("buffer", ());
        if level == 0 {
            nest.attributes.set("pipeline_ii", 1);
        }
        body = vec![nest];
    }
    builder.block.extend(body);
}

/// Runs `visit` at each position of the extents that is inside the array.
fn sweep(
    builder: &mut Builder,
    iteration: &Iteration,
    extents: &[Extent],
    suffix: &str,
    visit: impl FnOnce(&mut Builder, &[Affine]),
) {
    let counters = counters_for(builder, extents, suffix);
    let (mut position, mut conditions) = (Vec::new(), Vec::new());
    for (dimension, (extent, counter)) in extents.iter().zip(&counters).enumerate() {
        position.push(extent.start.clone() + counter.map_or(0.into(), Affine::from));
        conditions.extend(iteration.in_range(builder, dimension, extent, &position[dimension]));
    }
    let copy = builder.nested(|builder| visit(builder, &position));
    let body = builder.nested(|builder| push_guarded(builder, &conditions, copy));
    let loops: Vec<_> = counters
        .iter()
        .zip(extents)
        .filter_map(|(counter, extent)| Some(((*counter)?, extent.size)))
        .collect();
    push_transfer(builder, &loops, body);
}
