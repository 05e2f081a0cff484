//! Store-to-load forwarding. Registers remember the last few trips' stores, and a load that finds its address
//! there takes the element from them. It then has to wait only for older stores.
//!
//! ```text
//! count = bins[v]                 count = element1 if stored1 and address1 == v else bins[v]
//! bins[v] = count + 1      ->     bins[v] = count + 1
//!                                 stored1, address1, element1 = True, v, count + 1
//! ```
//!
//! They are ordinary registers, which move with the trips, so a stall changes nothing.

use std::collections::BTreeMap;

use alluvion_ir::analysis::Interval;
use alluvion_ir::storage::BankLayout;
use cranelift_entity::PrimaryMap;

use super::assumptions::{Assumptions, are_alike};
use super::{access_of, port_address, read_after_write};
use crate::circuit::{BankId, Cause, Dependence, Home, NodeId, Operator, StepLogic, Storage, StorageId};

/// Each trip further back adds a multiplexer to the recurrence.
pub const MAX_DISTANCE: usize = 3;
/// Comparators grow with the square of this. It also keeps to banks whose accesses are ordered pair by pair.
const MAX_ACCESSES: usize = 32;

/// What one store of one trip did.
#[derive(Clone, Copy)]
struct Stored {
    happened: NodeId,
    address: NodeId,
    element: NodeId,
}

pub fn can_forward(step: &StepLogic, id: StorageId, storage: &Storage) -> bool {
    let is_own = |operator| access_of(operator).is_some_and(|(own, _)| own == id);
    let is_near =
        |each: &Dependence| each.distance <= MAX_DISTANCE && read_after_write(&step.graph, each) == Some(id);
    !storage.layout.is_registers()
        && step.graph.nodes.values().filter(|node| is_own(node.operator)).count() <= MAX_ACCESSES
        && step.dependences.iter().any(is_near)
}

/// Forwards the stores of up to `distance` trips before. Gives the flags that say that there was one.
pub fn forward(
    step: &mut StepLogic,
    storages: &mut PrimaryMap<StorageId, Storage>,
    storage: StorageId,
    distance: usize,
) -> Vec<BankId> {
    // For each load, the stores that it may need, each with how many trips before.
    let mut sources = BTreeMap::<NodeId, Vec<(usize, NodeId)>>::new();
    for each in &mut step.dependences {
        if each.distance <= distance && read_after_write(&step.graph, each) == Some(storage) {
            let trips = each.distance..=distance;
            sources.entry(each.to).or_default().extend(trips.map(|trips| (trips, each.from)));
            each.distance = distance + 1;
        }
    }
    let mut forwarder = Forwarder { step, storages, storage, flags: Vec::new() };
    let mut histories = BTreeMap::new();
    for &(_, store) in sources.values().flatten() {
        histories.entry(store).or_insert_with(|| forwarder.history(store, distance));
    }
    for (load, mut stores) in sources {
        stores.sort_by_key(|&(trips, store)| (std::cmp::Reverse(trips), store));
        forwarder.bypass(load, stores.iter().map(|(trips, store)| histories[store][*trips]));
    }
    forwarder.flags
}

struct Forwarder<'step> {
    step: &'step mut StepLogic,
    storages: &'step mut PrimaryMap<StorageId, Storage>,
    storage: StorageId,
    flags: Vec<BankId>,
}

impl Forwarder<'_> {
    /// What a store does in this trip, and what it did in each of the trips before.
    fn history(&mut self, store: NodeId, distance: usize) -> Vec<Stored> {
        let (graph, storage) = (&mut self.step.graph, &self.storages[self.storage]);
        graph.span = graph[store].span.clone();
        let [happened, address, element] = [0, 1, 2].map(|position| graph[store].operands[position]);
        let (address, element) =
            (port_address(graph, storage, address), graph.wrap(element, storage.range.scalar()));
        let mut history = vec![Stored { happened, address, element }];
        let mut latest = history[0];
        // A hit turns the load off, so a condition on the loaded element would make a recurrence through the
        // memory. A trip that leaves its element alone is therefore taken to store it again.
        if let Some(load) = self.load_that_covers(store) {
            let graph = &mut self.step.graph;
            latest.element = graph.select(happened, element, load);
            latest.happened = graph[load].operands[0];
            latest.address = port_address(graph, &self.storages[self.storage], graph[load].operands[1]);
        }
        for trips in 1..=distance {
            let (flag, happened) = self.delayed(latest.happened, &format!("stored{trips}"));
            let (_, address) = self.delayed(latest.address, &format!("address{trips}"));
            let (_, element) = self.delayed(latest.element, &format!("element{trips}"));
            self.flags.push(flag);
            latest = Stored { happened, address, element };
            history.push(latest);
        }
        history
    }

    /// For the only store to a bank, an earlier load of the same element under fewer conditions.
    fn load_that_covers(&mut self, store: NodeId) -> Option<NodeId> {
        let (own, graph) = (self.step.graph[store].clone(), &mut self.step.graph);
        let Operator::Store(bank) = own.operator else { unreachable!("a store") };
        if graph.built().any(|(id, node)| id != store && node.operator == own.operator) {
            return None;
        }
        // After a search, the store's address is the load's only where the search has ended.
        let address = Assumptions::given(graph, own.guard.clone()).simplify(graph, own.operands[1], 0);
        let mut earlier = graph.built().take_while(|(id, _)| *id < store);
        let found = earlier.find(|(_, node)| {
            node.operator == Operator::Load(bank)
                && [own.operands[1], address].iter().any(|each| are_alike(graph, node.operands[1], *each))
                && node.guard.len() < own.guard.len()
                && node.guard.iter().all(|literal| own.guard.contains(literal))
        });
        found.map(|(id, _)| id)
    }

    /// A new register, and its read: what `value` was in the trip before.
    fn delayed(&mut self, value: NodeId, role: &str) -> (BankId, NodeId) {
        let (graph, array) = (&mut self.step.graph, &self.storages[self.storage]);
        let range = Interval::of(graph[value].scalar());
        let register = Storage {
            name: format!("{}_{role}", if array.name.is_empty() { "memory" } else { &array.name }),
            range: range.clone(),
            home: Home::Local,
            layout: BankLayout::whole(&[]),
            length: None,
            max_copies: 1,
            ..array.clone()
        };
        let register = BankId { storage: self.storages.push(register), bank: 0 };
        let (read, always) = (graph.push(Operator::Read(register), Vec::new(), range), graph.constant(1));
        let write = graph.push_action(Operator::Write(register), vec![always, value]);
        self.step.dependences.extend(Dependence::of_register(read, write, 1, Cause::Storage(self.storage)));
        (register, read)
    }

    /// Gives a load the element of the last store that has its address. The oldest comes first.
    fn bypass(&mut self, load: NodeId, stores: impl Iterator<Item = Stored>) {
        let graph = &mut self.step.graph;
        let original = graph[load].clone();
        graph.span = original.span.clone();
        let address = port_address(graph, &self.storages[self.storage], original.operands[1]);
        let (mut reads, mut hits) = (original.operands[0], Vec::new());
        for stored in stores {
            let is_same = graph.equal(address, stored.address);
            let hit = graph.and(stored.happened, is_same);
            // A block RAM must not read an address in the cycle that writes it.
            let miss = graph.not(hit);
            reads = graph.and(reads, miss);
            hits.push((hit, stored.element));
        }
        let port = graph.push(original.operator, vec![reads, original.operands[1]], original.range);
        graph.nodes[port].guard = original.guard;
        let element = hits.into_iter().fold(port, |older, (hit, element)| graph.select(hit, element, older));
        let node = &mut graph.nodes[load];
        (node.operator, node.operands, node.guard) = (Operator::Wrap, vec![element], Vec::new());
        for each in &mut self.step.dependences {
            for end in [&mut each.from, &mut each.to].into_iter().filter(|end| **end == load) {
                *end = port;
            }
        }
    }
}
