//! A scheduled circuit as text, stage by stage. Nothing reads it back.

use std::fmt::{Result, Write};

use super::{ScheduledCircuit, StepSchedule};
use crate::circuit::{BankId, Binding, Circuit, Graph, Home, NodeId, Operator, StepLogic, Units};

pub fn print(text: &mut String, scheduled: &ScheduledCircuit, units: &Units) -> Result {
    let circuit = &scheduled.circuit;
    writeln!(text, "circuit {}", circuit.name)?;
    for (id, storage) in &circuit.storages {
        let home = match storage.home {
            Home::Outside => "outside",
            Home::Local => "local",
            Home::Global { constant: true, .. } => "constant",
            Home::Global { .. } => "stateful",
        };
        let (banks, size) = (storage.layout.banks(), storage.layout.bank_size());
        writeln!(text, "  {id} {:?}: {home}, {banks} x {size} x {}", storage.name, storage.range.scalar())?;
    }
    for (id, stream) in &circuit.streams {
        let queue = stream.depth.map_or("outside".into(), |depth| format!("depth {depth}"));
        writeln!(text, "  {id} {:?}: {queue}, {} bits", stream.name, stream.width)?;
    }
    for (id, step) in &circuit.steps {
        let schedule = &scheduled.schedules[id];
        write!(text, "  {id}: depth {}", schedule.timing.depth)?;
        if let Some(pipeline) = &schedule.timing.pipeline {
            write!(text, ", loop {:?} at interval {}", pipeline.name(), pipeline.interval)?;
        }
        let ways = if step.choice.is_some() && step.pipelined.is_none() { 2 } else { 1 };
        let next: Vec<_> =
            step.next[..ways].iter().map(|next| next.map_or("end".into(), |id| id.to_string())).collect();
        writeln!(text, ", then {}", next.join(" or "))?;
        print_step(text, circuit, step, schedule, units)?;
    }
    Ok(())
}

fn print_step(
    text: &mut String,
    circuit: &Circuit,
    step: &StepLogic,
    schedule: &StepSchedule,
    units: &Units,
) -> Result {
    let graph = &step.graph;
    let mut nodes: Vec<_> = graph.built().filter(|(_, node)| node.operator != Operator::Constant).collect();
    nodes.sort_by_key(|(id, _)| schedule.slots[*id].stage);
    for stage in nodes.chunk_by(|(x, _), (y, _)| schedule.slots[*x].stage == schedule.slots[*y].stage) {
        writeln!(text, "    stage {}", schedule.slots[stage[0].0].stage)?;
        for (id, node) in stage {
            let slot = schedule.slots[*id];
            let bank = |BankId { storage, bank }| match circuit.storages[storage].layout.banks() {
                1 => storage.to_string(),
                _ => format!("{storage}.{bank}"),
            };
            let operator = match node.operator {
                Operator::Read(register) => format!("Read {}", bank(register)),
                Operator::Write(register) => format!("Write {}", bank(register)),
                Operator::Load(memory) => format!("Load {} port {}", bank(memory), slot.copy),
                Operator::Store(memory) => format!("Store {} port {}", bank(memory), slot.copy),
                Operator::Unit(unit) => format!("{} copy {}", units[unit].signature, slot.copy),
                Operator::StreamCall(stream, action) => format!("{action:?} {stream}"),
                other => format!("{other:?}"),
            };
            let operands: Vec<_> =
                node.operands.iter().map(|operand| operand_text(graph, *operand)).collect();
            write!(text, "      {id}:{} = {operator} ({})", node.width, operands.join(", "))?;
            if slot.latency > 0 {
                write!(text, " latency {}", slot.latency)?;
            }
            if let Some(name) = &node.name {
                write!(text, " {name:?}")?;
            }
            writeln!(text)?;
        }
    }
    for each in
        step.dependences.iter().filter(|each| graph[each.from].is_built() && graph[each.to].is_built())
    {
        writeln!(
            text,
            "    {} before {}: latency {}, distance {}",
            each.from, each.to, each.latency, each.distance
        )?;
    }
    for launch in &step.launches {
        let argument = |argument: &Binding| match argument {
            Binding::Storage(storage, first_banks) if first_banks.is_empty() => storage.to_string(),
            Binding::Storage(storage, first_banks) => format!("{storage} from {first_banks:?}"),
            Binding::Constant(value) => value.to_string(),
            Binding::Stream(stream) => stream.to_string(),
        };
        let arguments: Vec<_> = launch.arguments.iter().map(argument).collect();
        writeln!(text, "    launch {:?} = {}({})", launch.name, launch.callee, arguments.join(", "))?;
    }
    Ok(())
}

fn operand_text(graph: &Graph, id: NodeId) -> String {
    graph.known(id).map_or(id.to_string(), ToString::to_string)
}
