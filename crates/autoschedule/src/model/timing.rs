//! The orders in which a band's tiles may run, and the cycles of each.

use indexmap::IndexSet;
use smallvec::SmallVec;

use super::Lanes;
use crate::survey::{AxisSet, Band, Dependence, MAX_AXES, members};

/// The cycles that a recurrence takes beyond its operators' stages, through a variable and through a memory.
const VARIABLE_LINK: f64 = 1.0;
const MEMORY_LINK: f64 = 2.0;
/// What a choice between a loaded value and another adds to a recurrence, at a fast clock.
const BRANCH_STAGES: f64 = 2.0;
/// A band with no more axes may have them in any order.
const MAX_PERMUTED: usize = 3;

/// The axes, outermost first.
pub type Order = SmallVec<[u8; MAX_AXES]>;

/// What a tile makes of the axes. It decides which orders are legal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// Those with several lanes, and those with several tiles.
    pub wide: AxisSet,
    pub long: AxisSet,
    /// Whether some lanes of some tiles lie outside the bounds.
    pub has_guards: bool,
}

impl Pattern {
    pub fn new(band: &Band, lanes: Lanes) -> Self {
        let mut pattern = Self { wide: 0, long: 0, has_guards: false };
        for (number, axis) in band.axes.iter().enumerate() {
            let count = lanes.of(number);
            pattern.wide |= AxisSet::from(count > 1) << number;
            pattern.long |= AxisSet::from(count < axis.extent || axis.loose_ends > 0) << number;
            pattern.has_guards |= count > 1 && (axis.loose_ends > 0 || axis.extent % count != 0);
        }
        pattern
    }
}

/// Those worth trying, the ones nearest to the written order first.
pub fn orders(band: &Band) -> Vec<Order> {
    let written = Order::from_iter(0..band.axes.len() as u8);
    let recurrences = band.dependences.iter().filter(|dependence| dependence.stages.is_some());
    let carriers = recurrences.fold(0, |all, dependence| all | dependence.forward);
    let mut orders = vec![written.clone()];
    if band.keeps_order || band.is_streamed || band.dependences.is_empty() {
        return orders;
    }
    // The axes that carry recurrences move out together, past more and more of the others.
    let (carrying, others): (Order, Order) =
        written.iter().copied().partition(|axis| carriers >> *axis & 1 == 1);
    for place in (0..=others.len()).rev() {
        orders.push([&others[..place], &carrying, &others[place..]].concat().into());
    }
    if written.len() <= MAX_PERMUTED {
        for turn in 0..written.len() {
            let mut turned = written.clone();
            turned.rotate_left(turn);
            orders.extend([turned.clone(), turned.into_iter().rev().collect()]);
        }
    }
    IndexSet::<Order>::from_iter(orders).into_iter().collect()
}

/// Whether the dependence still leads forward. Lanes keep their order, inside all the loops over tiles.
fn is_kept(dependence: &Dependence, order: &Order, pattern: Pattern) -> bool {
    for axis in order.iter().map(|axis| 1 << axis).filter(|axis| pattern.long & axis != 0) {
        if dependence.backward & axis != 0 {
            return false;
        } else if dependence.forward & axis != 0 && pattern.wide & axis == 0 {
            return true;
        }
    }
    true
}

/// `None` if the order is illegal. Otherwise, whether it changes the order of a float sum.
pub fn reorders_floats(band: &Band, order: &Order, pattern: Pattern) -> Option<bool> {
    // `tile_loops` passes through the written order on its way.
    let written = Order::from_iter(0..order.len() as u8);
    let broken = band
        .dependences
        .iter()
        .filter(|each| !is_kept(each, order, pattern) || !is_kept(each, &written, pattern));
    broken.into_iter().try_fold(false, |found, each| each.commutes.then_some(found || each.is_float))
}

/// The tiles along each axis, on average.
pub fn tiles(band: &Band, lanes: Lanes) -> [f64; MAX_AXES] {
    let mut tiles = [1.0; MAX_AXES];
    for (number, axis) in band.axes.iter().enumerate() {
        let spare = |axis: usize| (lanes.of(axis) - 1) as f64 / 2.0;
        tiles[number] = match axis.loose_ends {
            0 => axis.extent.div_ceil(lanes.of(number)) as f64,
            _ => {
                // A tile's bounds are those of its longest lane, and a tile that they cut runs all the same.
                let last = if axis.has_fixed_end {
                    axis.extent.next_multiple_of(lanes.of(number)) - axis.extent
                } else {
                    0
                };
                let waste = spare(number) + last as f64 + members(axis.follows).map(spare).sum::<f64>();
                ((axis.mean + waste) / lanes.of(number) as f64).max(axis.mean.min(1.0))
            }
        };
    }
    tiles
}

pub struct Timing {
    /// Of one run of the band.
    pub cycles: f64,
    pub interval: usize,
    /// Whether a slightly longer recurrence would lengthen the interval.
    pub is_tight: bool,
}

/// A band with its tile chosen.
pub struct Tiled<'band> {
    pub band: &'band Band,
    pub lanes: Lanes,
    pub pattern: Pattern,
    pub tiles: [f64; MAX_AXES],
    /// Whether lanes add their terms of a float sum as a tree.
    pub has_trees: bool,
    /// The stages that multiplexers add to each link of a recurrence.
    pub margin: f64,
}

impl Tiled<'_> {
    /// How many times over the running value passes through the recurrence's operators in one trip, and the stages
    /// that the lanes add to the trip.
    fn chain(&self, dependence: &Dependence, stages: f64) -> (f64, f64) {
        let lanes = self.lanes.along(dependence.forward | dependence.backward);
        match dependence.commutes {
            true if !dependence.is_float => (1.0, lanes.log2().ceil() / 2.0),
            true if self.has_trees => (1.0, lanes.log2().ceil() * stages),
            _ => (lanes, (lanes - 1.0) * stages.max(0.5)),
        }
    }

    /// Whether an axis has runs of different lengths, inside those before it in the order.
    fn varies(&self, axis: usize, outer: AxisSet) -> bool {
        let own = &self.band.axes[axis];
        let bounds_it = members(outer).any(|other| self.band.axes[other].follows >> axis & 1 == 1);
        own.follows_outside || own.follows & outer != 0 || bounds_it
    }

    /// The loops from some level inward are one pipeline. The hardware compiler chooses the best level, and so does
    /// this.
    pub fn time(&self, order: &Order, least_interval: usize) -> Timing {
        let loops: Order = order.iter().copied().filter(|axis| self.pattern.long >> axis & 1 == 1).collect();
        // For each level, the trips between two of its tiles that the scheduler can count on.
        let (mut strides, mut stride, mut is_regular) = ([1.0; MAX_AXES], 1.0, true);
        for (level, &axis) in loops.iter().enumerate().rev() {
            strides[level] = stride;
            is_regular &=
                !self.varies(axis.into(), loops[..level].iter().fold(0, |all, outer| all | 1 << outer));
            stride *= if is_regular { self.tiles[usize::from(axis)] } else { 1.0 };
        }
        // By the level that carries them, the interval that the recurrences need.
        let (mut needs, mut feared, mut depth) = ([0.0; MAX_AXES], [0.0; MAX_AXES], 0.0);
        for dependence in &self.band.dependences {
            let Some(stages) = dependence.stages else { continue };
            let (links, added) = self.chain(dependence, stages);
            depth = added.max(depth);
            let moves = dependence.forward | dependence.backward;
            let Some(level) = loops.iter().position(|axis| moves >> axis & 1 == 1) else { continue };
            let inner = loops
                .iter()
                .enumerate()
                .skip(level + 1)
                .filter(|(_, axis)| dependence.backward >> **axis & 1 == 1);
            let shortcut: f64 =
                inner.map(|(inner, axis)| strides[inner] * (self.tiles[usize::from(*axis)] - 1.0)).sum();
            let is_promoted = level + 1 == loops.len() && !self.pattern.has_guards;
            let link = if dependence.is_variable || is_promoted { VARIABLE_LINK } else { MEMORY_LINK };
            let steering = if stages == 0.0 {
                (links - 1.0) / 2.0 + link - VARIABLE_LINK
            } else {
                BRANCH_STAGES * f64::from(self.band.has_branches) + f64::from(self.pattern.has_guards) * links
            };
            let (around, distance) =
                (links * (stages + self.margin) + link + steering, (strides[level] - shortcut).max(1.0));
            needs[level] = (around / distance).max(needs[level]);
            feared[level] = ((around + 2.0 * links + 1.0) / distance).max(feared[level]);
        }
        depth += self.band.stages;
        let all: f64 = self.tiles.iter().product();
        let (mut best, mut interval, mut trips) =
            (Timing { cycles: f64::MAX, interval: 0, is_tight: false }, least_interval as f64, 1.0);
        for (level, &axis) in loops.iter().enumerate().rev() {
            (interval, trips) = (interval.max(needs[level].ceil()), trips * self.tiles[usize::from(axis)]);
            let cycles = all / trips * (depth.max(interval) + interval * (trips - 1.0).max(0.0) + 1.0);
            if cycles < best.cycles {
                best = Timing {
                    cycles,
                    interval: interval as usize,
                    is_tight: feared[level..].iter().any(|own| *own > interval),
                };
            }
        }
        best
    }
}
