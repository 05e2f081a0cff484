//! The `#pragma HLS` lines that a schedule's annotations ask for.

use alluvion_ir::storage::{Memory, Partition, PartitionKind, PortKind, Resource};
use alluvion_ir::{Attributes, DirectiveKind, Key, Operation, Unroll};

use crate::options::Options;

/// For the top of a loop's or a function's body.
pub fn for_body(attributes: &Attributes) -> Vec<String> {
    let rewind = if attributes.has(Key::REWIND) { " rewind" } else { "" };
    let pipeline = attributes.get(Key::PIPELINE).map(|interval| format!("pipeline II={interval}{rewind}"));
    let unroll = attributes.get(Key::UNROLL).map(|unroll| match unroll {
        Unroll::Completely => "unroll".into(),
        Unroll::By(factor) => format!("unroll factor={factor}"),
    });
    let flags = [(Key::DATAFLOW, "dataflow"), (Key::INLINE, "inline")];
    let flags =
        flags.into_iter().filter(|(key, _)| attributes.has(*key)).map(|(_, pragma)| pragma.to_owned());
    pipeline.into_iter().chain(unroll).chain(flags).collect()
}

/// For a `Directive` about the array that C++ knows as `variable`.
pub fn for_directive(
    kind: DirectiveKind,
    directive: &Operation,
    variable: &str,
    shape: &[usize],
    options: &Options,
) -> Vec<String> {
    match kind {
        DirectiveKind::Partition => Partition::of(&directive.attributes).map_or(Vec::new(), |partition| {
            let factor = match partition.kind {
                PartitionKind::Complete => String::new(),
                _ => format!(" factor={}", partition.factor),
            };
            let kind = partition.kind.name();
            let axes = (0..shape.len()).filter(|axis| partition.covers(*axis) && shape[*axis] > 1);
            axes.map(|axis| format!("array_partition variable={variable} {kind} dim={}{factor}", axis + 1))
                .collect()
        }),
        DirectiveKind::Memory if !shape.is_empty() => {
            storage(Memory::of(&directive.attributes), variable, options).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

fn storage(memory: Memory, variable: &str, options: &Options) -> Option<String> {
    let resource = (memory.resource != Resource::Any).then(|| memory.resource.to_string().to_lowercase());
    // The pragma needs a type.
    let kind = match memory.ports {
        PortKind::Any if resource.is_none() && memory.latency.is_none() => return None,
        PortKind::Any => PortKind::Dual,
        ports => ports,
    };
    let kind = kind.to_string().to_lowercase();
    let latency = memory.latency.map_or(String::new(), |cycles| format!(" latency={cycles}"));
    if options.runs_vivado_hls() {
        // It has an older pragma, whose cores have names such as `RAM_2P_BRAM`.
        let core = resource.map_or(kind.clone(), |resource| format!("{kind}_{resource}")).to_uppercase();
        return Some(format!("resource variable={variable} core={core}{latency}"));
    }
    let resource = resource.map_or(String::new(), |resource| format!(" impl={resource}"));
    Some(format!("bind_storage variable={variable} type={kind}{resource}{latency}"))
}
