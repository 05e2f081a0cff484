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
/// The bits, apart from the sign, that a hardware multiplier and a float32 take.
const MULTIPLIER_BITS: i32 = 17;
const SINGLE_BITS: i32 = 24;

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

/// One step of Horner's rule: `coefficient + factor * (the sum of the higher steps)`.
struct Step<'d> {
    /// The offset, which may have lost low bits.
    factor: Number<'d>,
    /// The bits after the point of the coefficient and the product.
    fraction: i32,
}

/// Shares an error out among the steps.
struct Budget<'d> {
    offset: Number<'d>,
    /// For each power, the most that the steps from there up can sum to. It ends with a zero.
    sums: Vec<f64>,
}

impl<'d> Budget<'d> {
    fn degree(&self) -> usize {
        self.sums.len() - 2
    }

    fn offset_in(&self, bits: i32) -> Number<'d> {
        self.offset.floor(self.offset.fraction - self.offset.bits() + bits)
    }

    /// How much an error in the step for this power shows in the result.
    fn weight(&self, power: usize) -> f64 {
        (0..power).map(|_| self.offset.reach()).product()
    }

    fn factor_error(&self, power: usize, factor: Number) -> f64 {
        let lost = two_to(-factor.fraction) - two_to(-self.offset.fraction);
        self.weight(power) * lost * self.sums[power + 1]
    }

    /// The coefficient and the product each round by up to half a unit.
    fn unit_error(&self, power: usize) -> f64 {
        self.weight(power) * if power == self.degree() { 0.5 } else { 1.0 }
    }

    /// The steps from the constant term's up, which together err by at most `error`.
    fn steps(&self, error: f64) -> Vec<Step<'d>> {
        let (mut spare, mut steps) = (error, Vec::new());
        for power in 0..=self.degree() {
            // The constant term's bits cost the most, so it has the largest share.
            let share = spare * if power == 0 { 0.7 } else { 1.0 / (self.degree() + 1 - power) as f64 };
            let mut cuts = [MULTIPLIER_BITS, SINGLE_BITS].into_iter().map(|bits| self.offset_in(bits));
            let factor =
                cuts.find(|cut| self.factor_error(power, *cut) <= share / 2.0).unwrap_or(self.offset);
            let fraction = -libm::ilogb((share - self.factor_error(power, factor)) / self.unit_error(power));
            steps.push(Step { factor, fraction });
            spare -= self.factor_error(power, factor) + self.unit_error(power) * two_to(-fraction);
        }
        steps
    }
}

fn evaluate<'d>(index: Number<'d>, pieces: &[Series], offset: Number<'d>, error: f64) -> Number<'d> {
    let (reach, (degree, series_error)) = (offset.reach(), least_degree(pieces, error));
    let rows: Vec<_> = pieces.iter().map(|terms| monomials(&terms[..=degree], reach)).collect();
    let greatest_sum = |power: usize| {
        let sum = |row: &Vec<f64>| row[power..].iter().rfold(0.0, |sum, term| sum * reach + term.abs());
        rows.iter().map(sum).fold(0.0, f64::max)
    };
    let budget = Budget { offset, sums: (0..=degree + 1).map(greatest_sum).collect() };
    let mut steps = Vec::new();
    for (power, Step { factor, fraction }) in budget.steps(error - series_error).into_iter().enumerate() {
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
