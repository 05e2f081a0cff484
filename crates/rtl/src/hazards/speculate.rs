//! Control speculation. Trips start on the guess that the loop goes on, and an [`Operator::Exit`] drops them
//! if it does not.
//!
//! A guessed trip may compute, and it may load within its array. Its stores and stream calls come only after the
//! trip before has passed its exit, and so do its writes of registers, except those that the exit itself needs,
//! and slow updates that a guessed branch skips. If such a register is used after the loop, the last real trip writes it once more.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::assumptions::Assumptions;
use super::{port_address, update_latency};
use crate::circuit::{
    BankId, Cause, Circuit, Dependence, Graph, Home, Node, NodeId, Operator, StepId, StepLogic, Storage,
    StorageId,
};

/// Which registers a guessed trip may write.
#[derive(Clone, Copy, PartialEq)]
pub enum Speculation {
    /// Those that nothing reads after the loop.
    Plain,
    /// The others too, at the cost of the logic that puts them right.
    Restoring,
}

/// Whether anything but its counters can end a loop.
pub fn has_exit(step: &StepLogic) -> bool {
    step.choice.is_some_and(|choice| {
        let again = step.graph[choice].operands[0];
        !step.graph[again].is_counter_logic && step.graph.known(again).is_none()
    })
}

/// `circuit` holds the plain loop. Gives `None` if it is to restore registers, and there are none.
pub fn speculate(
    step: &mut StepLogic,
    circuit: &Circuit,
    id: StepId,
    speculation: Speculation,
    interlocked: &[StorageId],
) -> Option<()> {
    let nodes: Vec<_> = step.graph.built().map(|(id, _)| id).collect();
    let (exit, continues) = split_choice(step)?;
    let (needed, passed, plain) =
        (needed_by(step, exit), circuit.passed_storages(), &circuit.steps[id].graph);
    let guessed = computed_from(plain, |node| node.is_wrong_guess);
    let late = computed_from(plain, |node| node.is_wrong_guess || takes_stages(node));
    let mut guess = Assumptions::loop_goes_on(&step.graph, continues);
    let mut has_restored = false;
    for node in nodes {
        step.graph.span = step.graph[node].span.clone();
        let mut latency = 1;
        match step.graph[node].operator {
            // Counters never pass their ends, and nothing reads them afterwards.
            Operator::Write(_) if step.graph[node].is_counter_logic => continue,
            Operator::Write(register)
                if needed.contains(node)
                    || guessed.contains(node) && is_slow_variable(plain, circuit, register) =>
            {
                let is_own = circuit.storages[register.storage].home != Home::Outside
                    && !passed.contains(&register.storage)
                    && !interlocked.contains(&register.storage);
                let is_live = is_own && is_read_after(circuit, id, register);
                if is_live && speculation == Speculation::Restoring {
                    restore(step, node, register, exit);
                    has_restored = true;
                }
                if is_own && (!is_live || speculation == Speculation::Restoring) {
                    let operands = step.graph[node].operands.clone();
                    let assumed = operands.iter().map(|each| guess.simplify(&mut step.graph, *each, 0));
                    let [happens, value] = Vec::from_iter(assumed)[..] else { unreachable!("a write") };
                    // A write that never happens must not wait for its value.
                    let never = step.graph.known(happens).is_some_and(|happens| !happens.bit(0));
                    step.graph.nodes[node].operands = vec![happens, if never { happens } else { value }];
                    continue;
                }
            }
            Operator::Load(bank) if !may_collide(&circuit.steps[id], circuit, node, bank) => {
                if let Some(end) = end_of(&mut step.graph, circuit, bank) {
                    if guessed.contains(node) && !late.contains(plain[node].operands[1]) {
                        load_before_branches(&mut step.graph, node, bank, &guessed);
                    }
                    keep_below(&mut step.graph, &circuit.storages[bank.storage], node, end);
                    continue;
                }
            }
            Operator::Write(_) | Operator::Store(_) | Operator::Load(_) => {}
            // The exit reaches the stall logic in its own cycle, so a loop can end on the item that it just got.
            Operator::StreamCall(..) => latency = 0,
            _ => continue,
        }
        step.dependences.push(Dependence { from: exit, to: node, latency, distance: 1, cause: Cause::Exit });
    }
    (has_restored || speculation == Speculation::Plain).then_some(())
}

/// Leaves only the counters to the choice. Gives the exit, and its condition.
fn split_choice(step: &mut StepLogic) -> Option<(NodeId, NodeId)> {
    let (choice, graph) = (step.choice?, &mut step.graph);
    let again = graph[choice].operands[0];
    let (remains, continues) = match (graph[again].operator, &graph[again].operands[..]) {
        (Operator::And, &[remains, continues]) if graph[remains].is_counter_logic => (remains, continues),
        // On a guess, its counters would pass their ends.
        _ if graph.built().any(|(_, node)| node.is_counter_logic && node.operator.acts()) => return None,
        _ => (graph.constant(1), again),
    };
    graph.nodes[choice].operands = vec![remains];
    Some((graph.push_action(Operator::Exit, vec![continues]), continues))
}

/// All that must come before a node, in its own trip or through a register.
fn needed_by(step: &StepLogic, node: NodeId) -> EntitySet<NodeId> {
    let mut before = SecondaryMap::<NodeId, Vec<NodeId>>::new();
    for each in &step.dependences {
        if each.distance == 0 || matches!(step.graph[each.to].operator, Operator::Read(_)) {
            before[each.to].push(each.from);
        }
    }
    let (mut needed, mut open) = (EntitySet::new(), vec![node]);
    while let Some(id) = open.pop() {
        if step.graph[id].is_built() && needed.insert(id) {
            open.extend(step.graph[id].operands.iter().chain(&before[id]));
        }
    }
    needed
}

/// Some nodes, and all that are computed from them.
fn computed_from(graph: &Graph, is_source: impl Fn(&Node) -> bool) -> EntitySet<NodeId> {
    let mut found = EntitySet::new();
    for (id, node) in graph.built() {
        if is_source(node) || node.operands.iter().any(|operand| found.contains(*operand)) {
            found.insert(id);
        }
    }
    found
}

fn takes_stages(node: &Node) -> bool {
    matches!(node.operator, Operator::Load(_) | Operator::Unit(_) | Operator::StreamCall(..))
}

/// Whether a register is a variable that depends on itself through a load or a unit.
fn is_slow_variable(graph: &Graph, circuit: &Circuit, register: BankId) -> bool {
    circuit.storages[register.storage].layout.banks() == 1
        && update_latency(graph, register.storage, |id| takes_stages(&graph[id]).into()) > 0
}

/// A load of an array that the loop only reads, at an address that is known early, need not wait to learn
/// whether a guessed branch leads to it. This drops those conditions.
fn load_before_branches(graph: &mut Graph, load: NodeId, bank: BankId, guessed: &EntitySet<NodeId>) {
    if graph.find(Operator::Store(bank)).is_none() {
        let mut guard = graph[load].guard.clone();
        guard.retain(|(flag, _)| !guessed.contains(*flag));
        graph.nodes[load].operands[0] = graph.all(&guard);
        graph.nodes[load].guard = guard;
    }
}

/// Whether some step after a loop may read a register before any writes it.
fn is_read_after(circuit: &Circuit, id: StepId, register: BankId) -> bool {
    if circuit.storages[register.storage].home != Home::Local {
        return true;
    }
    let (mut seen, mut open) = (EntitySet::new(), Vec::from_iter(circuit.steps[id].next[0]));
    while let Some(id) = open.pop() {
        let (step, graph) = (&circuit.steps[id], &circuit.steps[id].graph);
        if !seen.insert(id) {
            continue;
        }
        if graph.built().any(|(_, node)| node.operator == Operator::Read(register)) {
            return true;
        }
        let mut writes = graph.built().filter(|(_, node)| node.operator == Operator::Write(register));
        if !writes.any(|(_, write)| graph.known(write.operands[0]).is_some_and(|happens| happens.bit(0))) {
            open.extend(step.next.iter().flatten());
        }
    }
    false
}

/// The trip that ends the loop writes what it truly leaves in a register.
fn restore(step: &mut StepLogic, write: NodeId, register: BankId, exit: NodeId) {
    let graph = &mut step.graph;
    let read = graph.built().find(|(_, node)| node.operator == Operator::Read(register));
    let (old, _) = read.expect("the exit needs the write through its read");
    let value = graph.select(graph[write].operands[0], graph[write].operands[1], old);
    let ends = graph.not(graph[exit].operands[0]);
    let last = graph.push_action(Operator::Write(register), vec![ends, value]);
    // A bank that a subscript did not choose may have been read before the last trip wrote it.
    step.dependences.push(Dependence { from: write, to: old, latency: 1, distance: 1, cause: Cause::Exit });
    // While an interlock holds a trip, its exit may be wrong, and must not steer another trip's write.
    for (from, latency) in [(exit, usize::from(!step.interlocked.is_empty())), (write, 1)] {
        step.dependences.push(Dependence { from, to: last, latency, distance: 0, cause: Cause::Exit });
    }
}

/// Whether a guessed load might meet a store at the port. The distances between them hold only for subscripts
/// that are in range.
fn may_collide(plain: &StepLogic, circuit: &Circuit, load: NodeId, bank: BankId) -> bool {
    if circuit.storages[bank.storage].is_contended {
        return true;
    }
    let (graph, layout) = (&plain.graph, &circuit.storages[bank.storage].layout);
    let address = &graph[graph[load].operands[1]].range;
    // With one axis and one bank, a subscript that the port shows in full is in range or is not loaded.
    if layout.shape.len() == 1 && layout.banks() == 1 && address.is_below(1u64 << layout.address_width()) {
        return false;
    }
    let always_waits = |store: NodeId| {
        plain.dependences.iter().any(|each| (each.from, each.to) == (store, load) && each.distance <= 1)
    };
    graph.built().any(|(store, node)| node.operator == Operator::Store(bank) && !always_waits(store))
}

/// A bank's number of addresses, if that is at hand.
fn end_of(graph: &mut Graph, circuit: &Circuit, bank: BankId) -> Option<NodeId> {
    let storage = &circuit.storages[bank.storage];
    let Some(length) = storage.length else { return Some(graph.constant(storage.layout.bank_size())) };
    let range = circuit.storages[length].range.clone();
    (storage.layout.shape.len() == 1)
        .then(|| graph.pure(Operator::Read(BankId { storage: length, bank: 0 }), &[], range))
}

/// Turns a load off where its address is past the end of its bank.
fn keep_below(graph: &mut Graph, storage: &Storage, load: NodeId, end: NodeId) {
    let address = port_address(graph, storage, graph[load].operands[1]);
    let is_inside = graph.less(address, end);
    graph.nodes[load].operands[0] = graph.and(graph[load].operands[0], is_inside);
}
