//! Piecewise polynomials, fitted when a definition is built.
//!
//! Each piece is a truncated Chebyshev series. The degree is the least that meets the error asked for, and
//! what is left of that error decides how many bits each coefficient and each product keeps. The fit uses
//! only IEEE arithmetic and the `libm` crate, so it is the same on every machine.

use std::f64::consts::PI;

use super::{Number, Table, two_to};

/// The points at which a piece is sampled, and the terms of its series that are worked out.
const NODES: usize = 32;
const TERMS: usize = 16;
/// The share of the error that the truncation of the series may take.
const SERIES_SHARE: f64 = 0.55;
/// A table of this many entries is two lookup tables a bit, or two vector registers.
const MAX_PIECES: i128 = 32;
/// An argument with no more values than this is simply looked up.
const MAX_DIRECT_VALUES: i128 = 64;
/// The bits that the offset is cut to where that is enough: one hardware multiplier's, and a float32's.
const OFFSET_BITS: [i32; 2] = [17, 24];

type Series = [f64; TERMS];

/// The Chebyshev coefficients of a function on `[-1, 1]`.
fn series(function: impl Fn(f64) -> f64) -> Series {
    let mut terms = [0.0; TERMS];
    for node in 0..NODES {
        let x = libm::cos(PI * (node as f64 + 0.5) / NODES as f64);
        let (weight, mut current, mut next) = (function(x) * 2.0 / NODES as f64, 1.0, x);
        for term in &mut terms {
            *term += weight * current;
            (current, next) = (next, 2.0 * x * next - current);
        }
    }
    terms[0] /= 2.0;
    terms
}

/// The least degree that leaves room for rounding, and the most that any piece then errs by.
fn least_degree(pieces: &[Series], error: f64) -> (usize, f64) {
    let tail = |degree: usize| {
        let dropped = |terms: &Series| terms[degree + 1..].iter().map(|term| term.abs()).sum::<f64>();
        pieces.iter().map(dropped).fold(0.0, f64::max)
    };
    let degree = (0..TERMS - 1).find(|degree| tail(*degree) <= SERIES_SHARE * error);
    degree.map_or((TERMS - 1, 0.0), |degree| (degree, tail(degree)))
}

/// The coefficients of the powers of `x`, from those of the Chebyshev polynomials in `x / reach`.
fn monomials(terms: &[f64], reach: f64) -> Vec<f64> {
    let mut sum = vec![0.0; terms.len()];
    let (mut current, mut next) = (vec![1.0], vec![0.0, 1.0 / reach]);
    for term in terms {
        for (total, coefficient) in sum.iter_mut().zip(&current) {
            *total += term * coefficient;
        }
        let mut after: Vec<_> =
            [0.0].iter().chain(&next).map(|coefficient| 2.0 * coefficient / reach).collect();
        for (total, coefficient) in after.iter_mut().zip(&current) {
            *total -= coefficient;
        }
        (current, next) = (next, after);
    }
    sum
}

/// `function(index, offset)` within `error`, for each of `count` values of the index.
pub fn polynomials<'d>(
    index: Number<'d>,
    count: usize,
    offset: Number<'d>,
    error: f64,
    function: impl Fn(usize, f64) -> f64,
) -> Number<'d> {
    let pieces: Vec<_> = (0..count).map(|piece| series(|x| function(piece, x * offset.reach()))).collect();
    evaluate(index, &pieces, offset, error)
}

fn evaluate<'d>(index: Number<'d>, pieces: &[Series], offset: Number<'d>, error: f64) -> Number<'d> {
    let (reach, (degree, series_error)) = (offset.reach(), least_degree(pieces, error));
    let rows: Vec<_> = pieces.iter().map(|terms| monomials(&terms[..=degree], reach)).collect();
    // The most that Horner's rule can have summed when it has come down to a power.
    let partial_reach = |power: usize| {
        let sum = |row: &Vec<f64>| row[power..].iter().rfold(0.0, |sum, term| sum * reach + term.abs());
        rows.iter().map(sum).fold(0.0, f64::max)
    };
    let (mut spare, mut weight, mut steps) = (error - series_error, 1.0, Vec::new());
    for power in 0..=degree {
        // The constant term's bits cost the most, so it has the largest share.
        let share = spare * if power == 0 { 0.7 } else { 1.0 / (degree + 1 - power) as f64 } / weight;
        let cut_error = |cut: &Number| {
            if cut.fraction < offset.fraction {
                two_to(-cut.fraction) * partial_reach(power + 1)
            } else {
                0.0
            }
        };
        let mut cuts =
            OFFSET_BITS.into_iter().map(|bits| offset.floor(offset.fraction - offset.bits() + bits));
        let factor = cuts.find(|cut| cut_error(cut) <= share / 2.0).unwrap_or(offset);
        // The coefficient and the product each round by up to half a unit.
        let roundings = if power == degree { 0.5 } else { 1.0 };
        let fraction = -libm::ilogb((share - cut_error(&factor)) / roundings);
        spare -= weight * (roundings * two_to(-fraction) + cut_error(&factor));
        weight *= reach;
        let entries = rows.iter().map(|row| (row[power] * two_to(fraction)).round() as i128);
        steps.push((factor, Table::new(index, entries.collect(), fraction)));
    }
    let (_, highest) = steps.pop().expect("there is a constant term");
    let sum = steps.iter().rfold(highest.entry(), |sum, (factor, table)| factor.times_plus_entry(sum, table));
    let ends = |terms: &Series| {
        let swing = terms[1..].iter().map(|term| term.abs()).sum::<f64>() + error;
        (terms[0] - swing, terms[0] + swing)
    };
    let (least, greatest) = pieces
        .iter()
        .map(ends)
        .fold((f64::MAX, f64::MIN), |(least, greatest), (low, high)| (least.min(low), greatest.max(high)));
    sum.within(least, greatest)
}

/// The series of the pieces of `2^place` in the range of `x`, each at its number modulo a power of two.
fn pieces_of(x: Number, place: i32, function: &impl Fn(f64, f64) -> f64) -> Vec<Series> {
    let (first, last) = (x.low >> (x.fraction + place), x.high >> (x.fraction + place));
    let length = ((last - first + 1) as usize).next_power_of_two() as i128;
    let fit = |position: i128| {
        let centre = ((first + (position - first).rem_euclid(length)).min(last) as f64 + 0.5) * two_to(place);
        series(|x| function(centre, centre + x * two_to(place - 1)))
    };
    (0..length).map(fit).collect()
}

/// `function(centre, x)` within `error`, in pieces of `2^place`. It is told the centre of the piece, so it
/// may be a different function in each.
pub fn approximate_by_pieces<'d>(
    x: Number<'d>,
    place: i32,
    error: f64,
    function: impl Fn(f64, f64) -> f64,
) -> Number<'d> {
    let x = x.padded(1 - place);
    let offset = x.below(place) - x.path.constant(two_to(place - 1), x.fraction);
    evaluate(x.as_integer().floor(-place), &pieces_of(x, place, &function), offset, error)
}

/// `function(x)` within `error`, in the fewest pieces that give the least degree.
pub fn approximate<'d>(x: Number<'d>, error: f64, function: impl Fn(f64) -> f64) -> Number<'d> {
    if x.high - x.low < MAX_DIRECT_VALUES {
        let (length, fraction) =
            (((x.high - x.low + 1) as usize).next_power_of_two() as i128, -libm::ilogb(error) - 1);
        let entry = |position: i128| {
            let raw = (x.low + (position - x.low).rem_euclid(length)).min(x.high);
            (function(raw as f64 * two_to(-x.fraction)) * two_to(fraction)).round() as i128
        };
        return Table::new(x, (0..length).map(entry).collect(), fraction).entry();
    }
    let function = |_, x| function(x);
    let mut dropped = 1;
    while (x.high >> dropped) - (x.low >> dropped) >= MAX_PIECES {
        dropped += 1;
    }
    let finest = dropped - x.fraction;
    let degree = |place| least_degree(&pieces_of(x, place, &function), error).0;
    let place = if degree(finest + 1) == degree(finest) { finest + 1 } else { finest };
    approximate_by_pieces(x, place, error, function)
}
