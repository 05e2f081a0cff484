//! `split`: one loop becomes two, in the same order.
//!
//! ```text
//! for i in range(10):        for i.outer in range(3):
//!     f(i)              ->       for i.inner in range(min(4, 10 - 4 * i.outer)):
//!                                    f(4 * i.outer + i.inner)
//! ```

use std::mem;

use alluvion_ir::{Affine, Block, Builder, Kind, Loop, Operation, Scalar, Value, substitute_counter};

use super::bounds::tidy;
use super::edit::{Editor, build};
use super::nest::{Path, new_counter, normalize};
use super::{LoopName, Result, refusal, within};

impl Editor<'_> {
    pub fn split(&mut self, axis: &LoopName, factor: i64) -> Result {
        within("the factor of `split`", factor, 1)?;
        let (mut draft, site) = self.draft_loop(axis)?;
        let path = Path::to_loop(&draft.body, site.counter);
        let block = path.block_mut(&mut draft.body);
        let Operation { kind: Kind::For(mut whole), mut attributes, span, .. } = block.remove(path.position)
        else {
            unreachable!("the path leads to a loop")
        };
        normalize(&mut whole, &mut draft.values);
        if whole.step != 1 {
            return Err(refusal("a loop with a step and several lower bounds cannot be split", &span));
        }
        // A tile larger than the loop is the loop.
        let factor = whole.trip_count().map_or(factor, |count| factor.min(count.clamp(1, 1 << 32) as i64));
        let name = draft.values.name(site.counter).to_owned();
        let [outer, inner] =
            ["outer", "inner"].map(|part| new_counter(&mut draft.values, &format!("{name}.{part}")));
        let start = Affine::from(outer) * factor;
        substitute_counter(&mut whole.body, &mut draft.values, site.counter, &(start.clone() + inner));
        let within_tile = |limit: i64, bounds: &[Affine]| {
            [limit.into()]
                .into_iter()
                .chain(bounds.iter().map(|bound| bound.clone() - start.clone()))
                .collect()
        };
        let (lower, upper) = (within_tile(0, &whole.lower), within_tile(factor, &whole.upper));

        let mut inner_attributes = attributes.clone();
        inner_attributes.remove("op_name");
        // These describe the body, which the inner loop keeps.
        ["pipeline_ii", "rewind", "unroll", "dataflow"]
            .into_iter()
            .for_each(|name| drop(attributes.remove(name)));
        let tiles = build(&mut draft.values, &span, |builder| {
            let body = builder.nested(|builder| {
                let mut stopped = None;
                record_breaks(builder, &mut whole.body, &mut stopped);
                let tile = Loop { counter: inner, lower, upper, step: 1, body: mem::take(&mut whole.body) };
                builder.effect(Kind::For(tile)).attributes = inner_attributes;
                if let Some(stopped) = stopped {
                    let stopped = builder.load(stopped, Vec::new());
                    builder.if_then(stopped, |builder| _ = builder.effect(Kind::Break));
                }
            });
            let lower = whole.lower.iter().map(|bound| bound.clone().floor_divide(factor)).collect();
            let upper = whole.upper.iter().map(|bound| bound.clone().ceiling_divide(factor)).collect();
            builder.effect(Kind::For(Loop { counter: outer, lower, upper, step: 1, body })).attributes =
                attributes;
        });
        block.splice(path.position..path.position, tiles);
        tidy(&mut draft.body, &draft.values);
        self.commit(draft);
        Ok(())
    }
}

/// Makes each `break` of the loop set a variable, declared on first need, so that the outer loop stops too.
fn record_breaks(builder: &mut Builder, body: &mut Block, stopped: &mut Option<Value>) {
    for operation in body.iter_mut().filter(|operation| matches!(operation.kind, Kind::If { .. })) {
        operation.blocks_mut().for_each(|branch| record_breaks(builder, branch, stopped));
    }
    if matches!(body.last(), Some(Operation { kind: Kind::Break, .. })) {
        let variable = *stopped.get_or_insert_with(|| builder.variable(Scalar::BOOL, Some("stopped")));
        let record = builder.nested(|builder| {
            let yes = builder.constant(Scalar::BOOL, 1);
            builder.store(yes, variable, Vec::new());
        });
        body.splice(body.len() - 1..body.len() - 1, record);
    }
}
