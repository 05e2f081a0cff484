//! Which fixed-point values were computed from a float literal.
//!
//! The type of `x * 0.3` is an accident of the literal: it has up to 53 bits more than `x`, and may
//! have less room before the point. So it must neither limit a variable nor call for a float64.

use alluvion_ir::Value;

use crate::Term;
use crate::function::Lowering;

impl Lowering<'_, '_> {
    /// For a number or an array that comes from a float literal, the width of its widest other source.
    pub fn source_width(&self, term: &Term) -> Option<u32> {
        let value = match term {
            Term::Scalar(value) => value,
            Term::Array(view) => &view.array,
            _ => return None,
        };
        self.inference.from_literals.get(value).copied()
    }

    /// The width by which a float format is chosen for a number or an array.
    pub fn width_for_float(&self, term: &Term) -> u32 {
        let scalar =
            if let Term::Array(view) = term { Some(view.element.scalar) } else { self.type_of(term) };
        self.source_width(term).or(scalar.map(|scalar| scalar.width())).unwrap_or(0)
    }

    /// Says that `result` comes from a float literal, if it is fixed point and one of these is or does.
    pub fn pass_on_origin(&mut self, operands: &[Term], result: Value) {
        let has_literal = |term: &Term| matches!(term, Term::Float(_)) || self.source_width(term).is_some();
        if operands.iter().any(has_literal) && self.builder.scalar(result).is_fixed() {
            let width = operands.iter().map(|operand| self.width_for_float(operand)).max().unwrap_or(0);
            let known = self.inference.from_literals.entry(result).or_default();
            *known = width.max(*known);
        }
    }

    /// A store keeps a number's origin, unless it rounds the number or the user gave the type.
    pub fn store_origin(&mut self, number: &Term, cell: Value) {
        let fraction = self.builder.scalar(cell).fraction();
        if self.type_of(number).is_some_and(|scalar| scalar.fraction() <= fraction)
            && !self.inference.declared.contains(&cell)
        {
            self.pass_on_origin(std::slice::from_ref(number), cell);
        }
    }

    pub fn load_origin(&mut self, cell: Value, loaded: Value) {
        if let Some(width) = self.inference.from_literals.get(&cell).copied() {
            self.inference.from_literals.insert(loaded, width);
        }
    }
}
