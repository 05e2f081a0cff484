//! Counters that visit an array's elements in row-major order, and give each one's bank and address.

use super::Builder;
use crate::verilog::text::{all, joined, literal};
use crate::{Layout, Split};

/// What a counter adds to: the number of the bank, the address in it, or the piece of the element.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Bank,
    Address,
    Piece,
}

/// It counts in steps of its stride, so that no multiplier is needed.
#[derive(Clone, Copy)]
struct Counter {
    place: Place,
    stride: usize,
    count: usize,
    /// Its count at the axis's last position.
    last: usize,
}

/// The bits that number this many things.
pub fn number_width(count: usize) -> u32 {
    count.next_power_of_two().ilog2().max(1)
}

/// For each axis, from the innermost, its counters, the faster first.
fn axes(layout: &Layout, pieces: usize) -> Vec<Vec<Counter>> {
    let mut axes = vec![vec![Counter { place: Place::Piece, stride: 1, count: pieces, last: pieces - 1 }]];
    let (mut banks, mut addresses) = (1, 1);
    for (axis, extent) in layout.shape.iter().enumerate().rev() {
        let (bank, address) = layout.divide(axis, (*extent as i64 - 1).into());
        let counter = |place, stride, count, last: i64| Counter { place, stride, count, last: last as usize };
        let bank = counter(Place::Bank, banks, layout.banks_along(axis), bank.constant);
        let address = counter(Place::Address, addresses, layout.addresses_along(axis), address.constant);
        (banks, addresses) = (banks * bank.count, addresses * address.count);
        let counters =
            if let Split::Cyclic(_) = layout.splits[axis] { [bank, address] } else { [address, bank] };
        let counters: Vec<_> = counters.into_iter().filter(|counter| counter.count > 1).collect();
        match (&counters[..], &mut axes.last_mut().expect("there is one")[..]) {
            ([], _) => {}
            // Axes that run on from each other need one counter.
            ([outer], [inner])
                if outer.place == inner.place
                    && [*outer, *inner].iter().all(|each| each.last + 1 == each.count) =>
            {
                (inner.count, inner.last) = (inner.count * outer.count, inner.count * outer.count - 1);
            }
            _ => axes.push(counters),
        }
    }
    axes.split_off(usize::from(pieces == 1))
}

impl Builder {
    /// Gives the signal of each [`Place`] that has a choice. They move on at `step`, and are back at zero
    /// after the last piece.
    pub(super) fn write_walk(
        &mut self,
        stem: &str,
        layout: &Layout,
        pieces: usize,
        step: &str,
    ) -> [Option<String>; 3] {
        let widths = [layout.banks(), layout.bank_size(), pieces].map(number_width);
        let (mut terms, mut clocked, mut steps) =
            ([const { Vec::new() }; 3], Vec::new(), vec![step.to_owned()]);
        for counters in axes(layout, pieces) {
            let at = |counter: &Counter, count: usize| {
                literal(&(count * counter.stride).into(), widths[counter.place as usize])
            };
            let mut declare = |counter: &Counter| {
                let name = self.text.names.fresh(&format!("{stem}_count"));
                self.text.declare(&name, widths[counter.place as usize]);
                terms[counter.place as usize].push(self.text.read(&name));
                name
            };
            let named: Vec<_> = counters.iter().map(|counter| (declare(counter), counter)).collect();
            let moves = all(steps.clone());
            let is_last =
                all(named.iter().map(|(name, counter)| format!("{name} == {}", at(counter, counter.last))));
            let ends = self.text.wire(&format!("{stem}_axis_ends"), 1, &is_last);
            steps.push(self.text.read(&ends));
            let mut turn = moves.clone();
            for (position, (name, counter)) in named.iter().enumerate() {
                let (wraps, next) = (
                    format!("{name} == {}", at(counter, counter.count - 1)),
                    format!("{name} + {}", at(counter, 1)),
                );
                let next = if position + 1 < named.len() { format!("{wraps} ? '0 : {next}") } else { next };
                clocked.push(format!(
                    "if (reset | {moves} & {ends}) {name} <= '0;\nelse if ({turn}) {name} <= {next};"
                ));
                turn = format!("{turn} & {wraps}");
            }
        }
        self.text.clocked(&clocked);
        [(Place::Bank, "bank"), (Place::Address, "address"), (Place::Piece, "piece")].map(|(place, word)| {
            let terms = std::mem::take(&mut terms[place as usize]);
            (!terms.is_empty()).then(|| {
                self.text.wire(&format!("{stem}_{word}"), widths[place as usize], &joined(terms, " + ", ""))
            })
        })
    }
}
