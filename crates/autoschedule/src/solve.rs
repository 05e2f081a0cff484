//! Chooses a shape for every band together, because they share units and banks.
//!
//! It starts from each of the best shapes of the heaviest bands, lets the others answer in order of weight, and
//! then lets each change in turn until none can gain.

use std::rc::Rc;

use alluvion_ir::interrupt::checkpoint;
use alluvion_rtl::part::Part;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::amounts::{Amounts, KINDS, LOOKUP_TABLES, is_unit};
use crate::model::{
    ArrayCost, Counts, Lanes, Menu, STEERING_TABLES, Shape, Sizing, array_cost, common_banks,
};
use crate::survey::Survey;

/// A design that is 1% faster is worth being this many per cent larger.
const AREA_FOR_SPEED: f64 = 20.0;
/// The same for its operations, which cost the compiler time. A small design's do not count.
const SIZE_FOR_SPEED: f64 = 30.0;
const SMALL_SIZE: f64 = 2000.0;
/// Kernels that run at once still wait for each other for about this share of their time.
const WAITING: f64 = 0.01;
/// The starts are shared out over these guesses at how much the other bands will add to the first.
const ALLOWANCES: [f64; 5] = [1.0, 1.08, 1.2, 1.5, 2.2];
const MAX_SWEEPS: usize = 4;

/// What the solver is to reach, in the model's own terms.
pub struct Target<'search> {
    pub sizing: Sizing<'search>,
    /// With a limit on cycles it seeks the least area, and otherwise the fewest cycles.
    pub most_cycles: Option<f64>,
    /// The most operations, which bound the compiler's time.
    pub most_size: f64,
    pub part: &'search Part,
}

#[derive(Clone, Copy)]
pub struct Figures {
    pub cycles: f64,
    pub amounts: Amounts,
    pub area: f64,
    pub size: f64,
}

impl Target<'_> {
    /// Lower is better. `allowance` leaves room for bands that have no shape yet.
    fn score(&self, figures: &Figures, allowance: f64) -> f64 {
        let excess = |amount: f64, limit: f64| {
            if amount > limit { 1.0 + ((amount + 1.0) / (limit + 1.0)).ln() } else { 0.0 }
        };
        let mut over = excess(figures.size, self.most_size);
        for (kind, limit) in self.sizing.limits.0.into_iter().enumerate() {
            over += excess(figures.amounts.0[kind] * if is_unit(kind) { 1.0 } else { allowance }, limit);
        }
        let (cycles, area) = (figures.cycles.max(1.0), figures.area + 100.0);
        200.0 * over
            + match self.most_cycles {
                Some(most) => area.ln() + 10.0 * excess(cycles * allowance, most) + cycles.ln() / 1000.0,
                None => {
                    cycles.ln()
                        + area.ln() / AREA_FOR_SPEED
                        + (figures.size + SMALL_SIZE).ln() / SIZE_FOR_SPEED
                }
            }
    }
}

#[derive(Clone)]
pub struct Solution {
    pub shapes: Vec<Rc<Shape>>,
    /// For each array.
    pub banks: Vec<Counts>,
    pub figures: Figures,
    pub score: f64,
    /// Whether it meets the request.
    pub fits: bool,
}

/// A survey, with what has been learnt about it.
#[derive(Clone)]
pub struct Problem {
    pub survey: Survey,
    pub menus: Vec<Menu>,
    /// For each array, each band that uses it and the position of that use.
    users: Vec<Vec<(usize, usize)>>,
    memories: FxHashMap<[u64; 4], Amounts>,
    /// The cycles and the area of all that is in no band.
    pub other_cycles: f64,
    pub other_amounts: Amounts,
}

/// The bands that have no shape yet are `None`.
type Choice = Vec<Option<Rc<Shape>>>;

/// The sum over some bands and arrays.
#[derive(Clone, Default)]
struct Totals {
    /// By group.
    cycles: SmallVec<[f64; 8]>,
    /// By group and then by kind.
    units: SmallVec<[f64; 16]>,
    amounts: Amounts,
    outside: f64,
    size: f64,
}

impl Totals {
    fn add_array(&mut self, cost: &ArrayCost) {
        self.cycles[0] += cost.cycles;
        self.amounts += cost.amounts;
        (self.outside, self.size) = (self.outside + cost.outside, self.size + cost.size);
    }

    fn add_band(&mut self, survey: &Survey, band: usize, shape: &Shape, prices: &[Amounts]) {
        let group = survey.bands[band].group;
        let instances = survey.groups[group].instances;
        self.cycles[group] += shape.cycles / instances;
        (self.amounts, self.size) = (self.amounts + shape.logic, self.size + shape.size);
        for &(unit, copies) in &shape.units {
            let known = &mut self.units[group * prices.len() + unit];
            let steered = copies * survey.bands[band].copies - (copies - *known).max(0.0) * instances;
            self.amounts += prices[unit] * ((copies - *known).max(0.0) * instances);
            self.amounts.0[LOOKUP_TABLES] += STEERING_TABLES * steered.max(0.0);
            *known = known.max(copies);
        }
    }

    fn figures(&self) -> Figures {
        let (slowest, all) =
            self.cycles[1..].iter().fold((0.0, 0.0), |(most, all), own| (own.max(most), all + own));
        let cycles = self.cycles[0] + slowest + WAITING * (all - slowest);
        Figures { cycles, amounts: self.amounts, area: self.amounts.area() + self.outside, size: self.size }
    }
}

impl Problem {
    pub fn new(survey: Survey) -> Self {
        let mut users = vec![Vec::new(); survey.arrays.len()];
        for (number, band) in survey.bands.iter().enumerate() {
            for (position, used) in band.uses.iter().enumerate() {
                users[used.array].push((number, position));
            }
        }
        let (menus, memories) = (survey.bands.iter().map(Menu::new).collect(), FxHashMap::default());
        Self { survey, menus, users, memories, other_cycles: 0.0, other_amounts: Amounts::default() }
    }

    fn list(&mut self, band: usize, target: &Target) -> Rc<[Rc<Shape>]> {
        self.menus[band].list(&self.survey.bands[band], &self.survey.arrays, &target.sizing)
    }

    fn banks(&self, array: usize, choice: &Choice) -> Counts {
        let needs =
            self.users[array].iter().filter_map(|(band, used)| Some(&*choice[*band].as_ref()?.banks[*used]));
        common_banks(&self.survey.arrays[array], needs)
    }

    fn array_cost(&mut self, array: usize, choice: &Choice, part: &Part) -> ArrayCost {
        let (counts, bands) = (self.banks(array, choice), &self.survey.bands);
        let users = self.users[array].iter();
        let users = users.filter_map(|&(band, used)| {
            Some((&bands[band], &bands[band].uses[used], &**choice[band].as_ref()?))
        });
        let mut memory = |key, price: &dyn Fn() -> Amounts| *self.memories.entry(key).or_insert_with(price);
        let mut cost = array_cost(&self.survey.arrays[array], &counts, users, part, &mut memory);
        // Its users have yet to give it banks, which will speed up its clearing too.
        if self.users[array].iter().any(|(band, _)| choice[*band].is_none())
            && counts.iter().all(|count| *count == 1)
        {
            cost.cycles = 0.0;
        }
        cost
    }

    /// Of all but one band and its arrays. A band with no shape takes the cycles that are `assumed`.
    fn totals(
        &mut self,
        choice: &Choice,
        without: Option<usize>,
        assumed: &[f64],
        target: &Target,
    ) -> Totals {
        let groups = self.survey.groups.len();
        let mut totals = Totals {
            cycles: SmallVec::from_elem(0.0, groups),
            units: SmallVec::from_elem(0.0, groups * target.sizing.units.len()),
            amounts: self.other_amounts,
            ..Totals::default()
        };
        // Where kernels run at once, the other code is taken to be one more.
        totals.cycles.push(0.0);
        totals.cycles[if groups == 1 { 0 } else { groups }] = self.other_cycles;
        for (band, shape) in choice.iter().enumerate().filter(|(band, _)| Some(*band) != without) {
            let group = self.survey.bands[band].group;
            match shape {
                Some(shape) => totals.add_band(&self.survey, band, shape, target.sizing.units),
                None => totals.cycles[group] += assumed[band] / self.survey.groups[group].instances,
            }
        }
        for array in 0..self.users.len() {
            if self.users[array].iter().all(|(band, _)| Some(*band) != without) {
                totals.add_array(&self.array_cost(array, choice, target.part));
            }
        }
        totals
    }

    /// The best of some candidates for one band, beside the others' present shapes, and its score.
    fn best_of(
        &mut self,
        choice: &mut Choice,
        band: usize,
        candidates: &[Rc<Shape>],
        guess: &Guess,
        target: &Target,
    ) -> (f64, Rc<Shape>) {
        checkpoint();
        let (others, kept) = (self.totals(choice, Some(band), &guess.cycles, target), choice[band].take());
        let (mut best, mut totals) = ((f64::INFINITY, &candidates[0]), Totals::default());
        let arrays = IndexSet::<usize>::from_iter(self.survey.bands[band].uses.iter().map(|used| used.array));
        for shape in candidates {
            totals.clone_from(&others);
            totals.add_band(&self.survey, band, shape, target.sizing.units);
            // Its arrays can only add to that.
            if target.score(&totals.figures(), guess.allowance) >= best.0 {
                continue;
            }
            choice[band] = Some(shape.clone());
            for array in &arrays {
                totals.add_array(&self.array_cost(*array, choice, target.part));
            }
            let score = target.score(&totals.figures(), guess.allowance);
            if score < best.0 {
                best = (score, shape);
            }
        }
        choice[band] = kept;
        (best.0, best.1.clone())
    }

    /// Gives a band its best shape beside the others', and says whether that is a new one.
    fn respond(&mut self, choice: &mut Choice, band: usize, guess: &Guess, target: &Target) -> bool {
        let present = choice[band].take();
        let banks =
            Vec::from_iter(self.survey.bands[band].uses.iter().map(|used| self.banks(used.array, choice)));
        let mut candidates = Vec::from_iter(present.clone());
        if banks.iter().flatten().any(|count| *count > 1) {
            candidates.extend(self.menus[band].conforming(
                &self.survey.bands[band],
                &self.survey.arrays,
                &target.sizing,
                &banks,
            ));
        }
        candidates.extend(self.list(band, target).iter().cloned());
        let (_, best) = self.best_of(choice, band, &candidates, guess, target);
        let is_new = present.is_none_or(|present| !Rc::ptr_eq(&present, &best));
        choice[band] = Some(best);
        is_new
    }

    /// Each band as it is written.
    pub fn plain(&mut self, target: &Target) -> Solution {
        let shape = |(menu, band): (&mut Menu, _)| {
            menu.shape(band, &self.survey.arrays, &target.sizing, (Lanes::SINGLE, 1))
        };
        let choice = self.menus.iter_mut().zip(&self.survey.bands).map(shape).collect();
        self.solution(&choice, target)
    }

    fn solution(&mut self, choice: &Choice, target: &Target) -> Solution {
        let figures = self.totals(choice, None, &[], target).figures();
        let banks = (0..self.users.len()).map(|array| self.banks(array, choice)).collect();
        let fits = (0..KINDS).all(|kind| figures.amounts.0[kind] <= target.sizing.limits.0[kind])
            && target.most_cycles.is_none_or(|most| figures.cycles <= most);
        Solution {
            fits,
            shapes: choice.iter().flatten().cloned().collect(),
            banks,
            score: target.score(&figures, 1.0),
            figures,
        }
    }

    pub fn solve(&mut self, target: &Target) -> Solution {
        let (count, mut best) = (self.survey.bands.len(), self.plain(target));
        let plain = Vec::from_iter(best.shapes.iter().map(|shape| shape.cycles));
        let fastest =
            Vec::from_iter((0..count).map(|band| self.list(band, target)[0].cycles.min(plain[band])));
        let mut by_weight = Vec::from_iter(0..count);
        by_weight.sort_by(|left, right| {
            (plain[*right] * fastest[*right]).total_cmp(&(plain[*left] * fastest[*left]))
        });
        let is_tight = target.most_cycles.is_some()
            || (0..KINDS).any(|kind| !is_unit(kind) && target.sizing.limits.0[kind].is_finite());
        let allowances = &ALLOWANCES[..if is_tight { ALLOWANCES.len() } else { 1 }];
        let heavy = Vec::from_iter(
            by_weight.iter().copied().take(3).filter(|band| 4.0 * fastest[*band] >= fastest[by_weight[0]]),
        );
        let starts = (240 / count.max(1)).clamp(6, 48).div_ceil(allowances.len() * heavy.len().max(1));
        for (first, allowance) in
            heavy.into_iter().flat_map(|band| allowances.iter().map(move |own| (band, *own)))
        {
            // The others are taken to gain as much as the first does.
            let assume = |shape: &Shape| {
                Vec::from_iter(
                    (0..count).map(|band| fastest[band].max(plain[band] * shape.cycles / plain[first])),
                )
            };
            let mut seeds = Vec::new();
            for shape in self.list(first, target).iter() {
                let guess = Guess { cycles: assume(shape), allowance };
                seeds.push(self.best_of(
                    &mut vec![None; count],
                    first,
                    std::slice::from_ref(shape),
                    &guess,
                    target,
                ));
            }
            seeds.sort_by(|left, right| left.0.total_cmp(&right.0));
            for (_, seed) in seeds.into_iter().take(starts) {
                let (mut choice, mut guess) = (vec![None; count], Guess { cycles: assume(&seed), allowance });
                choice[first] = Some(seed);
                for (done, &band) in (1..).zip(by_weight.iter().filter(|band| **band != first)) {
                    guess.allowance = allowance.powf(1.0 - f64::from(done) / (count - 1) as f64);
                    self.respond(&mut choice, band, &guess, target);
                }
                guess.allowance = 1.0;
                for _ in 0..MAX_SWEEPS {
                    if by_weight
                        .iter()
                        .filter(|band| self.respond(&mut choice, **band, &guess, target))
                        .count()
                        == 0
                    {
                        break;
                    }
                }
                let solution = self.solution(&choice, target);
                if solution.score < best.score {
                    best = solution;
                }
            }
        }
        best
    }
}

/// What is taken for the bands that have no shape yet.
struct Guess {
    cycles: Vec<f64>,
    allowance: f64,
}
