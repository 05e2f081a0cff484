//! The passes that need no state, and so fit any pipeline.

use alluvion_ir::math::Spelling;
use alluvion_ir::{Module, Scalar, verify};

use super::Pass;
use crate::scalar::{self, Variables, Widths};
use crate::{instances, lower, safety, schedule};

impl<State> Pass<State> {
    pub const VERIFY: Self = Self::new("verify", "check the rules of the IR", |module, _| verify(module));
    pub const REMOVE_UNREACHABLE: Self = Self::on_module(
        "remove-unreachable",
        "drop the functions and globals that the top function never reaches",
        Module::remove_unreachable,
    );
    pub const REMOVE_DEAD_CODE: Self =
        Self::on_module("remove-dead-code", "drop what nothing uses", scalar::remove_dead_code);
    pub const SIMPLIFY: Self =
        Self::on_module("simplify", "fold constants, share subexpressions, forward variables", |module| {
            scalar::simplify(module, Variables::Forward)
        });
    pub const NARROW_WIDTHS: Self =
        Self::on_module("narrow-widths", "compute each integer in the fewest bits", |module| {
            for function in module.functions.values_mut() {
                scalar::narrow_widths(function, Widths::Any);
            }
            scalar::remove_dead_code(module);
        });
    pub const INLINE: Self =
        Self::on_module("inline", "inline small functions that have no results", scalar::inline_small_calls);
    pub const DROP_FILLS: Self = Self::on_module(
        "drop-fills",
        "drop the zero fill of locals that are written first",
        safety::drop_needless_fills,
    );
    pub const INSERT_CHECKS: Self = Self::on_module(
        "insert-checks",
        "make unproven subscripts and divisors explicit checks",
        safety::insert_checks,
    );
    pub const LOWER_RESULTS: Self =
        Self::on_module("lower-results", "turn results into parameters", lower::results_to_parameters);
    pub const LOWER_MATH: Self = Self::on_module("lower-math", "write out the math functions", |module| {
        lower::lower_math(module, Spelling::Integers, &|_| false)
    });
    pub const LOWER_FIXED: Self =
        Self::on_module("lower-fixed", "rewrite fixed point as integers", lower::lower_fixed);
    pub const LOWER_CUSTOM_FLOATS: Self =
        Self::on_module("lower-bfloat", "rewrite other floats as integers, float32 and float64", |module| {
            lower::lower_bfloat(module, &|_| false)
        });
    pub const LOWER_CUSTOM_FLOATS_TO_INTEGERS: Self = Self::on_module(
        "lower-bfloat-to-integers",
        "the same with integer arithmetic alone, sized to each format",
        |module| {
            lower::lower_floats_to_integers(module, &|format| {
                matches!(Scalar::Float(format), Scalar::FLOAT32 | Scalar::FLOAT64)
            })
        },
    );
    pub const UNROLL_PARALLEL_LOOPS: Self = Self::on_module(
        "unroll-parallel-loops",
        "ask for the loops marked `parallel` to be unrolled",
        schedule::unroll_parallel_loops,
    );
    pub const MAKE_STREAMS: Self = Self::on_module(
        "make-streams",
        "turn the arrays that `to` marked into streams between kernels",
        |module| {
            schedule::make_streams(module);
        },
    );
    pub const EXPAND_INSTANCES: Self = Self::new(
        "expand-instances",
        "give each kernel instance its own function, and each channel its own stream",
        |module, _| instances::expand_instances(module),
    );
}

impl Pass<()> {
    pub(super) const COMMON: &[Self] = &[
        Self::SIMPLIFY,
        Self::NARROW_WIDTHS,
        Self::INLINE,
        Self::DROP_FILLS,
        Self::INSERT_CHECKS,
        Self::LOWER_RESULTS,
        Self::LOWER_MATH,
        Self::LOWER_FIXED,
        Self::LOWER_CUSTOM_FLOATS,
        Self::LOWER_CUSTOM_FLOATS_TO_INTEGERS,
        Self::REMOVE_UNREACHABLE,
        Self::REMOVE_DEAD_CODE,
        Self::UNROLL_PARALLEL_LOOPS,
        Self::MAKE_STREAMS,
        Self::EXPAND_INSTANCES,
        Self::VERIFY,
    ];
}
