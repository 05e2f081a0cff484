//! The `#pragma HLS` lines that a schedule's annotations ask for.

use alluvion_ir::{Attributes, Operation};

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
pub fn for_directive(_name: &str, _directive: &Operation, _variable: &str) -> Vec<String> {
    Vec::new()
}
