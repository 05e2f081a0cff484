//! Rewrites a loop whose trips wait for each other only because they *might* have to.
//!
//! | Hazard | Remedy | Its effect on [`crate::timing`] |
//! |---|---|---|
//! | A load may need a recent store | `forward` the element in registers | None |
//! | The loop may end | `speculate`: start trips on a guess, and drop them | None: dropped trips leave no trace |
//! | A trip may need a slow update | `interlock`: compare at run time | A trip waits on a real conflict |
//!
//! Each loosens some dependences and adds logic. The scheduler tries them, and keeps what pays.

mod assumptions;
mod forward;
mod interlock;
mod speculate;

use alluvion_ir::Scalar;
use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
pub use forward::{MAX_DISTANCE, can_forward};
pub use interlock::can_interlock;
use rustc_hash::FxHashSet;
pub use speculate::{Speculation, has_exit};

use crate::circuit::{
    BankId, Circuit, Dependence, Graph, NodeId, Operator, StepId, StepLogic, Storage, StorageId,
};

/// Which remedies one loop gets.
#[derive(Clone, Default)]
pub struct Remedies {
    pub forwarded: Vec<StorageId>,
    /// From how many trips back.
    pub forwarding_distance: usize,
    pub speculation: Option<Speculation>,
    /// Each with the most cycles that a conflict may put between two trips.
    pub interlocked: Vec<(StorageId, usize)>,
    /// The stages, 0 or 1, by which the interlock compares ahead. One keeps the comparators off the stall signals.
    pub interlock_lead: usize,
}

/// A loop with its remedies.
pub struct Rewritten {
    pub step: StepLogic,
    /// The function's own, and then the registers that were added.
    pub storages: PrimaryMap<StorageId, Storage>,
    /// The flags that must be clear when the loop is entered.
    pub flags: Vec<BankId>,
    /// For each node, the number that it had before the step was sorted. For a node of the plain loop, that is its own.
    pub origins: Vec<NodeId>,
}

/// `None` if the remedies do not apply together.
pub fn rewrite(circuit: &Circuit, id: StepId, remedies: &Remedies) -> Option<Rewritten> {
    let (mut step, mut storages) = (circuit.steps[id].clone(), circuit.storages.clone());
    step.graph.forget_equal_nodes();
    step.graph.span = step.span.clone();
    let interlocked: Vec<_> = remedies.interlocked.iter().map(|(storage, _)| *storage).collect();
    if !interlocked.is_empty() {
        interlock::interlock(&mut step, &storages, &remedies.interlocked, remedies.interlock_lead)?;
    }
    if let Some(speculation) = remedies.speculation {
        speculate::speculate(&mut step, circuit, id, speculation, &interlocked)?;
    }
    let mut flags = Vec::new();
    for &storage in &remedies.forwarded {
        flags.extend(forward::forward(&mut step, &mut storages, storage, remedies.forwarding_distance));
    }
    let (mut origins, moved) = (Vec::from_iter(step.graph.nodes.keys()), step.sort());
    origins.sort_by_key(|old| moved[*old]);
    let actions = step.graph.built().filter(|(_, node)| node.operator.acts());
    let roots: Vec<_> = actions.map(|(id, _)| id).collect();
    step.trim(&roots, &storages, &circuit.streams);
    Some(Rewritten { step, storages, flags, origins })
}

/// Makes the steps that lead to a loop clear its flags.
pub fn clear_on_entry(circuit: &mut Circuit, id: StepId, flags: &[BankId]) {
    for step in circuit.steps.values_mut().filter(|step| step.next.contains(&Some(id))) {
        for &flag in flags {
            let operands = [1, 0].map(|value| step.graph.constant(value));
            step.graph.push_action(Operator::Write(flag), operands.into());
        }
    }
}

/// The storage that a node reads or writes, and whether it writes.
fn access_of(operator: Operator) -> Option<(StorageId, bool)> {
    match operator {
        Operator::Read(bank) | Operator::Load(bank) => Some((bank.storage, false)),
        Operator::Write(bank) | Operator::Store(bank) => Some((bank.storage, true)),
        _ => None,
    }
}

/// The storage of a dependence that makes a read wait for a write.
pub fn read_after_write(graph: &Graph, dependence: &Dependence) -> Option<StorageId> {
    let [from, to] = [dependence.from, dependence.to].map(|end| &graph[end]);
    match (access_of(from.operator)?, access_of(to.operator)?) {
        ((storage, true), (_, false)) if from.is_built() && to.is_built() => Some(storage),
        _ => None,
    }
}

/// The registers that come to depend on a storage, after any number of trips.
fn registers_fed_by(graph: &Graph, storage: StorageId) -> FxHashSet<StorageId> {
    let mut fed = FxHashSet::from_iter([storage]);
    loop {
        let (known, mut depends) = (fed.len(), EntitySet::new());
        for (id, node) in graph.built() {
            let is_fed = matches!(node.operator, Operator::Read(register) if fed.contains(&register.storage));
            if is_fed || node.operands.iter().any(|operand| depends.contains(*operand)) {
                depends.insert(id);
                if let Operator::Write(register) = node.operator {
                    fed.insert(register.storage);
                }
            }
        }
        if fed.len() == known {
            return fed;
        }
    }
}

/// The most stages of loads and units on a path to a write of a storage, from a read of it or of a register
/// that it feeds.
pub fn update_latency(graph: &Graph, storage: StorageId, latency_of: impl Fn(NodeId) -> usize) -> usize {
    let sources = registers_fed_by(graph, storage);
    let (mut since_read, mut longest) = (SecondaryMap::<NodeId, Option<usize>>::new(), 0);
    for (id, node) in graph.built() {
        let inherited = node.operands.iter().filter_map(|operand| since_read[*operand]).max();
        match access_of(node.operator) {
            Some((own, true)) if own == storage => longest = longest.max(inherited.unwrap_or(0)),
            Some((own, false)) if sources.contains(&own) => {
                since_read[id] = Some(inherited.unwrap_or(0) + latency_of(id))
            }
            _ => since_read[id] = inherited.map(|stages| stages + latency_of(id)),
        }
    }
    longest
}

/// An address as its port sees it. Its other bits may not be built, or not be right.
fn port_address(graph: &mut Graph, storage: &Storage, address: NodeId) -> NodeId {
    graph.wrap(address, Scalar::unsigned(storage.layout.address_width()))
}
