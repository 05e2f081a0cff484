//! Random types, and operands that crowd the edges of their ranges.

use alluvion_ir::{BigInt, Scalar};
use alluvion_numeric::{FixedFormat, FloatFormat, Named};
use fastrand::Rng;

fn option<Choice: Named>(random: &mut Rng) -> Choice {
    Choice::VARIANTS[random.usize(..Choice::VARIANTS.len())]
}

pub fn float(random: &mut Rng) -> Scalar {
    let exponent_bits = random.choice([2, 3, 4, 5, 7, 8, 8, 9, 10, 11, 11, 15]).unwrap();
    let mantissa_bits =
        random.choice([1, 2, 3, 7, 8, 10, 11, 16, 17, 23, 24, 25, 26, 50, 52, 61, 112]).unwrap();
    float_of_size(random, exponent_bits, mantissa_bits)
}

pub fn float_of_size(random: &mut Rng, exponent_bits: u8, mantissa_bits: u8) -> Scalar {
    let mut format = FloatFormat::ieee(exponent_bits, mantissa_bits);
    if random.u8(..3) > 0 {
        format.specials = if random.bool() { option(random) } else { format.specials };
        format.rounding = if random.bool() { option(random) } else { format.rounding };
        format.bias += if random.u8(..4) == 0 { random.i32(-20..20) } else { 0 };
        format.saturate = random.u8(..4) == 0;
        format.flush_subnormals = random.u8(..4) == 0;
    }
    Scalar::Float(format)
}

fn width(random: &mut Rng) -> u32 {
    random.choice([1, 2, 5, 8, 16, 24, 25, 29, 30, 32, 53, 54, 64, 65, 130]).unwrap()
}

pub fn fixed(random: &mut Rng) -> Scalar {
    let width = width(random);
    let (fraction, signed) = (random.i32(-8..width as i32 + 8), random.bool());
    let format = FixedFormat { width, fraction, signed, rounding: option(random), overflow: option(random) };
    Scalar::Fixed(format).validate().unwrap_or_else(|_| fixed(random))
}

pub fn scalar(random: &mut Rng) -> Scalar {
    match random.u8(..6) {
        0 => Scalar::integer(width(random), random.bool()),
        1 => fixed(random),
        2 => random.choice([Scalar::FLOAT32, Scalar::FLOAT64]).unwrap(),
        _ => float(random),
    }
}

/// Random bits, or long runs of equal ones, which make ties and carries.
fn pattern(random: &mut Rng, width: u32) -> BigInt {
    let flips = random.choice([0, 1, 2, 3, width]).unwrap();
    let start = BigInt::from(-i32::from(random.bool()));
    let bits = (0..flips).fold(start, |bits, _| bits ^ ((BigInt::from(1) << random.u32(..=width)) - 1));
    Scalar::unsigned(width).wrap(bits)
}

fn value(random: &mut Rng, scalar: Scalar) -> BigInt {
    let Scalar::Float(format) = scalar else { return scalar.wrap(pattern(random, scalar.width())) };
    let exponent = match random.bool() {
        true => pattern(random, format.exponent_bits.into()),
        false => (format.bias + random.i32(-8..8)).into(),
    };
    let sign = if random.bool() { format.sign_bit() } else { 0 };
    scalar.wrap((exponent << format.mantissa_bits) + pattern(random, format.mantissa_bits.into()) + sign)
}

pub fn operands(random: &mut Rng, types: &[Scalar], result: Scalar) -> Vec<BigInt> {
    let mut operand = |scalar: Scalar| match random.u8(..3) {
        // Near a value of the result's type, so that it is neither lost nor out of range.
        0 => {
            let near = scalar.convert(result, &value(random, result));
            scalar.wrap(near + (BigInt::from(random.i32(-1..=1)) << random.u32(..scalar.width())))
        }
        _ => value(random, scalar),
    };
    types.iter().map(|scalar| operand(*scalar)).collect()
}
