//! Unrolls the short loops of a filter, so that the loop around them becomes an innermost one.
//!
//! ```text
//! for x in range(N):                              for x in range(N):
//!     for s in range(2): B[x] += A[x + s]   ->        B[x] = B[x] + A[x] + A[x + 1]
//! ```

use std::slice;

use alluvion_ir::analysis::Context;
use alluvion_ir::{Block, Operation};
use alluvion_transform::loops::{copy_iteration, has_loops, loop_mut, loop_of, only_computes};
use alluvion_transform::scalar::{Forwarding, forward_elements, remove_unused};

use super::band::Band;
use super::optimizer::{Optimizer, size_of};
use super::prepare::write_out_subscripts;

const MAX_TRIPS: u64 = 7;
/// The most operations in the body that results, before repeated loads go.
const MAX_SIZE: usize = 200;

/// The size of a block with all its loops written out, if they are short.
fn unrolled_size(block: &[Operation]) -> Option<usize> {
    let size = |operation: &Operation| match operation.as_loop() {
        Some(inner) => Some(
            inner.trip_count().filter(|count| *count <= MAX_TRIPS)? as usize * unrolled_size(&inner.body)?,
        ),
        None => Some(slice::from_ref(operation)).filter(|single| !has_loops(single)).map(size_of),
    };
    block.iter().map(size).sum::<Option<usize>>().filter(|size| *size <= MAX_SIZE)
}

impl Optimizer<'_> {
    /// The first `kept` loops of a band, with every loop inside them written out.
    pub fn unroll_inside(&mut self, band: &Band, kept: usize, context: &Context) -> Option<Band> {
        let (outer, inner) = band.loops.split_at_checked(kept)?;
        let body = match inner {
            [] => band.body.clone(),
            _ => vec![Band { loops: inner.to_vec(), ..band.clone() }.into_operation()],
        };
        if !has_loops(&body) || unrolled_size(&body).is_none() {
            return None;
        }
        let mut nest = self.realize(Band { loops: outer.to_vec(), body, span: band.span.clone() }, context);
        let body =
            (0..kept - 1).fold(&mut loop_mut(&mut nest).body, |body, _| &mut loop_mut(&mut body[0]).body);
        *body = self.unrolled(body);
        write_out_subscripts(body, self.values());
        forward_elements(body, Forwarding::Full);
        remove_unused(body, only_computes);
        self.learn(slice::from_ref(&nest));
        Some(Band::of(loop_of(&nest).clone(), &band.span))
    }

    fn unrolled(&mut self, block: &[Operation]) -> Block {
        let mut straight = Vec::new();
        for operation in block {
            let Some(inner) = operation.as_loop() else {
                straight.push(operation.clone());
                continue;
            };
            for iteration in 0..inner.trip_count().expect("the loop is short") as i64 {
                self.pay_for_copy(&inner.body);
                let position = inner.lower[0].clone() + iteration * inner.step;
                let body = copy_iteration(inner, &position, &mut self.builder.values);
                straight.extend(self.unrolled(&body));
            }
        }
        straight
    }
}
