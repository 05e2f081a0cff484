//! A scheduled graph as wires, and the pipeline registers that carry each value from stage to stage.

use alluvion_ir::Binary;
use cranelift_entity::{EntitySet, SecondaryMap};

use crate::circuit::{Graph, NodeId, Operator};
use crate::netlist::{Arithmetic, Bitwise, Direction, Expression, ModuleBuilder, Signal, SignalId, Template};
use crate::part::Part;
use crate::schedule::Slot;

pub struct Datapath<'step> {
    pub graph: &'step Graph,
    pub slots: &'step SecondaryMap<NodeId, Slot>,
    /// A register keeps its value for this many stages, until the next iteration needs it.
    pub interval: usize,
    /// Its bit for a stage says that an iteration leaves that stage.
    pub advance: Signal,
    /// The first stage from which no register needs its own enable, and the one that they share.
    pub free_running: Option<(usize, Expression)>,
    chains: SecondaryMap<NodeId, Chain>,
    /// The signals that were given to [`Self::define`].
    defined: Vec<(NodeId, SignalId)>,
    inner_adders: EntitySet<NodeId>,
    part: &'step Part,
}

/// A node's own signal, which holds it in `stage`, and then its copies in later stages.
#[derive(Clone, Default)]
struct Chain {
    stage: usize,
    copies: Vec<Signal>,
}

/// Whether the node is a comparison that is written as the sign of a difference.
fn subtracts_to_compare(graph: &Graph, id: NodeId, part: &Part) -> bool {
    let is_wide =
        |operand: &NodeId| graph.known(*operand).is_none() && graph[*operand].width > part.table_inputs;
    graph[id].operator == Operator::Less
        && part.logic.compares_by_subtracting
        && graph[id].operands.iter().any(is_wide)
}

/// The adders whose results go straight into another adder, in the same cycle.
fn inner_adders(graph: &Graph, slots: &SecondaryMap<NodeId, Slot>, part: &Part) -> EntitySet<NodeId> {
    let adds = |id: NodeId| matches!(graph[id].operator, Operator::Add | Operator::Subtract);
    let mut inner = EntitySet::new();
    for (id, node) in graph
        .built()
        .filter(|(id, node)| adds(*id) && !node.is_counter_logic || subtracts_to_compare(graph, *id, part))
    {
        for mut operand in node.operands.iter().copied() {
            while graph[operand].operator == Operator::Wrap {
                operand = graph[operand].operands[0];
            }
            if adds(operand) && (slots[operand].is_invariant || slots[operand].stage == slots[id].stage) {
                inner.insert(operand);
            }
        }
    }
    inner
}

impl<'step> Datapath<'step> {
    pub fn new(
        graph: &'step Graph,
        slots: &'step SecondaryMap<NodeId, Slot>,
        interval: usize,
        advance: Signal,
        part: &'step Part,
    ) -> Self {
        Self {
            graph,
            slots,
            interval,
            advance,
            free_running: None,
            chains: SecondaryMap::new(),
            defined: Vec::new(),
            inner_adders: inner_adders(graph, slots, part),
            part,
        }
    }

    /// The signal that first holds each node.
    pub fn signals(&self) -> Vec<(NodeId, SignalId)> {
        let own = self.chains.iter().filter_map(|(id, chain)| Some((id, chain.copies.first()?.id)));
        own.chain(self.defined.iter().copied()).collect()
    }

    /// Adds a multiplier block that has registers of its own. `module` names the block's module.
    pub fn multiply(&mut self, builder: &mut ModuleBuilder, id: NodeId, module: &str) {
        let (operands, slot) = (&self.graph[id].operands, self.slots[id]);
        let types = [0, 1].map(|position| self.graph[operands[position]].scalar());
        let is_signed = types.iter().any(|scalar| scalar.is_signed());
        let [left, right] = types.map(|scalar| scalar.width() + u32::from(is_signed && !scalar.is_signed()));
        let product = builder.declare("product", left + right);
        let advance = match &self.free_running {
            Some((_, enable)) => enable.clone(),
            None => self.advance.slice(slot.stage as u32, slot.latency as u32).into(),
        };
        let enables = advance.width;
        let ports = [
            ("clock", Direction::Input, builder.clock().into()),
            ("advance", Direction::Input, advance),
            ("left", Direction::Input, self.operand(builder, id, 0, left)),
            ("right", Direction::Input, self.operand(builder, id, 1, right)),
            ("product", Direction::Output, product.into()),
        ];
        let template = Template::Multiplier { left, right, is_signed, stages: slot.latency, enables };
        builder.template_instance("block", module, template, ports);
        self.define(builder, id, product);
    }

    /// Says that the low bits of a signal hold the node once its latency has passed. One that the user named
    /// gets a wire of that name.
    pub fn define(&mut self, builder: &mut ModuleBuilder, id: NodeId, signal: Signal) {
        self.define_after(builder, id, signal, self.slots[id].latency);
    }

    /// The same for a signal that comes after `stages`. Pipeline registers make up the rest of the latency.
    pub fn define_after(&mut self, builder: &mut ModuleBuilder, id: NodeId, signal: Signal, stages: usize) {
        let (node, slot) = (&self.graph[id], self.slots[id]);
        let mut own = signal.slice(0, node.width);
        if let Some(name) = node.name.as_ref().filter(|name| *name != builder.name_of(signal)) {
            self.defined.push((id, signal.id));
            own = builder.wire(name, own);
        }
        self.chains[id] = Chain { stage: slot.stage + stages, copies: vec![own] };
    }

    /// Says that a register, loaded in the node's own stage, holds it for a whole interval from the next.
    pub fn define_held(&mut self, id: NodeId, register: Signal) {
        let copies = vec![register.slice(0, self.graph[id].width); 2];
        self.chains[id] = Chain { stage: self.slots[id].stage, copies };
    }

    /// The signal that holds a node in a stage, unless the node is a constant.
    fn signal_at(&mut self, builder: &mut ModuleBuilder, id: NodeId, stage: usize) -> Option<Signal> {
        let chain = &mut self.chains[id];
        let first = *chain.copies.first()?;
        let wanted =
            if self.slots[id].is_invariant { 0 } else { (stage - chain.stage).div_ceil(self.interval) };
        for last in chain.copies.len() - 1..wanted {
            let leaves = chain.stage + last * self.interval;
            let name = format!("{}_at{}", builder.name_of(first), leaves + 1);
            let enable = match &self.free_running {
                Some((first, enable)) if leaves >= *first && self.interval == 1 => enable.clone(),
                _ => self.advance.bit(leaves).into(),
            };
            chain.copies.push(builder.delayed(&name, enable, chain.copies[last]));
        }
        Some(chain.copies[wanted])
    }

    /// `width` bits of a node from `low` up, as a stage sees it.
    pub fn bits_at(
        &mut self,
        builder: &mut ModuleBuilder,
        id: NodeId,
        stage: usize,
        low: u32,
        width: u32,
    ) -> Expression {
        match self.signal_at(builder, id, stage) {
            Some(signal) => signal.field(low, width, self.graph[id].range.low < 0.into()),
            // No bit of a node that is not built ever matters.
            None => Expression::constant(
                self.graph.known(id).map(|value| value >> low).unwrap_or_default(),
                width,
            ),
        }
    }

    /// The low bits of one of a node's operands, in that node's stage.
    pub fn operand(
        &mut self,
        builder: &mut ModuleBuilder,
        id: NodeId,
        position: usize,
        width: u32,
    ) -> Expression {
        self.bits_at(builder, self.graph[id].operands[position], self.slots[id].stage, 0, width)
    }

    /// Yosys merges adders that feed each other into a tree of full adders, which is up to five times as large as
    /// their carry chains. A spare low bit, which costs nothing, hides this one from that rule.
    fn add_apart(&mut self, builder: &mut ModuleBuilder, id: NodeId) {
        let node = &self.graph[id];
        let [left, right] = [0, 1].map(|position| {
            Expression::concatenate([
                self.operand(builder, id, position, node.width),
                Expression::constant(0, 1),
            ])
        });
        let operator = if node.operator == Operator::Add { Arithmetic::Add } else { Arithmetic::Subtract };
        let doubled = builder.wire("doubled_sum", Expression::arithmetic(operator, false, left, right));
        self.define(builder, id, doubled.slice(1, node.width));
    }

    fn compare_by_subtracting(&mut self, builder: &mut ModuleBuilder, id: NodeId) {
        let [left, right] = [0, 1].map(|position| &self.graph[self.graph[id].operands[position]].range);
        let width = left.combine(Binary::Subtract, right, 0).scalar().width();
        let [left, right] = [0, 1].map(|position| self.operand(builder, id, position, width));
        let excess = builder.wire("excess", Expression::arithmetic(Arithmetic::Subtract, false, left, right));
        self.define(builder, id, excess.bit(width as usize - 1));
    }

    fn look_up(&mut self, builder: &mut ModuleBuilder, id: NodeId) {
        let node = &self.graph[id];
        let index = self.operand(builder, id, 0, (node.operands.len() - 1).ilog2());
        let index = index.as_signal().unwrap_or_else(|| builder.wire("index", index));
        let entries = (1..node.operands.len()).map(|entry| self.operand(builder, id, entry, node.width));
        let entries: Vec<_> = entries.collect();
        let is_table = node.operands[1..].iter().all(|entry| self.graph.known(*entry).is_some());
        let entry = match <[Expression; 4]>::try_from(entries.clone()) {
            // In Gray code, no two bits of a shifter have a choice in common. Yosys would build that apart.
            Ok([first, second, third, fourth]) if !is_table => {
                let is_middle = Expression::bitwise(Bitwise::Xor, [index.bit(1).into(), index.bit(0).into()]);
                let is_middle = builder.wire("is_middle", is_middle);
                let lower = Expression::select(is_middle, second, first);
                let upper = Expression::select(is_middle, third, fourth);
                builder.wire(
                    node.name.as_deref().unwrap_or("chosen"),
                    Expression::select(index.bit(1), upper, lower),
                )
            }
            _ => builder.multiplexer(node.name.as_deref().unwrap_or("entry"), index, entries),
        };
        self.chains[id] = Chain { stage: self.slots[id].stage, copies: vec![entry] };
    }

    /// Adds the wire of a node that only computes.
    pub fn compute(&mut self, builder: &mut ModuleBuilder, id: NodeId) {
        use Arithmetic::*;
        let (graph, stage) = (self.graph, self.slots[id].stage);
        let (node, width) = (&graph[id], graph[id].width);
        if node.operator == Operator::Wrap
            && let Some(signal) =
                self.signal_at(builder, node.operands[0], stage).filter(|own| own.width >= width)
        {
            return self.define(builder, id, signal);
        }
        if node.operator == Operator::Lookup {
            return self.look_up(builder, id);
        }
        if subtracts_to_compare(graph, id, self.part) {
            return self.compare_by_subtracting(builder, id);
        }
        if self.inner_adders.contains(id) {
            return self.add_apart(builder, id);
        }
        let own = |position: usize| graph[node.operands[position]].scalar();
        let both = || graph[node.operands[0]].range.union(&graph[node.operands[1]].range).scalar();
        let mut field =
            |position: usize, low, width| self.bits_at(builder, node.operands[position], stage, low, width);
        let mut arithmetic = |operator, is_signed, left, right| {
            Expression::arithmetic(operator, is_signed, field(0, 0, left), field(1, 0, right))
        };
        let (stem, value) = match node.operator {
            Operator::Constant => return,
            Operator::Add => ("sum", arithmetic(Add, false, width, width)),
            Operator::Subtract => ("difference", arithmetic(Subtract, false, width, width)),
            // Synthesis sees the real widths through the extensions only if it knows of the signs.
            Operator::Multiply => ("product", arithmetic(Multiply, both().is_signed(), width, width)),
            Operator::Equal => ("is_equal", arithmetic(Equal, false, both().width(), both().width())),
            Operator::Less => {
                ("is_less", arithmetic(Less, both().is_signed(), both().width(), both().width()))
            }
            Operator::ShiftLeft => ("shifted", arithmetic(ShiftLeft, false, width, own(1).width())),
            Operator::ShiftRight => {
                ("shifted", arithmetic(ShiftRight, own(0).is_signed(), width, own(1).width()))
            }
            Operator::And => ("both", field(0, 0, width) & field(1, 0, width)),
            Operator::Or => ("either", field(0, 0, width) | field(1, 0, width)),
            Operator::Xor if !graph.literal(id, true).1 => ("opposite", !field(0, 0, 1)),
            Operator::Xor => {
                ("differs", Expression::bitwise(Bitwise::Xor, [field(0, 0, width), field(1, 0, width)]))
            }
            Operator::Select => {
                ("chosen", Expression::select(field(0, 0, 1), field(1, 0, width), field(2, 0, width)))
            }
            Operator::ShiftUp(count) if count >= width => ("scaled", Expression::constant(0, width)),
            Operator::ShiftUp(count) => (
                "scaled",
                Expression::concatenate([field(0, 0, width - count), Expression::constant(0, count)]),
            ),
            Operator::ShiftDown(count) => ("upper", field(0, count, width)),
            Operator::Join(each) => {
                let parts = (0..(width / each) as usize).rev().map(|position| field(position, 0, each));
                ("joined", Expression::concatenate(parts))
            }
            Operator::Append(count) if count >= width => ("joined", field(0, 0, width)),
            Operator::Append(count) => {
                ("joined", Expression::concatenate([field(1, 0, width - count), field(0, 0, count)]))
            }
            Operator::Wrap => ("resized", field(0, 0, width)),
            other => unreachable!("{other:?} does more than compute"),
        };
        let wire = builder.wire(node.name.as_deref().unwrap_or(stem), value);
        self.chains[id] = Chain { stage, copies: vec![wire] };
    }
}
