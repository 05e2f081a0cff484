//! Loop bounds and subscripts: working them out for a new order, and keeping them simple.

use alluvion_ir::analysis::{Context, Guards, Ranges};
use alluvion_ir::{Affine, Atom, Block, DYNAMIC, Kind, Loop, Value, Values};
use num_integer::Integer;
use num_traits::ToPrimitive;

use super::Nest;

/// Past this, projection stops adding constraints. Those that it adds only trim empty iterations.
const MAX_CONSTRAINTS: usize = 64;

/// The least and greatest value of an expression, unless it has no useful limit.
pub fn limits(expression: &Affine, ranges: &Ranges) -> Option<(i64, i64)> {
    let range = ranges.of_affine(expression);
    let small = |limit: i64| limit.unsigned_abs() < 1 << 56;
    range.low.to_i64().zip(range.high.to_i64()).filter(|(low, high)| small(*low) && small(*high))
}

/// Whether a subscript along an axis of size `extent` is in range whenever `context` is reached.
pub fn is_in_range(index: &Affine, extent: usize, context: &Context, ranges: &Ranges) -> bool {
    extent != DYNAMIC
        && context.proves_non_negative(index, ranges)
        && context.proves_non_negative(&(-index.clone() + (extent as i64 - 1)), ranges)
}

/// Expressions that are at least zero exactly within a loop's bounds.
pub fn constraints(counted: &Loop) -> impl Iterator<Item = Affine> {
    let above = counted.lower.iter().map(|lower| Affine::from(counted.counter) - lower.clone());
    above.chain(counted.upper.iter().map(|upper| upper.clone() - counted.counter - 1))
}

/// Removes the divisions that the counters' ranges make needless.
pub fn simplify(expression: &Affine, ranges: &Ranges) -> Affine {
    let mut sum = Affine::from(expression.constant);
    for (atom, coefficient) in expression.terms() {
        let term = match atom {
            Atom::Value(value) => Affine::from(*value),
            Atom::FloorDivide(inner, divisor) | Atom::Modulo(inner, divisor) => {
                let (whole, rest) = simplify(inner, ranges).split_multiples(*divisor);
                let quotients = limits(&rest, ranges)
                    .map(|(low, high)| (low.div_euclid(*divisor), high.div_euclid(*divisor)));
                match (atom, quotients.filter(|(low, high)| low == high)) {
                    (Atom::Modulo(..), Some((quotient, _))) => rest - quotient * divisor,
                    (Atom::Modulo(..), None) => rest.modulo(*divisor),
                    (_, Some((quotient, _))) => whole + quotient,
                    (_, None) => whole + rest.floor_divide(*divisor),
                }
            }
        };
        sum = sum + term * *coefficient;
    }
    // `x // d * d + x % d` is `x`.
    for (atom, coefficient) in sum.clone().terms() {
        if let Atom::Modulo(inner, divisor) = atom {
            let quotient = (Atom::FloorDivide(inner.clone(), *divisor), coefficient.wrapping_mul(*divisor));
            if sum.terms().contains(&quotient) && sum.terms().contains(&(atom.clone(), *coefficient)) {
                sum = sum - Affine::from(quotient.0) * quotient.1
                    + ((**inner).clone() - atom.clone()) * *coefficient;
            }
        }
    }
    sum
}

/// Drops the bounds of a loop that its others imply.
pub fn prune_bounds(counted: &mut Loop, context: &Context, guards: &Guards, ranges: &Ranges) {
    for (bounds, sign) in [(&mut counted.lower, 1), (&mut counted.upper, -1)] {
        // Of two that are equal here, the constant stays.
        bounds.sort_by_key(|bound| bound.terms().len());
        for position in (0..bounds.len()).rev() {
            let implies = |other: &Affine| {
                let margin = guards.expand(&((other.clone() - bounds[position].clone()) * sign));
                match margin.as_constant() {
                    Some(margin) => margin >= 0,
                    None => context.proves_non_negative(&margin, ranges),
                }
            };
            if bounds.iter().enumerate().any(|(other, bound)| other != position && implies(bound)) {
                bounds.remove(position);
            }
        }
    }
}

/// Simplifies every subscript and bound, and prunes the bounds.
pub fn tidy(nest: &mut Nest) {
    fn visit(
        block: &mut Block,
        values: &Values,
        context: &mut Context,
        guards: &mut Guards,
        ranges: &mut Ranges,
    ) {
        for operation in block {
            operation.for_each_input_mut(&mut |_| {}, &mut |expression| {
                if expression.depth() > 0 {
                    *expression = simplify(expression, ranges);
                }
            });
            if let Kind::For(counted) = &mut operation.kind {
                prune_bounds(counted, context, guards, ranges);
            }
            guards.record(operation, values);
            ranges.record(operation, values);
            for which in 0..operation.blocks().count() {
                let mark = context.enter(operation, which, guards);
                let inner = operation.blocks_mut().nth(which).expect("counted above");
                visit(inner, values, context, guards, ranges);
                context.leave(mark);
            }
        }
    }
    visit(
        &mut nest.body,
        &nest.values,
        &mut Context::default(),
        &mut Guards::default(),
        &mut Ranges::default(),
    );
}

/// An equivalent of `constraint >= 0` with a division by a constant multiplied out, where that frees a counter.
fn without_division(mut constraint: Affine, counters: &[Value]) -> Affine {
    loop {
        let hides = |inner: &Affine| counters.iter().any(|counter| inner.uses(*counter));
        let mut hidden = constraint.terms().iter().filter(|(atom, _)| match atom {
            Atom::Value(_) => false,
            Atom::FloorDivide(inner, _) | Atom::Modulo(inner, _) => hides(inner),
        });
        let (Some((atom @ Atom::FloorDivide(inner, divisor), sign @ (1 | -1))), None) =
            (hidden.next(), hidden.next())
        else {
            return constraint;
        };
        let rest = constraint.clone() - Affine::from(atom.clone()) * *sign;
        let slack = if *sign == 1 { 0 } else { divisor - 1 };
        let next = rest * *divisor + (**inner).clone() * *sign + slack;
        if !is_small(&next) {
            return constraint;
        }
        constraint = next;
    }
}

/// Whether products of its numbers with others like them stay within 64 bits.
fn is_small(constraint: &Affine) -> bool {
    constraint.constant.unsigned_abs() < 1 << 40
        && constraint.terms().iter().all(|(_, coefficient)| coefficient.unsigned_abs() < 1 << 20)
}

/// Gives loops, outermost first, the bounds with which they visit the points where every constraint is
/// at least zero (Fourier-Motzkin elimination). Gives the constraints that no bound can express, to be
/// tested in the innermost loop. Fails with a counter that has a step, or that nothing limits.
pub fn scan(
    constraints: Vec<Affine>,
    headers: &mut [&mut Loop],
    ranges: &Ranges,
) -> std::result::Result<Vec<Affine>, Value> {
    if let Some(stepped) = headers.iter().find(|counted| counted.step > 1) {
        return Err(stepped.counter);
    }
    let order: Vec<_> = headers.iter().map(|counted| counted.counter).collect();
    let mut pending: Vec<_> =
        constraints.into_iter().map(|constraint| without_division(constraint, &order)).collect();
    let mut guards = Vec::new();
    for counted in headers.iter_mut().rev() {
        let counter = counted.counter;
        // Each side holds `(a, e)` for `a * counter + e >= 0` or `e - a * counter >= 0`.
        let mut sides: [Vec<(i64, Affine)>; 2] = Default::default();
        for constraint in pending.extract_if(.., |constraint| constraint.uses(counter)) {
            match constraint.coefficient(counter) {
                Some(factor) => sides[usize::from(factor < 0)]
                    .push((factor.abs(), constraint - Affine::from(counter) * factor)),
                None => guards.push(constraint),
            }
        }
        if sides.iter().any(Vec::is_empty) {
            let (low, high) =
                limits(&counter.into(), ranges).filter(|(low, high)| high - low < 1 << 24).ok_or(counter)?;
            sides[0].push((1, (-low).into()));
            sides[1].push((1, high.into()));
        }
        for (below, low) in &sides[0] {
            for (above, high) in &sides[1] {
                let common = below.gcd(above);
                let small = is_small(&(low.clone() + Affine::from(counter) * *below))
                    && is_small(&(high.clone() + Affine::from(counter) * *above));
                let implied = low.clone() * (above / common) + high.clone() * (below / common);
                let linear = order.iter().all(|other| implied.coefficient(*other).is_some());
                if small && linear && pending.len() < MAX_CONSTRAINTS && !pending.contains(&implied) {
                    pending.push(implied);
                }
            }
        }
        let [lower, upper] = sides;
        counted.lower = lower.into_iter().map(|(factor, rest)| (-rest).ceiling_divide(factor)).collect();
        counted.upper = upper.into_iter().map(|(factor, rest)| rest.floor_divide(factor) + 1).collect();
    }
    Ok(guards)
}
