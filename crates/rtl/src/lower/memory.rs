//! Loads and stores: which banks they may reach, and which of them need no port at all.

use alluvion_ir::analysis::{Access, Interval};
use alluvion_ir::storage::{BankLayout, Memory, Split};
use alluvion_ir::{Affine, Value};
use alluvion_transform::loops::are_apart;
use num_traits::ToPrimitive;

use super::Lowering;
use crate::circuit::{BankId, Literal, NodeId, Operator, StorageId, is_linear};
use crate::prepared::common_stride;

/// A longer table is not tested for being linear.
const MAX_LINEAR_WORDS: usize = 1024;

/// One access of the open step to a memory.
pub struct RecordedAccess {
    pub access: Access,
    /// The subscripts within the part that this function sees.
    pub indices: Vec<Affine>,
    pub guard: Vec<Literal>,
    pub element: NodeId,
    /// Its node for each bank that it may reach.
    pub nodes: Vec<(usize, NodeId)>,
}

impl RecordedAccess {
    /// Whether, within one iteration, it may be at these subscripts.
    pub fn may_be_at(&self, indices: &[Affine]) -> bool {
        !are_apart(&self.indices, indices)
    }
}

/// The banks that a subscript may name along its axis.
struct Choices {
    selector: NodeId,
    /// The selector's value, and the bank's share of the number.
    banks: Vec<(i64, usize)>,
}

/// The bank and the address along one axis. An odd factor that the banks share with the subscript's stride is
/// cancelled, so that `(3 * x + 1) // 6` takes a shift and no divider.
fn divide(layout: &BankLayout, axis: usize, index: Affine) -> (Affine, Affine) {
    let Split::Cyclic(banks) = layout.splits[axis] else { return layout.divide(axis, index) };
    let shared = common_stride(&index, banks as i64);
    let odd = shared >> shared.trailing_zeros();
    let ((reduced, rest), turn) = (index.split_multiples(odd), banks as i64 / odd);
    (reduced.clone().modulo(turn) * odd + rest, reduced.floor_divide(turn))
}

impl Lowering<'_> {
    /// The subscripts with what is constant in hardware filled in, and one name for values that are one node.
    fn settled(&mut self, indices: &[Affine]) -> Vec<Affine> {
        let mut settle = |value: Value| {
            let node = self.node(value);
            let first = *self.open.subscripts.entry(node).or_insert(value);
            self.graph().known(node).and_then(ToPrimitive::to_i64).map_or(first.into(), Affine::from)
        };
        indices.iter().map(|index| index.map(&mut settle)).collect()
    }

    fn locate(&mut self, storage: StorageId, indices: &[Affine]) -> (Vec<Choices>, NodeId) {
        let layout = self.circuit.storages[storage].layout.clone();
        let (mut address, mut choices, mut stride) = (Affine::default(), Vec::new(), layout.banks());
        for (axis, index) in indices.iter().enumerate() {
            let (bank, offset) = divide(&layout, axis, index.clone());
            address = address * if axis == 0 { 0 } else { layout.addresses_along(axis) as i64 } + offset;
            // Without their constants, neighbouring subscripts share a selector, and so exclude each other.
            let count = layout.banks_along(axis) as i64;
            let (selector, shift, spacing) = match layout.splits[axis] {
                Split::Cyclic(_) => (
                    divide(&layout, axis, index.clone() - index.constant).0,
                    index.constant,
                    common_stride(index, count),
                ),
                _ => (bank.clone() - bank.constant, bank.constant, 1),
            };
            let selector = self.affine(&selector);
            // The selector's value for its first bank. Those of a cyclic axis go round.
            let least = if matches!(layout.splits[axis], Split::Cyclic(_)) { 0 } else { -shift };
            let Interval { low, high } = self.graph()[selector].range.clone();
            let ends = low.max(least.into()).to_i64().zip(high.min((least + count - 1).into()).to_i64());
            let values =
                ends.into_iter().flat_map(|(low, high)| low..=high).filter(|value| value % spacing == 0);
            stride /= count as usize;
            let banks = values.map(|value| (value, (value + shift).rem_euclid(count) as usize * stride));
            choices.push(Choices { selector, banks: banks.collect() });
        }
        (choices, self.affine(&address))
    }

    /// Visits each bank that may be meant, with the literals that say so, and selects among what they give.
    fn each_bank(
        &mut self,
        choices: &[Choices],
        (bank, literals): (usize, &[Literal]),
        visit: &mut impl FnMut(&mut Self, usize, &[Literal]) -> NodeId,
    ) -> NodeId {
        let Some((Choices { selector, banks }, rest)) = choices.split_first() else {
            return visit(self, bank, literals);
        };
        let mut option = |&(value, share): &(i64, usize)| {
            let wanted = self.graph().constant(value);
            let matches = self.graph().equal(*selector, wanted);
            let literal = (banks.len() > 1).then(|| self.graph().literal(matches, true));
            (value, self.each_bank(rest, (bank + share, &[literals, literal.as_slice()].concat()), visit))
        };
        let options: Vec<_> = banks.iter().map(&mut option).collect();
        self.graph().choose(*selector, &options)
    }

    /// A constant table with short banks is logic, which any number of reads can have. A longer one is a memory
    /// that a loop may read from several copies. One with a `Memory` is just what that says.
    pub(super) fn plan_table(&mut self, storage: StorageId) {
        let (table, limits) = (&mut self.circuit.storages[storage], self.library.part.constant_tables);
        let words = table.layout.bank_size();
        if table.memory != Memory::default() {
            return;
        }
        // A linear table is a few gates, which a recurrence can pass through in one cycle.
        let has_gates =
            words <= MAX_LINEAR_WORDS && table.layout.banks() == 1 && is_linear(&table.initial_banks()[0]);
        if words > limits.max_logic_words && !has_gates {
            let bits = table.layout.banks() * words * table.width() as usize;
            table.max_copies = (limits.max_copied_bits / bits).max(1);
        } else if !table.layout.is_registers() {
            self.logic_tables.insert(storage, table.initial_banks());
        }
    }

    pub(super) fn load(&mut self, array: Value, written: &[Affine]) -> NodeId {
        let (storage, indices) = (self.storage(array), self.settled(written));
        if let Some(known) = self.known_element(storage, &indices) {
            return known;
        }
        let (choices, address) = self.locate(storage, &indices);
        self.note_source_access(storage, address, false);
        if self.circuit.storages[storage].layout.is_registers() {
            self.note_register_access(array, written, false);
            return self
                .each_bank(&choices, (0, &[]), &mut |this, bank, _| this.read(BankId { storage, bank }));
        }
        if self.logic_tables.contains_key(&storage) {
            return self.each_bank(&choices, (0, &[]), &mut |this, bank, _| {
                let graph = &mut this.circuit.steps.last_mut().expect("a step is open").1.graph;
                let entries = &this.logic_tables[&storage][bank];
                if is_linear(entries) {
                    graph.linear_lookup(address, entries)
                } else {
                    graph.lookup(address, entries)
                }
            });
        }
        let (range, mut nodes) = (self.circuit.storages[storage].range.clone(), Vec::new());
        let element = self.each_bank(&choices, (0, &[]), &mut |this, bank, literals| {
            let load =
                this.guarded(Operator::Load(BankId { storage, bank }), literals, &[address], range.clone());
            nodes.push((bank, load));
            load
        });
        self.record(array, written, false, (indices, element, nodes));
        element
    }

    /// An element of a table, or one that the step has already loaded or stored.
    fn known_element(&mut self, storage: StorageId, indices: &[Affine]) -> Option<NodeId> {
        let table = &self.circuit.storages[storage];
        if table.is_constant() {
            let number = indices.iter().zip(&table.layout.shape).try_fold(0, |number, (index, extent)| {
                Some(number * extent + index.as_constant()?.to_usize().filter(|index| index < extent)?)
            });
            if let Some(element) = number.map(|number| table.initial(number)) {
                return Some(self.graph().constant(element));
            }
        }
        self.open.accessed.get(&(storage, indices.to_vec()))?;
        let graph = &mut self.circuit.steps.last_mut().expect("a step is open").1.graph;
        // The stores that may have come since, the latest first.
        let mut since = Vec::<&RecordedAccess>::new();
        for touch in self.open.accesses.get(&storage)?.iter().rev() {
            // A guard's last condition is the likeliest to be missing.
            if touch.indices == indices
                && touch.guard.iter().rev().all(|literal| self.open.guard.contains(literal))
            {
                return Some(since.iter().rfold(touch.element, |older, store| {
                    let happened = graph.all(&store.guard);
                    graph.select(happened, store.element, older)
                }));
            } else if touch.access.writes && touch.indices == indices {
                since.push(touch);
            } else if touch.access.writes && touch.may_be_at(indices) {
                break;
            }
        }
        None
    }

    pub(super) fn store(&mut self, array: Value, written: &[Affine], element: NodeId) {
        let (storage, indices) = (self.storage(array), self.settled(written));
        let (choices, address) = self.locate(storage, &indices);
        self.note_source_access(storage, address, true);
        if self.circuit.storages[storage].layout.is_registers() {
            self.note_register_access(array, written, true);
            self.each_bank(&choices, (0, &[]), &mut |this, bank, literals| {
                let meant = this.graph().all(literals);
                this.write_if(meant, BankId { storage, bank }, element);
                element
            });
            return;
        }
        let (guard, facts) = (self.open.guard.clone(), self.open.context.facts.clone());
        let (element, mut nodes) = (self.absorb_earlier_store(storage, &indices, element), Vec::new());
        self.each_bank(&choices, (0, &[]), &mut |this, bank, literals| {
            let store = Operator::Store(BankId { storage, bank });
            nodes.push((bank, this.guarded(store, literals, &[address, element], Interval::new(0, 1))));
            element
        });
        self.record(array, written, true, (indices, element, nodes));
        (self.open.guard, self.open.context.facts) = (guard, facts);
    }

    /// Two stores to one element need only one port, if nothing between them may touch it. This cancels the
    /// first, widens the present guard to cover it, and gives the element that is left.
    fn absorb_earlier_store(&mut self, storage: StorageId, indices: &[Affine], element: NodeId) -> NodeId {
        if !self.open.accessed.contains(&(storage, indices.to_vec())) {
            return element;
        }
        let graph = &mut self.circuit.steps.last_mut().expect("a step is open").1.graph;
        let (accesses, guard) = (self.open.accesses.entry(storage).or_default(), &mut self.open.guard);
        let latest = accesses.iter().rposition(|touch| touch.may_be_at(indices));
        let Some(position) =
            latest.filter(|latest| accesses[*latest].access.writes && accesses[*latest].indices == indices)
        else {
            return element;
        };
        let mut earlier = accesses.remove(position);
        for (_, store) in &earlier.nodes {
            graph.nodes[*store].cancelled = true;
        }
        self.open.context.facts.retain(|fact| earlier.access.context.facts.contains(fact));
        let own: Vec<_> = guard.extract_if(.., |literal| !earlier.guard.contains(literal)).collect();
        earlier.guard.retain(|literal| !guard.contains(literal));
        let (overwrites, stored) = (graph.all(&own), graph.all(&earlier.guard));
        let either = graph.or(overwrites, stored);
        guard.extend(
            graph.known(either).is_none_or(|known| !known.bit(0)).then(|| graph.literal(either, true)),
        );
        graph.select(overwrites, element, earlier.element)
    }

    fn note_register_access(&mut self, array: Value, written: &[Affine], writes: bool) {
        let is_steered = written.iter().any(|index| index.as_constant().is_none());
        let (access, storage) =
            (is_steered.then(|| self.access(array, written, writes)), self.storage(array));
        self.open.register_accesses.entry(storage).or_default().push(access);
    }

    fn access(&mut self, array: Value, written: &[Affine], writes: bool) -> Access {
        Access {
            array,
            writes,
            indices: Some(written.iter().map(|index| self.facts.guards.expand(index)).collect()),
            value: None,
            context: self.open.context.clone(),
            private_depth: 0,
            statement: 0,
            span: self.graph().span.clone(),
        }
    }

    fn record(
        &mut self,
        array: Value,
        written: &[Affine],
        writes: bool,
        (indices, element, nodes): (Vec<Affine>, NodeId, Vec<(usize, NodeId)>),
    ) {
        let access = self.access(array, written, writes);
        let storage = self.storage(array);
        self.open.accessed.insert((storage, indices.clone()));
        let touch = RecordedAccess { access, indices, guard: self.open.guard.clone(), element, nodes };
        self.open.accesses.entry(storage).or_default().push(touch);
    }
}
