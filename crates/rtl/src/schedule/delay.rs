//! How long each node takes on a part.
//!
//! These are guesses from one node alone. For a named chip, the netlist's real paths then correct them.

use alluvion_ir::BigInt;
use num_traits::{One, Zero};
use rustc_hash::FxHashMap;

use crate::circuit::{Circuit, Graph, Home, NodeId, Operator, Storage};
use crate::part::{Delay, Element, MemoryStyle, Part, tree_depth};

#[derive(Clone, Copy, Default)]
pub struct NodeTiming {
    /// From its operands to its result, or to the register or memory that takes them.
    pub setup: Delay,
    /// What its first operand takes beyond that, if it is a condition that steers many bits.
    pub condition: Delay,
    /// The stages until its result.
    pub latency: usize,
    /// With a latency, how late in its cycle the result comes.
    pub output: Delay,
    /// Whether it stays in the stage of its operands, however late they are.
    pub is_pinned: bool,
}

impl NodeTiming {
    /// `factor` times as slow. Mere wires stay free, and a result with a latency is late by a share of `level`.
    pub fn stretched(self, factor: f32, level: Delay) -> Self {
        let stretch = |delay: Delay| (delay as f32 * factor) as Delay;
        let output = self.output + if self.latency > 0 { stretch(level) - level } else { 0 };
        Self { setup: stretch(self.setup), condition: stretch(self.condition), output, ..self }
    }
}

pub fn multiplexer(inputs: usize, part: &Part) -> Delay {
    part.multiplexer_levels(inputs) * part.delays.of(Element::LookupTable)
}

/// The bits that may be set. Fields that are put together by `|` share none, and take only wires.
fn live_bits(graph: &Graph, id: NodeId, nesting: usize) -> BigInt {
    const MAX_NESTING: usize = 8;
    let (node, ones) = (&graph[id], |count: u64| (BigInt::one() << count) - 1);
    let operand = |position: usize| live_bits(graph, node.operands[position], nesting + 1);
    match node.operator {
        Operator::ShiftUp(count) if nesting < MAX_NESTING => operand(0) << count,
        Operator::Append(count) if nesting < MAX_NESTING => {
            operand(0) & ones(count.into()) | operand(1) << count
        }
        Operator::Or if nesting < MAX_NESTING => operand(0) | operand(1),
        _ if node.range.is_non_negative() => ones(node.range.high.bits()),
        _ => -BigInt::one(),
    }
}

/// Of a node that only computes.
pub fn of_logic(graph: &Graph, id: NodeId, part: &Part) -> NodeTiming {
    use Operator::*;
    let (node, delays) = (&graph[id], &part.delays);
    let level = delays.of(Element::LookupTable);
    let tree = |inputs: u32| level * tree_depth(inputs, part.table_inputs).max(1);
    let carry_chain = |bits: u32| {
        if bits < part.logic.min_carry_bits {
            return tree(2 * bits);
        }
        delays.of(Element::CarryChain) + delays.of(Element::CarryBit) * bits
    };
    let widest = node.operands.iter().map(|operand| graph[*operand].width).max().unwrap_or(0);
    let has_constant = node.operands.iter().any(|operand| graph.known(*operand).is_some());
    let setup = match node.operator {
        And | Or | Xor if has_constant => 0,
        Or if (live_bits(graph, node.operands[0], 0) & live_bits(graph, node.operands[1], 0)).is_zero() => 0,
        // Several of these share a lookup table.
        And | Or | Xor => level * 2 / part.table_inputs,
        Select if has_constant => level * 2 / part.table_inputs,
        Select => level * 4 / part.table_inputs,
        Add => carry_chain(node.width),
        Less if has_constant && widest <= part.table_inputs => level,
        Subtract | Less => {
            let negation =
                if graph.known(node.operands[1]).is_none() { delays.of(Element::Negation) } else { 0 };
            negation + carry_chain(if node.operator == Less { widest + 1 } else { node.width })
        }
        Equal => tree(if has_constant { widest } else { 2 * widest }),
        ShiftLeft | ShiftRight => {
            let places = graph.varying_bits(node.operands[1]).min(node.width.ilog2() + 1);
            multiplexer(1 << places, part) + delays.fan_out(node.width)
        }
        Lookup => {
            let leaves = 1 << graph[node.operands[0]].width.saturating_sub(part.table_inputs);
            level + multiplexer(leaves, part) + delays.fan_out(leaves as u32 * node.width)
        }
        Multiply => delays.of(Element::Multiplier),
        _ => 0,
    };
    let condition = if node.operator == Select { delays.fan_out(node.width) } else { 0 };
    NodeTiming { setup, condition, is_pinned: node.is_counter_logic, ..NodeTiming::default() }
}

/// The registers around a multiplier block: one before it, and the rest after it. With none, the block is logic.
pub fn multiplier_registers(part: &Part, budget: Delay) -> usize {
    let is_long = part.delays.of(Element::Multiplier) > budget / 2;
    if part.chip.is_none() || !(is_long || part.multiplier.needs_registers) {
        0
    } else if part.delays.of(Element::MultiplierInside) > budget {
        part.multiplier.most_registers
    } else {
        2
    }
}

/// For each port, register and unit, about how many inputs its multiplexer has.
pub fn count_users(circuit: &Circuit) -> FxHashMap<Operator, usize> {
    let mut users = FxHashMap::default();
    for step in circuit.steps.values() {
        let mut own = FxHashMap::<Operator, usize>::default();
        for (_, node) in step.graph.built() {
            match node.operator {
                // The flip-flops' own reset loads a constant.
                Operator::Write(_) if step.graph.known(node.operands[1]).is_some() => {}
                Operator::Write(_) | Operator::Load(_) | Operator::Store(_) | Operator::Unit(_) => {
                    *own.entry(node.operator).or_default() += 1
                }
                _ => {}
            }
        }
        for (operator, count) in own {
            *users.entry(operator).or_default() += match (operator, &step.pipelined) {
                (Operator::Unit(_), Some(pipelined)) => count.min(pipelined.wanted_interval),
                (Operator::Load(bank), _) => count.div_ceil(circuit.storages[bank.storage].ports.reads),
                _ => count,
            };
        }
    }
    users
}

/// Of a node that reads or writes something, or chooses the next step. `steering` is its multiplexer's delay.
pub fn of_effect(circuit: &Circuit, graph: &Graph, id: NodeId, steering: Delay, part: &Part) -> NodeTiming {
    let (node, delays) = (&graph[id], &part.delays);
    let level = delays.of(Element::LookupTable);
    let enables = |bits: u32| level + delays.fan_out(bits) + delays.of(Element::Enable);
    let mut timing = NodeTiming { is_pinned: node.is_counter_logic, ..NodeTiming::default() };
    match node.operator {
        // With no chip to promise a clock for, the way into a register never lengthens a recurrence.
        Operator::Write(_) if part.chip.is_none() => {}
        Operator::Write(register) => {
            (timing.setup, timing.condition) = (steering, enables(circuit.storages[register.storage].width()))
        }
        Operator::Load(bank) | Operator::Store(bank) => {
            let storage = &circuit.storages[bank.storage];
            let (input, output) = memory_delays(storage, part);
            (timing.setup, timing.condition) = (steering + input, level);
            if let Operator::Load(_) = node.operator {
                timing.latency = storage.read_latency();
                // Any cycle beyond the first is a register after the memory.
                timing.output = if timing.latency == 1 { output } else { 0 };
            }
        }
        Operator::StreamCall(stream, _) => {
            (timing.setup, timing.latency) = (delays.of(Element::Port), 1);
            // The stall signals follow.
            timing.condition = level + enables(circuit.streams[stream].width);
        }
        Operator::Choice => {
            (timing.setup, timing.is_pinned) = (level, graph[node.operands[0]].is_counter_logic)
        }
        // Beside a stream call, the stall signals follow.
        Operator::Exit => {
            let calls = graph.built().any(|(_, node)| matches!(node.operator, Operator::StreamCall(..)));
            timing.setup = if calls { level + enables(1) } else { level };
        }
        Operator::Interlock(lead) => {
            let widest = node.operands.iter().map(|operand| graph[*operand].width).max().unwrap_or(1);
            timing.setup = level * (tree_depth(2 * widest, part.table_inputs) + 2);
            timing.setup += if lead == 0 { enables(widest) } else { 0 };
        }
        _ => return of_logic(graph, id, part),
    }
    timing
}

/// Before the clock edge, and after it. A memory that lies outside is taken to be a block RAM.
fn memory_delays(storage: &Storage, part: &Part) -> (Delay, Delay) {
    let block = (part.delays.of(Element::MemoryInput), part.delays.of(Element::MemoryOutput));
    if storage.home == Home::Outside {
        return block;
    }
    let form = storage.bank_use().form(part);
    let rows = multiplexer(form.rows as usize, part);
    match form.style {
        MemoryStyle::Block => (block.0, block.1 + rows),
        MemoryStyle::Distributed => (part.delays.of(Element::LookupTable) + rows, 0),
        MemoryStyle::Logic if storage.is_constant() => {
            (multiplexer((form.rows as usize >> part.table_inputs).max(1) * 2, part), 0)
        }
        MemoryStyle::Logic => (rows, 0),
    }
}
