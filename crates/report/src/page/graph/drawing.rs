//! The dataflow graph as SVG.

use indexmap::IndexMap;
use maud::{Markup, html};

use super::{Graph, Link, Node};
use crate::layout::{Edge, Point, TIP, lay_out};
use crate::page::short;
use crate::words::{listed, percent, range};

/// The width of a letter in a node's name and in smaller text, and the height of a line.
const LETTERS: [f64; 2] = [7.9, 6.7];
const LINE: f64 = 15.0;
const PADDING: f64 = 10.0;
const LONGEST_NAME: usize = 28;
/// The side of the map of a family's members, and the most cells along it.
const MAP: f64 = 128.0;
const MOST_CELLS: usize = 32;
const THINNEST: f64 = 10.0;
const SHADES: f64 = 8.0;
/// A stream that holds up its ends for less of the run is not coloured.
const FAINT: f64 = 0.05;

/// Names start with their regions, so the end says the most.
fn clipped(text: &str) -> String {
    match text.char_indices().nth_back(LONGEST_NAME) {
        Some((start, letter)) => format!("…{}", &text[start + letter.len_utf8()..]),
        None => text.into(),
    }
}

/// Letters outside ASCII may be twice as wide.
fn width(text: &str, letter: f64) -> f64 {
    text.chars().map(|each| if each < '\u{1100}' { letter } else { 2.0 * letter }).sum()
}

/// The class of the longer wait, and both together.
fn colour([for_item, for_room]: [f64; 2]) -> (&'static str, f64) {
    (if for_room > for_item { "full" } else { "empty" }, for_item + for_room)
}

impl Node {
    fn title(&self) -> String {
        format!("{} {}", clipped(&self.family.name), self.family.size()).trim_end().into()
    }

    fn mean_waits(&self) -> [f64; 2] {
        [0, 1].map(|side| self.waits.iter().map(|waits| waits[side]).sum::<f64>() / self.waits.len() as f64)
    }

    fn longest_wait(&self) -> f64 {
        self.waits.iter().map(|waits| colour(*waits).1).fold(0.0, f64::max)
    }

    fn lines(&self) -> Vec<String> {
        let least = self.waits.iter().map(|waits| colour(*waits).1).fold(1.0, f64::min);
        let waits = match [least, self.longest_wait()].map(percent) {
            [least, most] if least == most => format!("waits {most}"),
            [least, most] => format!("waits {least} to {most}"),
        };
        let inner = (!self.inner.is_empty()).then(|| format!("↻ {}", clipped(&self.inner.join(", "))));
        [format!("busy {}", percent(self.busy)), waits].into_iter().chain(inner).collect()
    }

    /// The members as columns and rows, if they differ.
    fn grid(&self) -> Option<[usize; 2]> {
        let count = self.waits.len();
        let columns = match self.family.shape().as_deref() {
            Some([_, .., last]) => *last,
            _ => count.min(MOST_CELLS).max(count.isqrt()),
        };
        self.waits.iter().any(|waits| *waits != self.waits[0]).then(|| [columns, count.div_ceil(columns)])
    }

    /// The map's cells along each side, and the size of one.
    fn cells(&self) -> Option<([usize; 2], f64)> {
        let cells = self.grid()?.map(|count| count.min(MOST_CELLS));
        Some((cells, (MAP / cells[0].max(cells[1]) as f64).floor().min(16.0)))
    }

    fn size(&self) -> Point {
        let lines = self.lines();
        let map = self.cells().map_or([0.0; 2], |([columns, rows], side)| {
            [columns as f64 * side, (rows as f64 * side).max(THINNEST) + 6.0]
        });
        let widths = lines
            .iter()
            .map(|line| width(line, LETTERS[1]))
            .chain([width(&self.title(), LETTERS[0]), map[0]]);
        [widths.fold(0.0, f64::max), LINE * (lines.len() + 1) as f64 + map[1]]
            .map(|inner| inner.ceil() + 2.0 * PADDING)
    }

    /// Each member's waits, the darkest being the longest. A cell of several shows the longest.
    fn map(&self, top: f64) -> Option<Markup> {
        let (grid, (cells, side)) = (self.grid()?, self.cells()?);
        let mut shown = vec![("empty", 0.0); cells[0] * cells[1]];
        let mut order: Vec<_> = (0..self.waits.len()).collect();
        order.sort_by_key(|member| &self.family.places[*member]);
        for (place, member) in order.into_iter().enumerate() {
            let cell = place / grid[0] * cells[1] / grid[1] * cells[0] + place % grid[0] * cells[0] / grid[0];
            if colour(self.waits[member]).1 > shown[cell].1 {
                shown[cell] = colour(self.waits[member]);
            }
        }
        let longest = self.longest_wait();
        let shades: Vec<_> =
            shown.into_iter().map(|(class, wait)| (class, (wait / longest * SHADES).ceil() as u8)).collect();
        let mut paths = IndexMap::<_, String>::new();
        for (row, shades) in shades.chunks(cells[0]).enumerate() {
            let mut column = 0;
            for run in shades.chunk_by(PartialEq::eq) {
                *paths.entry(run[0]).or_default() += &format!("M{column} {row}h{0}v1h-{0}z", run.len());
                column += run.len();
            }
        }
        Some(html! {
            g.map transform={ "translate(" (short(-side * cells[0] as f64 / 2.0)) " " (short(top)) ")scale(" (side) " " (short(side.max(THINNEST / cells[1] as f64))) ")" } {
                rect.idle width=(cells[0]) height=(cells[1]) {}
                @for ((class, shade), path) in paths { path class=(class) opacity=(f64::from(shade) / SHADES) d=(path) {} }
            }
        })
    }

    fn draw(&self, [x, y]: Point) -> Markup {
        let ([width, height], (class, wait), lines) = (self.size(), colour(self.mean_waits()), self.lines());
        let (left, top) = (short(-width / 2.0), short(-height / 2.0));
        let baseline = |line: usize| short(top + PADDING + 11.0 + LINE * line as f64);
        html! {
            g.node transform={ "translate(" (short(x)) " " (short(y)) ")" } {
                title { (self.family.name) }
                rect.frame.blamed[self.is_blamed] x=(left) y=(top) width=(width) height=(height) rx="6" {}
                rect class=(class) opacity=(short(5.0 * wait) / 10.0) x=(left) y=(top) width=(width) height=(height) rx="6" {}
                text.name y=(baseline(0)) { (self.title()) }
                @for (line, text) in lines.iter().enumerate() { text y=(baseline(line + 1)) { (text) } }
                @if let Some(map) = self.map(baseline(lines.len()) + 10.0) { (map) }
            }
        }
    }
}

fn label(link: &Link) -> [String; 2] {
    [
        clipped(&link.names.join(", ")),
        format!("depth {}", range(link.depths.iter().map(|depth| *depth as u64))),
    ]
}

impl Graph {
    /// The picture and its width.
    pub fn draw(&self, sideways: bool) -> (Markup, f64) {
        // Between the layout's axes and the page's, either way.
        let turn = |[first, second]: Point| if sideways { [first, second] } else { [second, first] };
        let label_size = |link| {
            [
                label(link).map(|line| width(&line, LETTERS[1])).into_iter().fold(0.0, f64::max) + 10.0,
                2.0 * LINE,
            ]
        };
        let sizes: Vec<_> = self.nodes.iter().map(|node| turn(node.size())).collect();
        let edges = self.links.iter().map(|link| Edge { ends: link.ends, label: turn(label_size(link)) });
        let layout = lay_out(&sizes, &edges.collect::<Vec<_>>());
        let [width, height] = turn(layout.size).map(|side| side.max(0.0).ceil() + 8.0);
        let at = |point: Point| turn(point).map(|coordinate| short(coordinate).to_string()).join(" ");
        let curve = |route: &[Point]| {
            let bend = |pair: &[Point]| match (pair[0], pair[1], pair[0][0].midpoint(pair[1][0])) {
                (from, to, _) if short(from[1]) == short(to[1]) => format!("L{}", at(to)),
                (from, to, middle) => {
                    format!("C{} {} {}", at([middle, from[1]]), at([middle, to[1]]), at(to))
                }
            };
            // A thick line would blunt its arrow.
            let mut route = route.to_vec();
            let last = route.len() - 1;
            route[last][0] += (TIP / 2.0).copysign(route[0][0] - route[last][0]);
            format!("M{}{}", at(route[0]), route.windows(2).map(bend).collect::<String>())
        };
        let arrow = |route: &[Point]| {
            let tip = route[route.len() - 1];
            let back = tip[0] + TIP.copysign(route[0][0] - tip[0]);
            format!("M{}L{} {}z", at(tip), at([back, tip[1] - 4.0]), at([back, tip[1] + 4.0]))
        };
        let style = format!("width:clamp({}px,100%,{}px)", short(0.75 * width), short(1.15 * width));
        let picture = html! {
            svg.graph viewBox={ "-4 -4 " (width) " " (height) } style=(style) role="img" aria-label="Kernels and their streams" {
                @for (link, route) in self.links.iter().zip(&layout.routes) {
                    @let (class, wait) = colour(link.waits);
                    g class={ "link " @if wait >= FAINT { (class) } } {
                        path.line stroke-width=(short(1.3 + 2.0 * wait.min(1.0))) d=(curve(route)) {}
                        path d=(arrow(route)) {}
                    }
                }
                @for (link, centre) in self.links.iter().zip(&layout.labels) {
                    @let ([width, height], [name, depth]) = (label_size(link), label(link));
                    g.label transform={ "translate(" (at(*centre)) ")" } {
                        title {
                            (listed(link.names.iter().cloned())) ": the reader waits " (percent(link.waits[0]))
                            " of the run, and the writer " (percent(link.waits[1]))
                        }
                        rect.blamed[link.is_blamed] x=(short(-width / 2.0)) y=(-LINE) width=(short(width)) height=(height) rx="4" {}
                        text.stream y="-2" { (name) }
                        text y="10" { (depth) }
                    }
                }
                @for (node, centre) in self.nodes.iter().zip(&layout.nodes) { (node.draw(turn(*centre))) }
            }
        };
        (picture, width)
    }
}
