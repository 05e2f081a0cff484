//! What the hand-written modules take, and the paths inside them.

use super::{Cost, Resources, Tally, memory};
use crate::netlist::Template;
use crate::part::{Element, MemoryStyle, MemoryUse, Multiplier, Part, tree_depth};

/// The output that carries data, of which only some bits may be needed. Before it, the input that those bits
/// come from, if there is one. Every other input is needed whole.
pub fn data_ports(template: Template) -> (Option<&'static str>, &'static str) {
    match template {
        Template::Queue { .. } => (Some("put_data"), "get_data"),
        Template::Multiplier { .. } => (None, "product"),
        Template::AxiControl { .. } => (None, "written"),
        Template::AxiRequests { .. } => (None, "addr"),
        Template::AxiAligner { .. } => (None, "out_lanes"),
        Template::AxiOverlap { .. } => (None, "array"),
    }
}

/// `bits` is how many of its data are needed.
pub fn tally(template: Template, bits: u64, part: &Part) -> Tally {
    match template {
        Template::Queue { depth, is_in_block, .. } => queue(bits, depth, is_in_block, part),
        Template::Multiplier { left, right, stages, enables, .. } => {
            let (before, after) = (u64::from(left + right), bits * (stages as u64 - 1));
            let flip_flops = match part.multiplier {
                Multiplier { holds_registers: false, .. } => before + after,
                Multiplier { has_one_enable: true, .. } if enables > 1 => before,
                _ => 0,
            };
            Resources { multipliers: 1, ..Resources::logic(0, flip_flops) }.into()
        }
        Template::AxiControl { .. } => {
            Resources::logic(part.axi.control_tables.of(bits), part.axi.control_flip_flops.of(bits)).into()
        }
        Template::AxiRequests { clients, named, word_bits, .. } => {
            let (address, request) = (u64::from(word_bits), u64::from(word_bits) + 10);
            let choices = multiplexer(clients, request, part) + multiplexer(named, 64 + address, part);
            Resources::logic(part.axi.request_tables.of(address) + choices, 250 + 4 * address).into()
        }
        Template::AxiAligner { lane_bits, width, may_turn, .. } => {
            let bits = u64::from(width) << lane_bits;
            let (choices, lanes) = if may_turn { (bits, 1 << lane_bits) } else { (0, 0) };
            Resources::logic(part.axi.aligner_tables + choices + 2 * lanes, 2 * bits + lanes + 30).into()
        }
        Template::AxiOverlap { arrays, size_bits } => {
            let choices = multiplexer(arrays, 128 + u64::from(size_bits), part);
            Resources::logic(120 + choices, 210 + 2 * u64::from(size_bits)).into()
        }
    }
}

/// The lookup tables that choose among some words.
fn multiplexer(options: u32, bits: u64, part: &Part) -> u64 {
    let in_one_table = if part.table_inputs >= 6 { 3.0 } else { 1.5 };
    (f64::from(options - 1) / in_one_table).ceil() as u64 * bits
}

fn ring(width: u64, depth: usize, is_in_block: bool, part: &Part) -> MemoryUse {
    let style = if is_in_block { MemoryStyle::Block } else { part.small_memory_style() };
    MemoryUse { style: Some(style), ..MemoryUse::plain(width as u32, depth, false) }
}

fn queue(width: u64, depth: usize, is_in_block: bool, part: &Part) -> Tally {
    let mut tally: Tally = match depth {
        ..=1 => Resources::logic(part.queue.single_tables, width + 1).into(),
        2 => Resources::logic(part.queue.double_tables + width, 2 * width + 2).into(),
        _ => {
            let pointer = u64::from(depth.next_power_of_two().ilog2());
            let mut tally = memory::tally(ring(width, depth, is_in_block, part), depth as u64, part);
            // A pointer that wraps by itself needs no comparison with its last value.
            let wraps = if depth.is_power_of_two() { 0 } else { pointer };
            tally.rest += Resources::logic(part.queue.ring_tables.of(pointer) + wraps, 4 * pointer + 2);
            if is_in_block {
                tally.rest += Resources::logic(width, width + 1);
            } else {
                tally.rest.flip_flops -= width;
            }
            tally
        }
    };
    tally.rest.memory_bits = width * depth as u64;
    tally
}

/// From an input to the register that takes it.
pub fn input_cost(template: Template, port: &str, part: &Part) -> Cost {
    match template {
        Template::Multiplier { .. } if port == "advance" => {
            Cost { tables: part.multiplier.inverts_enables.into(), ..Cost::of(Element::MultiplierInput) }
        }
        Template::Multiplier { .. } => Cost::of(Element::MultiplierInput),
        _ => Cost::of(Element::Port),
    }
}

/// From the clock to its data.
pub fn output_cost(template: Template, part: &Part) -> Cost {
    match template {
        Template::Multiplier { .. } => Cost::of(Element::MultiplierOutput),
        Template::Queue { width, depth: depth @ 3.., is_in_block } => {
            let costs = memory::costs(ring(width.into(), depth, is_in_block, part), part);
            // A block RAM's read is behind a bypass. Any other follows the pointer.
            if is_in_block { Cost { tables: costs.output.tables + 1, ..costs.output } } else { costs.read }
        }
        _ => Cost::default(),
    }
}

/// The longest path that begins and ends inside it.
pub fn inner_cost(template: Template, part: &Part) -> Cost {
    match template {
        // A register in the middle leaves less than a path with no logic takes elsewhere.
        Template::Multiplier { stages: 3, .. } => Cost::of(Element::MultiplierInput),
        // Registers that cannot be inside the block are a net away from it.
        Template::Multiplier { enables: 2.., .. } if part.multiplier.has_one_enable => {
            Cost { tables: 1, ..Cost::of(Element::MultiplierInside) }
        }
        Template::Multiplier { .. } => Cost::of(Element::MultiplierInside),
        Template::Queue { width, depth: ..=2, .. } => {
            Cost { tables: 1, loads: width, ..Cost::of(Element::Enable) }
        }
        Template::Queue { depth, .. } => {
            let pointer = depth.next_power_of_two().ilog2();
            Cost { tables: 1 + tree_depth(2 * pointer, part.table_inputs), loads: pointer, element: None }
        }
        Template::AxiAligner { lane_bits, width, .. } => {
            Cost { tables: 2, loads: width << lane_bits, ..Cost::of(Element::Enable) }
        }
        Template::AxiControl { .. } | Template::AxiRequests { .. } | Template::AxiOverlap { .. } => {
            Cost { tables: part.axi.levels, loads: 256, ..Cost::of(Element::CarryChain) }
        }
    }
}
