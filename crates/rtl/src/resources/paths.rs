//! Static timing analysis of one module's cells.

use super::cells::Cell;
use crate::part::{Amounts, Delays, Element, doublings};

pub struct Paths<'cells> {
    cells: &'cells [Cell],
    delays: &'cells Delays,
    /// The amount of [`Element::Spread`] in each net.
    spread: f32,
    /// The part's margin, with that for a crowded chip.
    margin: f32,
    /// The longest way to each cell's output, and the cell before it on that way.
    arrivals: Vec<(f32, Option<u32>)>,
}

impl<'cells> Paths<'cells> {
    pub fn new(cells: &'cells [Cell], delays: &'cells Delays, spread: f32, margin: f32) -> Self {
        let mut paths = Self { cells, delays, spread, margin, arrivals: Vec::with_capacity(cells.len()) };
        for cell in cells {
            let through =
                |from: u32| (paths.arrivals[from as usize].0 + paths.delay(Some(from), cell), Some(from));
            let latest = sources(cell).map(through).max_by(|x, y| x.0.total_cmp(&y.0));
            paths.arrivals.push(latest.unwrap_or_else(|| (paths.delay(None, cell), None)));
        }
        paths
    }

    /// Visits what lies between one cell's output and the next one's. `None` is the clock.
    fn elements(&self, from: Option<u32>, to: &Cell, mut visit: impl FnMut(Element, f32)) {
        match from {
            None => visit(Element::Register, 1.0),
            Some(_) if from == to.chain => return visit(Element::CarryBit, 1.0),
            Some(from) => {
                visit(Element::FanOut, doublings(self.cells[from as usize].loads));
                visit(Element::Spread, self.spread);
            }
        }
        if let Some(element) = to.cost.element {
            visit(element, 1.0);
        }
        visit(Element::LookupTable, to.cost.tables as f32);
        visit(Element::FanOut, doublings(to.cost.loads));
    }

    fn delay(&self, from: Option<u32>, to: &Cell) -> f32 {
        let mut delay = 0.0;
        self.elements(from, to, |element, amount| delay += self.delays.times(element, amount) as f32);
        delay * self.margin
    }

    /// The longest path's delay, what it is made of, and its cells from the last to the first.
    pub fn critical(&self) -> Option<(f32, Amounts, Vec<&'cells Cell>)> {
        let (last, (delay, _)) = self.arrivals.iter().enumerate().max_by(|x, y| x.1.0.total_cmp(&y.1.0))?;
        let (mut amounts, mut cells, mut next) = (Amounts::default(), Vec::new(), Some(last as u32));
        while let Some(number) = next {
            let cell = &self.cells[number as usize];
            next = self.arrivals[number as usize].1;
            self.elements(next, cell, |element, amount| amounts[element] += amount);
            cells.push(cell);
        }
        Some((*delay, amounts, cells))
    }

    /// Each cell, and the longest path that goes through it.
    pub fn through_each(&self) -> impl Iterator<Item = (&'cells Cell, f32)> {
        let mut remaining = vec![0.0f32; self.cells.len()];
        for (number, cell) in self.cells.iter().enumerate().rev() {
            for from in sources(cell) {
                let rest = remaining[number] + self.delay(Some(from), cell);
                remaining[from as usize] = remaining[from as usize].max(rest);
            }
        }
        let lengths = self.arrivals.iter().zip(remaining).map(|((arrival, _), rest)| arrival + rest);
        self.cells.iter().zip(lengths)
    }
}

fn sources(cell: &Cell) -> impl Iterator<Item = u32> {
    cell.inputs.iter().copied().chain(cell.chain)
}
