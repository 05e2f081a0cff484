//! The modules of units, and the copies of them that a function's steps share.

use std::mem;
use std::sync::Arc;

use super::datapath::Datapath;
use super::steps::Stages;
use super::{Assembler, FunctionAssembler, Request, any_happens, selected_operand};
use crate::circuit::{NodeId, Operator, Unit, UnitId};
use crate::netlist::{Body, Direction, Module, ModuleBuilder};

const INPUTS: [&str; 3] = ["first", "second", "third"];

impl Assembler<'_> {
    fn unit_module(&mut self, id: UnitId) -> Arc<Module> {
        if let Some(known) = self.unit_modules.get(&id) {
            return known.clone();
        }
        let (Unit { signature, graph, result }, schedule) = (&self.units[id], &self.unit_schedules[id]);
        let mut builder = ModuleBuilder::under(&self.top);
        builder.signal("clock", 1, Direction::Input);
        let advance = builder.signal("advance", schedule.depth as u32, Direction::Input);
        let mut inputs = Vec::new();
        for (scalar, name) in signature.operands.iter().zip(INPUTS) {
            inputs.push(builder.signal(name, scalar.width(), Direction::Input));
        }
        let output = builder.signal("result", signature.result.width(), Direction::Output);
        let mut datapath = Datapath::new(graph, &schedule.slots, 1, advance);
        for (id, node) in graph.built() {
            match node.operator {
                Operator::Input(position) => datapath.define(&mut builder, id, inputs[position]),
                _ => datapath.compute(&mut builder, id),
            }
        }
        let value = datapath.bits_at(&mut builder, *result, schedule.depth, 0, output.width);
        builder.assign(output, value);
        let (operation, depth) = (signature.operation.name(), schedule.depth);
        let title =
            format!("One {operation}, of depth {depth}. Each stage moves when its bit of advance is set.");
        let module = builder
            .finish(&self.module_name(&signature.to_string()), vec![title], |items| Body::Logic(items, None));
        self.unit_modules.insert(id, module.clone());
        module
    }
}

impl FunctionAssembler<'_, '_> {
    pub(super) fn use_unit(&mut self, stages: &mut Stages, id: NodeId, unit: UnitId) {
        let (signature, datapath) = (&self.design.units[unit].signature, &mut stages.datapath);
        let (slot, mut operands) = (datapath.slots[id], Vec::new());
        for (position, scalar) in signature.operands.iter().enumerate() {
            operands.push(datapath.operand(&mut self.builder, id, position, scalar.width()));
        }
        let (result, requests) = self.unit_uses.entry((unit, slot.copy)).or_insert_with(|| {
            let name = format!("{}_result", signature.operation.name());
            (self.builder.declare(&name, signature.result.width()), Vec::new())
        });
        // Each of the unit's stages moves with the stage of the step that it stands for.
        let happens = datapath.advance.slice(slot.stage as u32, slot.latency as u32).into();
        requests.push(Request { happens, selects: stages.valid.bit(slot.stage).into(), operands });
        datapath.define(&mut self.builder, id, *result);
    }

    pub(super) fn add_units(&mut self) {
        if !self.unit_uses.is_empty() {
            self.builder.heading("Operators, which stages and steps share");
        }
        for ((unit, _), (result, requests)) in mem::take(&mut self.unit_uses) {
            let (module, signature) = (self.design.unit_module(unit), &self.design.units[unit].signature);
            let mut connections = vec![
                (module.ports["clock"], self.clock.into()),
                (module.ports["advance"], any_happens(&requests)),
            ];
            for (position, scalar) in signature.operands.iter().enumerate() {
                connections.push((
                    module.ports[INPUTS[position]],
                    selected_operand(&requests, position, scalar.width()),
                ));
            }
            connections.push((module.ports["result"], result.into()));
            self.builder.instance(signature.operation.name(), module, connections);
        }
    }
}
