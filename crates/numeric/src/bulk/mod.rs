//! Conversion of whole arrays between the host's element types and a program's.
//!
//! Unlike a cast inside a kernel, [`convert`] never loses a value: one that the target cannot hold
//! is reported. Rounding to a float or fixed-point target is not a loss.

mod fields;
mod floats;
mod lanes;
mod native;
mod words;

use num_bigint::BigInt;

use crate::{Exact, Overflow, Scalar};
use native::{NativeConversion, RUN};
pub use words::Packing;

/// The raw value of `value` in `target`, unless that would change more than its last place.
pub fn admit(target: Scalar, value: &Exact) -> Option<BigInt> {
    let raw = target.encode(value);
    let fits = match target {
        Scalar::Float(_) => {
            matches!(value, Exact::NotANumber) <= matches!(target.decode(&raw), Exact::NotANumber)
        }
        Scalar::Fixed(format) => match value {
            Exact::NotANumber => false,
            _ if !matches!(format.overflow, Overflow::Wrap | Overflow::WrapSignMagnitude) => true,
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
                && -fraction >= format.least_kept_exponent()
                && i64::from(source.width()) - fraction < format.exponent_limit()
        }
        _ => {
            let comes_through = |bound: &BigInt| {
                target.convert(source, bound) == bound << (target.fraction() - source.fraction()) as u32
            };
            target.fraction() >= source.fraction()
                && [source.min_raw(), source.max_raw()].iter().all(comes_through)
        }
    }
}

/// Converts slots of `source` to slots of `target`. The error is the position of the first value
/// that `target` cannot hold.
pub fn convert(source: Scalar, input: &[u8], target: Scalar, output: &mut [u8]) -> Result<(), usize> {
    in_runs(NativeConversion::new(source, target, true), input, output, |raw| {
        admit(target, &source.decode(raw))
    })
}

/// Converts slots as a cast inside a kernel does, which may wrap or saturate.
pub fn cast(source: Scalar, input: &[u8], target: Scalar, output: &mut [u8]) {
    let cast = |raw: &BigInt| Some(target.convert(source, raw));
    in_runs(NativeConversion::new(source, target, false), input, output, cast)
        .expect("a cast always has a result");
}

/// Tries each run of values at vector speed, and takes it through exact arithmetic if that fails.
fn in_runs(
    mut plan: NativeConversion,
    input: &[u8],
    output: &mut [u8],
    exactly: impl Fn(&BigInt) -> Option<BigInt>,
) -> Result<(), usize> {
    let (source, target) = (plan.source, plan.target);
    let runs =
        input.chunks(RUN * source.storage_bytes()).zip(output.chunks_mut(RUN * target.storage_bytes()));
    for (run, (input, output)) in runs.enumerate() {
        if plan.convert(input, output) {
            continue;
        }
        let slots = output.chunks_exact_mut(target.storage_bytes());
        for (position, (raw, slot)) in source.unpack(input).zip(slots).enumerate() {
            target.write(&exactly(&raw).ok_or(run * RUN + position)?, slot);
        }
    }
    Ok(())
}

/// Checks that integer slots, which `target` shares with `source`, are all in its range.
pub fn check_range(source: Scalar, input: &[u8], target: Scalar) -> Result<(), usize> {
    if native::all_in_range(source, input, target) {
        return Ok(());
    }
    source.unpack(input).position(|raw| !target.holds_raw(&raw)).map_or(Ok(()), Err)
}
