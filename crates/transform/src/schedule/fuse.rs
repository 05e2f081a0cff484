//! `fuse`: nested loops become one, in the same order.
//!
//! ```text
//! for i in range(4):            for i_j_fused in range(32):
//!     for j in range(8):   ->       f(i_j_fused // 8, i_j_fused % 8)
//!         f(i, j)
//! ```

use alluvion_ir::{Affine, Kind, Loop, Operation, substitute_counter};

use super::bounds::{limits, tidy};
use super::edit::{Editor, build};
use super::nest::{Path, loop_of_mut, new_counter, normalize, push_guarded, statement};
use super::perfect::{constraints, take_apart};
use super::reorder::action_text;
use super::study::Study;
use super::{LoopName, Result, refusal};

/// A loop whose bounds vary is padded to a constant extent, but not to more than this.
const MAX_PADDED: i64 = 1 << 24;

impl Editor<'_> {
    pub fn fuse(&mut self, axes: &[LoopName]) -> Result<LoopName> {
        let action = action_text("fuse", axes)?;
        let (mut draft, sites) = self.draft_loops(axes)?;
        let named: Vec<_> = sites.iter().map(|site| site.counter).collect();
        let chain = self.make_perfect(&mut draft, &named, &action)?;
        let names: Vec<_> = chain.iter().map(|counter| draft.values.name(*counter).to_owned()).collect();
        let span = statement(&draft.body, chain[0]).span.clone();
        if chain != named {
            let message = format!(
                "{action} needs neighbouring loops, outermost first; they are nested as `{}`",
                names.join(", ")
            );
            return Err(refusal(message, &span).help("use `reorder` first to change the order"));
        }
        chain.iter().for_each(|counter| normalize(loop_of_mut(&mut draft.body, *counter), &mut draft.values));
        let ranges = Study::plain(self.module, &draft.values, &draft.body).ranges;
        let path = Path::to_loop(&draft.body, chain[0]);
        let block = path.block_mut(&mut draft.body);
        let (shells, body) = take_apart(block.remove(path.position), chain.len());
        let loops: Vec<_> = shells.iter().filter_map(Operation::as_loop).collect();

        let name = format!("{}_fused", names.join("_"));
        let fused = new_counter(&mut draft.values, &name);
        let (mut guards, mut positions, mut stride) = (Vec::new(), Vec::new(), 1i64);
        for (level, counted) in loops.iter().enumerate().rev() {
            let blocked = |reason| {
                refusal(
                    format!("{action} is not possible, because `{}` {reason}", names[level]),
                    &shells[level].span,
                )
            };
            if counted.step != 1 {
                return Err(blocked("has a step and several lower bounds"));
            }
            let position = Affine::from(fused).floor_divide(stride);
            if level == 0 {
                positions.push((counted.counter, position));
                break;
            }
            let (low, high) = match counted.constant_bounds() {
                Some((lower, upper)) if lower < upper => (lower, upper - 1),
                _ => {
                    guards.extend(constraints(counted));
                    let hull = limits(&counted.counter.into(), &ranges)
                        .filter(|(low, high)| high - low < MAX_PADDED);
                    hull.ok_or_else(|| blocked("has bounds that are known only at run time"))?
                }
            };
            positions.push((counted.counter, position.modulo(high - low + 1) + low));
            stride = stride
                .checked_mul(high - low + 1)
                .filter(|stride| *stride < 1 << 40)
                .ok_or_else(|| blocked("is too long"))?;
        }
        if limits(&chain[0].into(), &ranges)
            .is_some_and(|(low, high)| low.abs().max(high + 1).checked_mul(stride).is_none())
        {
            return Err(refusal(format!("{action} would give more than 2**63 iterations"), &span));
        }
        guards.retain(|guard| !ranges.of_affine(guard).is_non_negative());
        let mut body = build(&mut draft.values, &span, |builder| push_guarded(builder, &guards, body));
        for (counter, position) in positions {
            substitute_counter(&mut body, &mut draft.values, counter, &position);
        }
        let scaled = |bounds: &[Affine]| bounds.iter().map(|bound| bound.clone() * stride).collect();
        let counted = Loop {
            counter: fused,
            lower: scaled(&loops[0].lower),
            upper: scaled(&loops[0].upper),
            step: 1,
            body,
        };
        let mut whole = Operation::new(Kind::For(counted), &[], &span);
        // The fused loop has the innermost loop's body, and so its annotations.
        whole.attributes = shells[shells.len() - 1].attributes.clone();
        whole.attributes.remove("op_name");
        if let Some(band) = shells[0].attributes.get("op_name") {
            whole.attributes.set("op_name", band.clone());
        }
        if !shells.iter().all(|shell| shell.attributes.has("reduction")) {
            whole.attributes.remove("reduction");
        }
        block.insert(path.position, whole);
        tidy(&mut draft.body, &draft.values);
        self.commit(draft);
        Ok(LoopName { function: axes[0].function.clone(), band: Some(sites[0].band.clone()), name })
    }
}
