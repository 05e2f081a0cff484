//! Variables inside a step. An iteration reads each register at most once and writes it at most once;
//! between the two, its value is just a node.

use std::collections::BTreeMap;

use alluvion_ir::analysis::Interval;

use rustc_hash::FxHashSet;

use super::Lowering;
use crate::circuit::{BankId, Cause, Dependence, Home, NodeId, Operator, StorageId};

/// A register's new value, and whether it has one.
#[derive(Clone, Copy)]
pub struct Update {
    value: NodeId,
    happens: NodeId,
}

type Updates = BTreeMap<BankId, Update>;

/// The updates so far, with a journal, so that an arm of a branch can be taken back.
#[derive(Default)]
pub struct Pending {
    updates: Updates,
    journal: Vec<(BankId, Option<Update>)>,
    /// The variables that may hold anything until they are set, so a read need not ask whether they were.
    undefined: FxHashSet<StorageId>,
}

impl Pending {
    fn set(&mut self, register: BankId, update: Update) {
        self.journal.push((register, self.updates.insert(register, update)));
    }

    pub fn undefine(&mut self, variable: StorageId) {
        self.undefined.insert(variable);
    }

    pub fn mark(&self) -> usize {
        self.journal.len()
    }

    /// Undoes the updates since a mark, and gives the last of each register.
    pub fn roll_back(&mut self, mark: usize) -> Updates {
        let mut undone = Updates::new();
        for (register, before) in self.journal.drain(mark..).rev() {
            let after = match before {
                Some(before) => self.updates.insert(register, before),
                None => self.updates.remove(&register),
            };
            undone.entry(register).or_insert(after.expect("the journal lists what was set"));
        }
        undone
    }
}

impl Lowering<'_> {
    pub(super) fn read(&mut self, register: BankId) -> NodeId {
        let storage = &self.circuit.storages[register.storage];
        if let Home::Global { constant: true, .. } = storage.home {
            // With one element in each, the banks are in the elements' order.
            let element = storage.initial(register.bank);
            return self.graph().constant(element);
        }
        let update = self.open.pending.updates.get(&register).copied();
        if self.open.pending.undefined.contains(&register.storage) {
            return update.map_or_else(|| self.graph().constant(0), |update| update.value);
        }
        let old = self.stored(register);
        update.map_or(old, |Update { value, happens }| self.graph().select(happens, value, old))
    }

    pub(super) fn write(&mut self, register: BankId, value: NodeId) {
        let happens = self.graph().constant(1);
        self.open.pending.set(register, Update { value, happens });
    }

    pub(super) fn write_if(&mut self, condition: NodeId, register: BankId, value: NodeId) {
        let happens = self.graph().constant(1);
        self.merge(condition, [Updates::from([(register, Update { value, happens })]), Updates::new()]);
    }

    pub(super) fn note_whole_use(&mut self, storage: StorageId) {
        self.open.register_accesses.entry(storage).or_default().push(None);
    }

    /// Zeroes a storage, if it is made of registers.
    pub(super) fn clear_registers(&mut self, storage: StorageId) {
        self.note_whole_use(storage);
        let layout = &self.circuit.storages[storage].layout;
        let banks = if layout.is_registers() { layout.banks() } else { 0 };
        let zero = self.graph().constant(0);
        for bank in 0..banks {
            self.write(BankId { storage, bank }, zero);
        }
    }

    /// Applies the updates of the arm that a condition chooses.
    pub(super) fn merge(&mut self, condition: NodeId, arms: [Updates; 2]) {
        let never = self.graph().constant(0);
        let others = arms[1].keys().filter(|register| !arms[0].contains_key(register));
        for register in arms[0].keys().chain(others) {
            let before = self.open.pending.updates.get(register).copied();
            let [first, second] = arms.each_ref().map(|arm| arm.get(register).copied().or(before));
            let [chosen, otherwise] =
                [first.or(second), second.or(first)].map(|arm| arm.expect("one arm has it").value);
            let [first, second] = [first, second].map(|arm| arm.map_or(never, |update| update.happens));
            let graph = self.graph();
            let (value, happens) =
                (graph.select(condition, chosen, otherwise), graph.select(condition, first, second));
            self.open.pending.set(*register, Update { value, happens });
        }
    }

    /// Ends a step: writes what changed, after this iteration's read and before the next one's.
    pub(super) fn write_registers(&mut self) {
        for (register, Update { value, happens }) in std::mem::take(&mut self.open.pending.updates) {
            self.graph().span = self.graph()[value].span.clone();
            self.graph().push(Operator::Write(register), vec![happens, value], Interval::new(0, 1));
        }
        let distances = self.register_distances();
        let step = self.step();
        let mut reads = BTreeMap::new();
        let mut writes = Vec::new();
        for (id, node) in step.graph.nodes.iter() {
            match node.operator {
                Operator::Read(register) => _ = reads.insert(register, id),
                Operator::Write(register) => writes.push((register, id)),
                _ => {}
            }
        }
        for (register, write) in writes {
            let (Some(&read), cause) = (reads.get(&register), Cause::Storage(register.storage)) else {
                continue;
            };
            let distance = distances.get(&register.storage).copied().unwrap_or(1);
            step.dependences.extend(Dependence::of_register(read, write, distance, cause));
        }
    }
}
