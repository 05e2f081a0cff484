//! Functions in float64 that polynomials are fitted to, where the `libm` crate has none.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

/// The weight of the cube in the approximate GELU.
pub const GELU_CUBIC: f64 = 0.044715;

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

/// The logarithm of `gelu(x) / x`, which is the normal distribution.
pub fn log_gelu_gate(x: f64) -> f64 {
    libm::log(libm::erfc(-x * FRAC_1_SQRT_2) / 2.0)
}

/// The same for the approximate GELU.
pub fn log_gelu_tanh_gate(x: f64) -> f64 {
    libm::log(sigmoid((8.0 / PI).sqrt() * (x + GELU_CUBIC * x * x * x)))
}
