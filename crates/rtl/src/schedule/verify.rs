//! Checks a circuit and its schedule against the rules that the later stages rely on.

use rustc_hash::FxHashMap;

use super::{ScheduledCircuit, StepSchedule};
use crate::circuit::{BankId, Circuit, Node, NodeId, Operator, StepLogic};

/// Gives the first rule that is broken.
pub fn verify(scheduled: &ScheduledCircuit) -> Result<(), String> {
    let circuit = &scheduled.circuit;
    for (id, step) in &circuit.steps {
        verify_step(circuit, step, &scheduled.schedules[id])
            .map_err(|problem| format!("in {id} of `{}`, {problem}", circuit.name))?;
    }
    Ok(())
}

fn verify_step(circuit: &Circuit, step: &StepLogic, schedule: &StepSchedule) -> Result<(), String> {
    let (graph, slots, interval) = (&step.graph, &schedule.slots, schedule.interval());
    if step.next.iter().flatten().any(|next| !circuit.steps.is_valid(*next)) {
        return Err("the next step does not exist".into());
    }
    let mut users = FxHashMap::<_, Vec<NodeId>>::default();
    for (id, node) in graph.built() {
        let slot = slots[id];
        if !is_well_formed(circuit, node, slot.copy) || node.operands.iter().any(|operand| *operand >= id) {
            return Err(format!("{id} is not well formed"));
        }
        let end = if node.operator == Operator::Choice { interval } else { schedule.timing.depth };
        if slot.stage >= end {
            return Err(format!("{id} comes too late"));
        }
        if let Some(operand) =
            node.operands.iter().find(|each| slots[**each].stage + slots[**each].latency > slot.stage)
        {
            return Err(format!("{id} comes before its operand {operand} is ready"));
        }
        if matches!(node.operator, Operator::Load(_) | Operator::Store(_) | Operator::Unit(_)) {
            let others = users.entry((node.operator, slot.copy, slot.stage % interval)).or_default();
            let can_share = |other: NodeId| {
                slots[other].stage == slot.stage && graph.excludes(&graph[other].guard, &node.guard)
            };
            if let Some(other) = others.iter().find(|other| !can_share(**other)) {
                return Err(format!("{id} and {other} need one port or unit in one cycle"));
            }
            others.push(id);
        }
    }
    for each in
        step.dependences.iter().filter(|each| graph[each.from].is_built() && graph[each.to].is_built())
    {
        if slots[each.to].stage + each.lag(interval) < slots[each.from].stage + each.latency {
            return Err(format!("{} overtakes {}", each.to, each.from));
        }
    }
    Ok(())
}

/// Whether it has the right number of operands, and what it names exists and is of the right kind.
fn is_well_formed(circuit: &Circuit, node: &Node, port: usize) -> bool {
    use Operator::*;
    let is_bank = |BankId { storage, bank }, is_register: bool| {
        let layout = circuit.storages.get(storage).map(|storage| &storage.layout);
        layout.is_some_and(|layout| bank < layout.banks() && layout.is_registers() == is_register)
    };
    match (node.operator, node.operands.len()) {
        (Constant, 0) | (Wrap | ShiftUp(_) | ShiftDown(_) | Choice | Exit, 1) | (Select, 3) => true,
        (Add | Subtract | Multiply | And | Or | Xor | ShiftLeft | ShiftRight | Equal | Less, 2) => true,
        (Append(_), 2) | (Join(_) | Lookup | Unit(_) | Interlock(_), 1..) => true,
        (Read(bank), 0) | (Write(bank), 2) => is_bank(bank, true),
        (Load(bank), 2) => is_bank(bank, false) && port < circuit.storages[bank.storage].most_reads(),
        (Store(bank), 3) => is_bank(bank, false) && port == 0,
        (StreamCall(stream, _), 1 | 2) => circuit.streams.is_valid(stream),
        _ => false,
    }
}
