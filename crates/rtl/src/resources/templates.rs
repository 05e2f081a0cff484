//! What the hand-written modules take.

use super::Resources;
use super::memory::MemoryUse;
use crate::netlist::Template;
use crate::part::Part;

/// The output that carries data, of which only some bits may be needed. Before it, the input that those bits
/// come from, if there is one. Every other input is needed whole.
pub fn data_ports(template: Template) -> (Option<&'static str>, &'static str) {
    match template {
        Template::Queue { .. } => (Some("put_data"), "get_data"),
        Template::AxiControl { .. } => (None, "written"),
        Template::AxiMover { .. } => (None, "arriving"),
    }
}

/// `bits` is how many of its data are needed.
pub fn resources(template: Template, bits: u64, part: &Part) -> Resources {
    match template {
        Template::Queue { depth, .. } => queue(bits, depth as u64, part),
        Template::AxiControl { .. } => {
            Resources::logic(part.axi.control_tables.of(bits), part.axi.control_flip_flops.of(bits))
        }
        Template::AxiMover { bus_bytes, .. } => {
            let bus = 8 * u64::from(bus_bytes);
            let shifters = part.axi.tables_per_shifter_bit * bus * u64::from(bus_bytes.ilog2());
            Resources::logic(part.axi.mover_tables.of(bus) + shifters, part.axi.mover_flip_flops.of(bus))
        }
    }
}

fn queue(width: u64, size: u64, part: &Part) -> Resources {
    let built = match size {
        ..=1 => Resources::logic(part.queue.single_tables, width + 1),
        2 => Resources::logic(part.queue.double_tables + width, 2 * width + 2),
        _ => {
            let pointer = u64::from(size.next_power_of_two().ilog2());
            let items = MemoryUse {
                width,
                size,
                reads: 1,
                writes: 1,
                fields: 1,
                shows_writes: true,
                shares_port: false,
            };
            items.resources(part) + Resources::logic(part.queue.ring_tables.of(pointer), 2 * pointer + 2)
        }
    };
    Resources { memory_bits: width * size, ..built }
}
