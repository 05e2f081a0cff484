//! A loop that threads share becomes a function over a range of its iterations.

use std::collections::BTreeSet;
use std::slice;

use alluvion_ir::{Diagnostic, Kind, Loop, Operation, Scalar, Type, Value, walk};
use alluvion_native::ContextField;
use alluvion_native::wide::is_in_memory;

use super::function::Emitter;
use super::{compute, instruction, type_name};

/// One thing that the loop takes from around it.
struct Capture {
    type_name: String,
    outside: String,
    inside: String,
}

impl<'module> Emitter<'_, 'module> {
    pub fn shared_loop(
        &mut self,
        operation: &'module Operation,
        counted: &'module Loop,
        grain: i64,
    ) -> Result<(), Diagnostic> {
        self.unit.image.brief = false;
        let (lower, upper) = (self.bound(&counted.lower, "smax"), self.bound(&counted.upper, "smin"));
        let mut captures: Vec<_> = [(&lower, "%lower"), (&upper, "%upper")]
            .map(|(outside, inside)| Capture {
                type_name: "i64".into(),
                outside: outside.clone(),
                inside: inside.into(),
            })
            .into();
        let mut operands = self.operands.clone();
        let mut variables = Vec::new();
        for (value, written) in outer_values(operation) {
            let outside = self.operands[value].clone();
            if !outside.starts_with('%') {
                continue;
            }
            operands[value] = format!("%{value}");
            let mut capture = |type_name: String, outside, suffix: &str| {
                captures.push(Capture { type_name, outside, inside: format!("%{value}{suffix}") })
            };
            match &self.function.values[value].value_type {
                Type::Scalar(scalar) => capture(type_name(*scalar), outside, ""),
                // A variable whose address was taken could not stay in a register.
                Type::Array(array) if array.shape.is_empty() && !written && !is_in_memory(array.element) => {
                    let slot = super::memory::slot_name(array.element);
                    capture(slot.clone(), compute!(self, "load {slot}, ptr {outside}, align 1"), ".value");
                    variables.push((value, slot));
                }
                Type::Array(array) if array.is_dynamic() => {
                    capture("ptr".into(), outside, "");
                    capture("i64".into(), self.length(value), ".length");
                }
                _ => capture("ptr".into(), outside, ""),
            }
        }
        let name = format!("@shared{}", self.unit.helpers.len());
        self.unit.helpers.insert(name.clone());
        let mut inner = Emitter::new(self.unit, self.function);
        (inner.operands, inner.ranges, inner.scratch_bytes) =
            (operands, std::mem::take(&mut self.ranges), Some(0));
        for (value, slot) in variables {
            inner.allocas += &format!(
                "  %{value} = alloca {slot}, align 8\n  store {slot} %{value}.value, ptr %{value}\n"
            );
        }
        inner.range_function(&name, operation, counted, &captures)?;
        let scratch_bytes = inner.scratch_bytes.unwrap_or(0);
        self.ranges = inner.ranges;

        let (record, record_type) = (self.fresh("%captures"), record_type(&captures));
        self.allocas += &format!("  {record} = alloca {record_type}\n");
        for (position, Capture { type_name, outside, .. }) in captures.iter().enumerate() {
            let field = compute!(self, "getelementptr {record_type}, ptr {record}, i32 0, i32 {position}");
            instruction!(self, "store {type_name} {outside}, ptr {field}");
        }
        let distance = compute!(self, "sub i64 {upper}, {lower}");
        let distance = self.intrinsic("smax", Scalar::Index, &[&distance, "0"]);
        let padded = compute!(self, "add i64 {distance}, {}", counted.step - 1);
        let iterations = compute!(self, "udiv i64 {padded}, {}", counted.step);
        let share = self.context_field(ContextField::Share, "ptr");
        let sizes = format!("i64 {iterations}, i64 {grain}, i64 {scratch_bytes}");
        let status = compute!(self, "call i32 {share}(ptr %context, ptr {name}, ptr {record}, {sizes})");
        self.return_if_failed(&status);
        Ok(())
    }

    /// Defines `name`, which unpacks the captures, and the function with `noalias` arrays that it calls.
    fn range_function(
        &mut self,
        name: &str,
        operation: &'module Operation,
        counted: &'module Loop,
        captures: &[Capture],
    ) -> Result<(), Diagnostic> {
        let [start, stop] = ["%first", "%end"].map(|iteration| {
            let travelled = compute!(self, "mul nsw i64 {iteration}, {}", counted.step);
            compute!(self, "add nsw i64 %lower, {travelled}")
        });
        let stop = self.intrinsic("smin", Scalar::Index, &[&stop, "%upper"]);
        self.loop_between(operation, counted, &start, &stop)?;
        let body = std::mem::take(&mut self.body);

        let (shared, record_type) =
            ("ptr %context, ptr align 64 %scratch, i64 %first, i64 %end", record_type(captures));
        let mut parameters = shared.to_owned();
        for (position, Capture { type_name, inside, .. }) in captures.iter().enumerate() {
            let field = compute!(self, "getelementptr {record_type}, ptr %captures, i32 0, i32 {position}");
            instruction!(self, "{inside} = load {type_name}, ptr {field}");
            parameters += &format!(", {type_name} {inside}");
        }
        let status = compute!(self, "call i32 {name}.body({parameters})");
        self.unit.text += &format!(
            "define internal i32 {name}({shared}, ptr %captures) nounwind {{\n{}  ret i32 {status}\n}}\n\
             define internal i32 {name}.body({}) nounwind noinline {{\n{}{body}  ret i32 0\n}}\n",
            self.body,
            parameters.replace("ptr ", "ptr noalias "),
            self.allocas
        );
        Ok(())
    }
}

fn record_type(captures: &[Capture]) -> String {
    format!(
        "{{{}}}",
        captures.iter().map(|capture| capture.type_name.as_str()).collect::<Vec<_>>().join(", ")
    )
}

/// The values that a loop's body uses and does not define, each with whether the body stores to it.
fn outer_values(operation: &Operation) -> Vec<(Value, bool)> {
    let (mut used, mut defined, mut written) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    walk(slice::from_ref(operation), &mut |inner| {
        used.extend(inner.operands());
        defined.extend(inner.results.iter().copied().chain(inner.as_loop().map(|counted| counted.counter)));
        if let Kind::Store { array, .. } = inner.kind {
            written.insert(array);
        }
    });
    used.difference(&defined).map(|value| (*value, written.contains(value))).collect()
}
