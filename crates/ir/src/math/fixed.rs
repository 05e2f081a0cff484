//! Functions from fixed point to fixed point, with no more bits than the result's last place needs.
//!
//! Each errs by under half a unit before it is rounded to nearest, and so by under one unit after.

use std::f64::consts::{FRAC_1_PI, FRAC_PI_2, LN_2, LOG2_E, LOG10_E, PI};

use alluvion_numeric::{FixedFormat, Overflow};
use num_traits::ToPrimitive;

use super::MathFunction;
use super::datapath::{Datapath, Floating, Number, approximate, quotient, square_root, two_to};
use super::reference::{log_gelu_gate, log_gelu_tanh_gate, sigmoid};
use crate::{Scalar, Term};

/// The limits within which float64 is accurate enough to fit the polynomials.
const MAX_OPERAND_BITS: u32 = 48;
const MAX_RESULT_BITS: u32 = 40;
/// For an angle's bits before the point and its result's after it, together.
const MAX_ANGLE_BITS: i32 = 44;

/// Whether the function is defined between these formats.
pub fn is_defined(function: MathFunction, operand: FixedFormat, result: FixedFormat) -> bool {
    use MathFunction::*;
    let fits =
        |format: FixedFormat, bits: u32| format.width <= bits && (0..=bits as i32).contains(&format.fraction);
    let suits = match function {
        Sin | Cos => operand.width as i32 - operand.fraction + result.fraction <= MAX_ANGLE_BITS,
        Exp | Exp2 | Log | Log2 | Log10 | SquareRoot | Reciprocal => true,
        Atan | Atan2 | Tanh | Erf | Sigmoid | Gelu | GeluTanh => true,
        Tan | Asin | Acos | Sinh | Cosh | Expm1 | Log1p | Power | Modulo | FloorDivide => false,
    };
    suits && fits(operand, MAX_OPERAND_BITS) && fits(result, MAX_RESULT_BITS)
}

fn raw_range(scalar: Scalar) -> [i128; 2] {
    [scalar.min_raw(), scalar.max_raw()].map(|raw| raw.to_i128().expect("the format is narrow"))
}

/// What is asked of a result.
#[derive(Clone, Copy)]
struct Goal {
    fraction: i32,
    /// The value of the last place.
    unit: f64,
    /// Results beyond these saturate.
    least: f64,
    greatest: f64,
}

pub fn apply<'d>(
    function: MathFunction,
    path: &'d Datapath<'d>,
    x: Term<'d>,
    y: Term<'d>,
    format: FixedFormat,
) -> Term<'d> {
    use MathFunction::*;
    let [x, y] = [x, y].map(|operand| {
        let [low, high] = raw_range(operand.scalar());
        // The steps expect that some value is positive, which is not so in a signed type of one bit.
        path.number(operand.bits(), operand.scalar().fraction(), low, high.max(1))
    });
    let (result, unit) = (Scalar::Fixed(format), two_to(-format.fraction));
    let [least, greatest] = raw_range(result).map(|raw| raw as f64 * unit);
    let least = if format.overflow == Overflow::SaturateSymmetric { least.max(-greatest) } else { least };
    let goal = Goal { fraction: format.fraction, unit, least, greatest };
    let value = match function {
        Exp => goal.exponential(x, LOG2_E),
        Exp2 => goal.exponential(x, 1.0),
        Log => goal.logarithm(x, 1.0),
        Log2 => goal.logarithm(x, LOG2_E),
        Log10 => goal.logarithm(x, LOG10_E),
        SquareRoot => goal.square_root(x),
        Reciprocal => goal.reciprocal(x),
        Sin => goal.sine(x, 0.0),
        Cos => goal.sine(x, 0.5),
        Atan => goal.angle(x, path.integer(1)),
        Atan2 => goal.angle(x, y),
        Tanh => goal.levelling(x, libm::tanh).negated_if(x.is_negative()),
        Erf => goal.levelling(x, libm::erf).negated_if(x.is_negative()),
        Sigmoid => {
            let lower = goal.levelling(x, |x| sigmoid(-x));
            (path.integer(1) - lower).unless(x.is_negative(), lower)
        }
        Gelu => goal.gated(x, log_gelu_gate),
        GeluTanh => goal.gated(x, log_gelu_tanh_gate),
        _ => unreachable!("`is_defined` refuses it"),
    };
    value.round(format.fraction).clamp(least, greatest).raw.cast(result.raw()).bitcast(result)
}

impl Goal {
    /// The bits from the last place up to a magnitude, or to the greatest result if that is less.
    fn bits_up_to(self, magnitude: f64) -> i32 {
        (libm::log2(magnitude.min(self.greatest + self.unit)).ceil() as i32 + self.fraction).max(1)
    }

    /// `2^(x * scale)`
    fn exponential(self, x: Number, scale: f64) -> Number {
        let bits = self.bits_up_to(libm::exp2(x.greatest() * scale));
        // Rounding the bounds outward could otherwise widen the shift by many places.
        let x = x.padded(2).floor(bits + 6);
        let x = x.clamp(
            libm::log2(self.unit / 4.0) / scale,
            libm::log2(self.greatest + self.unit).max(0.0) / scale,
        );
        let whole_bits = libm::ilogb(x.reach().max(1.0)) + 1;
        let power =
            if scale == 1.0 { x } else { x.times(x.path.constant(scale, bits + whole_bits + 3), bits + 4) };
        let significand = approximate(power.as_integer().below(0), 0.6 * two_to(-bits), libm::exp2);
        Floating { significand, exponent: power.as_integer().floor(0) }.fixed(self.fraction + 1)
    }

    /// `scale * log(x)`. Zero gives the least number, and a negative one gives zero.
    fn logarithm(self, x: Number, scale: f64) -> Number {
        let path = x.path;
        let Floating { significand, exponent } = Floating::from(x).normalized(self.fraction + 5);
        let part = approximate(significand.floor(x.bits() - 1), 0.3 * self.unit, |x| scale * libm::log(x));
        let whole = exponent.times(path.constant(scale * LN_2, self.fraction + 9), self.fraction + 3);
        let value = (whole + part).as_integer().round(self.fraction);
        value
            .unless(x.is_zero(), path.constant(self.least, self.fraction))
            .unless(x.is_negative(), path.integer(0))
    }

    /// A negative number gives zero.
    fn square_root(self, x: Number) -> Number {
        let bits = self.bits_up_to(x.greatest().sqrt());
        let parts = Floating::from(x).normalized((bits + 3).min(x.bits()).max(5));
        let root = square_root(parts, 0.7 * two_to(-bits)).fixed(self.fraction + 1);
        root.unless(x.is_negative() | x.is_zero(), x.path.integer(0))
    }

    /// Zero gives the greatest number.
    fn reciprocal(self, x: Number) -> Number {
        let bits = self.bits_up_to(two_to(x.fraction));
        let Floating { significand, exponent } = Floating::from(x.abs()).normalized((bits + 4).min(x.bits()));
        let significand = approximate(significand, 0.4 * two_to(-bits), |x| 1.0 / x);
        // From this exponent up, every result saturates.
        let exponent = (-exponent).min(x.path.integer(bits - self.fraction + 2));
        let magnitude = Floating { significand, exponent }.fixed(self.fraction + 1).round(self.fraction);
        magnitude
            .negated_if(x.is_negative())
            .unless(x.is_zero(), x.path.constant(self.greatest, self.fraction))
    }

    /// The sine of `x` and some half turns.
    fn sine(self, x: Number, half_turns: f64) -> Number {
        let (path, x) = (x.path, x.floor(self.fraction + 6));
        let whole_bits = (x.bits() - x.fraction).max(0);
        let angle = x.times(path.constant(FRAC_1_PI, self.fraction + whole_bits + 5), self.fraction + 5);
        let angle = angle.as_integer() + path.constant(half_turns, 1);
        let magnitude = approximate(angle.below(0), 0.38 * self.unit, |angle| libm::sin(PI * angle));
        magnitude.as_integer().round(self.fraction).negated_if(angle.has_bit(0))
    }

    /// `function(|x|)`, rounded, where the function's slope is under 1.2 and it settles as `x` grows.
    fn levelling(self, x: Number, function: impl Fn(f64) -> f64) -> Number {
        let settled = function(16.0 + f64::from(self.fraction));
        let mut limit = 1.0;
        while (function(limit) - settled).abs() > self.unit / 16.0 {
            limit += 0.25;
        }
        let size = x.floor(self.fraction + 5).abs();
        // Just short of the limit, which would start another piece.
        let size = size.padded(3).clamp(0.0, limit + 0.25 - two_to(-size.fraction.max(3)));
        approximate(size, 0.39 * self.unit, function).as_integer().round(self.fraction)
    }

    /// `x` times its gate is `max(x, 0)` less a bump that is the same on both sides of zero.
    fn gated(self, x: Number, log_gate: fn(f64) -> f64) -> Number {
        // Two more bits leave room for a second rounding.
        let finer = Self { fraction: self.fraction + 2, unit: self.unit / 4.0, ..self };
        let goal = if x.fraction > self.fraction { finer } else { self };
        let bump = goal.levelling(x, |x| x * libm::exp(log_gate(-x.min(12.0))));
        x.floor(self.fraction + 3).max(x.path.integer(0)) - bump
    }

    /// `atan2(y, x)`
    fn angle<'d>(self, y: Number<'d>, x: Number<'d>) -> Number<'d> {
        let (path, bits) = (x.path, self.fraction + 3);
        let (rise, run) = (y.abs(), x.abs());
        let is_steep = run.lt(rise);
        let (lesser, greater) = (rise.unless(is_steep, run), run.unless(is_steep, rise));
        let [dividend, divisor] =
            [lesser, greater].map(|side| Floating::from(side).normalized(greater.bits().min(bits + 3)));
        let exponent = (dividend.exponent - divisor.exponent).within(f64::MIN, 0.0);
        let significand = quotient(dividend.significand, divisor.significand, bits + 1);
        let ratio = Floating { significand, exponent }.fixed(bits + 1).clamp(0.0, 1.0 - two_to(-bits - 1));
        let least =
            approximate(ratio.unless(lesser.is_zero(), path.integer(0)), 0.25 * self.unit, libm::atan);
        let [zero, upright, flat] =
            [0.0, FRAC_PI_2, PI].map(|angle| path.constant(angle, bits + 1).as_integer());
        let base = zero.unless(x.is_negative(), flat).unless(is_steep, upright);
        let above = base + least.negated_if(is_steep ^ x.is_negative());
        above.round(self.fraction).negated_if(y.is_negative())
    }
}
