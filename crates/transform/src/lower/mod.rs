//! Passes that take away what a back end does not know. Numbers go in this order: math functions,
//! fixed point, custom floats.

mod fixed;
mod float;
mod math;
mod results;
mod retype;
mod rounding;

pub use fixed::{lower_fixed, lower_fixed_operations};
pub use float::{copy_reused_floats, lower_bfloat, lower_floats_to_integers};
pub use math::lower_math;
pub use results::results_to_parameters;
