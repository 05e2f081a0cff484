//! Solves the model, builds its answer, and corrects it, until a build bears it out.

use alluvion_ir::{Diagnostic, Module};
use alluvion_rtl::Options;
use alluvion_transform::schedule::{Primitive, Schedule};
use rustc_hash::FxHashSet;

use crate::amounts::{Amounts, FLOAT_ADDERS, is_unit};
use crate::explain;
use crate::measure::{Inquiry, Measurement, measure, tagged};
use crate::model::Sizing;
use crate::prices::Prices;
use crate::rehearsal::is_oblivious;
use crate::request::{Goal, Linker, NestPlan, Plan, Request};
use crate::solve::{Solution, Target};
use crate::survey::Given;
use crate::trial::{Trial, frame_loop};
use crate::variant::{Candidate, Variant, variants};

// The search is bounded by counts and not by a clock, so that the same input gives the same plan.
const MAX_BUILDS: usize = 10;
const MAX_REFUSALS: usize = 64;
/// Once builds have had this many operations in all, only a design that promises much is built.
const MAX_EFFORT: f64 = 40_000.0;
/// After this many with no design that meets the request, the search gives up.
const MAX_FUTILE_EFFORT: f64 = 1e6;
/// The compiler tries many remedies on a loop that misses its interval, so each of its operations counts as this many.
const LIMITED_EFFORT: f64 = 10.0;
/// What a design must promise to be built, before that effort is spent and after.
const SMALL_GAIN: f64 = 1.02;
const LARGE_GAIN: f64 = 1.3;
/// Stages overlap less well than the model hopes.
const OVERLAP_DOUBT: f64 = 1.03;
/// An estimate must gain this much to replace the best design.
const ESTIMATE_DOUBT: f64 = 1.05;
/// What is left of a design's operations after it has failed to build.
const RETREAT: f64 = 0.6;
const MAX_LANES: f64 = 4096.0;
/// The lanes of a band that takes nothing that is limited, unless the budget has more units.
const FREE_LANES: f64 = 64.0;

struct Outcome {
    variant: usize,
    candidate: Candidate,
    measured: Measurement,
}

struct Search<'request> {
    request: &'request Request,
    target: Target<'request>,
    /// Present if a run on any data gives the cycles of all.
    link: Option<Linker<'request>>,
    /// The trips of the loop over frames, if its interval is asked for.
    frames: Option<u64>,
    variants: Vec<Variant>,
    best: Option<Outcome>,
    tried: FxHashSet<Vec<Primitive>>,
    effort: f64,
    /// The last refusal of a design that was within the budget.
    refusal: Option<Diagnostic>,
}

/// Finds primitives to add to a schedule. It changes neither of the two.
pub fn autoschedule(
    module: &Module,
    schedule: &Schedule,
    request: &Request,
    link: Linker,
) -> Result<Plan, Diagnostic> {
    let (trial, span) = (Trial::new(module, schedule), module.top().span.first_line());
    let has_interval = matches!(request.goal, Goal::Interval(_));
    let frames = frame_loop(module).and_then(|each| each.as_loop()).filter(|_| has_interval);
    if has_interval && frames.is_none() {
        let problem =
            "`interval=` needs a top function that is one loop of known length, over its frames or items";
        return Err(
            Diagnostic::new("option", problem, &span).help("ask for `cycles=`, which are those of a call")
        );
    }
    // What cannot be built at all is told so first.
    let options = request.unplaced();
    let inquiry = Inquiry { options: &options, bands: 0, frames: None, counts_logic: false, rehearsal: None };
    let external = measure(module.clone(), inquiry)?.external;
    let given = Given {
        trial: &trial,
        frames: frames.map(|each| each.counter),
        external: options.axi.as_ref().map(|_| &external[..]),
    };
    let mut prices = Prices::new(options.clone());
    let variants = variants(&given, request, &mut prices);
    let (units, frames) =
        (Vec::from_iter(prices.units.into_values()), frames.and_then(|each| each.trip_count()));
    let (target, link) = (target(request, &units, frames), Some(link).filter(|_| is_oblivious(module)));
    let (best, tried, effort, refusal) = Default::default();
    let mut search = Search { request, target, link, frames, variants, best, tried, effort, refusal };
    search.run()?;
    match (search.best.take(), search.refusal.clone()) {
        (Some(best), _) if search.miss(&best.measured) == 0.0 => Ok(search.plan(best)),
        (_, Some(refusal)) => Err(refusal),
        (nearest, None) => {
            Err(explain::impossible(&nearest.expect("one was built").measured, request, &span))
        }
    }
}

fn target<'request>(
    request: &'request Request,
    units: &'request [Amounts],
    frames: Option<u64>,
) -> Target<'request> {
    let most_cycles = match request.goal {
        Goal::Fastest => None,
        Goal::Cycles(cycles) | Goal::Interval(cycles) => Some(cycles as f64 * frames.unwrap_or(1) as f64),
    };
    let unit_limits = request.limits.each().filter(|(kind, _)| is_unit(*kind)).map(|(_, limit)| limit as f64);
    let sizing = Sizing {
        limits: Amounts(request.limits.0.map(|limit| limit.map_or(f64::INFINITY, |limit| limit as f64))),
        units,
        most_lanes: MAX_LANES,
        most_free_lanes: if most_cycles.is_some() {
            MAX_LANES
        } else {
            unit_limits.fold(FREE_LANES, f64::max).min(MAX_LANES)
        },
        reassociates: request.reassociates,
        saves_area: most_cycles.is_some() || request.limits.each().any(|(kind, _)| !is_unit(kind)),
    };
    Target { sizing, most_cycles, most_size: f64::INFINITY, part: &request.options.part }
}

/// How far a design is from meeting the request. To break the budget is worse than to be slow.
fn shortfall(target: &Target, taken: Amounts, cycles: f64) -> f64 {
    let excess = |amount: f64, limit: f64| ((amount + 1.0) / (limit + 1.0)).ln().max(0.0);
    match taken.0.into_iter().zip(target.sizing.limits.0).map(|(amount, limit)| excess(amount, limit)).sum() {
        0.0 => target.most_cycles.map_or(0.0, |most| excess(cycles, most)),
        over => 100.0 + over,
    }
}

impl Search<'_> {
    /// The cycles that the goal is about.
    fn counted_cycles(&self, measured: &Measurement) -> f64 {
        measured
            .interval
            .zip(self.frames)
            .map_or(measured.estimate, |(each, frames)| each as f64 * frames as f64)
    }

    fn miss(&self, measured: &Measurement) -> f64 {
        shortfall(&self.target, measured.resources.into(), self.counted_cycles(measured))
    }

    /// What is to be made small.
    fn cost(&self, measured: &Measurement) -> f64 {
        if self.request.goal == Goal::Fastest {
            measured.estimate
        } else {
            Amounts::from(measured.resources).area()
        }
    }

    /// The best design so far, if it meets the request.
    fn answer(&self) -> Option<&Measurement> {
        self.best.as_ref().map(|best| &best.measured).filter(|measured| self.miss(measured) == 0.0)
    }

    fn run(&mut self) -> Result<(), Diagnostic> {
        self.calibrate(0)?;
        let (mut builds, mut refusals) = (0, 0);
        while builds < MAX_BUILDS && refusals < MAX_REFUSALS {
            let Some(number) = self.most_promising() else { break };
            if !self.variants[number].is_calibrated {
                self.variants[number].is_spent = self.calibrate(number).is_err();
                continue;
            }
            let variant = &mut self.variants[number];
            let solution = variant.solution.take().expect("it was solved");
            match variant.candidate(solution) {
                None => refusals += 1,
                Some(candidate) if !self.tried.insert(candidate.trial.primitives().to_vec()) => {
                    variant.is_spent = true
                }
                Some(candidate) => {
                    let size = candidate.solution.figures.size;
                    builds += 1;
                    // It may be too large for the compiler or the chip, or miss the clock.
                    if self.build(number, candidate).is_err() {
                        self.variants[number].most_size = RETREAT * size;
                    }
                }
            }
        }
        Ok(())
    }

    /// The variant whose solution is expected to beat the best design so far by most.
    fn most_promising(&mut self) -> Option<usize> {
        let known = self.answer().map(|measured| self.cost(measured));
        let nearest = self.best.as_ref().map_or(f64::MAX, |best| self.miss(&best.measured));
        let gain = if self.effort > MAX_EFFORT { LARGE_GAIN } else { SMALL_GAIN };
        let mut chosen = None::<(f64, usize)>;
        for (number, variant) in self.variants.iter_mut().enumerate().filter(|(_, variant)| !variant.is_spent)
        {
            let target = variant.adjusted(&self.target);
            let solution = variant.solution.get_or_insert_with(|| variant.problem.solve(&target)).clone();
            // Of two that are as good, the earlier has the shorter plan.
            let doubt = if variant.overlap.is_some() { OVERLAP_DOUBT } else { 1.0 } + 0.001 * number as f64;
            let (cost, factor) = match self.request.goal {
                Goal::Fastest => (solution.figures.cycles, doubt * variant.pace),
                _ => (variant.expected_amounts(&solution).area(), doubt),
            };
            let score = solution.score + factor.ln();
            let is_of_use = match known {
                Some(known) => solution.fits && cost * factor * gain < known,
                None if solution.fits => self.effort < MAX_FUTILE_EFFORT,
                // It can only bring the refusal's figure nearer.
                None => {
                    let (taken, cycles) =
                        (variant.expected_amounts(&solution), solution.figures.cycles * variant.pace);
                    shortfall(&self.target, taken, cycles) + gain.ln() < nearest
                }
            };
            if is_of_use && chosen.is_none_or(|(best, _)| score < best) {
                chosen = Some((score, number));
            }
        }
        chosen.map(|(_, number)| number)
    }

    fn calibrate(&mut self, number: usize) -> Result<(), Diagnostic> {
        let variant = &mut self.variants[number];
        let mut plain = variant.problem.plain(&variant.adjusted(&self.target));
        for counts in &mut plain.banks {
            counts.fill(1);
        }
        let candidate = variant.candidate(plain).expect("it takes no primitive that can fail");
        self.tried.insert(candidate.trial.primitives().to_vec());
        let measured = self.measure(number, &candidate, &self.request.unplaced())?;
        self.variants[number].calibrate(&candidate.solution, &measured, self.request);
        // With banks, it may yet fit its chip or meet the clock.
        _ = self.consider(Outcome { variant: number, candidate, measured });
        Ok(())
    }

    fn build(&mut self, number: usize, candidate: Candidate) -> Result<(), Diagnostic> {
        let (solution, measured) =
            (&candidate.solution, self.measure(number, &candidate, &self.request.unplaced())?);
        let is_limited = measured.estimate > 1.1 * solution.figures.cycles
            || solution.shapes.iter().any(|shape| shape.interval > shape.asked_interval);
        self.effort += solution.figures.size * if is_limited { LIMITED_EFFORT } else { 1.0 };
        self.teach(number, solution, &measured);
        self.consider(Outcome { variant: number, candidate, measured })
    }

    fn teach(&mut self, number: usize, solution: &Solution, measured: &Measurement) {
        let cycles = self.counted_cycles(measured);
        let is_late = self.target.most_cycles.is_some_and(|most| cycles > most);
        self.variants[number].learn(solution, measured, cycles, is_late, self.request);
    }

    fn measure(
        &self,
        number: usize,
        candidate: &Candidate,
        options: &Options,
    ) -> Result<Measurement, Diagnostic> {
        let variant = &self.variants[number];
        // A design that is plainly slower than need be is not worth a run.
        let slowest =
            self.answer().map_or(f64::MAX, |best| 1.5 * self.target.most_cycles.unwrap_or(best.estimate));
        // To count a large design's logic takes long. The plain one's is needed to calibrate the model.
        let cycles = candidate.solution.figures.cycles;
        let may_be_smallest =
            self.target.most_cycles.is_some_and(|most| !variant.is_calibrated || cycles < 4.0 * most);
        let inquiry = Inquiry {
            options,
            bands: candidate.loops.len(),
            frames: self.frames,
            counts_logic: may_be_smallest || self.request.limits.each().any(|(kind, _)| kind < FLOAT_ADDERS),
            rehearsal: self.link.map(|link| (link, slowest)),
        };
        let mut measured = measure(
            tagged(&candidate.trial.module, &variant.problem.survey.bands, &candidate.loops),
            inquiry,
        )?;
        if measured.cycles.is_none() {
            measured.estimate = variant.estimate(&candidate.solution, &measured, options.axi.is_some());
        }
        Ok(measured)
    }

    fn is_better(&self, measured: &Measurement) -> bool {
        let Some(Outcome { measured: best, .. }) = &self.best else { return true };
        // An estimate leaves out the time of external memory, so it cannot beat a count.
        if self.request.options.axi.is_some()
            && measured.cycles.is_none()
            && self.answer().is_some_and(|best| best.cycles.is_some())
        {
            return false;
        }
        let doubt = if measured.cycles.is_some() { 1.0 } else { ESTIMATE_DOUBT };
        (self.miss(measured), self.cost(measured) * doubt) < (self.miss(best), self.cost(best))
    }

    /// Keeps a design if it is the best so far. On a chip it must then fit and meet the clock too.
    fn consider(&mut self, mut outcome: Outcome) -> Result<(), Diagnostic> {
        if self.request.options.part.chip.is_some()
            && self.is_better(&outcome.measured)
            && self.miss(&outcome.measured) == 0.0
        {
            let placed = self.measure(outcome.variant, &outcome.candidate, &self.request.options);
            outcome.measured = placed.inspect_err(|refusal| self.refusal = Some(refusal.clone()))?;
            // The stages that meet the clock may have taken it past a limit.
            if self.miss(&outcome.measured) > 0.0 {
                self.teach(outcome.variant, &outcome.candidate.solution, &outcome.measured);
            }
        }
        if self.is_better(&outcome.measured) {
            self.best = Some(outcome);
        }
        Ok(())
    }

    fn plan(&self, Outcome { variant, candidate, measured }: Outcome) -> Plan {
        let (variant, solution) = (&self.variants[variant], &candidate.solution);
        let survey = &variant.problem.survey;
        let bands = survey.bands.iter().zip(&solution.shapes).zip(variant.band_cycles(solution, &measured));
        let nests = bands.map(|((band, shape), cycles)| NestPlan {
            function: band.function.clone(),
            span: band.span.clone(),
            lanes: shape.lanes.count() as u64,
            cycles: cycles as u64,
        });
        // The program as it was given has all the work in its bands, which some forms take out.
        let bound = explain::bound(&self.variants[0].problem.survey, self.target.sizing.units, self.request);
        Plan {
            primitives: candidate.trial.primitives().to_vec(),
            cycles: measured.cycles,
            estimated_cycles: measured.estimate as u64,
            interval: measured.interval,
            // Constants and shared work can do with fewer units than their prices say.
            bound: bound.filter(|cycles| *cycles <= measured.estimate).map(|cycles| cycles.ceil() as u64),
            limit: explain::limit(survey, solution, &measured, self.refusal.as_ref(), self.request),
            nests: nests.collect(),
        }
    }
}
