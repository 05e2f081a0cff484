//! Says what limits a plan, and why a request cannot be met.

use alluvion_ir::{Diagnostic, Span};
use alluvion_rtl::Resources;

use crate::amounts::{Amounts, is_unit};
use crate::measure::Measurement;
use crate::request::{Goal, Request};
use crate::solve::Solution;
use crate::survey::{Axis, Survey, members};

/// A resource of which the design takes this share of the budget is what limits it.
const NEARLY_ALL: f64 = 0.7;

fn words(kind: usize) -> String {
    Resources::NAMES[kind].replace("flip_", "flip-").replace('_', " ").replace("rams", "RAMs")
}

/// The cycles that the budget's scarcest kind of unit would need if none were ever idle.
pub fn bound(survey: &Survey, units: &[Amounts], request: &Request) -> Option<f64> {
    if survey.bands.iter().any(|band| band.axes.iter().any(|axis| axis.is_guessed)) {
        return None;
    }
    let mut busy = Amounts::default();
    for (band, work) in survey.bands.iter().flat_map(|band| band.work.iter().map(move |work| (band, work))) {
        // Work is shared along the axes that it does not vary with, so there an axis has its whole range.
        let length =
            |axis: &Axis| if axis.follows & !work.varies == 0 { axis.mean } else { axis.extent as f64 };
        let times = band.runs * members(work.varies).map(|axis| length(&band.axes[axis])).product::<f64>();
        for (unit, copies) in &work.price.units {
            busy += units[*unit] * (copies * times);
        }
    }
    let limited =
        request.limits.each().filter(|(kind, limit)| is_unit(*kind) && *limit > 0 && busy.0[*kind] > 0.0);
    limited.map(|(kind, limit)| busy.0[kind] / limit as f64).reduce(f64::max)
}

/// `refusal` is the chip's, of a design that would have been better.
pub fn limit(
    survey: &Survey,
    solution: &Solution,
    measured: &Measurement,
    refusal: Option<&Diagnostic>,
    request: &Request,
) -> String {
    match request.goal {
        Goal::Cycles(_) | Goal::Interval(_) => {
            return "it is the smallest design found that is fast enough".into();
        }
        Goal::Fastest => {}
    }
    let taken = measured.resources.amounts();
    let share = |(kind, limit): &(usize, u64)| taken[*kind] as f64 / (*limit).max(1) as f64;
    let tightest = request.limits.each().max_by(|left, right| share(left).total_cmp(&share(right)));
    if let Some((kind, limit)) = tightest.filter(|tightest| share(tightest) >= NEARLY_ALL) {
        return format!("it takes {} of the {limit} {}", taken[kind], words(kind));
    }
    if let Some(refusal) = refusal {
        return format!("a faster design was refused: {}", refusal.message());
    }
    let slowest = survey
        .bands
        .iter()
        .zip(&solution.shapes)
        .max_by(|left, right| left.1.cycles.total_cmp(&right.1.cycles));
    let in_bands: f64 = solution.shapes.iter().map(|shape| shape.cycles).sum();
    let Some((band, shape)) = slowest.filter(|_| 2.0 * in_bands > measured.estimate) else {
        return "most cycles go to code outside the nests that it can tile".into();
    };
    let place = band
        .span
        .position()
        .map_or(format!("a nest of `{}`", band.function), |(_, line, _)| format!("the nest on line {line}"));
    if shape.interval > 1 && shape.banks.iter().any(|banks| banks.interval == shape.interval) {
        format!("{place} waits for an array's ports")
    } else if band.dependences.iter().any(|each| each.stages.is_some() && each.commutes && each.is_float)
        && !request.reassociates
    {
        format!("{place} adds floats in order; `reassociate=True` may let it use more of the budget")
    } else if band.dependences.iter().any(|each| !each.commutes && each.stages.is_some()) {
        format!("the trips of {place} depend on each other")
    } else {
        format!("more lanes in {place} would gain little for their area")
    }
}

/// `nearest` is the design that came closest.
pub fn impossible(nearest: &Measurement, request: &Request, span: &Span) -> Diagnostic {
    let taken = nearest.resources.amounts();
    let over = Vec::from_iter(request.limits.each().filter(|(kind, limit)| taken[*kind] > *limit));
    let (problem, help, figure) = if let Some(&(first, _)) = over.first() {
        let needs =
            over.iter().map(|&(kind, limit)| format!("{} of the {limit} {}", taken[kind], words(kind)));
        let fields = over.iter().map(|&(kind, _)| format!("\"{}\": {}", Resources::NAMES[kind], taken[kind]));
        let problem =
            format!("no design fits the budget: the nearest takes {}", Vec::from_iter(needs).join(", and "));
        (
            problem,
            format!("allow {{{}}}, or use narrower types", Vec::from_iter(fields).join(", ")),
            taken[first],
        )
    } else {
        let (name, wanted, reached) = match request.goal {
            Goal::Interval(wanted) => ("interval", wanted, nearest.interval.unwrap_or(0)),
            Goal::Cycles(wanted) => ("cycles", wanted, nearest.estimate as u64),
            Goal::Fastest => unreachable!("any design within the budget will do"),
        };
        let within = if request.limits.each().next().is_some() { " within the budget" } else { "" };
        let problem = format!("no design{within} reaches {name}={wanted}: the fastest has {reached}");
        (problem, format!("ask for `{name}={reached}`"), reached)
    };
    Diagnostic::new("budget", problem, span).help(help).attainable(figure as f64)
}
