//! Subscripts and dependences in words, for messages and listings.

use alluvion_ir::{Affine, Atom, Value, Values};

use super::{Conflict, subscripts};

/// How tightly an expression binds, as in Python.
pub const CHOICE: u8 = 0;
pub const COMPARISON: u8 = 2;
pub const SUM: u8 = 7;
pub const PRODUCT: u8 = 8;
pub const ATOM: u8 = 10;

pub type Expression = (String, u8);

pub fn bound((text, strength): Expression, needed: u8) -> String {
    if strength < needed { format!("({text})") } else { text }
}

pub fn affine(expression: &Affine, name: &mut dyn FnMut(Value) -> Expression) -> Expression {
    let mut terms = expression.terms().to_vec();
    terms.sort_by_key(|(_, coefficient)| (*coefficient < 0, std::cmp::Reverse(coefficient.unsigned_abs())));
    let mut parts = Vec::new();
    for (atom, coefficient) in &terms {
        let atom = match atom {
            Atom::Value(value) => name(*value),
            Atom::FloorDivide(inner, divisor) => {
                (format!("{} // {divisor}", bound(affine(inner, name), PRODUCT)), PRODUCT)
            }
            Atom::Modulo(inner, divisor) => {
                (format!("{} % {divisor}", bound(affine(inner, name), PRODUCT)), PRODUCT)
            }
        };
        parts.push((
            *coefficient < 0,
            match coefficient.unsigned_abs() {
                1 => atom,
                factor => (format!("{} * {factor}", bound(atom, PRODUCT)), PRODUCT),
            },
        ));
    }
    let constant = (expression.constant < 0, (expression.constant.unsigned_abs().to_string(), ATOM));
    match parts.first() {
        Some((true, _)) if expression.constant > 0 => parts.insert(0, constant),
        Some(_) if expression.constant == 0 => {}
        _ => parts.push(constant),
    }
    let mut parts = parts.into_iter();
    let (negative, first) = parts.next().expect("there is a part");
    let first = if negative { (format!("-{}", bound(first, ATOM)), PRODUCT) } else { first };
    parts.fold(first, |sum, (negative, part)| {
        (format!("{} {} {}", bound(sum, SUM), if negative { '-' } else { '+' }, bound(part, PRODUCT)), SUM)
    })
}

pub fn subscripted(array: String, indices: &[Affine], name: &mut dyn FnMut(Value) -> Expression) -> String {
    let indices: Vec<_> = indices.iter().map(|index| affine(index, name).0).collect();
    if indices.is_empty() { array } else { format!("{array}[{}]", indices.join(", ")) }
}

/// "`A[i]` writes an element that `A[i - 1]` reads", with `...` for what is computed from data.
pub fn describe([first, second]: Conflict, values: &Values) -> String {
    let mut name = |value: Value| (values[value].name.clone().unwrap_or("...".into()), ATOM);
    let [earlier, later] =
        [first, second].map(|access| subscripted(name(access.array).0, subscripts(access), &mut name));
    let first_verb = if first.writes { "writes" } else { "reads" };
    let second_verb = if second.writes { "overwrites" } else { "reads" };
    format!("`{earlier}` {first_verb} an element that `{later}` {second_verb}")
}
