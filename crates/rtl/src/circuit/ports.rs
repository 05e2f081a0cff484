//! Counts the ports that each bank needs, and finds those that each launched call connects to.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binding, Cell, Circuit, Launch, Operator};

/// A register has at most one of each, and its read port is its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ports {
    pub reads: usize,
    pub writes: usize,
}

/// A bank that a launched call uses.
pub struct Connection {
    pub inner: Cell,
    pub outer: Cell,
    /// The outer bank's first ports that are this call's. Calls that run at once have ports of their own.
    pub first: Ports,
}

impl Circuit {
    pub fn ports(&self, cell: Cell) -> Ports {
        self.storages[cell.storage].ports[cell.bank]
    }

    /// The banks whose second read port is never busy in the same step as their one write port. The two can
    /// be one port of a block RAM, which spares a second copy. Small banks are not block RAM.
    pub fn banks_with_a_shared_port(&self) -> FxHashSet<Cell> {
        const SMALL: usize = 128;
        let passed = self.passed_storages();
        let (mut candidates, mut clashes) = (FxHashSet::default(), FxHashSet::default());
        for state in &self.states {
            let (mut stored, mut loaded) = (FxHashSet::default(), FxHashSet::default());
            for (node, port) in state.graph.nodes.iter().zip(&state.schedule.resources) {
                match node.operator {
                    Operator::Store(cell) if node.is_built() => _ = stored.insert(cell),
                    Operator::Load(cell) if node.is_built() && *port == 1 => _ = loaded.insert(cell),
                    _ => {}
                }
            }
            clashes.extend(stored.intersection(&loaded).copied());
            candidates.extend(loaded);
        }
        candidates.retain(|cell: &Cell| {
            self.ports(*cell) == Ports { reads: 2, writes: 1 }
                && self.storages[cell.storage].layout.bank_size() > SMALL
                && !clashes.contains(cell)
                && !passed.contains(&cell.storage)
        });
        candidates
    }

    /// For each of a step's calls, its connections.
    pub fn connections(
        &self,
        launches: &[Launch],
        circuits: &IndexMap<String, Self>,
    ) -> Vec<Vec<Connection>> {
        let mut taken = FxHashMap::<Cell, Ports>::default();
        let mut connect = |callee: &Self, inner: Cell, outer: Cell| {
            let (own, next) = (callee.ports(inner), taken.entry(outer).or_default());
            let first = *next;
            if !self.storages[outer.storage].layout.is_registers() {
                *next = Ports { reads: first.reads + own.reads, writes: first.writes + own.writes };
            }
            Connection { inner, outer, first }
        };
        let of_launch = |launch: &Launch| {
            let callee = &circuits[&launch.callee];
            let pairs = callee.parameters.iter().zip(&launch.arguments).flat_map(|pair| match pair {
                (Binding::Storage(inner, _), Binding::Storage(outer, origin)) => {
                    self.matching_banks(callee, *inner, *outer, origin)
                }
                _ => Vec::new(),
            });
            let used = pairs.filter(|(inner, _)| callee.ports(*inner) != Ports::default());
            used.map(|(inner, outer)| connect(callee, inner, outer)).collect()
        };
        launches.iter().map(of_launch).collect()
    }

    fn matching_banks(
        &self,
        callee: &Self,
        inner: usize,
        outer: usize,
        origin: &[usize],
    ) -> Vec<(Cell, Cell)> {
        let (part, whole) = (&callee.storages[inner], &self.storages[outer]);
        let outer_bank = |mut rest: usize| {
            let (mut bank, mut stride) = (0, 1);
            for axis in (0..part.layout.shape.len()).rev() {
                let banks = part.layout.banks_along(axis);
                bank += (rest % banks + origin.get(axis).unwrap_or(&0)) * stride;
                (rest, stride) = (rest / banks, stride * whole.layout.banks_along(axis));
            }
            bank
        };
        let pair = |bank| (Cell { storage: inner, bank }, Cell { storage: outer, bank: outer_bank(bank) });
        let lengths = part
            .length
            .zip(whole.length)
            .map(|(inner, outer)| (Cell { storage: inner, bank: 0 }, Cell { storage: outer, bank: 0 }));
        (0..part.layout.banks()).map(pair).chain(lengths).collect()
    }

    /// The steps must be scheduled, and `circuits` must have every callee.
    pub fn count_ports(&mut self, circuits: &IndexMap<String, Self>) {
        let mut needs = Vec::new();
        for state in &self.states {
            for (id, node) in state.graph.nodes.iter().enumerate().filter(|(_, node)| node.is_built()) {
                let count = state.schedule.resources[id] + 1;
                match node.operator {
                    Operator::Read(cell) | Operator::Load(cell) => needs.push((cell, count, 0)),
                    Operator::Write(cell) | Operator::Store(cell) => needs.push((cell, 0, count)),
                    _ => {}
                }
            }
            for (launch, connections) in
                state.launches.iter().zip(self.connections(&state.launches, circuits))
            {
                let callee = &circuits[&launch.callee];
                needs.extend(connections.iter().map(|Connection { inner, outer, first }| {
                    let own = callee.ports(*inner);
                    (*outer, first.reads + own.reads, first.writes + own.writes)
                }));
                for pair in callee.parameters.iter().zip(&launch.arguments) {
                    if let (Binding::Stream(inner), Binding::Stream(outer)) = pair {
                        self.streams[*outer].is_read |= callee.streams[*inner].is_read;
                        self.streams[*outer].is_written |= callee.streams[*inner].is_written;
                    }
                }
            }
        }
        for (cell, reads, writes) in needs {
            let ports = &mut self.storages[cell.storage].ports[cell.bank];
            *ports = Ports { reads: ports.reads.max(reads), writes: ports.writes.max(writes) };
        }
    }
}
