//! The `#pragma HLS` lines that a schedule's annotations ask for.

use alluvion_ir::{Attributes, Operation};
use alluvion_transform::schedule::{Partition, PartitionKind};

/// For the top of a loop's or a function's body.
pub fn for_body(attributes: &Attributes) -> Vec<String> {
    let rewind = if attributes.has("rewind") { " rewind" } else { "" };
    let pipeline =
        attributes.integer("pipeline_ii").map(|interval| format!("pipeline II={interval}{rewind}"));
    let unroll = attributes
        .integer("unroll")
        .map(|factor| if factor == 0 { "unroll".into() } else { format!("unroll factor={factor}") });
    let flags = ["dataflow", "inline"].into_iter().filter(|flag| attributes.has(flag)).map(str::to_owned);
    pipeline.into_iter().chain(unroll).chain(flags).collect()
}

/// For a `Directive` about the array that C++ knows as `variable`.
pub fn for_directive(name: &str, directive: &Operation, variable: &str, shape: &[usize]) -> Vec<String> {
    match name {
        "partition" => Partition::of(&directive.attributes).map_or(Vec::new(), |partition| {
            let factor = match partition.kind {
                PartitionKind::Complete => String::new(),
                _ => format!(" factor={}", partition.factor),
            };
            let kind = partition.kind.name();
            let axes = (0..shape.len()).filter(|axis| partition.covers(*axis) && shape[*axis] > 1);
            axes.map(|axis| format!("array_partition variable={variable} {kind} dim={}{factor}", axis + 1))
                .collect()
        }),
        "memory" if !shape.is_empty() => storage(&directive.attributes, variable).into_iter().collect(),
        _ => Vec::new(),
    }
}

fn storage(attributes: &Attributes, variable: &str) -> Option<String> {
    // IR text may hold anything here, and only a plain word may reach the C++.
    let word = |name| {
        let is_plain =
            |text: &&str| text.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
        attributes.text(name).filter(is_plain).filter(|text| *text != "AUTO").map(str::to_lowercase)
    };
    let latency = attributes.integer("latency").map(|cycles| cycles.to_string());
    let settings: String = [("impl", word("resource")), ("latency", latency)]
        .into_iter()
        .filter_map(|(name, value)| Some(format!(" {name}={}", value?)))
        .collect();
    // The pragma needs a type.
    let kind = word("storage_type").or((!settings.is_empty()).then(|| "ram_2p".into()))?;
    Some(format!("bind_storage variable={variable} type={kind}{settings}"))
}
