//! Counts the ports that each bank needs, and finds those that each launched call connects to.

use std::sync::Arc;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::FunctionModule;
use crate::circuit::{BankId, Binding, Circuit, Launch, Operator, StepId, StorageId, StreamId, is_writers};
use crate::schedule::ScheduledCircuit;

/// A register has at most one of each, and its read port is its value.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct PortCount {
    pub reads: usize,
    pub writes: usize,
}

#[derive(Clone, Copy, Default)]
pub struct UsedEnds {
    pub is_read: bool,
    pub is_written: bool,
}

/// A bank that a launched call uses.
pub struct Connection {
    pub inner: BankId,
    pub outer: BankId,
    /// The outer bank's first ports that are this call's. Calls that run at once have ports of their own.
    pub first: PortCount,
}

/// What a function and its callees use together.
pub struct PortUse {
    pub banks: PrimaryMap<StorageId, Vec<PortCount>>,
    pub streams: SecondaryMap<StreamId, UsedEnds>,
    /// For each step, and each of its launches.
    pub connections: PrimaryMap<StepId, Vec<Vec<Connection>>>,
}

impl PortUse {
    pub fn of(scheduled: &ScheduledCircuit, callees: &FxHashMap<&str, Arc<FunctionModule>>) -> Self {
        let circuit = &scheduled.circuit;
        let banks =
            circuit.storages.values().map(|storage| vec![PortCount::default(); storage.layout.banks()]);
        let mut ports =
            Self { banks: banks.collect(), streams: SecondaryMap::new(), connections: PrimaryMap::new() };
        for (step, schedule) in scheduled.steps() {
            for (id, node) in step.graph.built() {
                let count = schedule.slots[id].copy + 1;
                match node.operator {
                    Operator::Read(bank) | Operator::Load(bank) => ports.need(bank, count, 0),
                    Operator::Write(bank) | Operator::Store(bank) => ports.need(bank, 0, count),
                    Operator::StreamCall(stream, action) if is_writers(action) => {
                        ports.streams[stream].is_written = true
                    }
                    Operator::StreamCall(stream, _) => ports.streams[stream].is_read = true,
                    _ => {}
                }
            }
            let mut taken = FxHashMap::default();
            let connect = |launch: &Launch| {
                ports.connect(circuit, launch, &callees[launch.callee.as_str()], &mut taken)
            };
            let connections = step.launches.iter().map(connect).collect();
            ports.connections.push(connections);
        }
        ports
    }

    pub fn count(&self, bank: BankId) -> PortCount {
        self.banks[bank.storage][bank.bank]
    }

    fn need(&mut self, bank: BankId, reads: usize, writes: usize) {
        let count = &mut self.banks[bank.storage][bank.bank];
        *count = PortCount { reads: count.reads.max(reads), writes: count.writes.max(writes) };
    }

    /// `taken` has the ports of the step's earlier launches.
    fn connect(
        &mut self,
        circuit: &Circuit,
        launch: &Launch,
        callee: &FunctionModule,
        taken: &mut FxHashMap<BankId, PortCount>,
    ) -> Vec<Connection> {
        let mut banks = Vec::new();
        for pair in callee.circuit.parameters.iter().zip(&launch.arguments) {
            match pair {
                (Binding::Storage(inner, _), Binding::Storage(outer, origin)) => {
                    banks.extend(matching_banks((callee.circuit, *inner), (circuit, *outer), origin))
                }
                (Binding::Stream(inner), Binding::Stream(outer)) => {
                    self.streams[*outer].is_read |= callee.ports.streams[*inner].is_read;
                    self.streams[*outer].is_written |= callee.ports.streams[*inner].is_written;
                }
                _ => {}
            }
        }
        let mut connections = Vec::new();
        for (inner, outer) in banks {
            let (own, first) = (callee.ports.count(inner), taken.get(&outer).copied().unwrap_or_default());
            if own == PortCount::default() {
                continue;
            }
            let after = PortCount { reads: first.reads + own.reads, writes: first.writes + own.writes };
            self.need(outer, after.reads, after.writes);
            if !circuit.storages[outer.storage].layout.is_registers() {
                taken.insert(outer, after);
            }
            connections.push(Connection { inner, outer, first });
        }
        connections
    }

    /// The banks whose second read port is never busy in the same step as their one write port. The two can be
    /// one port of a block RAM, which spares a second copy. `min_words` is the size of the least block RAM.
    pub fn banks_with_a_shared_port(
        &self,
        scheduled: &ScheduledCircuit,
        min_words: usize,
    ) -> FxHashSet<BankId> {
        let (mut candidates, mut clashes) = (FxHashSet::default(), FxHashSet::default());
        for (step, schedule) in scheduled.steps() {
            let (mut stored, mut loaded) = (Vec::new(), FxHashSet::default());
            for (id, node) in step.graph.built() {
                match node.operator {
                    Operator::Store(bank) => stored.push(bank),
                    Operator::Load(bank) if schedule.slots[id].copy == 1 => loaded.extend([bank]),
                    _ => {}
                }
            }
            clashes.extend(stored.into_iter().filter(|bank| loaded.contains(bank)));
            candidates.extend(loaded);
        }
        let passed = scheduled.circuit.passed_storages();
        candidates.retain(|bank: &BankId| {
            self.count(*bank) == PortCount { reads: 2, writes: 1 }
                && scheduled.circuit.storages[bank.storage].layout.bank_size() >= min_words
                && !clashes.contains(bank)
                && !passed.contains(&bank.storage)
        });
        candidates
    }
}

/// Each bank of a callee's window, and the caller's bank that it is. The window starts at the banks `origin`.
fn matching_banks(
    (callee, inner): (&Circuit, StorageId),
    (caller, outer): (&Circuit, StorageId),
    origin: &[usize],
) -> Vec<(BankId, BankId)> {
    let (window, whole) = (&callee.storages[inner], &caller.storages[outer]);
    let mut pairs = Vec::new();
    for number in 0..window.layout.banks() {
        let (mut rest, mut bank, mut stride) = (number, 0, 1);
        for axis in (0..window.layout.shape.len()).rev() {
            let banks = window.layout.banks_along(axis);
            bank += (rest % banks + origin.get(axis).unwrap_or(&0)) * stride;
            rest /= banks;
            stride *= whole.layout.banks_along(axis);
        }
        pairs.push((BankId { storage: inner, bank: number }, BankId { storage: outer, bank }));
    }
    if let (Some(inner), Some(outer)) = (window.length, whole.length) {
        pairs.push((BankId { storage: inner, bank: 0 }, BankId { storage: outer, bank: 0 }));
    }
    pairs
}
