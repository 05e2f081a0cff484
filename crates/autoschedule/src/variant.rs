//! One form of the program with its model, and what builds teach that model.

use std::array;

use alluvion_ir::Value;
use alluvion_transform::schedule::Primitive;

use crate::amounts::{Amounts, KINDS, is_unit};
use crate::forms::other_forms;
use crate::measure::{BandTime, Measurement};
use crate::model::{Menu, Shape, Sizing};
use crate::prices::Prices;
use crate::request::Request;
use crate::solve::{Problem, Solution, Target};
use crate::survey::{Band, Given, Survey};
use crate::trial::{Trial, counters, overlapping_loops};

/// The most operations of a design, which bound the compiler's time.
const MAX_SIZE: f64 = 150_000.0;
/// A band's prediction is corrected if it is off by this share of itself, and by this share of the whole.
const BAND_TOLERANCE: f64 = 0.1;
const WHOLE_TOLERANCE: f64 = 0.005;
/// A design that missed a limit narrowly is made smaller or faster by this much more, so as not to miss it again.
const AREA_MARGIN: f64 = 1.03;
const TIME_MARGIN: f64 = 1.005;

pub struct Variant {
    form: Trial,
    /// What makes its stages overlap, unless the user or the form has asked for that.
    pub overlap: Option<Primitive>,
    pub problem: Problem,
    /// The best that the model now knows, once it has been asked.
    pub solution: Option<Solution>,
    /// What builds have shown of the model's area and cycles: the true figure over the predicted one.
    scales: Amounts,
    pub pace: f64,
    pub most_size: f64,
    pub is_calibrated: bool,
    /// Whether it has nothing more to offer.
    pub is_spent: bool,
}

/// A variant with the primitives of a solution.
pub struct Candidate {
    pub trial: Trial,
    /// The counters of the loops that each band now has.
    pub loops: Vec<Vec<Value>>,
    pub solution: Solution,
}

/// The program as it is given comes first. Each form comes with its stages in turn and, if it has several, at once.
pub fn variants(given: &Given, request: &Request, prices: &mut Prices) -> Vec<Variant> {
    let written = Survey::new(&given.trial.module, given, prices);
    let others = other_forms(given.trial, &written, given.frames, request);
    let others = others.into_iter().map(|form| (Survey::new(&form.module, given, prices), form));
    let mut variants = Vec::new();
    for (survey, form) in [(written, given.trial.clone())].into_iter().chain(others) {
        if let Some(marked) = overlapping_loops(&form.module) {
            variants.push(Variant::new(survey.overlapped(&marked).unwrap_or(survey), form, None));
            continue;
        }
        let (mut tried, overlap) = (form.clone(), form.overlap());
        let marked = tried.apply(overlap.clone()).ok().and_then(|_| overlapping_loops(&tried.module));
        let overlapped = marked.and_then(|marked| survey.overlapped(&marked));
        variants.push(Variant::new(survey, form.clone(), None));
        variants.extend(overlapped.map(|survey| Variant::new(survey, form, Some(overlap))));
    }
    variants
}

impl Variant {
    fn new(survey: Survey, form: Trial, overlap: Option<Primitive>) -> Self {
        let (problem, scales) = (Problem::new(survey), Amounts([1.0; KINDS]));
        Self {
            form,
            overlap,
            problem,
            solution: None,
            scales,
            pace: 1.0,
            most_size: MAX_SIZE,
            is_calibrated: false,
            is_spent: false,
        }
    }

    /// The request in this model's own terms.
    pub fn adjusted<'search>(&self, target: &Target<'search>) -> Target<'search> {
        // A count that meets its limit exactly must not fail by rounding.
        let limits =
            Amounts(array::from_fn(|kind| target.sizing.limits.0[kind] / self.scales.0[kind] + 1e-6));
        let most_cycles = target.most_cycles.map(|most| most / self.pace);
        Target {
            sizing: Sizing { limits, ..target.sizing },
            most_cycles,
            most_size: self.most_size,
            part: target.part,
        }
    }

    pub fn expected_amounts(&self, solution: &Solution) -> Amounts {
        Amounts(array::from_fn(|kind| solution.figures.amounts.0[kind] * self.scales.0[kind]))
    }

    /// `None` if some primitive is refused. The model then knows, and will not choose it again.
    pub fn candidate(&mut self, solution: Solution) -> Option<Candidate> {
        let Problem { survey, menus, .. } = &mut self.problem;
        let (mut trial, mut loops, mut is_whole) = (self.form.clone(), Vec::new(), true);
        if let Some(overlap) = &self.overlap {
            trial.apply(overlap.clone()).expect("it was tried");
        }
        for ((band, menu), shape) in survey.bands.iter().zip(&mut *menus).zip(&solution.shapes) {
            loops.push(tile(&mut trial, band, shape).unwrap_or_else(|| {
                menu.correct(band, shape, f64::INFINITY);
                is_whole = false;
                Vec::new()
            }));
        }
        for (array, counts) in survey.arrays.iter_mut().zip(&solution.banks) {
            if array.given_banks.is_none()
                && trial.partition(array.name(), &array.array_type.shape, counts).is_err()
            {
                (array.given_banks, is_whole) = (Some(vec![1; counts.len()]), false);
                *menus = survey.bands.iter().map(Menu::new).collect();
            }
        }
        is_whole.then_some(Candidate { trial, loops, solution })
    }

    /// The cycles of each band, as a build has shown them.
    pub fn band_cycles(&self, solution: &Solution, measured: &Measurement) -> Vec<f64> {
        let bands = self.problem.survey.bands.iter().zip(&solution.shapes).zip(&measured.bands);
        bands.map(|((band, shape), time)| band_cycles(band, shape, time)).collect()
    }

    /// Improves the compiler's estimate with the lengths of the bands, which the survey knows better.
    pub fn estimate(&self, solution: &Solution, measured: &Measurement, has_memory: bool) -> f64 {
        let shown: f64 = self
            .band_cycles(solution, measured)
            .iter()
            .zip(&measured.bands)
            .filter(|(_, time)| time.trips > 0.0)
            .map(|(cycles, _)| cycles)
            .sum();
        let guessed: f64 = measured.bands.iter().map(|time| time.cycles).sum();
        let found = solution.shapes.iter().zip(&measured.bands).filter(|(_, time)| time.trips > 0.0);
        match has_memory {
            true if shown > 0.0 => {
                solution.figures.cycles * shown / found.map(|(shape, _)| shape.cycles).sum::<f64>()
            }
            false if self.problem.survey.groups.len() == 1 => (measured.estimate - guessed).max(0.0) + shown,
            _ => measured.estimate,
        }
    }

    /// Learns from a build with no tile and no bank what lies outside the bands, and what the hardware compiler makes
    /// of each by itself.
    pub fn calibrate(&mut self, plain: &Solution, measured: &Measurement, request: &Request) {
        let shown = self.band_cycles(plain, measured);
        let Problem { survey, menus, other_cycles, other_amounts, .. } = &mut self.problem;
        let mut is_changed = request.limits.each().any(|(kind, _)| !is_unit(kind));
        for (((band, menu), shape), cycles) in survey.bands.iter().zip(menus).zip(&plain.shapes).zip(shown) {
            let wants_banks = shape.banks.iter().any(|own| own.counts.iter().any(|count| *count > 1));
            if !wants_banks && (cycles / shape.cycles).ln().abs() > BAND_TOLERANCE / 2.0 {
                menu.correct(band, shape, cycles / shape.cycles);
                is_changed = true;
            }
        }
        // With external memory, the rest is mostly the kernels that serve the bands.
        if request.options.axi.is_none() && measured.other_cycles > WHOLE_TOLERANCE * measured.estimate {
            (*other_cycles, is_changed) = (measured.other_cycles, true);
        }
        let beyond = Amounts::from(measured.resources).beyond(plain.figures.amounts);
        *other_amounts = Amounts(array::from_fn(|kind| if is_unit(kind) { 0.0 } else { beyond.0[kind] }));
        self.solution.take_if(|_| is_changed);
        self.is_calibrated = true;
    }

    /// `cycles` are those that the goal is about, and `is_late` says whether they miss it.
    pub fn learn(
        &mut self,
        solution: &Solution,
        measured: &Measurement,
        cycles: f64,
        is_late: bool,
        request: &Request,
    ) {
        let (shown, predicted, mut explained) =
            (self.band_cycles(solution, measured), solution.figures.cycles, 0.0);
        let Problem { survey, menus, .. } = &mut self.problem;
        for (((band, menu), shape), cycles) in
            survey.bands.iter().zip(&mut *menus).zip(&solution.shapes).zip(shown)
        {
            let excess = cycles - shape.cycles;
            if excess > (BAND_TOLERANCE * shape.cycles).max(WHOLE_TOLERANCE * predicted) {
                menu.correct(band, shape, cycles / shape.cycles);
                explained += excess;
            }
        }
        self.pace =
            cycles / (predicted + explained) * if is_late && explained == 0.0 { TIME_MARGIN } else { 1.0 };
        // A longer interval shares more units, so a build that was slower than predicted says nothing of the area.
        let taken = measured.resources.amounts();
        for kind in (0..KINDS)
            .filter(|kind| explained == 0.0 && taken[*kind] > 0 && solution.figures.amounts.0[*kind] > 0.0)
        {
            let limit = request.limits.0[kind];
            let margin = if !is_unit(kind) && limit.is_some_and(|limit| taken[kind] > limit) {
                AREA_MARGIN
            } else {
                1.0
            };
            let scale = margin * taken[kind] as f64 / solution.figures.amounts.0[kind];
            if limit.is_some() && scale != self.scales.0[kind] {
                menus.iter_mut().for_each(Menu::forget);
            }
            self.scales.0[kind] = scale;
        }
    }
}

/// Gives the band's loops afterwards, or `None` on a refusal.
fn tile(trial: &mut Trial, band: &Band, shape: &Shape) -> Option<Vec<Value>> {
    let axes = shape.order.iter().map(|axis| usize::from(*axis));
    let mut loops = Vec::from_iter(axes.clone().map(|axis| band.axes[axis].counter));
    if !shape.is_plain() {
        let before = counters(&trial.module.functions[&band.function].body);
        let names = trial.names(&band.function, loops.iter().copied())?;
        let factors = Vec::from_iter(names.into_iter().zip(axes.map(|axis| shape.lanes.of(axis) as i64)));
        let mut attempt = |reassociates| {
            let (factors, interval) = (factors.clone(), shape.asked_interval as i64);
            trial.apply(Primitive::Tile { factors, interval, reassociates }).ok()
        };
        attempt(shape.reassociates).or_else(|| shape.reassociates.then(|| attempt(false))?)?;
        let after = counters(&trial.module.functions[&band.function].body);
        loops.extend(after.into_iter().filter(|counter| !before.contains(counter)));
    }
    Some(loops)
}

/// A build only guesses at the length of a loop whose bounds vary, so the cycles come from those of each trip.
fn band_cycles(band: &Band, shape: &Shape, time: &BandTime) -> f64 {
    let is_rectangular = band.group == 0 && band.axes.iter().all(|axis| axis.loose_ends == 0);
    match time.trips {
        0.0 => shape.cycles,
        // The compiler has unrolled its inner loops unasked.
        trips if shape.is_plain() && is_rectangular && 2.0 * trips <= shape.trips => time.cycles,
        trips => time.cycles * shape.trips / trips,
    }
}
