//! The common conversions at vector speed: exactly to float32 or float64, and from there with one
//! rounding. Whatever is unusual is refused, and left to exact arithmetic.

use super::floats::{self, lies_within};
use super::lanes::{Lane, all_within, map, with_integer};
use crate::{FixedFormat, FloatFormat, Overflow, Rounding, Scalar};

/// Values converted at a time: few enough to stay in the nearest cache between the two steps.
pub const RUN: usize = 2048;
/// Adding this to a whole float64 below 2^51 leaves it in the low bits, with no saturating cast.
const ANCHOR: f64 = 1.5 * (1u64 << 52) as f64;

pub struct NativeConversion {
    pub source: Scalar,
    pub target: Scalar,
    /// Whether a value that would wrap, or lose a fraction on its way to an integer, is refused.
    checked: bool,
    between: Vec<u8>,
}

/// The raw values that both types hold, for types of 64 bits or fewer.
fn common_range(source: Scalar, target: Scalar) -> (i128, i128) {
    let range = |scalar: Scalar| {
        let room = (scalar.width() - u32::from(scalar.is_signed())).min(64);
        (if scalar.is_signed() { -(1i128 << room) } else { 0 }, (1i128 << room) - 1)
    };
    let (source, target) = (range(source), range(target));
    (source.0.max(target.0), source.1.min(target.1))
}

pub fn all_in_range(source: Scalar, input: &[u8], target: Scalar) -> bool {
    let (low, high) = common_range(source, target);
    with_integer!(source, Source => all_within(input, Source::from_bound(low), Source::from_bound(high)))
}

impl NativeConversion {
    pub fn new(source: Scalar, target: Scalar, checked: bool) -> Self {
        Self { source, target, checked, between: Vec::new() }
    }

    /// Converts at most [`RUN`] values. After false, the output means nothing.
    pub fn convert(&mut self, input: &[u8], output: &mut [u8]) -> bool {
        let Self { source, target, checked, .. } = *self;
        if source == target {
            output.copy_from_slice(input);
            return true;
        }
        if source.is_integer() && target.is_integer() {
            return all_in_range(source, input, target)
                && with_integer!(source, Source => with_integer!(target, Target =>
                    map(input, output, |value: Source| (Target::from_i64(value.to_i64()), true))));
        }
        if let (Scalar::Float(from), Scalar::Float(to)) = (source, target)
            && !(lies_within(from, FloatFormat::DOUBLE) && lies_within(to, FloatFormat::DOUBLE))
        {
            return floats::between(from, input, to, output);
        }
        let is_short =
            |scalar| matches!(scalar, Scalar::Float(format) if lies_within(format, FloatFormat::SINGLE));
        let middle = if is_short(source) && is_short(target) { Scalar::FLOAT32 } else { Scalar::FLOAT64 };
        if source == middle {
            round(middle, input, target, output, checked)
        } else if target == middle {
            widen(source, input, middle, output)
        } else {
            self.between.resize(input.len() / source.storage_bytes() * middle.storage_bytes(), 0);
            widen(source, input, middle, &mut self.between)
                && round(middle, &self.between, target, output, checked)
        }
    }
}

/// The factor from a type's values to its raw values, if scaling by it is exact.
fn scale(scalar: Scalar) -> Option<f64> {
    (scalar.fraction().abs() < 512).then(|| 2f64.powi(scalar.fraction()))
}

fn widen(source: Scalar, input: &[u8], middle: Scalar, output: &mut [u8]) -> bool {
    match source {
        Scalar::Float(format) if middle == Scalar::FLOAT32 => floats::to_single(format, input, output),
        Scalar::FLOAT32 => map(input, output, |value: f32| (f64::from(value), true)),
        Scalar::Float(format) => {
            lies_within(format, FloatFormat::DOUBLE) && floats::to_double(format, input, output)
        }
        _ => scale(source).map(f64::recip).is_some_and(|unit| {
            with_integer!(source, Source => map(input, output, move |value: Source| {
                let raw = value.to_f64();
                (raw * unit, Source::BYTES < 8 || raw.abs() < (1u64 << 53) as f64)
            }))
        }),
    }
}

fn round(middle: Scalar, input: &[u8], target: Scalar, output: &mut [u8], checked: bool) -> bool {
    match target {
        Scalar::Float(format) if middle == Scalar::FLOAT32 => floats::from_single(format, input, output),
        Scalar::FLOAT32 => map(input, output, |value: f64| (value as f32, true)),
        Scalar::Float(format) => {
            lies_within(format, FloatFormat::DOUBLE) && floats::from_double(format, input, output)
        }
        Scalar::Fixed(format) if (format.rounding, format.overflow, checked) != (Rounding::Floor, Overflow::Wrap, true) => {
            round_by_modes(format, input, output, checked)
        }
        _ => scale(target).is_some_and(|scale| {
            let (low, high) = common_range(target, Scalar::signed(52));
            let (low, high, whole_only) = (low as f64, high as f64, target.is_integer());
            if !whole_only && scale >= 1.0 {
                // Scaling up cannot underflow, which leaves the usual fixed point with one test.
                return with_integer!(target, Target => map(input, output, move |value: f64| {
                    let floor = (value * scale).floor();
                    (Target::from_i64(to_integer(floor)), (floor >= low) & (floor <= high))
                }));
            }
            with_integer!(target, Target => map(input, output, move |value: f64| {
                let scaled = value * scale;
                let floor = scaled.floor();
                let underflowed = (scaled == 0.0) & (value != 0.0);
                let fits = (floor >= low) & (floor <= high) & !underflowed & (!whole_only | (floor == scaled));
                (Target::from_i64(to_integer(floor)), fits)
            }))
        }),
    }
}

#[inline(always)]
fn to_integer(whole: f64) -> i64 {
    (whole + ANCHOR).to_bits().wrapping_sub(ANCHOR.to_bits()) as i64
}

fn round_by_modes(format: FixedFormat, input: &[u8], output: &mut [u8], checked: bool) -> bool {
    let FixedFormat { rounding, overflow, signed, .. } = format;
    let target = Scalar::Fixed(format);
    let Some(scale) = scale(target) else { return false };
    let (low, high) = common_range(target, target);
    let low = if overflow == Overflow::SaturateSymmetric && signed { -high } else { low };
    let (low, high, unused) = (low as f64, high as f64, 64u32.saturating_sub(format.width));
    let grows = (rounding.favours_magnitude(false), rounding.favours_magnitude(true));
    let refuses_overflow = checked && overflow == Overflow::Wrap || overflow == Overflow::WrapSignMagnitude;
    let (nearest, even) = (rounding.is_nearest(), rounding == Rounding::NearestEven);
    with_integer!(target, Target => map(input, output, move |value: f64| {
        let size = value.abs() * scale;
        let (floor, grows) = (size.floor(), if value < 0.0 { grows.1 } else { grows.0 });
        let rest = size - floor;
        let breaks_tie = grows | even & (to_integer(floor) & 1 == 1);
        let up = if nearest { (rest > 0.5) | (rest == 0.5) & breaks_tie } else { (rest > 0.0) & grows };
        let whole = if up { floor + 1.0 } else { floor }.copysign(value);
        let (below, above) = (whole < low, whole > high);
        let confined = match overflow {
            Overflow::Wrap | Overflow::WrapSignMagnitude => whole,
            Overflow::Zero => if below | above { 0.0 } else { whole },
            _ => if below { low } else if above { high } else { whole },
        };
        let topmost = to_integer(confined) << unused;
        let raw = if signed { topmost >> unused } else { (topmost as u64 >> unused) as i64 };
        let refused = refuses_overflow & (below | above);
        let underflowed = (size == 0.0) & (value != 0.0);
        (Target::from_i64(raw), (confined.abs() < (1u64 << 51) as f64) & !refused & !underflowed)
    }))
}
