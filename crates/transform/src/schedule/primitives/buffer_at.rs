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

use alluvion_ir::analysis::{free_values, jumps_out};
use alluvion_ir::{Affine, Block, Builder, Key, Scalar, Span, Value};

use crate::loops::{
    Extent, Footprint, Obstacle, Redirection, buffer_type, build, counting, loop_mut, overwrites,
    push_guarded, retarget, transfer, within_buffer,
};
use crate::schedule::edit::{Draft, Editor};
use crate::schedule::{ArrayName, LoopName, Result, refusal};

impl Editor<'_> {
    pub fn buffer_at(&mut self, target: &ArrayName, axis: &LoopName) -> Result<ArrayName> {
        let action = format!("`buffer_at({}, {})`", target.name, axis.name);
        let (mut draft, site) = self.draft_loop(axis)?;
        let footprint = self.footprint(&draft, target, site.counter, &action)?;
        let nest = &mut draft.nest;
        let (array, whole) = (footprint.array, nest.statement(site.counter));
        let span = whole.span.clone();
        let written = footprint.accesses.iter().any(|access| access.writes);
        if written && whole.blocks().any(|body| jumps_out(body)) {
            return Err(Obstacle::jump(whole).refusing(&action));
        }
        let extents = extents(&footprint, &action, &span)?;
        let name = self.unused_array_name(&draft.function, &format!("{}_buffer", target.name));
        let body = &mut loop_mut(nest.path(site.counter).operation_mut(&mut nest.body)).body;
        *body = build(&mut nest.values, &span, |builder| {
            let buffer = builder.allocate(buffer_type(builder.scalar(array), &extents), Some(&name.name));
            if !overwrites(body, array, &extents) {
                sweep(builder, &footprint, &extents, "init", |builder, position| {
                    transfer(builder, (array, position.to_vec()), (buffer, within_buffer(&extents, position)))
                });
            }
            let (guards, ranges) = (&footprint.analysis.guards, &footprint.analysis.ranges);
            Redirection { array, context: footprint.context.clone(), guards, ranges }.run(
                builder,
                mem::take(body),
                &mut |builder, access, indices| {
                    builder.push(retarget(access, buffer, within_buffer(&extents, indices)))
                },
            );
            if written {
                sweep(builder, &footprint, &extents, "back", |builder, position| {
                    transfer(builder, (buffer, within_buffer(&extents, position)), (array, position.to_vec()))
                });
            }
        });
        self.commit(draft);
        Ok(name)
    }

    /// What one iteration of a loop in a draft touches of the array with this name.
    pub fn footprint(
        &mut self,
        draft: &Draft,
        target: &ArrayName,
        counter: Value,
        action: &str,
    ) -> Result<Footprint> {
        let nest = &draft.nest;
        let used = free_values(&nest.counted(counter).body);
        let candidates = self.find_arrays(target)?.into_iter().filter(|_| target.function == draft.function);
        let Some(array) = candidates.filter_map(|array| nest.local(array)).find(|array| used.contains(array))
        else {
            let (name, axis) = (&target.name, nest.values.name(counter));
            let message =
                format!("{action} needs `{name}` to be declared outside `{axis}` and used inside it");
            return Err(refusal(message, &nest.statement(counter).span));
        };
        Footprint::new(self.module, nest, counter, array).map_err(|obstacle| obstacle.refusing(action))
    }
}

/// What an iteration touches along each dimension.
fn extents(footprint: &Footprint, action: &str, span: &Span) -> Result<Vec<Extent>> {
    let extents: Option<Vec<_>> =
        (0..footprint.array_type().shape.len()).map(|dimension| footprint.extent(dimension)).collect();
    extents
        .filter(|extents| buffer_type(footprint.array_type().element, extents).validate().is_ok())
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
        (extent.size > 1).then(|| builder.values.add_named(Scalar::Index, &format!("{stem}_{suffix}")))
    };
    extents.iter().enumerate().map(&mut counter).collect()
}

/// Loops, outermost first, that move data to or from a buffer. The innermost is pipelined.
pub fn push_transfer(builder: &mut Builder, loops: &[(Value, i64)], mut body: Block) {
    for (level, (counter, size)) in loops.iter().rev().enumerate() {
        let mut nest = counting(*counter, *size, body, &builder.span);
        nest.attributes.set(Key::BUFFER, ());
        if level == 0 {
            nest.attributes.set(Key::PIPELINE, 1);
        }
        body = vec![nest];
    }
    builder.block.extend(body);
}

/// Appends loops that run the block which `copy` gives at each position of the extents that is inside the array.
fn sweep(
    builder: &mut Builder,
    footprint: &Footprint,
    extents: &[Extent],
    suffix: &str,
    copy: impl FnOnce(&mut Builder, &[Affine]) -> Block,
) {
    let counters = counters_for(builder, extents, suffix);
    let (mut position, mut conditions) = (Vec::new(), Vec::new());
    for (dimension, (extent, counter)) in extents.iter().zip(&counters).enumerate() {
        position.push(extent.start.clone() + counter.map_or(0.into(), Affine::from));
        conditions.extend(footprint.in_range(builder, dimension, extent, &position[dimension]));
    }
    let copy = copy(builder, &position);
    let body = builder.nested(|builder| push_guarded(builder, &conditions, copy));
    let loops: Vec<_> = counters
        .iter()
        .zip(extents)
        .filter_map(|(counter, extent)| Some(((*counter)?, extent.size)))
        .collect();
    push_transfer(builder, &loops, body);
}
