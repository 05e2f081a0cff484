//! Calls to the runtime for the arithmetic of very wide integers.
//!
//! Such a value is the address of a slot, which only the operation that defines it writes.

use alluvion_ir::{BigInt, Kind, Operation, Scalar, Value};
use alluvion_native::ContextField;
use alluvion_native::wide::{WideKind, WideOperation, is_in_memory, word_count};

use super::function::Emitter;
use super::{compute, instruction, type_name};

/// LLVM divides anything wider a bit at a time.
const WIDEST_INLINE_DIVISION: u32 = 128;

impl Emitter<'_, '_> {
    /// The operand for the result of a pure operation, if it is too wide to leave to LLVM.
    pub fn wide_expression(&mut self, operation: &Operation) -> Option<String> {
        let result = self.scalar(operation.result());
        let (kind, left, right) = match operation.kind {
            Kind::Constant(ref raw) if is_in_memory(result) => return Some(self.wide_constant(result, raw)),
            Kind::Unary(operator, operand) => (WideKind::Unary(operator), operand, operand),
            Kind::Binary(operator, left, right) => (WideKind::Binary(operator), left, right),
            Kind::Compare(predicate, left, right) => (WideKind::Compare(predicate), left, right),
            Kind::Cast(operand) | Kind::Bitcast(operand) => (WideKind::Cast, operand, operand),
            _ => return None,
        };
        let operand = self.scalar(left);
        let is_slow_division = matches!(kind, WideKind::Binary(operator) if operator.divides())
            && operand.width() > WIDEST_INLINE_DIVISION
            && !self.is_power_of_two(right);
        if !is_in_memory(operand) && !is_in_memory(result) && !is_slow_division {
            return None;
        }
        let (left, right, slot) = (self.words_of(left), self.words_of(right), self.new_slot(result));
        let number = self.unit.image.wide_operations.len();
        self.unit.image.wide_operations.push(WideOperation { kind, operand, result });
        let call = self.context_field(ContextField::Wide, "ptr");
        instruction!(
            self,
            "call void {call}(ptr %context, i64 {number}, ptr {slot}, ptr {left}, ptr {right})"
        );
        Some(if is_in_memory(result) { slot } else { self.load_slot(result, &slot) })
    }

    fn is_power_of_two(&self, value: Value) -> bool {
        let range = self.ranges.of(value, &self.function.values);
        range.as_point().is_some_and(|raw| raw.magnitude().count_ones() == 1)
    }

    fn wide_constant(&mut self, scalar: Scalar, raw: &BigInt) -> String {
        let name = format!("@wide{}", self.unit.declarations.len());
        self.declare_bytes(&name, scalar.storage_bytes(), Some(&scalar.pack([raw.clone()])));
        name
    }

    /// The address of a value's words.
    fn words_of(&mut self, value: Value) -> String {
        let (scalar, operand) = (self.scalar(value), self.operands[value].clone());
        if is_in_memory(scalar) {
            return operand;
        }
        let (slot, bits) = (self.new_slot(scalar), 64 * word_count(scalar) as u32);
        let words = if scalar.is_float() {
            let raw = compute!(self, "bitcast {} {operand} to i{}", type_name(scalar), scalar.width());
            self.resize(raw, Scalar::unsigned(scalar.width()), bits)
        } else {
            self.resize(operand, scalar, bits)
        };
        instruction!(self, "store i{bits} {words}, ptr {slot}, align 8");
        slot
    }
}
