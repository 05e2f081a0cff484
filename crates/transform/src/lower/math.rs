//! Replaces calls of math functions by their definitions.
//!
//! ```text
//! y = exp(x)    =>    y = (its range reduction and polynomial)
//! ```

use alluvion_ir::math::{MathFunction, definition};
use alluvion_ir::{Kind, Module, Scalar};

use super::retype::contains;

/// Inlines every math function but those that `keep` accepts for their type.
pub fn lower_math(module: &mut Module, keep: &dyn Fn(MathFunction, Scalar) -> bool) {
    for function in module.functions.values_mut() {
        if !contains(function, |operation| matches!(operation.kind, Kind::Math(..))) {
            continue;
        }
        function.rewrite(|builder, operation| match &operation.kind {
            Kind::Math(math, arguments) if !keep(*math, builder.scalar(operation.result())) => {
                let results =
                    builder.inline(&definition(*math, builder.scalar(operation.result())), arguments);
                builder.replace(operation.result(), results[0]);
            }
            _ => builder.push(operation),
        });
    }
}
