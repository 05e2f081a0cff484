//! Solves the model, builds its answer, and corrects it, until a build bears it out.

use std::array;

use alluvion_ir::{Diagnostic, Module, Value};
use alluvion_rtl::Options;
use alluvion_transform::schedule::{Primitive, Schedule};
use rustc_hash::FxHashSet;

use crate::amounts::{Amounts, FLOAT_ADDERS, KINDS, is_unit};
use crate::explain;
use crate::forms::other_forms;
use crate::measure::{BandTime, Inquiry, Measurement, measure, tag};
use crate::model::{Menu, Shape, Sizing};
use crate::prices::Prices;
use crate::rehearsal::is_oblivious;
use crate::request::{Goal, Linker, NestPlan, Plan, Request};
use crate::solve::{Problem, Solution, Target};
use crate::survey::{Band, Given, Survey};
use crate::trial::{Trial, counters, frame_loop, overlapping_loops};

const MAX_BUILDS: usize = 10;
const MAX_REFUSALS: usize = 64;
/// Builds go on only while they have taken fewer operations than this in all, once one is within the budget.
const MAX_EFFORT: f64 = 40_000.0;
const LIMITED_EFFORT: f64 = 10.0;
const MAX_LANES: f64 = 4096.0;
const MAX_SIZE: f64 = 150_000.0;
/// The lanes of a band that takes nothing that is limited, unless the budget has more units.
const FREE_LANES: f64 = 64.0;
/// A prediction that is off by less needs no correction, and one that promises less is not built.
const TOLERANCE: f64 = 1.02;

/// One form of the program, with its stages in turn or at once.
struct Variant {
    form: Trial,
    /// What makes its stages overlap, unless the user has asked for that.
    overlap: Option<Primitive>,
    problem: Problem,
    /// The best that the model now knows.
    solution: Option<Solution>,
    /// What builds have shown of the model's area and cycles: the true figure over the predicted one.
    scales: Amounts,
    pace: f64,
    most_size: f64,
    is_calibrated: bool,
}

struct Outcome {
    primitives: Vec<Primitive>,
    measured: Measurement,
    /// Its variant, and the model's view of it.
    variant: usize,
    solution: Solution,
}

struct Search<'request> {
    request: &'request Request,
    units: Vec<Amounts>,
    /// Present if a run on any data gives the cycles of all.
    link: Option<Linker<'request>>,
    /// The trips of the loop over frames, if its interval is asked for.
    frames: Option<u64>,
    variants: Vec<Variant>,
    best: Option<Outcome>,
    tried: FxHashSet<Vec<Primitive>>,
    effort: f64,
}

/// Finds primitives to add to a schedule. It changes neither argument.
pub fn autoschedule(
    module: &Module,
    schedule: &Schedule,
    request: &Request,
    link: Linker,
) -> Result<Plan, Diagnostic> {
    let (given, span) = (Trial::new(module, schedule), module.top().span.first_line());
    let frames = frame_loop(module).and_then(|each| each.as_loop());
    let kept = frames.map(|each| each.counter).filter(|_| matches!(request.goal, Goal::Interval(_)));
    if matches!(request.goal, Goal::Interval(_)) && kept.is_none() {
        let problem =
            "`interval=` needs a top function that is one loop of known length, over its frames or items";
        return Err(
            Diagnostic::new("option", problem, &span).help("ask for `cycles=`, which are those of a call")
        );
    }
    // What cannot be built at all is told so first.
    let unplaced = request.unplaced();
    let inquiry =
        Inquiry { options: &unplaced, bands: 0, frames: None, counts_logic: false, rehearsal: None };
    let external = measure(module.clone(), inquiry)?.external;
    let mut prices = Prices::new(request.unplaced());
    let variants = variants(
        &Given { trial: &given, frames: kept, external: request.options.axi.as_ref().map(|_| &external[..]) },
        request,
        &mut prices,
    );
    let mut search = Search {
        request,
        units: prices.units.into_values().collect(),
        link: Some(link).filter(|_| is_oblivious(module)),
        frames: frames.filter(|_| kept.is_some()).and_then(|each| each.trip_count()),
        variants,
        best: None,
        tried: FxHashSet::default(),
        effort: 0.0,
    };
    search.run()?;
    let best = search.best.take().expect("the plain design was built");
    if search.rank(&best.measured).0 > 0.0 {
        return Err(explain::impossible(&best.measured, request, &span));
    }
    Ok(search.plan(best))
}

fn variants(given: &Given, request: &Request, prices: &mut Prices) -> Vec<Variant> {
    let written = Survey::new(&given.trial.module, given, prices);
    let others = other_forms(given.trial, &written, given.frames, request);
    let others = others.into_iter().map(|form| (Survey::new(&form.module, given, prices), form));
    let mut variants = Vec::new();
    for (survey, form) in [(written, given.trial.clone())].into_iter().chain(others) {
        let mut add = |survey, overlap| {
            let (form, problem, scales) = (form.clone(), Problem::new(survey), Amounts([1.0; KINDS]));
            variants.push(Variant {
                form,
                overlap,
                problem,
                solution: None,
                scales,
                pace: 1.0,
                most_size: MAX_SIZE,
                is_calibrated: false,
            })
        };
        if let Some(marked) = overlapping_loops(&form.module) {
            add(survey.overlapped(&marked).unwrap_or(survey), None);
            continue;
        }
        let mut overlapped = form.clone();
        let overlap = form.overlap();
        let marked =
            overlapped.apply(overlap.clone()).ok().and_then(|_| overlapping_loops(&overlapped.module));
        let overlapped = marked.and_then(|marked| survey.overlapped(&marked));
        add(survey, None);
        if let Some(overlapped) = overlapped {
            add(overlapped, Some(overlap));
        }
    }
    variants
}

impl Search<'_> {
    fn most_cycles(&self) -> Option<f64> {
        match self.request.goal {
            Goal::Fastest => None,
            Goal::Cycles(cycles) => Some(cycles as f64),
            Goal::Interval(interval) => Some(interval as f64 * self.frames.unwrap_or(1) as f64),
        }
    }

    /// The cycles that the goal is about.
    fn counted_cycles(&self, measured: &Measurement) -> f64 {
        match self.request.goal {
            Goal::Interval(_) => measured
                .interval
                .zip(self.frames)
                .map_or(f64::MAX, |(each, frames)| each as f64 * frames as f64),
            _ => measured.estimate,
        }
    }

    /// How far it is from meeting the request, and then how good it is. Lower is better.
    fn rank(&self, measured: &Measurement) -> (f64, f64) {
        let (taken, cycles) = (measured.resources.amounts(), self.counted_cycles(measured));
        let excess = |amount: f64, limit: f64| ((amount + 1.0) / (limit + 1.0)).ln().max(0.0);
        let over: f64 =
            self.request.limits.each().map(|(kind, limit)| excess(taken[kind] as f64, limit as f64)).sum();
        let late = self.most_cycles().map_or(0.0, |most| excess(cycles, most));
        let merit =
            if self.most_cycles().is_some() { Amounts::from(measured.resources).area() } else { cycles };
        (if over > 0.0 { 100.0 + over } else { late }, merit)
    }

    fn counts_logic(&self) -> bool {
        self.request.goal != Goal::Fastest || self.request.limits.each().any(|(kind, _)| kind < FLOAT_ADDERS)
    }

    /// Runs `work` on a variant's problem, with the request in the model's terms.
    fn with_target<T>(&mut self, variant: usize, work: impl FnOnce(&mut Problem, &Target) -> T) -> T {
        let (request, most_cycles) = (self.request, self.most_cycles());
        let Variant { problem, scales, pace, most_size, .. } = &mut self.variants[variant];
        let limit = |kind: usize| {
            request.limits.0[kind].map_or(f64::INFINITY, |limit| limit as f64 / scales.0[kind] + 1e-6)
        };
        let units = request.limits.each().filter(|(kind, _)| is_unit(*kind)).map(|(_, limit)| limit as f64);
        let sizing = Sizing {
            limits: Amounts(array::from_fn(limit)),
            units: &self.units,
            most_lanes: MAX_LANES,
            most_free_lanes: if most_cycles.is_some() {
                MAX_LANES
            } else {
                units.fold(FREE_LANES, f64::max).min(MAX_LANES)
            },
            reassociates: request.reassociates,
            saves_area: most_cycles.is_some() || request.limits.each().any(|(kind, _)| !is_unit(kind)),
        };
        let most_cycles = most_cycles.map(|most| most / *pace);
        work(problem, &Target { sizing, most_cycles, most_size: *most_size, part: &request.options.part })
    }

    fn run(&mut self) -> Result<(), Diagnostic> {
        self.calibrate(0)?;
        let (mut builds, mut refusals) = (0, 0);
        while builds < MAX_BUILDS && refusals < MAX_REFUSALS {
            let Some(variant) = self.most_promising() else { break };
            if !self.variants[variant].is_calibrated {
                if self.calibrate(variant).is_err() {
                    self.variants[variant].pace = f64::INFINITY;
                }
                continue;
            }
            let solution = self.variants[variant].solution.take().expect("it was solved");
            match self.build(variant, &solution) {
                Ok(true) => builds += 1,
                Ok(false) => refusals += 1,
                // It is too large for the compiler or the chip, or misses the clock.
                Err(_) => {
                    (builds, self.variants[variant].most_size) = (builds + 1, 0.6 * solution.figures.size)
                }
            }
        }
        Ok(())
    }

    /// The variant whose solution is expected to beat the best design so far by most.
    fn most_promising(&mut self) -> Option<usize> {
        let best = self.best.as_ref().map(|best| self.rank(&best.measured));
        let has_answer = best.is_some_and(|(miss, _)| miss == 0.0);
        let is_near = |best: &Outcome| {
            best.measured.estimate < 1.1 * best.solution.figures.cycles && !best.primitives.is_empty()
        };
        let patience = if self.best.as_ref().is_some_and(is_near) { 1.0 } else { 10.0 };
        if has_answer && self.effort > patience * MAX_EFFORT {
            return None;
        }
        let mut chosen = None::<(f64, usize)>;
        for number in 0..self.variants.len() {
            if self.variants[number].pace.is_infinite() {
                continue;
            } else if self.variants[number].solution.is_none() {
                self.variants[number].solution = Some(self.with_target(number, Problem::solve));
                if std::env::var_os("AUTO_DEBUG2").is_some() {
                    let v = &self.variants[number];
                    let s = v.solution.as_ref().unwrap();
                    eprintln!(
                        "solved {number} {} {:.0} fits {} {:?}",
                        v.form.primitives().len(),
                        s.figures.cycles,
                        s.fits,
                        s.figures.amounts.0.map(|x| x as u64)
                    );
                    for (b, s) in v.problem.survey.bands.iter().zip(&s.shapes) {
                        eprintln!(
                            "     {:?} {:?} ii {} {:.0} deps {:?}",
                            &s.lanes.0[..s.order.len()],
                            s.order,
                            s.interval,
                            s.cycles,
                            b.dependences
                                .iter()
                                .filter(|d| d.stages.is_some())
                                .take(3)
                                .map(|d| (d.forward, d.backward, d.commutes, d.stages))
                                .collect::<Vec<_>>()
                        );
                    }
                } // DEBUG
            }
            let Variant { solution: Some(solution), scales, pace, overlap, .. } = &self.variants[number]
            else {
                continue;
            };
            let area =
                Amounts(array::from_fn(|kind| solution.figures.amounts.0[kind] * scales.0[kind])).area();
            // Stages overlap less well than the model hopes, and a further cut must be worth its line.
            let doubt = if overlap.is_some() { 1.03 } else { 1.0 } + 0.001 * number as f64;
            let (merit, score) = match self.most_cycles() {
                Some(_) => (area * doubt, solution.score + doubt.ln()),
                None => (solution.figures.cycles * pace * doubt, solution.score + (pace * doubt).ln()),
            };
            let is_of_use =
                !has_answer || solution.fits && best.is_some_and(|(_, known)| merit * TOLERANCE < known);
            if is_of_use && chosen.is_none_or(|(known, _)| score < known) {
                chosen = Some((score, number));
            }
        }
        chosen.map(|(_, number)| number)
    }

    /// Builds a variant with no tile and no bank, to learn what lies outside its bands.
    fn calibrate(&mut self, variant: usize) -> Result<(), Diagnostic> {
        let mut plain = self.with_target(variant, Problem::plain);
        for counts in &mut plain.banks {
            counts.fill(1);
        }
        let (trial, loops) = self.apply(variant, &plain).expect("it takes no primitive that can fail");
        self.tried.insert(trial.primitives().to_vec());
        let measured = self.measure(variant, &trial, &loops, &plain, &self.request.unplaced())?;
        let Variant { problem, solution, is_calibrated, .. } = &mut self.variants[variant];
        let banked = Vec::from_iter(
            plain
                .shapes
                .iter()
                .map(|shape| shape.banks.iter().any(|own| own.counts.iter().any(|count| *count > 1))),
        );
        let (mut in_bands, mut is_changed) = (0.0, false);
        for (number, (band, shape)) in problem.survey.bands.iter().zip(&plain.shapes).enumerate() {
            let cycles = band_cycles(band, shape, &measured.bands[number]);
            in_bands += cycles;
            if !banked[number] && (cycles / shape.cycles).ln().abs() > 0.05 {
                problem.menus[number].correct(band, shape, cycles / shape.cycles);
                is_changed = true;
            }
        }
        let fills = plain.figures.cycles - plain.shapes.iter().map(|shape| shape.cycles).sum::<f64>();
        // The estimates of the bands are not so exact that a small rest says anything.
        let rest = measured.estimate - in_bands - fills;
        if problem.survey.groups.len() == 1
            && self.request.options.axi.is_none()
            && rest > 0.05 * measured.estimate
        {
            (problem.other_cycles, is_changed) = (rest, true);
        }
        let beyond = Amounts::from(measured.resources).beyond(plain.figures.amounts);
        problem.other_amounts =
            Amounts(array::from_fn(|kind| if is_unit(kind) { 0.0 } else { beyond.0[kind] }));
        if is_changed || self.request.limits.each().any(|(kind, _)| !is_unit(kind)) {
            *solution = None;
        }
        *is_calibrated = true;
        self.consider(variant, &trial, &loops, plain, measured).or(Ok(()))
    }

    /// The form with a solution's primitives, and the loops that each band then has. A band that refuses its tile is
    /// told so.
    fn apply(&mut self, variant: usize, solution: &Solution) -> Option<(Trial, Vec<Vec<Value>>)> {
        let Variant { form, overlap, problem, .. } = &mut self.variants[variant];
        let (mut trial, mut loops, mut is_whole) = (form.clone(), Vec::new(), true);
        if let Some(overlap) = overlap {
            trial.apply(overlap.clone()).ok()?;
        }
        for ((band, menu), shape) in problem.survey.bands.iter().zip(&mut problem.menus).zip(&solution.shapes)
        {
            let axes = shape.order.iter().map(|axis| usize::from(*axis));
            let mut own = Vec::from_iter(axes.clone().map(|axis| band.axes[axis].counter));
            if !shape.is_plain() {
                let before = counters(&trial.module.functions[&band.function].body);
                let names = trial.names(&band.function, own.iter().copied()).unwrap_or_default();
                let factors = names.into_iter().zip(axes.map(|axis| shape.lanes.of(axis) as i64)).collect();
                let tile = Primitive::Tile {
                    factors,
                    interval: shape.asked_interval as i64,
                    reassociates: shape.reassociates,
                };
                if trial.apply(tile).is_err() {
                    menu.correct(band, shape, f64::INFINITY);
                    is_whole = false;
                }
                own.extend(
                    counters(&trial.module.functions[&band.function].body)
                        .into_iter()
                        .filter(|counter| !before.contains(counter)),
                );
            }
            loops.push(own);
        }
        for (array, counts) in problem
            .survey
            .arrays
            .iter_mut()
            .zip(&solution.banks)
            .filter(|(array, _)| array.given_banks.is_none())
        {
            if trial.partition(array.name(), &array.array_type.shape, counts).is_err() {
                (array.given_banks, is_whole) = (Some(vec![1; counts.len()]), false);
                problem.menus = problem.survey.bands.iter().map(Menu::new).collect();
            }
        }
        is_whole.then_some((trial, loops))
    }

    fn measure(
        &self,
        variant: usize,
        trial: &Trial,
        loops: &[Vec<Value>],
        solution: &Solution,
        options: &Options,
    ) -> Result<Measurement, Diagnostic> {
        let mut module = trial.module.clone();
        tag(&mut module, &self.variants[variant].problem.survey.bands, loops);
        // A design that is plainly slower than the best is not worth a run.
        let best = self.best.as_ref().filter(|best| self.rank(&best.measured).0 == 0.0);
        let slowest =
            best.map_or(f64::MAX, |best| 1.5 * self.most_cycles().unwrap_or(best.measured.estimate));
        let (counts_logic, rehearsal) = (self.counts_logic(), self.link.map(|link| (link, slowest)));
        let mut measured = measure(
            module,
            Inquiry { options, bands: loops.len(), frames: self.frames, counts_logic, rehearsal },
        )?;
        if measured.cycles.is_none() {
            // The survey knows the bands' lengths better than the compiler's estimate does.
            let survey = &self.variants[variant].problem.survey;
            let bands = survey
                .bands
                .iter()
                .zip(&solution.shapes)
                .zip(&measured.bands)
                .filter(|(_, time)| time.trips > 0.0);
            let [shown, guessed, predicted] =
                bands.fold([0.0; 3], |[shown, guessed, predicted], ((band, shape), time)| {
                    [shown + band_cycles(band, shape, time), guessed + time.cycles, predicted + shape.cycles]
                });
            if survey.groups.len() == 1 && options.axi.is_none() {
                measured.estimate = (measured.estimate - guessed).max(0.0) + shown;
            } else if options.axi.is_some() && shown > 0.0 {
                measured.estimate = solution.figures.cycles * shown / predicted;
            }
        }
        Ok(measured)
    }

    /// Keeps a design if it is the best so far. On a chip it must then meet the clock too.
    fn consider(
        &mut self,
        variant: usize,
        trial: &Trial,
        loops: &[Vec<Value>],
        solution: Solution,
        mut measured: Measurement,
    ) -> Result<(), Diagnostic> {
        let is_better = |search: &Self, measured: &Measurement| {
            // An estimate leaves out the time of external memory, so it cannot beat a count.
            if search.request.options.axi.is_some()
                && measured.cycles.is_none()
                && search.best.as_ref().is_some_and(|best| {
                    best.measured.cycles.is_some() && search.rank(&best.measured).0 == 0.0
                })
            {
                return false;
            }
            // A guess at the cycles must gain more to be believed.
            let ((miss, merit), margin) =
                (search.rank(measured), if measured.cycles.is_some() { 1.0 } else { 1.05 });
            search.best.as_ref().is_none_or(|best| (miss, merit * margin) < search.rank(&best.measured))
        };
        if is_better(self, &measured)
            && self.rank(&measured).0 == 0.0
            && self.request.options.part.chip.is_some()
        {
            measured = self.measure(variant, trial, loops, &solution, &self.request.options)?;
        }
        if is_better(self, &measured) {
            self.best =
                Some(Outcome { primitives: trial.primitives().to_vec(), measured, variant, solution });
        }
        Ok(())
    }

    /// Gives whether there was anything to build.
    fn build(&mut self, variant: usize, solution: &Solution) -> Result<bool, Diagnostic> {
        let Some((trial, loops)) = self.apply(variant, solution) else { return Ok(false) };
        if !self.tried.insert(trial.primitives().to_vec()) {
            self.variants[variant].pace = f64::INFINITY;
            return Ok(false);
        }
        let started = std::time::Instant::now();
        if std::env::var_os("AUTO_DEBUG").is_some() {
            eprintln!(
                "building {:?} size {}",
                solution.shapes.iter().map(|s| &s.lanes.0[..s.order.len()]).collect::<Vec<_>>(),
                solution.figures.size
            );
        }
        let measured = self.measure(variant, &trial, &loops, solution, &self.request.unplaced())?;
        if std::env::var_os("AUTO_DEBUG").is_some() {
            eprintln!("{:?}", started.elapsed());
            eprintln!(
                "variant {variant} predicted {:.0} size {:.0} {:?}\n  real {} {:?}",
                solution.figures.cycles,
                solution.figures.size,
                solution.figures.amounts.0.map(|x| x as u64),
                measured.estimate,
                measured.resources.amounts()
            );
            for (n, s) in solution.shapes.iter().enumerate() {
                eprintln!(
                    "    {:?} order {:?} ii {} {:.0} real {:.0}",
                    &s.lanes.0[..s.order.len()],
                    s.order,
                    s.interval,
                    s.cycles,
                    band_cycles(&self.variants[variant].problem.survey.bands[n], s, &measured.bands[n])
                );
            }
        }
        // The compiler tries many remedies on a loop that misses its interval.
        let is_limited = measured.estimate > 1.1 * solution.figures.cycles
            || solution.shapes.iter().any(|shape| shape.interval > shape.asked_interval);
        self.effort += solution.figures.size * if is_limited { LIMITED_EFFORT } else { 1.0 };
        self.learn(variant, solution, &measured);
        self.consider(variant, &trial, &loops, solution.clone(), measured).map(|()| true)
    }

    fn learn(&mut self, variant: usize, solution: &Solution, measured: &Measurement) {
        let (cycles, most_cycles) = (self.counted_cycles(measured), self.most_cycles());
        let Variant { problem, scales, pace, .. } = &mut self.variants[variant];
        let mut explained = solution.figures.cycles;
        for (number, (band, shape)) in problem.survey.bands.iter().zip(&solution.shapes).enumerate() {
            let excess = band_cycles(band, shape, &measured.bands[number]) - shape.cycles;
            if excess > 0.1 * shape.cycles && excess > (TOLERANCE - 1.0) / 4.0 * solution.figures.cycles {
                problem.menus[number].correct(band, shape, 1.0 + excess / shape.cycles);
                explained += excess;
            }
        }
        let is_late = most_cycles.is_some_and(|most| cycles > most);
        *pace =
            cycles / explained * if is_late && explained == solution.figures.cycles { 1.005 } else { 1.0 };
        // A longer interval shares more units, so such a build says nothing of the area.
        if explained > solution.figures.cycles {
            return;
        }
        let (taken, mut is_rescaled) = (measured.resources.amounts(), false);
        for kind in (0..KINDS).filter(|kind| taken[*kind] > 0 && solution.figures.amounts.0[*kind] > 0.0) {
            let is_over = self.request.limits.0[kind].is_some_and(|limit| taken[kind] > limit);
            let mut scale = taken[kind] as f64 / solution.figures.amounts.0[kind];
            scale *= if is_over && !is_unit(kind) { 1.03 } else { 1.0 };
            is_rescaled |= self.request.limits.0[kind].is_some() && scale != scales.0[kind];
            scales.0[kind] = scale;
        }
        if is_rescaled {
            problem.menus.iter_mut().for_each(Menu::forget);
        }
    }

    fn plan(&self, Outcome { primitives, measured, variant, solution }: Outcome) -> Plan {
        let survey = &self.variants[variant].problem.survey;
        let nests =
            survey.bands.iter().zip(&solution.shapes).zip(&measured.bands).map(|((band, shape), time)| {
                NestPlan {
                    function: band.function.clone(),
                    span: band.span.clone(),
                    lanes: shape.lanes.count() as u64,
                    cycles: band_cycles(band, shape, time) as u64,
                }
            });
        Plan {
            primitives,
            cycles: measured.cycles,
            estimated_cycles: measured.estimate as u64,
            interval: measured.interval,
            bound: explain::bound(survey, &self.units, self.request).map(|(cycles, _)| cycles.ceil() as u64),
            limit: explain::limit(survey, &solution, &measured, self.request),
            nests: nests.collect(),
        }
    }
}

/// The cycles that a build has shown. It only guesses at the length of a loop whose bounds vary, so they come from
/// its cycles for each trip, unless the compiler may have unrolled the band unasked.
fn band_cycles(band: &Band, shape: &Shape, time: &BandTime) -> f64 {
    match time.trips {
        0.0 => shape.cycles,
        trips
            if shape.is_plain()
                && band.axes.iter().all(|axis| axis.loose_ends == 0)
                && band.group == 0
                && 2.0 * trips <= shape.trips =>
        {
            time.cycles
        }
        _ => time.cycles * shape.trips / time.trips,
    }
}
