//! Coalescing: nested loops become one, in the same order. The primitive is called `fuse`.
//!
//! ```text
//! for i in range(4):            for i_j_fused in range(32):
//!     for j in range(8):   ->       f(i_j_fused // 8, i_j_fused % 8)
//!         f(i, j)
//! ```

use alluvion_ir::{Affine, Key, Loop, Scalar, TensorLoop, Value, substitute_counter};

use super::perfect::{make_perfect, take_apart};
use super::{
    Analysis, Checker, Nest, Obstacle, Result, build, constraints, limits, loop_of, operation_of,
    push_guarded, tidy,
};

/// A loop whose bounds vary is padded to a constant extent, but not to more than this.
const MAX_PADDED: i64 = 1 << 24;

/// Coalesces neighbouring loops, given outermost first, and gives the new loop.
pub fn coalesce(nest: &mut Nest, chosen: &[Value], checker: &mut Checker) -> Result<Value> {
    let chain = make_perfect(nest, chosen, checker)?;
    let names: Vec<_> = chain.iter().map(|counter| nest.label(*counter)).collect();
    let span = nest.statement(chain[0]).span.clone();
    if chain != chosen {
        let predicate =
            format!("needs neighbouring loops, outermost first; they are nested as `{}`", names.join(", "));
        return Err(Obstacle::new(predicate, &span).help("use `reorder` first to change the order"));
    }
    for counter in &chain {
        nest.normalize(*counter);
    }
    let ranges = Analysis::new(checker.module, nest).ranges;
    let (path, whole) = nest.remove(chain[0]);
    let (shells, body) = take_apart(whole, chain.len());
    let loops: Vec<_> = shells.iter().map(loop_of).collect();
    let fused = nest.values.add_named(Scalar::Index, &format!("{}_fused", names.join("_")));
    let (mut guards, mut positions, mut stride) = (Vec::new(), Vec::new(), 1i64);
    for (level, counted) in loops.iter().enumerate().rev() {
        let blocked =
            |reason| Obstacle::because(&format!("`{}` {reason}", names[level]), &shells[level].span);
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
                let hull =
                    limits(&counted.counter.into(), &ranges).filter(|(low, high)| high - low < MAX_PADDED);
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
        return Err(Obstacle::new("would give more than 2**63 iterations", &span));
    }
    guards.retain(|guard| !ranges.of_affine(guard).is_non_negative());
    let mut body = build(&mut nest.values, &span, |builder| push_guarded(builder, &guards, body));
    for (counter, position) in positions {
        substitute_counter(&mut body, &mut nest.values, counter, &position);
    }
    let scaled = |bounds: &[Affine]| bounds.iter().map(|bound| bound.clone() * stride).collect();
    let counted = Loop {
        counter: fused,
        lower: scaled(&loops[0].lower),
        upper: scaled(&loops[0].upper),
        step: 1,
        body,
    };
    let mut whole = operation_of(counted, &span);
    // The fused loop has the innermost loop's body, and so its annotations.
    whole.attributes = shells[shells.len() - 1].attributes.clone();
    whole.attributes.remove(Key::NEST_NAME);
    if let Some(band) = shells[0].attributes.get(Key::NEST_NAME) {
        whole.attributes.set(Key::NEST_NAME, band);
    }
    whole.attributes.remove(Key::TENSOR_LOOP);
    if shells[0].attributes.has(Key::TENSOR_LOOP) {
        whole.attributes.set(Key::TENSOR_LOOP, TensorLoop::Reshaped);
    }
    if !shells.iter().all(|shell| shell.attributes.has(Key::REDUCTION)) {
        whole.attributes.remove(Key::REDUCTION);
    }
    nest.insert(&path, vec![whole]);
    tidy(nest);
    Ok(fused)
}
