//! Sine, cosine, tangent and their inverses.

use super::coefficients::{TABLES, TWO_OVER_PI};
use super::exponential::is_tiny;
use super::pair::{FORMAT, Pair, integer_anchor, power_of_two, signed_bits};
use crate::{Scalar, Term, Unary};

const WORD: Scalar = Scalar::unsigned(64);

/// `|x| = quadrant * pi/2 + angle`, up to whole turns, with `angle` within `pi/4` of zero.
struct Reduced<'f> {
    /// Only its two lowest bits count.
    quadrant: Term<'f>,
    angle: Pair<'f>,
}

/// `count` words of [`TWO_OVER_PI`] from bit `offset`, which is at most `reach`. A tree of selects
/// finds them, where a table would keep the caller's loop from running in vectors.
fn window(offset: Term, reach: u32, count: usize) -> Vec<Term> {
    let last_start = reach as usize / 64;
    let mut words: Vec<_> = TWO_OVER_PI.iter().map(|word| offset.like(*word)).collect();
    for step in (0..=last_start.ilog2()).rev().map(|level| 1usize << level) {
        let skips = (offset & (64 * step as u32)).ne(0);
        let word = |place: usize| match words.get(place + step) {
            Some(later) if place + step <= last_start + count => words[place].unless(skips, *later),
            _ => words[place],
        };
        words = (0..step + count).map(word).collect();
    }
    let shift = offset & 63;
    words.windows(2).map(|pair| pair[0] << shift | pair[1] >> 1 >> (shift ^ 63)).collect()
}

/// Consecutive runs of bits of a window, each as a float64. The window's first bit is worth two.
fn pieces<'f, const COUNT: usize>(words: &[Term<'f>], lengths: [u32; COUNT]) -> [Term<'f>; COUNT] {
    let mut end = 0;
    lengths.map(|length| {
        let (place, start) = (end as usize / 64, end % 64);
        end += length;
        let mut leading = words[place] << start;
        if start + length > 64 {
            leading = leading | words[place + 1] >> (64 - start);
        }
        let anchor =
            words[0].formula.build(|builder| builder.number(Scalar::FLOAT64, 2f64.powi(54 - end as i32)));
        (leading >> (64 - length) | anchor.bits()).bitcast(Scalar::FLOAT64) - anchor
    })
}

impl<'f> Reduced<'f> {
    /// Multiplies by just the bits of `2/pi` that matter at the size of `x`: earlier ones add whole
    /// turns, and later ones are too small. So it is as exact for a huge angle as for any other.
    fn of(x: Term<'f>) -> Self {
        let size = x.abs();
        let stored = u32::from(FORMAT.mantissa_bits);
        let field = size.bits() >> stored;
        // `size` is this integer times two to the power `offset - 62`. Below one half, neither is used.
        let integer = size.bits() - (field << stored) + ((field.like(FORMAT.bias) + stored) << stored);
        let integer = integer.bitcast(Scalar::FLOAT64);
        let offset = field.cast(WORD) + (62 - FORMAT.bias - stored as i32);
        let reach = FORMAT.bias as u32 + 62 - stored;
        let anchor = integer_anchor(integer);
        let quarter_turn = Pair::from(integer).like(TABLES.quarter_pi.map(|half| half * 2.0));
        let [first, second, third, fourth] = pieces(&window(offset, reach, 3), [48; 4]);
        let (head, head_error) = integer.product_and_error(first);
        let head = (head * 0.25).unary(Unary::RoundEven).fma(-4.0, head) + head_error;
        let (middle, middle_error) = integer.product_and_error(second);
        let anchored = head + middle + anchor;
        let tail = Pair::from(integer) * Pair::new(third, fourth) + middle_error;
        let fraction = (Pair::from(head - (anchored - anchor)) + middle + tail).normalized();
        let angle = (fraction * quarter_turn).normalized();
        let small = size.lt(0.75);
        // Zero times the size turns an infinity or a NaN into NaN.
        let angle = Pair { high: size.fma(0.0, angle.high), ..angle }.unless(small, size.into());
        Self { quadrant: anchored.bits().cast(field.scalar()).unless(small, 0), angle }
    }

    fn sine_and_cosine(&self) -> (Pair<'f>, Pair<'f>) {
        let square = self.angle * self.angle;
        let head = Pair::ordered_sum(square.high.like(1.0), square.high * -0.5);
        let low = square.low_or_zero().fma(square.high.fma(1.0 / 12.0, -0.5), head.low_or_zero());
        let tail = (square.high * square.high).fma(TABLES.cos.rest_at(square.high), low);
        (TABLES.sin.odd_at(self.angle), Pair::new(head.high, tail))
    }

    /// The sine, `quarters` quarter turns further on.
    fn sine(&self, quarters: i32) -> Term<'f> {
        let (sine, cosine) = self.sine_and_cosine();
        let quadrant = self.quadrant + quarters;
        let value = (quadrant & 1).ne(0).select(cosine.rounded(), sine.rounded());
        value.times_sign_of(quadrant << (quadrant.scalar().width() - 2))
    }
}

pub fn sin(x: Term) -> Term {
    Reduced::of(x).sine(0).times_sign_of(x)
}

pub fn cos(x: Term) -> Term {
    Reduced::of(x).sine(1)
}

pub fn tan(x: Term) -> Term {
    let reduced = Reduced::of(x);
    let (sine, cosine) = reduced.sine_and_cosine();
    let (odd, cosine) = ((reduced.quadrant & 1).ne(0), cosine.normalized());
    (sine.unless(odd, -cosine) / cosine.unless(odd, sine)).rounded().times_sign_of(x).unless(is_tiny(x), x)
}

/// The angle of a point above the axis, from its distances to the axes, which are of moderate size
/// and not both zero. `left` says that the angle is obtuse.
fn angle<'f>(rise: Pair<'f>, run: Pair<'f>, left: Option<Term<'f>>) -> Term<'f> {
    let steep = rise.high.gt(run.high);
    let (lesser, greater) = (rise.unless(steep, run), run.unless(steep, rise));
    // Past `pi/8`, measure from the diagonal.
    let diagonal = lesser.high.gt(greater.high * (std::f64::consts::SQRT_2 - 1.0));
    let numerator = lesser.unless(diagonal, (lesser + -greater).normalized());
    let ratio = numerator / greater.unless(diagonal, greater.plus_smaller(lesser));
    let mut rest = TABLES.atan.odd_at(ratio);
    let mut eighths = diagonal.select(rise.high.like(1.0), 0.0);
    for (mirrored, about) in [(Some(steep), 2.0), (left, 4.0)] {
        if let Some(mirrored) = mirrored {
            eighths = eighths.unless(mirrored, eighths.like(about) - eighths);
            rest = rest.unless(mirrored, -rest);
        }
    }
    (rest.like(TABLES.quarter_pi) * eighths).plus_smaller(rest).rounded()
}

pub fn atan2<'f>(y: Term<'f>, x: Term<'f>) -> Term<'f> {
    let (rise, run) = (y.abs(), x.abs());
    let greater = rise.max(run);
    // Brings the greater near four, where the errors of products are exact.
    let field = signed_bits(greater) >> u32::from(FORMAT.mantissa_bits);
    let scale = power_of_two((field.like(FORMAT.bias + 2) - field).min(FORMAT.bias));
    let [rise, run] = [rise, run].map(|side| {
        let limit = side.eq(f64::INFINITY).select(side.like(1.0), 0.0);
        (side * scale).unless(greater.eq(f64::INFINITY), limit)
    });
    let angle = angle(rise.into(), run.unless(greater.eq(0.0), 1.0).into(), Some(x.has_sign()));
    // A quotient that may underflow is its own arctangent.
    let flat = rise.lt(run * 2f64.powi(-(FORMAT.precision() as i32))) & !x.has_sign();
    angle.unless(flat, y.abs() / x).times_sign_of(y).unless(x.is_nan() | y.is_nan(), f64::NAN)
}

pub fn atan(x: Term) -> Term {
    let steepest = 2f64.powi(FORMAT.precision() as i32 + 8);
    angle(x.abs().min(steepest).into(), x.like(1.0).into(), None).times_sign_of(x)
}

/// The root of `1 - x^2`.
fn other_side(x: Term) -> Pair {
    Pair::from(x.like(1.0)).plus_smaller(Pair::from(x) * -x).normalized().square_root()
}

pub fn asin(x: Term) -> Term {
    angle(x.abs().into(), other_side(x), None).times_sign_of(x)
}

pub fn acos(x: Term) -> Term {
    angle(other_side(x), x.abs().into(), Some(x.has_sign()))
}
