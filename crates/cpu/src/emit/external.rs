//! A call to a user's own C++, which is already loaded in this process.

use alluvion_ir::{External, Scalar, Type};

use super::function::Emitter;
use super::{compute, instruction, type_name};

impl Emitter<'_, '_> {
    /// The whole body of a function that stands for C++.
    pub fn external(&mut self, external: &External) {
        let function = self.function;
        let addresses = compute!(self, "alloca [{} x ptr]", function.parameters.len());
        for (position, parameter) in function.parameters.iter().enumerate() {
            let mut address = format!("%{parameter}");
            if let Type::Scalar(scalar) = function.values[*parameter].value_type {
                // C++ keeps an odd width extended to its slot.
                let (own, wide) = (type_name(scalar), scalar.is_integer() && scalar.width() < 64);
                let extend = if scalar.is_signed() { "sext" } else { "zext" };
                let value = if wide { compute!(self, "{extend} {own} {address} to i64") } else { address };
                address = compute!(self, "alloca i64");
                instruction!(
                    self,
                    "store {} {value}, ptr {address}",
                    if wide { type_name(Scalar::INT64) } else { own }
                );
            }
            let slot = compute!(self, "getelementptr ptr, ptr {addresses}, i64 {position}");
            instruction!(self, "store ptr {address}, ptr {slot}");
        }
        self.unit.declarations.insert(format!("declare void @{}(ptr)", external.symbol));
        self.unit.image.brief = false;
        instruction!(self, "call void @{}(ptr {addresses})", external.symbol);
        instruction!(self, "ret i32 0");
    }
}
