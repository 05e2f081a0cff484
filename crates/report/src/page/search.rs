//! A search as plots of its Pareto front, and a table.

use maud::{Markup, html};

use super::axis::Axis;
use super::{document, legend, short};
use crate::pareto_front;
use crate::words::grouped;

/// A plot's size, and the room that its axes' labels take on the left and below.
const SIZE: [f64; 2] = [360.0, 270.0];
const MARGIN: [f64; 2] = [62.0, 40.0];
const MOST_PLOTS: usize = 6;
/// A longer front is not numbered in the plots.
const MOST_NUMBERED: usize = 24;

/// One point of the grid.
pub struct Trial {
    pub label: String,
    /// One for each column.
    pub cells: Vec<String>,
    /// One for each objective. Less is better, and NaN is none.
    pub scores: Vec<f64>,
    pub failure: Option<String>,
}

/// An objective that is better when larger starts with `-`, and its scores are negated.
pub fn search_page(name: &str, columns: &[String], objectives: &[String], trials: &[Trial]) -> String {
    let scores: Vec<_> = trials.iter().map(|trial| &trial.scores).collect();
    let front = if objectives.is_empty() { Vec::new() } else { pareto_front(&scores) };
    let mut ranks = vec![None; trials.len()];
    for (rank, trial) in front.iter().enumerate() {
        ranks[*trial] = Some(rank + 1);
    }
    let failures = trials.iter().filter(|trial| trial.failure.is_some()).count();

    // An objective in which all points agree would only make a line.
    let varies = |objective: &usize| {
        let mut known = scores.iter().map(|scores| scores[*objective]).filter(|score| !score.is_nan());
        known.next().is_some_and(|first| known.any(|score| score != first))
    };
    let mut plotted: Vec<_> = (0..objectives.len()).filter(varies).collect();
    if plotted.len() < 2 {
        plotted = (0..objectives.len()).collect();
    }
    let pairs = (0..plotted.len()).flat_map(|up| (0..up).map(move |across| [across, up]));
    let mut pairs: Vec<_> = pairs.map(|pair| pair.map(|axis| plotted[axis])).take(MOST_PLOTS).collect();
    pairs.extend((plotted.len() == 1).then_some([0, 0]));

    let others = (0..trials.len()).filter(|trial| ranks[*trial].is_none());
    let body = html! {
        header {
            h1 { "Search of " code { (name) } }
            p.facts {
                span { "points " b { (grouped(trials.len() as u64)) } }
                span { "on the front " b { (grouped(front.len() as u64)) } }
                span { "failed " b { (grouped(failures as u64)) } }
            }
        }
        @if !front.is_empty() {
            section #front {
                h2 { "Pareto front" }
                (legend(&[("front", "on the front"), ("beaten", "beaten by another point")]))
                div.plots { @for pair in pairs { (plot(pair, objectives, trials, &ranks, &front)) } }
            }
        }
        section #points {
            h2 { "Points" }
            div.scroll { table.numbers {
                thead { tr { th { "front" } @for column in columns { th { (column.replace('_', " ")) } } } }
                tbody { @for position in front.iter().copied().chain(others) {
                    tr.chosen[ranks[position].is_some()] {
                        td { @if let Some(rank) = ranks[position] { (rank) } }
                        @for cell in &trials[position].cells { td { (cell) } }
                    }
                    @if let Some(failure) = &trials[position].failure {
                        tr.failure { td colspan=(columns.len() + 1) { pre { (failure) } } }
                    }
                } }
            } }
        }
    };
    document(&format!("Search of {name}"), body)
}

fn plot(
    pair: [usize; 2],
    objectives: &[String],
    trials: &[Trial],
    ranks: &[Option<usize>],
    front: &[usize],
) -> Markup {
    let value = |trial: &Trial, objective: usize| {
        if objectives[objective].starts_with('-') {
            -trial.scores[objective]
        } else {
            trial.scores[objective]
        }
    };
    let [across, up] = pair.map(|objective| Axis::around(trials.iter().map(|trial| value(trial, objective))));
    let [across_name, up_name] =
        pair.map(|objective| objectives[objective].trim_start_matches('-').replace('_', " "));
    let (right, bottom) = (SIZE[0] - 16.0, SIZE[1] - MARGIN[1]);
    let x = |place: f64| short(MARGIN[0] + place * (right - MARGIN[0]));
    let y = |place: f64| short(bottom - place * (bottom - 10.0));
    let spot = |trial: &Trial| (x(across.place(value(trial, pair[0]))), y(up.place(value(trial, pair[1]))));

    let flat: Vec<_> = trials.iter().map(|trial| pair.map(|objective| trial.scores[objective])).collect();
    let steps = pareto_front(&flat).into_iter().map(|trial| spot(&trials[trial])).enumerate();
    let staircase: String = steps
        .map(|(step, (x, y))| if step == 0 { format!("M{x} {y}") } else { format!("H{x}V{y}") })
        .collect();
    let beaten = (0..trials.len()).filter(|trial| ranks[*trial].is_none());
    let shown =
        beaten.chain(front.iter().copied()).filter(|trial| !flat[*trial].iter().any(|score| score.is_nan()));
    // A number beside a crowd of dots could be any one's.
    let spots: Vec<_> =
        front.iter().filter(|_| front.len() <= MOST_NUMBERED).map(|trial| spot(&trials[*trial])).collect();
    let crowd = |(x, y): (f64, f64)| {
        spots.iter().filter(|other| (other.0 - x).abs() < 14.0 && (other.1 - y).abs() < 10.0).count()
    };
    let numbered = (1..).zip(spots.iter().copied()).filter(|(_, spot)| crowd(*spot) == 1);
    html! {
        svg.plot viewBox={ "0 0 " (SIZE[0]) " " (SIZE[1]) } role="img" aria-label={ (up_name) " against " (across_name) } {
            @for (place, label) in across.ticks() {
                path.grid d={ "M" (x(place)) " 10V" (bottom) } {}
                text.middle x=(x(place)) y=(bottom + 15.0) { (label) }
            }
            @for (place, label) in up.ticks() {
                path.grid d={ "M" (MARGIN[0]) " " (y(place)) "H" (right) } {}
                text.end x=(MARGIN[0] - 6.0) y=(short(y(place) + 4.0)) { (label) }
            }
            text.middle.title x=(x(0.5)) y=(SIZE[1] - 6.0) { (across_name) }
            text.middle.title transform={ "translate(12 " (y(0.5)) ")rotate(-90)" } { (up_name) }
            path.staircase d=(staircase) {}
            @for trial in shown {
                @let ((x, y), class) = (spot(&trials[trial]), if ranks[trial].is_some() { "front" } else { "beaten" });
                circle class=(class) cx=(x) cy=(y) r="4" { title { (trials[trial].label) } }
            }
            @for (rank, (x, y)) in numbered { text.rank x=(short(x + 5.0)) y=(short(y - 5.0)) { (rank) } }
        }
    }
}
