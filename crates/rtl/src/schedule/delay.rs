//! How long each operator takes on a part.

use crate::circuit::{Graph, NodeId, Operator};
use crate::part::{Delay, Part};

#[derive(Clone, Copy, Default)]
pub struct NodeTiming {
    /// From its operands to its result, or to the register or memory that takes them.
    pub setup: Delay,
    /// The stages until its result.
    pub latency: usize,
    /// With a latency, how late in its cycle the result comes.
    pub output: Delay,
}

impl NodeTiming {
    pub fn combinational(setup: Delay) -> Self {
        Self { setup, latency: 0, output: 0 }
    }
}

/// A node's [`NodeTiming::setup`], unless it is a unit.
pub fn of(graph: &Graph, id: NodeId, part: &Part) -> Delay {
    use Operator::*;
    let (node, level) = (&graph[id], part.delays.lookup_table);
    let tree =
        |inputs: u32, fan_in: u32| level * (inputs.saturating_sub(1).checked_ilog(fan_in).unwrap_or(0) + 1);
    let carry_chain = |bits: u32| part.delays.carry_start + part.delays.carry_bit * bits;
    let widest = node.operands.iter().map(|operand| graph[*operand].width).max().unwrap_or(0);
    let has_constant = node.operands.iter().any(|operand| graph.known(*operand).is_some());
    match node.operator {
        _ if node.is_counter_logic => 0,
        And | Or | Xor if has_constant => 0,
        // Several of these share a lookup table.
        And | Or | Xor => level / 2,
        Select | Load(_) | Store(_) | Choice => level,
        Add | Subtract => carry_chain(node.width),
        Less => carry_chain(widest).min(tree(2 * widest, 2)),
        Equal => tree(if has_constant { widest } else { 2 * widest }, part.table_inputs),
        ShiftLeft | ShiftRight => {
            let places = graph.varying_bits(node.operands[1]).min(node.width.ilog2() + 2);
            level * (2 * places).div_ceil(3)
        }
        Lookup => level * (1 + graph[node.operands[0]].width.saturating_sub(part.table_inputs)),
        Append(_) => 0,
        Multiply => part.delays.multiplier,
        // The stall signals follow.
        StreamCall(..) => 4 * level,
        Constant | Input(_) | Wrap | ShiftUp(_) | ShiftDown(_) | Join(_) | Unit(_) | Read(_) | Write(_) => 0,
    }
}
