//! What the number lowerings share. Each first rewrites arithmetic between bit casts, and then
//! gives the values that only move bits around their integer types.

use alluvion_ir::{Function, Kind, Module, Operation, Scalar, Term, Value, contains};

/// Whether a parameter or a result of an operation is made of a type that `test` accepts.
pub fn mentions(function: &Function, test: impl Fn(Scalar) -> bool) -> bool {
    let any = |values: &[Value]| values.iter().any(|value| test(function.values.scalar(*value)));
    any(&function.parameters) || contains(&function.body, |operation| any(&operation.results))
}

/// The values that an operation shows to the user.
pub fn shown_values(operation: &mut Operation) -> &mut [Value] {
    match &mut operation.kind {
        Kind::Print { values, .. } | Kind::Assert { details: values, .. } => values,
        _ => &mut [],
    }
}

/// A machine-sized unsigned type with at least `bits` bits. Narrowing trims it for hardware.
pub fn container(bits: u32) -> Scalar {
    Scalar::unsigned(if bits <= 32 { 32 } else { bits.next_multiple_of(64) })
}

pub fn signed(scalar: Scalar) -> Scalar {
    Scalar::signed(scalar.width())
}

/// The lowest `count` bits of an integer.
pub fn low_bits(integer: Term, count: u32) -> Term {
    integer & (Scalar::unsigned(count).max_raw())
}

/// Turns every type that `lowered` accepts into the integer type of its raw values.
pub fn retype(module: &mut Module, lowered: &dyn Fn(Scalar) -> bool) {
    let change = |scalar: &mut Scalar| {
        if lowered(*scalar) {
            *scalar = scalar.raw();
        }
    };
    for global in module.globals.values_mut() {
        change(&mut global.array.element);
    }
    for function in module.functions.values_mut().filter(|function| mentions(function, lowered)) {
        // Only float64 is still shown. If it is lowered too, it comes back just for that.
        let mut shown_types = Vec::new();
        function.rewrite(|builder, mut operation| {
            shown_types.extend(shown_values(&mut operation).iter().map(|value| builder.scalar(*value)));
            builder.block.push(operation);
        });
        let mut shown_types = shown_types.into_iter();
        let data = function.values.iter_mut().chain(&mut function.results);
        for data in data {
            change(data.value_type.element_mut());
        }
        function.rewrite(|builder, mut operation| {
            for (value, scalar) in shown_values(&mut operation).iter_mut().zip(&mut shown_types) {
                *value = builder.bitcast(*value, scalar);
            }
            match operation.kind {
                Kind::Bitcast(operand) => {
                    let bits = builder.bitcast(operand, builder.scalar(operation.result()));
                    builder.replace(operation.result(), bits);
                }
                _ => builder.push(operation),
            }
        });
    }
}
