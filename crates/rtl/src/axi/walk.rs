//! Counters that visit an array's elements in row-major order, and give each one's bank and address.

use alluvion_ir::storage::{BankLayout, Split};

use super::WrapperBuilder;
use crate::netlist::{Arithmetic, Expression, Signal};

/// What a counter adds to: the number of the bank, the address in it, or the piece of the element.
#[derive(Clone, Copy, PartialEq)]
enum Coordinate {
    Bank,
    Address,
    Piece,
}

/// It counts in steps of its stride, so that no multiplier is needed.
#[derive(Clone, Copy)]
struct Counter {
    coordinate: Coordinate,
    stride: usize,
    count: usize,
    /// Its count at the axis's last position.
    last: usize,
}

/// The bits that number this many things.
fn number_width(count: usize) -> u32 {
    count.next_power_of_two().ilog2().max(1)
}

/// For each axis, from the innermost, its counters, the faster first.
fn axes(layout: &BankLayout, pieces: usize) -> Vec<Vec<Counter>> {
    let mut axes =
        vec![vec![Counter { coordinate: Coordinate::Piece, stride: 1, count: pieces, last: pieces - 1 }]];
    let (mut banks, mut addresses) = (1, 1);
    for (axis, extent) in layout.shape.iter().enumerate().rev() {
        let (bank, address) = layout.divide(axis, (*extent as i64 - 1).into());
        let counter =
            |coordinate, stride, count, last: i64| Counter { coordinate, stride, count, last: last as usize };
        let bank = counter(Coordinate::Bank, banks, layout.banks_along(axis), bank.constant);
        let address = counter(Coordinate::Address, addresses, layout.addresses_along(axis), address.constant);
        (banks, addresses) = (banks * bank.count, addresses * address.count);
        let counters =
            if let Split::Cyclic(_) = layout.splits[axis] { [bank, address] } else { [address, bank] };
        let counters: Vec<_> = counters.into_iter().filter(|counter| counter.count > 1).collect();
        match (&counters[..], &mut axes.last_mut().expect("there is one")[..]) {
            ([], _) => {}
            // Axes that run on from each other need one counter.
            ([outer], [inner])
                if outer.coordinate == inner.coordinate
                    && [*outer, *inner].iter().all(|each| each.last + 1 == each.count) =>
            {
                (inner.count, inner.last) = (inner.count * outer.count, inner.count * outer.count - 1);
            }
            _ => axes.push(counters),
        }
    }
    axes.split_off(usize::from(pieces == 1))
}

/// Where the mover is in an array. Each is there only if it has a choice.
pub struct Position {
    pub bank: Option<Signal>,
    pub address: Option<Signal>,
    pub piece: Option<Signal>,
}

impl WrapperBuilder {
    /// The position moves on at `step`, and is back at zero after the last piece.
    pub(super) fn add_walk(
        &mut self,
        stem: &str,
        layout: &BankLayout,
        pieces: usize,
        step: Expression,
    ) -> Position {
        let widths = [layout.banks(), layout.bank_size(), pieces].map(number_width);
        let sum =
            |left: Expression, right: Expression| Expression::arithmetic(Arithmetic::Add, false, left, right);
        let (mut terms, mut moves) = ([const { Vec::new() }; 3], step);
        for counters in axes(layout, pieces) {
            let mut signals = Vec::new();
            for counter in &counters {
                let signal =
                    self.builder.declare(&format!("{stem}_count"), widths[counter.coordinate as usize]);
                terms[counter.coordinate as usize].push(Expression::from(signal));
                signals.push((signal, counter));
            }
            let at_end = signals.iter().map(|(signal, counter)| signal.equals(counter.last * counter.stride));
            let ends = self.builder.wire(&format!("{stem}_axis_ends"), Expression::all(at_end));
            let mut turn = moves.clone();
            moves = moves & ends;
            for (position, &(signal, counter)) in signals.iter().enumerate() {
                let (zero, wraps) = (
                    Expression::constant(0, signal.width),
                    signal.equals((counter.count - 1) * counter.stride),
                );
                let mut next = sum(signal.into(), Expression::constant(counter.stride, signal.width));
                if position + 1 < signals.len() {
                    next = Expression::select(wraps.clone(), zero.clone(), next);
                }
                self.builder.register(signal, [(self.reset | moves.clone(), zero), (turn.clone(), next)]);
                turn = turn & wraps;
            }
        }
        let [bank, address, piece] = terms.map(|terms| terms.into_iter().reduce(sum));
        let mut wire = |word: &str, value: Option<Expression>| {
            Some(self.builder.wire(&format!("{stem}_{word}"), value?))
        };
        Position { bank: wire("bank", bank), address: wire("address", address), piece: wire("piece", piece) }
    }
}
