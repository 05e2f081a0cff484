//! The program that serves calls to a design's C++ for a [`crate::Simulation`].

use alluvion_ir::{Kind, Signature, walk};

use crate::BANNER;
use crate::function::Unit;
use crate::types::is_native;

/// Stack for everything but the design's own local arrays.
const SPARE_STACK: usize = 64 << 20;

pub fn write(unit: &mut Unit, signature: &Signature, design: &str) -> String {
    let top = unit.module.top();
    let mut stack = SPARE_STACK;
    for function in unit.module.functions.values() {
        walk(&function.body, &mut |operation| {
            if matches!(operation.kind, Kind::Allocate { .. }) {
                // An `ap_` type may take more room than its slot.
                stack += 2 * function.values.array(operation.result()).bytes();
            }
        });
    }
    let (mut receive, mut arguments, mut send) = (String::new(), Vec::new(), String::new());
    for (position, (port, parameter)) in signature.ports().zip(&top.parameters).enumerate() {
        let scalar = top.values.scalar(*parameter);
        let codec = if is_native(scalar) { "Bytes" } else { "Bits" };
        let element = unit.support.type_name(scalar);
        receive += &format!(
            "  alluvion::Port<{element}, alluvion::{codec}> port{position}({});\n",
            scalar.storage_bytes()
        );
        arguments
            .push(format!("port{position}{}", if top.values.is_array(*parameter) { "" } else { ".value()" }));
        if unit.measured.contains(&(top.name.as_str(), *parameter)) {
            arguments.push(format!("port{position}.count() / {}", port.array.count()));
        }
        if port.written {
            send += &format!("  port{position}.send();\n");
        }
    }
    let call = format!("  ::{}({});\n", unit.function_names[top.name.as_str()], arguments.join(", "));
    let harness = include_str!("support/harness.h");
    format!(
        "{BANNER}\n{design}\n{harness}\nvoid alluvion::call() {{\n{receive}{call}{send}}}\n\nint main() {{ return alluvion::serve({stack}ULL); }}\n"
    )
}
