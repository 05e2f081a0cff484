//! How many trips loops have. Where bounds follow other counters, a sample of those gives the mean.

use alluvion_ir::analysis::{Bounds, Context, defined_values};
use alluvion_ir::{Affine, Value};
use alluvion_transform::loops::{Analysis, limits};
use rustc_hash::FxHashMap;

use super::AxisSet;

/// The trips that are taken for a loop whose bound is an argument, and for one that data ends.
const OPEN_TRIPS: i64 = 1024;
const DATA_TRIPS: i64 = 16;
const SAMPLES: i64 = 12;
/// Only so many loops of a nest are sampled at more than their middle.
const MAX_SAMPLED: usize = 3;

#[derive(Clone)]
pub struct Axis {
    pub counter: Value,
    /// The most trips of a run, and their mean.
    pub extent: usize,
    pub mean: f64,
    /// Whether an argument decides those.
    pub is_guessed: bool,
    /// How many of its two ends are not constant.
    pub loose_ends: usize,
    /// Whether its upper end is constant, so that every run cuts its last tile alike.
    pub has_fixed_end: bool,
    /// The axes that its bounds follow.
    pub follows: AxisSet,
    /// Whether they follow something outside the band.
    pub follows_outside: bool,
}

/// The band's axes, which are the last loops of the context, and the trips of the loops around them. `None` if data
/// decides the length of an axis from run to run, for then no tile is known to pay.
pub fn axes(context: &Context, counters: &[Value], analysis: &Analysis) -> Option<(Vec<Axis>, f64)> {
    let (totals, outside) = (trips(context), context.loops.len() - counters.len());
    let (mut axes, computed) = (Vec::new(), defined_values(&analysis.body));
    let is_data =
        |value| computed.contains(&value) && context.loops.iter().all(|bounds| bounds.counter != Some(value));
    for (level, bounds) in context.loops.iter().enumerate().skip(outside) {
        let uses = |test: &dyn Fn(Value) -> bool| {
            bounds.lower.iter().chain(&bounds.upper).any(|bound| bound.uses_any(test))
        };
        if uses(&|value| is_data(value)) {
            return None;
        }
        let counter = counters[level - outside];
        let follows =
            (0..).zip(counters).map(|(axis, own)| AxisSet::from(uses(&|value| value == *own)) << axis).sum();
        let is_loose = |ends: &[Affine]| usize::from(ends.iter().any(|end| end.as_constant().is_none()));
        let (range, mean) =
            (limits(&counter.into(), &analysis.ranges), totals[level + 1] / totals[level].max(1e-9));
        let extent = range.map_or(OPEN_TRIPS, |(low, high)| (high - low) / bounds.step + 1);
        axes.push(Axis {
            counter,
            extent: extent.clamp(1, 1 << 40) as usize,
            mean,
            is_guessed: uses(&|value| !computed.contains(&value)),
            loose_ends: is_loose(&bounds.lower) + is_loose(&bounds.upper),
            has_fixed_end: is_loose(&bounds.upper) == 0,
            follows,
            follows_outside: uses(&|value| !counters.contains(&value)),
        });
    }
    (totals[context.loops.len()] > 0.0).then_some((axes, totals[outside]))
}

impl Axis {
    /// A loop of unknown length cannot run past an array that it moves along.
    pub fn keep_within(&mut self, trips: usize) {
        if self.loose_ends > 0 {
            (self.extent, self.mean) = (self.extent.min(trips), self.mean.min(trips as f64));
        }
    }
}

/// For each depth from 0, how often it is reached.
pub fn trips(context: &Context) -> Vec<f64> {
    let mut totals = vec![0.0; context.loops.len() + 1];
    sample(&context.loops, 1.0, MAX_SAMPLED, &mut FxHashMap::default(), &mut totals);
    totals
}

fn sample(loops: &[Bounds], weight: f64, room: usize, known: &mut FxHashMap<Value, i64>, totals: &mut [f64]) {
    totals[0] += weight;
    let Some((own, inner)) = loops.split_first() else { return };
    let value_of = |bound: &Affine| {
        (!bound.uses_any(|value| !known.contains_key(&value)))
            .then(|| bound.evaluate(&mut |value| known[&value]))
    };
    let start = own.lower.iter().filter_map(value_of).max().unwrap_or(0);
    let guess = if known.is_empty() && own.counter.is_some() { OPEN_TRIPS } else { DATA_TRIPS };
    let end = own.upper.iter().filter_map(value_of).min().unwrap_or(start.saturating_add(guess));
    let count = (end.saturating_sub(start).max(0) as u64).div_ceil(own.step as u64) as i64;
    let mut inner_bounds = inner.iter().flat_map(|bounds| bounds.lower.iter().chain(&bounds.upper));
    let is_followed =
        room > 0 && own.counter.is_some_and(|counter| inner_bounds.any(|bound| bound.uses(counter)));
    let samples = count.min(if is_followed { SAMPLES } else { 1 });
    for number in 0..samples {
        let trip = ((number as f64 + 0.5) * count as f64 / samples as f64) as i64;
        known.extend(
            own.counter.map(|counter| (counter, start.saturating_add(trip.saturating_mul(own.step)))),
        );
        sample(
            inner,
            weight * count as f64 / samples as f64,
            room - usize::from(is_followed),
            known,
            &mut totals[1..],
        );
    }
}
