//! The passes that take a module to what C++ can say directly.

use alluvion_ir::analysis::Ranges;
use alluvion_ir::math::MathFunction;
use alluvion_ir::{
    Binary, Builder, Diagnostic, External, FaultKind, Function, Kind, Module, Operation, Predicate, Scalar,
    Value, Values, verify,
};
use alluvion_numeric::{FloatFormat, Overflow};
use alluvion_transform::scalar::{self, Variables, Widths};
use alluvion_transform::{lower, safety, schedule};

use crate::dialect::Vendor;
use crate::options::Options;
use crate::types::{fixed_modes, is_native};

/// With `shares`, instances that are alike may have one function.
pub fn prepare(module: &mut Module, options: &Options, shares: bool) -> Result<(), Diagnostic> {
    let vendor = options.target.vendor();
    let is_amd = vendor.dialect().is_amd;
    module.remove_unreachable();
    schedule::unroll_parallel_loops(module);
    schedule::make_streams(module);
    let top = module.top();
    // A dataflow function would take the copies for processes, and already stages what it shares.
    if options.wrap_io
        && options.has_off_chip_arrays()
        && !top.attributes.has("dataflow")
        && !alluvion_dataflow::is_region(top)
    {
        schedule::buffer_arguments(module, &top.name.clone(), false, &[])?;
    }
    if vendor.dialect().has_tasks {
        crate::tasks::make_one_region(module);
    }
    if shares {
        alluvion_dataflow::share_instances(module)
    } else {
        alluvion_dataflow::expand_instances(module)
    }?;
    safety::drop_needless_fills(module);
    lower::results_to_parameters(module);
    lower::lower_math(module, &|function, scalar| {
        is_amd && is_native(scalar) && !matches!(function, MathFunction::Modulo | MathFunction::FloorDivide)
    });
    lower::lower_fixed_operations(module, &|operation, values| {
        // `ac_fixed` leaves a float that is out of range undefined.
        let from_float = matches!(operation.kind, Kind::Cast(source) if values.scalar(source).is_float());
        (is_amd || !from_float) && ap_fixed_agrees(operation, values)
    });
    // Catapult synthesises neither `float` nor `double`, but a user's C++ must get the types that it declares.
    let synthesises = options.steps.iter().any(|step| step == "csyn");
    let has_floats = !(vendor == Vendor::Catapult && synthesises)
        || module.functions.values().any(|each| External::of(each).is_some());
    // On integers, a narrow format gets a circuit and a memory of its own size.
    lower::lower_floats_to_integers(module, &|format| {
        has_floats && matches!(format, FloatFormat::SINGLE | FloatFormat::DOUBLE)
            || is_amd && format == FloatFormat::HALF
    });
    module.functions.values_mut().for_each(define_edge_cases);
    scalar::simplify(module, Variables::KeepNamed);
    module.functions.values_mut().for_each(|function| scalar::narrow_widths(function, Widths::LikeOperands));
    scalar::remove_unchecked_dead_code(module);
    safety::drop_needless_fills(module);
    // `= {}` leaves an `ap_int` as it finds it.
    for function in module.functions.values_mut() {
        safety::write_out_fills(function, |_, array| !array.shape.is_empty());
    }
    if options.has_axi() || vendor == Vendor::Tapa {
        crate::interface::drop_port_directives(module.top_mut());
    }
    // Tasks share their region's memory, where dataflow functions each need their own part.
    if !vendor.dialect().has_tasks {
        alluvion_dataflow::make_canonical(module);
    }
    verify(module)?;
    crate::tasks::check(module, vendor)?;
    if vendor == Vendor::Xls {
        crate::xls::check(module)?;
    }
    if vendor == Vendor::Tapa && !alluvion_dataflow::is_region(module.top()) {
        crate::tasks::wrap_in_region(module);
    }
    if vendor == Vendor::Tapa || options.has_memories() {
        crate::tasks::flatten_ports(module);
    }
    Ok(())
}

/// Whether `ap_fixed` computes exactly what the operation means.
fn ap_fixed_agrees(operation: &Operation, values: &Values) -> bool {
    let is_ordinary = |value: &Value| match values.scalar(*value) {
        Scalar::Fixed(format) => {
            format.width <= 64
                && (0..=format.width as i32).contains(&format.fraction)
                && fixed_modes(format).is_some()
        }
        other => other.is_integer() && other.width() <= 32,
    };
    let is_float = |value: Value| matches!(values.scalar(value), Scalar::FLOAT32 | Scalar::FLOAT64);
    let suits = match operation.kind {
        // Where it saturates, `ap_fixed` takes NaN for a large number.
        Kind::Cast(float) if is_float(float) => {
            let wraps = matches!(values.scalar(operation.result()), Scalar::Fixed(format) if format.overflow == Overflow::Wrap);
            return wraps && is_ordinary(&operation.result());
        }
        // It goes by way of a double, which must not round.
        Kind::Cast(fixed) if is_float(operation.result()) => {
            return is_ordinary(&fixed) && values.scalar(fixed).width() <= 53;
        }
        Kind::Binary(operator, ..) => matches!(
            operator,
            Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Minimum | Binary::Maximum
        ),
        Kind::Cast(_) => values.scalar(operation.result()).is_fixed(),
        _ => matches!(operation.kind, Kind::Compare(..)),
    };
    suits && operation.operands().iter().chain(&operation.results).all(is_ordinary)
}

/// Spells out the cases that C++ leaves undefined, and drops the checks that hardware does without.
fn define_edge_cases(function: &mut Function) {
    let ranges = Ranges::new(function);
    function.rewrite(|builder, operation| {
        let scalar = operation.results.first().map_or(Scalar::BOOL, |result| builder.scalar(*result));
        let defined = match operation.kind {
            Kind::Assert { fault, .. } if fault != FaultKind::Assertion => return,
            Kind::Binary(operator @ (Binary::ShiftLeft | Binary::ShiftRight), shifted, count)
                if !ranges.of(count, &builder.values).is_below(scalar.width()) =>
            {
                any_shift(builder, operator, shifted, count)
            }
            Kind::Binary(operator, left, right)
                if operator.divides()
                    && scalar.is_integer()
                    && !ranges
                        .of(left, &builder.values)
                        .combine(Binary::Divide, &ranges.of(right, &builder.values), 0)
                        .fits(scalar) =>
            {
                let [left, right] =
                    [left, right].map(|operand| builder.cast(operand, Scalar::signed(scalar.width() + 1)));
                let wide = builder.binary(operator, left, right);
                builder.cast(wide, scalar)
            }
            Kind::Cast(float)
                if builder.scalar(float).is_float()
                    && scalar.is_integer()
                    && !matches!(scalar.width(), 8 | 16 | 32 | 64) =>
            {
                let wide =
                    builder.cast(float, if scalar.width() < 32 { Scalar::INT32 } else { Scalar::INT64 });
                let below = builder.binary_with(Binary::Minimum, wide, scalar.max_raw());
                let within = builder.binary_with(Binary::Maximum, below, scalar.min_raw());
                builder.cast(within, scalar)
            }
            _ => return builder.push(operation),
        };
        builder.replace(operation.result(), defined);
    });
}

/// A shift by any count, from one whose count is below the width.
fn any_shift(builder: &mut Builder, operator: Binary, shifted: Value, count: Value) -> Value {
    let scalar = builder.scalar(shifted);
    let count = builder.cast(count, Scalar::unsigned(scalar.width()));
    let bounded = builder.binary_with(Binary::Minimum, count, scalar.width() - 1);
    let bounded = builder.cast(bounded, scalar);
    let result = builder.binary(operator, shifted, bounded);
    if operator == Binary::ShiftRight && scalar.is_signed() {
        return result;
    }
    let (within, zero) =
        (builder.compare_with(Predicate::Less, count, scalar.width()), builder.constant(scalar, 0));
    builder.select(within, result, zero)
}
