//! The passes by name, for `alluvion opt` and for Python.

use alluvion_ir::{Diagnostic, Module, Scalar, Span, verify};

use crate::encoding::{self, AffinityAnalysis, Words};
use crate::scalar::{Variables, Widths};
use crate::{lower, safety, scalar};

pub struct Pass {
    pub name: &'static str,
    pub summary: &'static str,
    run: fn(&mut Module),
}

pub const PASSES: &[Pass] = &[
    Pass {
        name: "simplify",
        summary: "fold constants, share subexpressions, forward variables",
        run: |module| scalar::simplify(module, Variables::Forward),
    },
    Pass {
        name: "narrow-widths",
        summary: "compute each integer in the fewest bits",
        run: |module| {
            module.functions.values_mut().for_each(|function| scalar::narrow_widths(function, Widths::Any));
            scalar::remove_dead_code(module);
        },
    },
    Pass {
        name: "inline",
        summary: "inline small functions that have no results",
        run: scalar::inline_small_calls,
    },
    Pass {
        name: "drop-fills",
        summary: "drop the zero fill of locals that are written first",
        run: safety::drop_needless_fills,
    },
    Pass {
        name: "insert-checks",
        summary: "make unproven subscripts and divisors explicit checks",
        run: safety::insert_checks,
    },
    Pass {
        name: "lower-results",
        summary: "turn results into parameters",
        run: lower::results_to_parameters,
    },
    Pass {
        name: "lower-math",
        summary: "write out the math functions",
        run: |module| lower::lower_math(module, &|_, _| false),
    },
    Pass { name: "lower-fixed", summary: "rewrite fixed point as integers", run: lower::lower_fixed },
    Pass {
        name: "lower-bfloat",
        summary: "rewrite other floats as integers, float32 and float64",
        run: |module| lower::lower_bfloat(module, &|_| false),
    },
    Pass {
        name: "lower-bfloat-to-integers",
        summary: "the same with integer arithmetic alone, sized to each format",
        run: |module| {
            lower::lower_floats_to_integers(module, &|format| {
                matches!(Scalar::Float(format), Scalar::FLOAT32 | Scalar::FLOAT64)
            })
        },
    },
];

/// A pass that may ask about devices, and may refuse the module.
pub struct DevicePass {
    pub name: &'static str,
    pub summary: &'static str,
    run: fn(&mut Module, &dyn AffinityAnalysis) -> Result<(), Diagnostic>,
}

pub const DEVICE_PASSES: &[DevicePass] = &[
    DevicePass {
        name: "specialize-encodings",
        summary: "swap each encoding's request for its device's layouts",
        run: encoding::specialize,
    },
    DevicePass {
        name: "materialize-encodings",
        summary: "rewrite arrays that have layouts as arrays of words",
        run: |module, _| encoding::materialize(module, Words::Wide),
    },
];

/// Each pass's name and summary.
pub fn summaries() -> impl Iterator<Item = (&'static str, &'static str)> {
    let others = DEVICE_PASSES.iter().map(|pass| (pass.name, pass.summary));
    PASSES.iter().map(|pass| (pass.name, pass.summary)).chain(others)
}

/// Runs the named passes in order, verifying the module after each.
pub fn run_passes(
    module: &mut Module,
    names: &[String],
    devices: &dyn AffinityAnalysis,
) -> Result<(), Diagnostic> {
    names.iter().try_for_each(|name| {
        if let Some(pass) = DEVICE_PASSES.iter().find(|pass| pass.name == name) {
            return (pass.run)(module, devices).and_then(|()| verify(module));
        }
        let pass = PASSES.iter().find(|pass| pass.name == name).ok_or_else(|| {
            let known: Vec<_> = summaries().map(|(name, _)| name).collect();
            Diagnostic::new("unknown-name", format!("there is no pass `{name}`"), &Span::default())
                .help(format!("the passes are {}", known.join(", ")))
        })?;
        (pass.run)(module);
        verify(module)
    })
}
