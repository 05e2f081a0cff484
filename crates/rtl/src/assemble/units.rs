//! The modules of units, and the copies of them that a function's steps share.

use std::mem;
use std::sync::Arc;

use alluvion_ir::Span;
use indexmap::IndexMap;

use super::datapath::Datapath;
use super::steps::Stages;
use super::{Assembler, FunctionAssembler, Request, any_happens};
use crate::circuit::{GraphId, NodeId, Operator, Unit, UnitId};
use crate::netlist::{Body, Direction, Expression, Form, Item, Module, ModuleBuilder, Signal};

const INPUTS: [&str; 3] = ["first", "second", "third"];

/// From this many options on, a multiplexer is smaller if a binary number steers it than if each has a condition.
const MIN_NUMBERED_OPTIONS: usize = 4;

/// One copy of a unit.
pub struct UnitUses {
    result: Signal,
    requests: Vec<Request>,
    /// Whether some use may have to hold it still.
    is_held: bool,
    /// Of the first use.
    span: Span,
}

impl Assembler<'_> {
    /// The stages of one that `is_held` move apart. Otherwise all move at once.
    pub fn unit_module(&mut self, id: UnitId, is_held: bool) -> Arc<Module> {
        if let Some(known) = self.unit_modules.get(&(id, is_held)) {
            return known.clone();
        }
        let (Unit { signature, graph, result }, schedule) = (&self.units[id], &self.unit_schedules[id]);
        let mut builder = ModuleBuilder::under(&self.top);
        builder.signal("clock", 1, Direction::Input);
        let advance =
            builder.signal("advance", if is_held { schedule.depth as u32 } else { 1 }, Direction::Input);
        let mut inputs = Vec::new();
        for (scalar, name) in signature.operands.iter().zip(INPUTS) {
            inputs.push(builder.signal(name, scalar.width(), Direction::Input));
        }
        let output = builder.signal("result", signature.result.width(), Direction::Output);
        let mut datapath = Datapath::new(graph, &schedule.slots, 1, advance, self.part);
        datapath.free_running = (!is_held).then(|| (0, advance.into()));
        for (node_id, node) in graph.built() {
            match node.operator {
                Operator::Input(position) => datapath.define(&mut builder, node_id, inputs[position]),
                Operator::Multiply if schedule.slots[node_id].latency > 0 => {
                    datapath.multiply(&mut builder, node_id, &self.template_name("multiplier"))
                }
                _ => datapath.compute(&mut builder, node_id),
            }
        }
        builder.graphs.push((GraphId::Unit(id), datapath.signals()));
        let value = datapath.bits_at(&mut builder, *result, schedule.depth, 0, output.width);
        builder.assign(output, value);
        let (operation, depth) = (signature.operation.name(), schedule.depth);
        let moves =
            if is_held { "Each stage moves when its bit of advance is set" } else { "It moves on advance" };
        let title = format!("One {operation}, of depth {depth}. {moves}.");
        let module = builder
            .finish(&self.module_name(&signature.to_string()), vec![title], |items| Body::Logic(items, None));
        self.unit_modules.insert((id, is_held), module.clone());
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
        let uses = self.unit_uses.entry((unit, slot.copy)).or_insert_with(|| {
            let name = format!("{}_result", signature.operation.name());
            let result = self.builder.declare(&name, signature.result.width());
            UnitUses { result, requests: Vec::new(), is_held: false, span: datapath.graph[id].span.clone() }
        });
        // Each of the unit's stages moves with the stage of the step that it stands for.
        let happens = datapath.advance.slice(slot.stage as u32, slot.latency as u32).into();
        uses.requests.push(Request { happens, selects: stages.valid.bit(slot.stage).into(), operands });
        uses.is_held |= datapath.free_running.as_ref().is_none_or(|(first, _)| slot.stage < *first);
        datapath.define(&mut self.builder, id, uses.result);
    }

    pub(super) fn add_units(&mut self) {
        if !self.unit_uses.is_empty() {
            self.builder.heading("Operators, which stages and steps share");
        }
        for ((unit, _), UnitUses { result, requests, is_held, span }) in mem::take(&mut self.unit_uses) {
            self.builder.items.push(Item::Source(span));
            let (module, signature) =
                (self.design.unit_module(unit, is_held), &self.design.units[unit].signature);
            let advance = if is_held { any_happens(&requests) } else { self.running() };
            let mut connections =
                vec![(module.ports["clock"], self.clock.into()), (module.ports["advance"], advance)];
            for (position, scalar) in signature.operands.iter().enumerate() {
                let operand = unit_operand(&mut self.builder, &requests, position, scalar.width());
                connections.push((module.ports[INPUTS[position]], operand));
            }
            connections.push((module.ports["result"], result.into()));
            self.builder.instance(signature.operation.name(), module, connections);
        }
    }
}

/// One operand of a shared unit: that of the user whose turn it is.
fn unit_operand(
    builder: &mut ModuleBuilder,
    requests: &[Request],
    position: usize,
    width: u32,
) -> Expression {
    let mut users = IndexMap::<&Expression, Vec<Expression>>::new();
    for request in requests {
        users.entry(&request.operands[position]).or_default().push(request.selects.clone());
    }
    if users.len() < MIN_NUMBERED_OPTIONS {
        // The last option needs no condition.
        users.sort_by_key(|_, selects| selects.len());
        let options = users.into_iter().map(|(value, selects)| (Expression::any(selects), value.clone()));
        return Expression::one_of(options, width);
    }
    if users.keys().all(|value| matches!(value.form, Form::Constant(_))) {
        // Numbered by user, the tables of copies that work in step have one index.
        let turn =
            number_of_turn(builder, requests.iter().map(|request| vec![request.selects.clone()]).collect());
        let mut options: Vec<_> = requests.iter().map(|request| request.operands[position].clone()).collect();
        options.resize(1 << turn.width, Expression::constant(0, width));
        return builder.multiplexer("constant", turn, options).into();
    }
    let (values, selects): (Vec<_>, Vec<_>) = users.into_iter().unzip();
    let turn = number_of_turn(builder, selects);
    numbered_option(turn, &values)
}

/// The number of the option for which a condition holds.
fn number_of_turn(builder: &mut ModuleBuilder, conditions: Vec<Vec<Expression>>) -> Signal {
    let bit = |place: u32| {
        let set = conditions.iter().enumerate().filter(|(number, _)| number >> place & 1 == 1);
        Expression::any(set.flat_map(|(_, selects)| selects.clone()))
    };
    let places = 0..conditions.len().next_power_of_two().ilog2();
    builder.wire("turn", Expression::concatenate(places.rev().map(bit)))
}

fn numbered_option(number: Signal, options: &[&Expression]) -> Expression {
    if let [only] = options {
        return (*only).clone();
    }
    let place = (options.len() - 1).ilog2() as usize;
    let (clear, set) = options.split_at(1 << place);
    Expression::select(number.bit(place), numbered_option(number, set), numbered_option(number, clear))
}
