//! Exact scalar arithmetic: integers of any width, fixed point and any float format.
//!
//! A scalar travels as a [`Scalar`] type beside a *raw* [`BigInt`]: the value of an integer, the
//! scaled integer of a fixed-point number, or the bit pattern of a float. Every operation decodes
//! its operands to [`Exact`] numbers, computes without error and rounds once.

pub mod bulk;
mod exact;
mod fixed;
mod float;
mod names;
mod operators;
mod scalar;
mod storage;

pub use exact::{Exact, Rounding};
pub use fixed::{FixedFormat, Overflow};
pub use float::{FloatFormat, Specials};
pub use names::Named;
pub use num_bigint::BigInt;
pub use operators::{Binary, Predicate, Unary, fused_multiply_add};
pub use scalar::{MAX_WIDTH, Scalar};
pub use strum::VariantArray;
