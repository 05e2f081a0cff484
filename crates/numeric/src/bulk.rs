//! Conversion of whole arrays between the host's element types and a program's.
//!
//! Unlike a cast inside a kernel, this never loses a value: one that the target cannot hold is
//! reported. Rounding to a float or fixed-point target is not a loss.

use multiversion::multiversion;
use num_bigint::BigInt;

use crate::{Exact, Overflow, Rounding, Scalar};

/// The raw value of `value` in `target`, unless that would change more than its last place.
pub fn admit(target: Scalar, value: &Exact) -> Option<BigInt> {
    let raw = target.encode(value);
    let fits = match target {
        Scalar::Float(_) => {
            matches!(value, Exact::NotANumber) <= matches!(target.decode(&raw), Exact::NotANumber)
        }
        Scalar::Fixed(format) => match value {
            Exact::NotANumber => false,
            _ if format.overflow != Overflow::Wrap => true,
            Exact::Infinite { .. } => false,
            Exact::Finite { .. } => value.round_at(-i64::from(format.fraction), format.rounding) == raw,
        },
        _ => target.decode(&raw).compare(value).is_some_and(|order| order.is_eq()),
    };
    fits.then_some(raw)
}

/// Whether `target` holds every value of `source` exactly.
pub fn holds_every_value(target: Scalar, source: Scalar) -> bool {
    match (target, source) {
        (Scalar::Float(target), Scalar::Float(source)) => target.contains(source),
        (_, Scalar::Float(_)) => false,
        (Scalar::Float(format), _) => {
            let magnitude = source.width() - u32::from(source.is_signed());
            let fraction = i64::from(source.fraction());
            magnitude <= format.precision()
                && -fraction >= format.least_exponent()
                && i64::from(source.width()) - fraction < format.exponent_limit()
        }
        _ => {
            target.fraction() >= source.fraction()
                && [source.min_raw(), source.max_raw()]
                    .iter()
                    .all(|bound| target.holds_raw(&(bound << (target.fraction() - source.fraction()) as u32)))
        }
    }
}

/// Converts slots of `source` to slots of `target`. The error is the position of the first value
/// that `target` cannot hold.
pub fn convert(source: Scalar, input: &[u8], target: Scalar, output: &mut [u8]) -> Result<(), usize> {
    if convert_natively(source, input, target, output) {
        return Ok(());
    }
    let slots = output.chunks_exact_mut(target.storage_bytes());
    for (position, (raw, slot)) in source.unpack(input).zip(slots).enumerate() {
        target.write(&admit(target, &source.decode(&raw)).ok_or(position)?, slot);
    }
    Ok(())
}

/// Checks that integer slots, which `target` shares with `source`, are all in its range.
pub fn check_range(source: Scalar, input: &[u8], target: Scalar) -> Result<(), usize> {
    let (low, high) = common_range(source, target);
    if with_integer!(source, Source => all_within::<Source>(input, low, high)) == Some(true) {
        return Ok(());
    }
    source.unpack(input).position(|raw| !target.holds_raw(&raw)).map_or(Ok(()), Err)
}

/// A machine number that slots can be read as.
trait Lane: Copy + PartialOrd + 'static {
    const BYTES: usize;
    fn read(slot: &[u8]) -> Self;
    fn write(self, slot: &mut [u8]);
    fn from_bound(bound: i128) -> Self;
    fn from_i64(value: i64) -> Self;
    fn to_i64(self) -> i64;
    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
}

macro_rules! lanes {
    ($($lane:ty),*) => {$(
        impl Lane for $lane {
            const BYTES: usize = size_of::<$lane>();
            #[inline(always)]
            fn read(slot: &[u8]) -> Self { Self::from_le_bytes(slot.try_into().expect("one slot")) }
            #[inline(always)]
            fn write(self, slot: &mut [u8]) { slot.copy_from_slice(&self.to_le_bytes()) }
            fn from_bound(bound: i128) -> Self { bound as Self }
            #[inline(always)]
            fn from_i64(value: i64) -> Self { value as Self }
            #[inline(always)]
            fn to_i64(self) -> i64 { self as i64 }
            #[inline(always)]
            fn from_f64(value: f64) -> Self { value as Self }
            #[inline(always)]
            fn to_f64(self) -> f64 { self as f64 }
        }
    )*};
}
lanes!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);

/// Runs `$body` with `$lane` naming the machine integer of `$scalar`'s slots, if there is one.
macro_rules! with_integer {
    ($scalar:expr, $lane:ident => $body:expr) => {
        with_integer!(@ $scalar, $lane, $body,
            (1, true, i8), (2, true, i16), (4, true, i32), (8, true, i64),
            (1, false, u8), (2, false, u16), (4, false, u32), (8, false, u64))
    };
    (@ $scalar:expr, $lane:ident, $body:expr, $(($bytes:literal, $signed:literal, $machine:ty)),*) => {
        match ($scalar.storage_bytes(), $scalar.is_signed()) {
            $(($bytes, $signed) => { type $lane = $machine; Some($body) })*
            _ => None,
        }
    };
}
use with_integer;

macro_rules! with_float {
    ($scalar:expr, $lane:ident => $body:expr) => {
        match $scalar {
            Scalar::FLOAT32 => {
                type $lane = f32;
                Some($body)
            }
            Scalar::FLOAT64 => {
                type $lane = f64;
                Some($body)
            }
            _ => None,
        }
    };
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

/// The common cases at vector speed. False sends the job down the exact path, which also finds
/// the value at fault.
fn convert_natively(source: Scalar, input: &[u8], target: Scalar, output: &mut [u8]) -> bool {
    // Float64 holds these raw values, and scales them by these powers of two, exactly.
    let through_float64 = |scalar: Scalar| scalar.width() <= 51 && scalar.fraction().abs() < 512;
    let done = match (source, target) {
        (Scalar::Float(_), Scalar::Float(_)) => with_float!(source, Source => with_float!(target, Target =>
            map(input, output, |value: Source| (Target::from_f64(value.to_f64()), true)))),
        (Scalar::Float(_), _) if through_float64(target) => {
            let whole_only = target.is_integer();
            if matches!(target, Scalar::Fixed(format) if (format.rounding, format.overflow) != (Rounding::Floor, Overflow::Wrap))
            {
                return false;
            }
            let scale = 2f64.powi(target.fraction());
            let (low, high) = common_range(target, target);
            let (low, high) = (low as f64, high as f64);
            with_float!(source, Source => with_integer!(target, Target => map(input, output, |value: Source| {
                let scaled = value.to_f64() * scale;
                let floor = scaled.floor();
                // Adding 1.5 * 2^52 leaves the integer in the low bits, with no saturating cast.
                let raw = ((floor + 6755399441055744.0).to_bits() as i64).wrapping_sub(0x4338_0000_0000_0000);
                let underflowed = (scaled == 0.0) & (value != 0.0);
                let fits = (floor >= low) & (floor <= high) & !underflowed & (!whole_only | (floor == scaled));
                (Target::from_i64(raw), fits)
            })))
        }
        (_, Scalar::Float(_))
            if through_float64(source) || target == Scalar::FLOAT64 && source.is_integer() =>
        {
            let scale = 2f64.powi(-source.fraction());
            with_integer!(source, Source => with_float!(target, Target =>
                map(input, output, |value: Source| (Target::from_f64(value.to_f64() * scale), true))))
        }
        _ if source.is_integer() && target.is_integer() => {
            let (low, high) = common_range(source, target);
            with_integer!(source, Source => with_integer!(target, Target => {
                let (low, high) = (Source::from_bound(low), Source::from_bound(high));
                map(input, output, |value: Source| (Target::from_i64(value.to_i64()), (value >= low) & (value <= high)))
            }))
        }
        _ => None,
    };
    done.flatten() == Some(true)
}

#[multiversion(targets("x86_64+avx2"))]
fn map<Source: Lane, Target: Lane, Convert: Fn(Source) -> (Target, bool)>(
    input: &[u8],
    output: &mut [u8],
    convert: Convert,
) -> bool {
    let mut all_fit = true;
    for (from, to) in input.chunks_exact(Source::BYTES).zip(output.chunks_exact_mut(Target::BYTES)) {
        let (value, fits) = convert(Source::read(from));
        value.write(to);
        all_fit &= fits;
    }
    all_fit
}

#[multiversion(targets("x86_64+avx2"))]
fn all_within<Source: Lane>(input: &[u8], low: i128, high: i128) -> bool {
    let (low, high) = (Source::from_bound(low), Source::from_bound(high));
    input
        .chunks_exact(Source::BYTES)
        .map(Source::read)
        .fold(true, |all, value| all & (value >= low) & (value <= high))
}
