//! Python's `%` and `//` on floats. A zero divisor gives NaN or an infinity, as in NumPy.

use alluvion_numeric::FloatFormat;

use crate::{Builder, Kind, Scalar, Term, Unary, Value};

/// Bits of the quotient that one step is sure to settle.
const STEP_BITS: i64 = 49;
/// Formats that need more steps than this get a loop.
const MOST_UNROLLED_STEPS: i64 = 6;
const EXPONENT_FIELD: u64 = 0x7FF << 52;

/// Takes a multiple of `divisor` from `rest`, exactly. Both are positive float64s.
fn step<'f>(rest: Term<'f>, divisor: Term<'f>) -> Term<'f> {
    let normal = divisor.unless(divisor.lt(f64::MIN_POSITIVE), divisor * 2f64.powi(60));
    let binade = rest.bits() & EXPONENT_FIELD;
    let beside_rest = (normal.bits() & !EXPONENT_FIELD | binade).bitcast(Scalar::FLOAT64);
    let multiple = divisor.max(beside_rest * 2f64.powi(-50)).unless(binade.eq(0), divisor);
    let less = (rest / multiple).unary(Unary::Truncate).fma(-multiple, rest);
    less.unless(less.lt(0.0), less + multiple).unless(rest.lt(divisor), rest)
}

/// C's `fmod` of two values of one format, as a float64, which holds it exactly.
pub fn truncated_remainder(builder: &mut Builder, format: FloatFormat, x: Value, y: Value) -> Value {
    let [x, y] = [x, y].map(|operand| builder.cast(operand, Scalar::FLOAT64));
    let [mut rest, divisor] = [x, y].map(|operand| builder.unary(Unary::Absolute, operand));
    let advance = |builder: &mut Builder, rest| {
        builder.formula(|formula| step(formula.term(rest), formula.term(divisor)).value)
    };
    let steps = (format.exponent_limit() - format.least_exponent()) / STEP_BITS + 1;
    if steps <= MOST_UNROLLED_STEPS {
        rest = (0..steps).fold(rest, |rest, _| advance(builder, rest));
    } else {
        let variable = builder.variable(Scalar::FLOAT64, None);
        builder.store(rest, variable, Vec::new());
        let mut condition = rest;
        let test = builder.nested(|builder| {
            let before = builder.load(variable, Vec::new());
            let after = advance(builder, before);
            builder.store(after, variable, Vec::new());
            condition = builder.formula(|formula| {
                let divisor = formula.term(divisor);
                (divisor.le(formula.term(after)) & divisor.gt(0.0)).value
            });
        });
        builder.effect(Kind::While { test, condition, body: Vec::new() });
        rest = builder.load(variable, Vec::new());
    }
    builder.formula(|formula| {
        let (rest, x) = (formula.term(rest), formula.term(x));
        rest.times_sign_of(x).unless(formula.term(y).eq(0.0), f64::NAN).value
    })
}

fn has_other_sign<'f>(remainder: Term<'f>, y: Term<'f>) -> Term<'f> {
    remainder.ne(0.0) & (remainder.lt(0.0) ^ y.lt(0.0))
}

pub fn modulo<'f>(remainder: Term<'f>, y: Term<'f>) -> Term<'f> {
    let wide = y.cast(Scalar::FLOAT64);
    let exact = remainder.abs().times_sign_of(wide).cast(y.scalar());
    exact.unless(has_other_sign(remainder, wide), remainder.cast(y.scalar()) + y)
}

pub fn floor_divide<'f>(remainder: Term<'f>, x: Term<'f>, y: Term<'f>) -> Term<'f> {
    let scalar = x.scalar();
    let [x, y] = [x, y].map(|operand| operand.cast(Scalar::FLOAT64));
    let nearly = (x - remainder) / y;
    let nearly = nearly.unless(has_other_sign(remainder, y), nearly - 1.0);
    let floor = nearly.unary(Unary::Floor);
    let whole = floor.unless((nearly - floor).gt(0.5), floor + 1.0);
    whole.abs().times_sign_of(x).times_sign_of(y).unless(y.eq(0.0), x / y).cast(scalar)
}
