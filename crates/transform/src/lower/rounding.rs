//! Rounding and overflow on integers, for fixed point and for the significands of floats.

use alluvion_ir::{BigInt, Scalar, Term};
use alluvion_numeric::{FixedFormat, Overflow, Rounding};

/// How an integer stands for a number that may be negative.
#[derive(Clone, Copy)]
pub enum Sign<'f> {
    TwosComplement,
    /// The integer is a magnitude, and this says whether the number is negative.
    Apart(Term<'f>),
}

/// Drops `count` low bits. The type needs room for the integer plus `2^count`.
pub fn shift_rounding<'f>(integer: Term<'f>, count: u32, rounding: Rounding, sign: Sign<'f>) -> Term<'f> {
    let half = BigInt::from(1) << (count - 1);
    if rounding == Rounding::NearestEven {
        return (integer + (half - 1u32) + (integer >> count & 1)) >> count;
    }
    let increment = |negative: bool| {
        // Adding to a negative two's complement integer shrinks its magnitude.
        let grows =
            rounding.favours_magnitude(negative) != (negative && matches!(sign, Sign::TwosComplement));
        match (rounding.is_nearest(), grows) {
            (true, _) => &half - u32::from(!grows),
            (false, true) => &half * 2u32 - 1u32,
            (false, false) => BigInt::ZERO,
        }
    };
    let mut added = integer.like(increment(false));
    if increment(true) != increment(false) {
        let negative = if let Sign::Apart(negative) = sign { negative } else { integer.lt(0) };
        added = added.unless(negative, increment(true));
    }
    (integer + added) >> count
}

/// Shifts right, and sets the lowest bit if any set bit was dropped.
pub fn shift_sticky<'f>(magnitude: Term<'f>, count: Term<'f>) -> Term<'f> {
    let kept = magnitude >> count;
    kept | (kept << count).ne(magnitude).cast(kept.scalar())
}

/// Brings an integer into a format's raw range, by the format's rule for overflow.
pub fn confine(integer: Term, format: FixedFormat) -> Term {
    let (source, target) = (integer.scalar(), Scalar::Fixed(format).raw());
    let high = target.max_raw();
    let symmetric = format.signed && format.overflow == Overflow::SaturateSymmetric;
    let low = if symmetric { -&high } else { target.min_raw() };
    if format.overflow == Overflow::Wrap {
        return integer.cast(target);
    }
    if format.overflow == Overflow::WrapSignMagnitude {
        let longer = integer.cast(Scalar::signed(format.width + 1));
        let wrapped = longer.cast(target);
        return wrapped.unless(wrapped.cast(longer.scalar()).ne(longer), !wrapped);
    }
    let mut clamped = integer;
    if source.min_raw() < low {
        clamped = clamped.max(low);
    }
    if source.max_raw() > high {
        clamped = clamped.min(high);
    }
    if format.overflow == Overflow::Zero {
        clamped = clamped.unless(clamped.ne(integer), 0);
    }
    clamped.cast(target)
}
