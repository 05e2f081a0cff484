//! How long logic takes. The figures suit a mid-range FPGA, a Lattice ECP5, with its routing.

use crate::circuit::{Graph, Id, Operator};

/// In picoseconds.
pub type Delay = u32;

/// One level of lookup tables.
pub const LEVEL: Delay = 650;
const REGISTER: Delay = 900;
const CARRY_START: Delay = 800;
const CARRY_BIT: Delay = 30;
const MULTIPLIER: Delay = 4000;
/// From the clock to a block RAM's output.
pub const MEMORY_OUTPUT: Delay = 4000;

/// The logic that fits in one cycle.
pub fn budget(megahertz: f64) -> Delay {
    ((1e6 / megahertz) as Delay).saturating_sub(REGISTER).max(1)
}

/// The levels of a tree that takes `inputs` bits, `fan_in` at a time.
fn tree(inputs: u32, fan_in: u32) -> Delay {
    LEVEL * (inputs.saturating_sub(1).checked_ilog(fan_in).unwrap_or(0) + 1)
}

/// From a node's operands to its result, or to the register or memory that takes them.
pub fn of(graph: &Graph, id: Id) -> Delay {
    use Operator::*;
    let node = &graph[id];
    let widest = node.operands.iter().map(|operand| graph[*operand].width).max().unwrap_or(0);
    let has_constant = node.operands.iter().any(|operand| graph.known(*operand).is_some());
    match node.operator {
        _ if node.instant => 0,
        And | Or | Xor if has_constant => 0,
        // Several of these share a lookup table.
        And | Or | Xor => LEVEL / 2,
        Select | Load(_) | Store(_) | Choice => LEVEL,
        Add | Subtract => CARRY_START + CARRY_BIT * node.width,
        Less => (CARRY_START + CARRY_BIT * widest).min(tree(2 * widest, 2)),
        Equal => tree(if has_constant { widest } else { 2 * widest }, 4),
        ShiftLeft | ShiftRight => {
            let places = graph[node.operands[1]].width.min(node.width.ilog2() + 2);
            LEVEL * (2 * places).div_ceil(3)
        }
        Multiply => MULTIPLIER,
        // The stall signals follow.
        Call(..) => 4 * LEVEL,
        Constant | Input(_) | Wrap | ShiftUp(_) | ShiftDown(_) | Join(_) | Unit(_) | Read(_) | Write(_) => 0,
    }
}
