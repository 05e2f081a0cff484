//! Variables inside a step. An iteration reads each register at most once and writes it at most once;
//! between the two, its value is just a node.

use std::collections::BTreeMap;

use alluvion_ir::analysis::Interval;

use super::Lowering;
use crate::circuit::{Cell, Home, Id, Operator};
use crate::schedule::{Cause, Edge};

/// A register's new value, and whether it has one.
#[derive(Clone, Copy)]
pub struct Update {
    value: Id,
    happens: Id,
}

type Updates = BTreeMap<Cell, Update>;

/// The updates so far, with a journal, so that an arm of a branch can be taken back.
#[derive(Default)]
pub struct Pending {
    updates: Updates,
    journal: Vec<(Cell, Option<Update>)>,
}

impl Pending {
    fn set(&mut self, cell: Cell, update: Update) {
        self.journal.push((cell, self.updates.insert(cell, update)));
    }

    pub fn mark(&self) -> usize {
        self.journal.len()
    }

    /// Undoes the updates since a mark, and gives the last of each register.
    pub fn roll_back(&mut self, mark: usize) -> Updates {
        let mut undone = Updates::new();
        for (cell, before) in self.journal.drain(mark..).rev() {
            let after = match before {
                Some(before) => self.updates.insert(cell, before),
                None => self.updates.remove(&cell),
            };
            undone.entry(cell).or_insert(after.expect("the journal lists what was set"));
        }
        undone
    }
}

impl Lowering<'_> {
    pub(super) fn read(&mut self, cell: Cell) -> Id {
        let storage = &self.circuit.storages[cell.storage];
        if let Home::Global { constant: true, .. } = storage.home {
            // With one element in each, the banks are in the elements' order.
            let element = storage.initial(cell.bank);
            return self.graph().constant(element);
        }
        let old = self.stored(cell);
        let update = self.open.pending.updates.get(&cell).copied();
        update.map_or(old, |Update { value, happens }| self.graph().select(happens, value, old))
    }

    pub(super) fn write(&mut self, cell: Cell, value: Id) {
        let happens = self.graph().constant(1);
        self.open.pending.set(cell, Update { value, happens });
    }

    pub(super) fn write_if(&mut self, condition: Id, cell: Cell, value: Id) {
        let happens = self.graph().constant(1);
        self.merge(condition, [Updates::from([(cell, Update { value, happens })]), Updates::new()]);
    }

    pub(super) fn note_whole_use(&mut self, storage: usize) {
        self.open.register_accesses.entry(storage).or_default().push(None);
    }

    /// Zeroes a storage, if it is made of registers.
    pub(super) fn clear_registers(&mut self, storage: usize) {
        self.note_whole_use(storage);
        let layout = &self.circuit.storages[storage].layout;
        let banks = if layout.is_registers() { layout.banks() } else { 0 };
        let zero = self.graph().constant(0);
        (0..banks).for_each(|bank| self.write(Cell { storage, bank }, zero));
    }

    /// Applies the updates of the arm that a condition chooses.
    pub(super) fn merge(&mut self, condition: Id, arms: [Updates; 2]) {
        let never = self.graph().constant(0);
        let others = arms[1].keys().filter(|cell| !arms[0].contains_key(cell));
        for cell in arms[0].keys().chain(others) {
            let before = self.open.pending.updates.get(cell).copied();
            let [first, second] = arms.each_ref().map(|arm| arm.get(cell).copied().or(before));
            let [chosen, otherwise] =
                [first.or(second), second.or(first)].map(|arm| arm.expect("one arm has it").value);
            let [first, second] = [first, second].map(|arm| arm.map_or(never, |update| update.happens));
            let graph = self.graph();
            let (value, happens) =
                (graph.select(condition, chosen, otherwise), graph.select(condition, first, second));
            self.open.pending.set(*cell, Update { value, happens });
        }
    }

    /// Ends a step: writes what changed, after this iteration's read and before the next one's.
    pub(super) fn write_registers(&mut self) {
        for (cell, Update { value, happens }) in std::mem::take(&mut self.open.pending.updates) {
            self.graph().span = self.graph()[value].span.clone();
            self.graph().push(Operator::Write(cell), vec![happens, value], Interval::new(0, 1));
        }
        let distances = self.register_distances();
        let state = self.state();
        let mut reads = BTreeMap::new();
        let mut writes = Vec::new();
        for (id, node) in state.graph.nodes.iter().enumerate() {
            match node.operator {
                Operator::Read(cell) => _ = reads.insert(cell, id),
                Operator::Write(cell) => writes.push((cell, id)),
                _ => {}
            }
        }
        for (cell, write) in writes {
            let (Some(&read), cause) = (reads.get(&cell), Cause::Storage(cell.storage)) else { continue };
            state.edges.push(Edge { from: read, to: write, latency: 0, distance: 0, cause });
            let distance = distances.get(&cell.storage).copied().unwrap_or(1);
            state.edges.push(Edge { from: write, to: read, latency: 1, distance, cause });
        }
    }
}
