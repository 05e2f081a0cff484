//! The shapes that one band may take.

use std::rc::Rc;

use alluvion_ir::interrupt::checkpoint;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::banks::Counts;
use super::timing::{Pattern, Tiled, Timing, orders, reorders_floats, tiles};
use super::{Banks, Lanes, Order, Shape};
use crate::amounts::{Amounts, FLIP_FLOPS, KINDS, LOOKUP_TABLES, MULTIPLIERS, is_unit};
use crate::survey::{Array, Axis, Band, members};

/// The most tiles that are timed for a band, and the most that are drawn from its arrays' banks at a time.
const MAX_TILES: usize = 20_000;
const MAX_CONFORMING: usize = 256;
/// The list keeps this many of the fastest shapes, and a few of the smallest at each speed.
const FASTEST_KEPT: usize = 96;
const KEPT_AT_EACH_SPEED: usize = 2;
const SPEED_STEP: f64 = 1.04;
/// Another order must be this much faster than one that is nearer to the written order.
const WORTH_REORDERING: f64 = 0.995;
/// Lanes take turns at up to this many units, at intervals of up to this, unless a tile keeps this share of them busy.
const MAX_SHARED: f64 = 128.0;
const MAX_TURNS: usize = 4;
const WELL_FILLED: f64 = 0.93;
const MAX_MARGIN: f64 = 2.0;
/// The lookup tables that steer one more operation's operands to a shared unit.
pub const STEERING_TABLES: f64 = 40.0;

/// How large a tile may be.
#[derive(Clone, Copy)]
pub struct Sizing<'search> {
    /// Infinite where there is no limit.
    pub limits: Amounts,
    /// What one of each kind of unit takes.
    pub units: &'search [Amounts],
    /// The most lanes, and the most for a band that takes nothing that is limited.
    pub most_lanes: f64,
    pub most_free_lanes: f64,
    pub reassociates: bool,
    /// Whether a slower design is of use for being smaller.
    pub saves_area: bool,
}

/// What a build has shown: some shapes take this many times the cycles that were predicted.
#[derive(Clone)]
struct Correction {
    is_plain: bool,
    /// `None` stands for any.
    order: Option<Order>,
    pattern: Option<Pattern>,
    factor: f64,
}

#[derive(Clone)]
pub struct Menu {
    orders: Vec<Order>,
    /// For each legal order, its position and whether it changes the order of a float sum.
    legal: FxHashMap<Pattern, Rc<[(usize, bool)]>>,
    banks: Vec<FxHashMap<Lanes, Rc<Banks>>>,
    corrections: Vec<Correction>,
    /// The stages that builds have shown each link of a recurrence to take beyond its operators'.
    margin: f64,
    /// By the lanes and the interval that is asked for.
    shapes: FxHashMap<(Lanes, usize), Option<Rc<Shape>>>,
    /// Those worth trying whatever the other bands do, the fastest first. It is empty until it is needed.
    list: Rc<[Rc<Shape>]>,
}

impl Menu {
    pub fn new(band: &Band) -> Self {
        let (legal, corrections, shapes, list) = Default::default();
        Self {
            orders: orders(band),
            legal,
            banks: vec![FxHashMap::default(); band.uses.len()],
            corrections,
            margin: 0.0,
            shapes,
            list,
        }
    }

    /// Makes the shapes that are like this one take `factor` times their cycles. A second fault of one order goes for
    /// all its tiles, and a second fault of one pattern for all its orders.
    pub fn correct(&mut self, band: &Band, shape: &Shape, factor: f64) {
        if shape.is_tight && !shape.is_plain() && factor.is_finite() && self.margin < MAX_MARGIN {
            self.margin += 1.0;
            return self.forget();
        }
        let (mut order, mut pattern) = (Some(shape.order.clone()), Some(Pattern::new(band, shape.lanes)));
        let mut earlier = self.corrections.iter().filter(|known| !known.is_plain && factor.is_finite());
        if shape.is_plain() || earlier.clone().any(|known| known.pattern == pattern) {
            order = None;
        } else if earlier.any(|known| known.order == order) {
            pattern = None;
        }
        self.corrections.push(Correction { is_plain: shape.is_plain(), order, pattern, factor });
        self.forget();
    }

    pub fn forget(&mut self) {
        (self.shapes, self.list) = Default::default();
    }

    pub fn shape(
        &mut self,
        band: &Band,
        arrays: &[Array],
        sizing: &Sizing,
        key: (Lanes, usize),
    ) -> Option<Rc<Shape>> {
        if let Some(known) = self.shapes.get(&key) {
            return known.clone();
        }
        let shape = self.predict(band, arrays, sizing, key).map(Rc::new);
        self.shapes.insert(key, shape.clone());
        shape
    }

    fn predict(
        &mut self,
        band: &Band,
        arrays: &[Array],
        sizing: &Sizing,
        (lanes, asked): (Lanes, usize),
    ) -> Option<Shape> {
        let (pattern, is_plain) = (Pattern::new(band, lanes), lanes == Lanes::SINGLE && asked == 1);
        let legal = self.legal.entry(pattern).or_insert_with(|| {
            let each = self
                .orders
                .iter()
                .enumerate()
                .filter_map(|(number, order)| Some((number, reorders_floats(band, order, pattern)?)));
            each.filter(|(_, reorders)| sizing.reassociates && !is_plain || !reorders).collect()
        });
        if legal.is_empty()
            || band.uses.iter().any(|used| used.aliases & pattern.wide != 0)
            || pattern.long == 0 && !is_plain
        {
            return None;
        }
        let needs = band.uses.iter().zip(&mut self.banks).map(|(used, known)| {
            let lanes = lanes.restricted(used.moves);
            known
                .entry(lanes)
                .or_insert_with(|| Rc::new(Banks::new(used, &arrays[used.array], lanes)))
                .clone()
        });
        let banks: SmallVec<[Rc<Banks>; 4]> = needs.collect();
        let least = banks.iter().map(|own| own.interval).fold(asked, usize::max);
        let float_sums = band.dependences.iter().filter(|each| each.commutes && each.is_float);
        let has_trees =
            sizing.reassociates && float_sums.clone().any(|each| each.forward & pattern.wide != 0);
        let tiled = Tiled {
            band,
            lanes,
            pattern,
            tiles: tiles(band, lanes),
            has_trees,
            margin: if is_plain { 0.0 } else { self.margin },
        };
        let mut best = None::<(f64, Timing, &Order, bool)>;
        for &(number, reorders) in legal.iter() {
            let (order, mut factor) = (&self.orders[number], 1.0);
            for known in self.corrections.iter().filter(|known| known.is_plain == is_plain) {
                if known.order.as_ref().is_none_or(|own| own == order)
                    && known.pattern.is_none_or(|own| own == pattern)
                {
                    factor *= known.factor;
                }
            }
            let timing = tiled.time(order, least);
            let cycles = if pattern.long == 0 { band.stages } else { timing.cycles } * factor * band.runs;
            if cycles < best.as_ref().map_or(f64::INFINITY, |(known, ..)| known * WORTH_REORDERING) {
                best = Some((cycles, timing, order, reorders));
            }
        }
        let (cycles, timing, order, reorders) = best?;
        let interval = timing.interval.max(1);
        let (units, logic, size) = area(&tiled, order, interval);
        Some(Shape {
            lanes,
            asked_interval: asked,
            interval,
            is_tight: timing.is_tight,
            order: order.clone(),
            reassociates: reorders || has_trees,
            cycles,
            trips: band.runs * tiled.tiles.iter().product::<f64>(),
            units,
            logic,
            size,
            banks,
        })
    }

    /// A short list of good shapes at every speed. The plain one is always on it.
    pub fn list(&mut self, band: &Band, arrays: &[Array], sizing: &Sizing) -> Rc<[Rc<Shape>]> {
        if !self.list.is_empty() {
            return self.list.clone();
        }
        let plain = self.shape(band, arrays, sizing, (Lanes::SINGLE, 1)).expect("the written order is legal");
        let single = demand(band, Lanes::SINGLE, sizing);
        let most = most_lanes(single, sizing);
        let share = |demand: Amounts| {
            (0..KINDS)
                .filter(|kind| is_unit(*kind))
                .map(|kind| demand.0[kind] / sizing.limits.0[kind].max(0.5))
                .fold(0.0, f64::max)
        };
        let keys_up_to = |longest: usize| {
            let with_interval = |lanes| (lanes, share(demand(band, lanes, sizing)).ceil().max(1.0) as usize);
            let keys = all_tiles(band, most * longest as f64).into_iter().map(with_interval);
            Vec::from_iter(keys.filter(|(lanes, interval)| *interval <= longest || *lanes == Lanes::SINGLE))
        };
        let points = band.axes.iter().map(|axis| axis.mean).product::<f64>();
        let filling = |(lanes, interval): &(Lanes, usize)| {
            let busy = points / (tiles(band, *lanes).iter().product::<f64>() * lanes.count());
            busy * share(demand(band, *lanes, sizing)) / *interval as f64
        };
        let mut keys = keys_up_to(1);
        // Where no tile fills a small budget, more lanes that take turns at the units may.
        if share(single) > 1.0 / MAX_SHARED && keys.iter().map(filling).all(|own| own < WELL_FILLED) {
            keys = keys_up_to(MAX_TURNS);
        }
        let copies =
            plain.units.iter().map(|(_, copies)| *copies as usize * plain.interval).max().unwrap_or(0);
        let is_wanted = |interval: &usize| {
            (sizing.saves_area || share(single) > 1.0)
                && (*interval == copies || copies.div_ceil(*interval) < copies.div_ceil(interval - 1))
        };
        keys.extend((2..=copies).filter(is_wanted).map(|interval| (Lanes::SINGLE, interval)));

        let mut shapes = Vec::from_iter(keys.into_iter().filter_map(|key| {
            checkpoint();
            let shape = self.shape(band, arrays, sizing, key)?;
            let taken = shape
                .units
                .iter()
                .fold(shape.logic, |all, (unit, copies)| all + sizing.units[*unit] * *copies);
            let banks = shape.banks.iter().map(|own| own.counts.iter().product::<usize>()).sum::<usize>();
            let fits =
                shape.lanes == Lanes::SINGLE || (0..KINDS).all(|kind| taken.0[kind] <= sizing.limits.0[kind]);
            fits.then(|| (taken.area() + STEERING_TABLES * banks as f64, shape))
        }));
        shapes
            .sort_by(|left, right| left.1.cycles.total_cmp(&right.1.cycles).then(left.0.total_cmp(&right.0)));
        let mut by_speed = IndexMap::<i64, Vec<usize>>::new();
        for (position, (_, shape)) in shapes.iter().enumerate() {
            by_speed.entry(shape.cycles.log(SPEED_STEP) as i64).or_default().push(position);
        }
        let (mut kept, mut smallest) = (Vec::from_iter(0..shapes.len().min(FASTEST_KEPT)), f64::MAX);
        for mut alike in by_speed.into_values() {
            alike.sort_by(|left, right| shapes[*left].0.total_cmp(&shapes[*right].0));
            // One that is slower than another and much larger is of no use.
            kept.extend(
                alike.iter().take(KEPT_AT_EACH_SPEED).filter(|own| shapes[**own].0 < 1.25 * smallest),
            );
            smallest = smallest.min(shapes[alike[0]].0);
        }
        kept.extend((0..shapes.len()).filter(|own| shapes[*own].1.lanes == Lanes::SINGLE));
        kept.sort_unstable();
        kept.dedup();
        let listed =
            kept.into_iter().map(|position| shapes[position].1.clone()).filter(|shape| !shape.is_plain());
        self.list = listed.chain([plain]).collect();
        self.list.clone()
    }

    /// The shapes whose lanes divide the banks that its arrays have for other bands.
    pub fn conforming(
        &mut self,
        band: &Band,
        arrays: &[Array],
        sizing: &Sizing,
        banks: &[Counts],
    ) -> Vec<Rc<Shape>> {
        let options = |(number, axis): (usize, &Axis)| {
            let mut found = vec![1];
            for (used, counts) in band.uses.iter().zip(banks) {
                for (subscript, count) in
                    used.families.iter().flat_map(|family| family.subscripts.iter().zip(counts))
                {
                    let stride = subscript.coefficients[number].unsigned_abs() as usize;
                    let divides = |lanes: &usize| count % (lanes * stride) == 0;
                    found.extend((2..=axis.extent.min(*count)).filter(|_| stride > 0).filter(divides));
                }
            }
            if found.len() == 1 {
                found.extend((2..=axis.extent.min(64)).filter(|lanes| axis.extent % lanes == 0));
            }
            found.sort_unstable();
            found.dedup();
            found
        };
        let mut options = Vec::from_iter(band.axes.iter().enumerate().map(options));
        while options.iter().map(|own| own.len() as f64).product::<f64>() > 4.0 * MAX_CONFORMING as f64 {
            let longest = options.iter_mut().max_by_key(|own| own.len()).expect("there are axes");
            longest.remove(1);
        }
        let most = most_lanes(demand(band, Lanes::SINGLE, sizing), sizing);
        let mut tiles = combinations(&options, most, usize::MAX).expect("there is no limit");
        tiles.sort_by(|left, right| right.count().total_cmp(&left.count()));
        tiles
            .into_iter()
            .filter_map(|lanes| self.shape(band, arrays, sizing, (lanes, 1)))
            .take(MAX_CONFORMING)
            .collect()
    }
}

/// What a tile's arithmetic takes at an interval of 1.
fn demand(band: &Band, lanes: Lanes, sizing: &Sizing) -> Amounts {
    band.work.iter().fold(Amounts::default(), |all, work| {
        let each = work
            .price
            .units
            .iter()
            .fold(work.price.logic, |all, (unit, copies)| all + sizing.units[*unit] * *copies);
        all + each * lanes.along(work.varies)
    })
}

fn most_lanes(single: Amounts, sizing: &Sizing) -> f64 {
    let is_limited =
        |kind: &usize| sizing.limits.0[*kind].is_finite() && (single.0[*kind] > 0.0 || *kind <= FLIP_FLOPS);
    let limits = (0..KINDS)
        .filter(is_limited)
        .map(|kind| if kind == MULTIPLIERS { 2.0 } else { 1.0 } * sizing.limits.0[kind]);
    limits.reduce(f64::max).map_or(sizing.most_free_lanes, |limit| limit.clamp(1.0, sizing.most_lanes))
}

/// The units, the other logic and the operations of a tile.
fn area(tiled: &Tiled, order: &Order, interval: usize) -> (SmallVec<[(usize, f64); 2]>, Amounts, f64) {
    let (mut units, mut logic, mut size) = (SmallVec::<[(usize, f64); 2]>::new(), Amounts::default(), 0.0);
    for work in &tiled.band.work {
        let copies = tiled.lanes.along(work.varies);
        (logic, size) = (logic + work.price.logic * copies, size + work.size * copies);
        for (unit, count) in &work.price.units {
            match units.iter_mut().find(|(known, _)| known == unit) {
                Some((_, total)) => *total += count * copies,
                None => units.push((*unit, count * copies)),
            }
        }
    }
    for (_, copies) in &mut units {
        let shared = (*copies / interval as f64).ceil();
        logic += Amounts::of_kind(LOOKUP_TABLES, STEERING_TABLES * (*copies - shared));
        *copies = shared;
    }
    for &(level, bits) in &tiled.band.variables {
        // It has an element for each lane around it, and for each tile of the loops that have moved inside its own.
        let inside = order.iter().skip_while(|axis| usize::from(**axis) < level);
        let words: f64 = inside
            .filter(|axis| usize::from(**axis) < level)
            .map(|axis| tiled.tiles[usize::from(*axis)])
            .product();
        let bits = f64::from(bits) * tiled.lanes.along((1 << level) - 1);
        logic += Amounts::of_kind(FLIP_FLOPS, bits)
            + Amounts::of_kind(LOOKUP_TABLES, bits * (words / 16.0).ceil().min(words - 1.0) * 1.5);
    }
    // Operands wait in registers for the links of a chain before their own.
    let chains =
        tiled.band.dependences.iter().filter(|each| !(each.commutes && (tiled.has_trees || !each.is_float)));
    let waits = chains
        .filter_map(|each| Some(each.stages? * (tiled.lanes.along(each.forward) - 1.0) / 2.0))
        .fold(0.0, f64::max);
    logic += Amounts::of_kind(FLIP_FLOPS, 32.0 * waits * tiled.lanes.count());
    (units, logic * tiled.band.copies, size * tiled.band.copies)
}

/// Each tile of up to `most` lanes that is the smallest with its number of trips. If there are too many, those that
/// waste most are left out.
fn all_tiles(band: &Band, most: f64) -> Vec<Lanes> {
    let followed = band.axes.iter().fold(0, |all, axis| all | axis.follows);
    let factors = |least_use: f64, spacing: f64| {
        let along = |(number, axis): (usize, &Axis)| {
            let is_ragged = axis.loose_ends > 0 || members(followed).any(|own| own == number);
            let mut found = vec![1];
            for lanes in 2..=axis.extent.min(most as usize).min(u16::MAX.into()) {
                let trips = axis.extent.div_ceil(lanes);
                let is_good = axis.extent.div_ceil(trips) == lanes
                    && axis.extent as f64 >= least_use * (trips * lanes) as f64;
                if (is_good || is_ragged && lanes <= 16)
                    && lanes as f64 >= spacing * found[found.len() - 1] as f64
                {
                    found.push(lanes);
                }
            }
            found
        };
        Vec::from_iter(band.axes.iter().enumerate().map(along))
    };
    let thinnings = [(0.0, 1.0), (0.9, 1.0), (0.96, 1.0), (0.99, 1.0), (0.99, 1.4), (0.99, 2.0), (0.99, 4.0)];
    let found = thinnings
        .into_iter()
        .find_map(|(least_use, spacing)| combinations(&factors(least_use, spacing), most, MAX_TILES));
    found.unwrap_or_else(|| vec![Lanes::SINGLE])
}

/// Each choice of the rising `options` whose product is at most `most`. `None` if there are over `limit`.
fn combinations(options: &[Vec<usize>], most: f64, limit: usize) -> Option<Vec<Lanes>> {
    let mut found = vec![Lanes::SINGLE];
    for (axis, factors) in options.iter().enumerate() {
        for position in 0..found.len() {
            let (mut lanes, count) = (found[position], found[position].count());
            for &factor in factors[1..].iter().take_while(|factor| **factor as f64 * count <= most) {
                lanes.0[axis] = factor as u16;
                found.push(lanes);
            }
            if found.len() > limit {
                return None;
            }
        }
    }
    Some(found)
}
