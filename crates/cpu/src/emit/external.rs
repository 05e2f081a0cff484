//! A call to a user's own C++.

use alluvion_ir::{External, Function, Kind, Scalar, Span, Type, Value, walk};
use alluvion_native::{ContextField, ExternalCall};

use super::function::Emitter;
use super::{compute, instruction, type_name};

impl Emitter<'_, '_> {
    /// Hands the runtime the address and size of each argument. `callee` stands for the C++.
    pub fn external(&mut self, external: &External, callee: &Function, arguments: &[Value], span: &Span) {
        let slices = format!("%{}", self.fresh("slices"));
        self.allocas += &format!("  {slices} = alloca [{} x [3 x i64]]\n", arguments.len());
        for (position, argument) in arguments.iter().enumerate() {
            let (mut address, mut bytes) = (self.operands[*argument].clone(), "8".to_owned());
            match &self.function.values[*argument].value_type {
                &Type::Scalar(scalar) => {
                    // C++ keeps an odd width extended to its slot.
                    let (own, wide) = (type_name(scalar), scalar.is_integer() && scalar.width() < 64);
                    let extend = if scalar.is_signed() { "sext" } else { "zext" };
                    let value =
                        if wide { compute!(self, "{extend} {own} {address} to i64") } else { address };
                    // Numbers are kept after the slices.
                    let place = 2 * arguments.len() + position;
                    address = compute!(self, "getelementptr i64, ptr {slices}, i64 {place}");
                    let stored = if wide { type_name(Scalar::INT64) } else { own };
                    instruction!(self, "store i64 0, ptr {address}");
                    instruction!(self, "store {stored} {value}, ptr {address}");
                }
                Type::Array(array) if array.is_dynamic() => {
                    let length = self.length(*argument);
                    bytes = compute!(self, "mul i64 {length}, {}", array.bytes());
                }
                _ => bytes = self.function.values.array(*argument).bytes().to_string(),
            }
            for (field, content) in [format!("ptr {address}"), format!("i64 {bytes}")].iter().enumerate() {
                let slot = compute!(self, "getelementptr i64, ptr {slices}, i64 {}", 2 * position + field);
                instruction!(self, "store {content}, ptr {slot}");
            }
        }
        let mut written = vec![false; arguments.len()];
        walk(&callee.body, &mut |operation| {
            let Kind::Store { array, .. } = operation.kind else { return };
            for (written, own) in written.iter_mut().zip(&callee.parameters) {
                *written |= *own == array;
            }
        });
        let (name, symbol, number) =
            (external.name.to_owned(), external.symbol.to_owned(), self.unit.image.externals.len());
        self.unit.image.externals.push(ExternalCall { name, symbol, written, span: span.clone() });
        self.unit.image.brief = false;
        let call = self.context_field(ContextField::External, "ptr");
        let status = compute!(self, "call i32 {call}(ptr %context, i64 {number}, ptr {slices})");
        self.return_if_failed(&status);
    }
}
