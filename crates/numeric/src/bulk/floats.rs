//! Narrow floats to and from float32 and float64, without branches.

use super::lanes::{Lane, map, with_integer};
use crate::{FloatFormat, Rounding, Scalar, Specials};

/// Whether `format` is `wide` with fewer bits and no more range, which the functions here need.
pub fn lies_within(format: FloatFormat, wide: FloatFormat) -> bool {
    format.mantissa_bits <= wide.mantissa_bits
        && format.exponent_bits <= wide.exponent_bits
        && format.bias <= wide.bias
        && format.exponent_limit() <= wide.exponent_limit()
}

/// Whether `format` is `wide` with its last bits cut off, as bfloat16 is float32.
fn is_cut_from(format: FloatFormat, wide: FloatFormat) -> bool {
    format == FloatFormat { mantissa_bits: format.mantissa_bits, ..wide } && format != wide
}

macro_rules! conversions {
    ($widen:ident, $narrow:ident, $wide:expr, $float:ty, $word:ty) => {
        pub fn $widen(format: FloatFormat, input: &[u8], output: &mut [u8]) -> bool {
            const WIDE: FloatFormat = $wide;
            let (spare, unused) = (WIDE.precision() - format.precision(), WIDE.width() - format.width());
            if is_cut_from(format, WIDE) {
                return with_integer!(unsigned Scalar::Float(format), Slot =>
                    map(input, output, move |slot: Slot| ((slot as $word) << spare, true)));
            }
            let (sign, largest) = (format.sign_bit() as $word, format.max_finite_bits() as $word);
            let hidden: $word = 1 << WIDE.mantissa_bits;
            let rebias = (WIDE.bias - format.bias) as $word << WIDE.mantissa_bits;
            let infinite = if format.specials == Specials::Ieee { largest + 1 } else { sign };
            let lone_nan = format.specials == Specials::NanAtMinusZero;
            let subnormal_mask = if format.flush_subnormals { 0 } else { !0 };
            with_integer!(unsigned Scalar::Float(format), Slot => map(input, output, move |slot: Slot| {
                let bits = slot as $word;
                let body = bits & (sign - 1);
                let shifted = body << spare;
                let least = rebias + hidden;
                let subnormal = <$float>::from_bits(shifted.wrapping_add(least)) - <$float>::from_bits(least);
                let mut wide = shifted.wrapping_add(rebias);
                wide = if shifted < hidden { subnormal.to_bits() & subnormal_mask } else { wide };
                wide = if (body > largest) | lone_nan & (bits == sign) { WIDE.nan_bits() as $word } else { wide };
                wide = if body == infinite { <$float>::INFINITY.to_bits() } else { wide };
                (wide | (bits & sign) << unused, true)
            }))
        }

        /// False if a NaN met a format that has none.
        pub fn $narrow(format: FloatFormat, input: &[u8], output: &mut [u8]) -> bool {
            const WIDE: FloatFormat = $wide;
            const STORED: $word = WIDE.mantissa_bits as $word;
            const INFINITY: $word = <$float>::INFINITY.to_bits();
            let (spare, nan) = (STORED - <$word>::from(format.mantissa_bits), format.nan_bits() as $word);
            if is_cut_from(format, WIDE) {
                return with_integer!(unsigned Scalar::Float(format), Slot => map(input, output, move |value: $float| {
                    let bits = value.to_bits();
                    let rounded = bits.wrapping_add((1 << (spare - 1)) - 1 + (bits >> spare & 1)) >> spare;
                    (if value.is_nan() { nan } else { rounded } as Slot, true)
                }));
            }
            let (sign, largest) = (format.sign_bit() as $word, format.max_finite_bits() as $word);
            let least_normal = (WIDE.bias - format.bias + 1) as $word;
            let least_kept = if format.flush_subnormals { 1 << format.mantissa_bits } else { 0 };
            let zero_sign = if format.specials == Specials::NanAtMinusZero { 0 } else { sign };
            let by_sign = |choose: &dyn Fn(bool) -> u128| (choose(false) as $word, choose(true) as $word);
            let overflow = by_sign(&|negative| format.beyond_range(negative, false));
            let infinity = by_sign(&|negative| format.beyond_range(negative, true));
            let grows = by_sign(&|negative| format.rounding.favours_magnitude(negative).into());
            let (nearest, even) = (format.rounding.is_nearest(), <$word>::from(format.rounding == Rounding::NearestEven));
            let (stored, has_nan) = (format.mantissa_bits, format.specials != Specials::None);
            with_integer!(unsigned Scalar::Float(format), Slot => map(input, output, move |bits: $word| {
                let wide = bits & (<$word>::MAX >> 1);
                let pick = |(positive, negative): ($word, $word)| if wide == bits { positive } else { negative };
                let field = (wide >> STORED).max(1);
                let significand = wide - ((field - 1) << STORED);
                let floor = field.min(least_normal);
                let dropped = (spare + least_normal - floor).min(STORED + 2);
                let mask = ((1 as $word) << dropped) - 1;
                let increment = match nearest {
                    true => (mask + (pick(grows) | significand >> dropped & even)) >> 1,
                    false => mask & pick(grows).wrapping_neg(),
                };
                let body = ((field - floor) << stored) + ((significand + increment) >> dropped);
                let mut narrow = if body < least_kept { 0 } else { body };
                narrow |= pick((0, if narrow == 0 { zero_sign } else { sign }));
                narrow = if body > largest { pick(overflow) } else { narrow };
                narrow = if wide == INFINITY { pick(infinity) } else { narrow };
                (Slot::from_i64(if wide > INFINITY { nan } else { narrow } as i64), has_nan | (wide <= INFINITY))
            }))
        }
    };
}

conversions!(to_single, from_single, FloatFormat::SINGLE, f32, u32);
conversions!(to_double, from_double, FloatFormat::DOUBLE, f64, u64);

/// Any format to any other, one value at a time. False if a value is not finite.
pub fn between(source: FloatFormat, input: &[u8], target: FloatFormat, output: &mut [u8]) -> bool {
    let [from, to] = [source, target].map(|format| Scalar::Float(format).storage_bytes());
    input.chunks_exact(from).zip(output.chunks_exact_mut(to)).all(|(slot, result)| {
        let mut bytes = [0; 16];
        bytes[..from].copy_from_slice(slot);
        let converted = convert_finite(source, u128::from_le_bytes(bytes), target);
        converted.map(|bits| result.copy_from_slice(&bits.to_le_bytes()[..to])).is_some()
    })
}

fn convert_finite(source: FloatFormat, bits: u128, target: FloatFormat) -> Option<u128> {
    let (negative, significand, exponent) = source.finite_parts(bits)?;
    // With the leading bit at this place, rounding drops some bits and never all 128.
    const TOP: u32 = 120;
    let raised = significand.leading_zeros() - (127 - TOP);
    let (significand, exponent) = (significand << raised, exponent - i64::from(raised));
    let unit = (exponent + i64::from(TOP + 1 - target.precision())).max(target.least_exponent());
    let dropped = (unit - exponent).min(i64::from(TOP) + 2);
    let (mask, grows) = ((1u128 << dropped) - 1, u128::from(target.rounding.favours_magnitude(negative)));
    let increment = match target.rounding {
        Rounding::NearestEven => (mask >> 1) + (significand >> dropped & 1),
        nearest if nearest.is_nearest() => (mask >> 1) + grows,
        _ => mask * grows,
    };
    let field = (unit - target.least_exponent()).min((1 << target.exponent_bits) - 1) as u128;
    let body = (field << target.mantissa_bits) + ((significand + increment) >> dropped);
    Some(target.finite_bits(negative, if significand == 0 { 0 } else { body }))
}
