//! Sizes past which input is refused quickly. The manual lists them.

pub use alluvion_numeric::MAX_WIDTH;

/// Depth of blocks, of expressions and of calls. An `elif` is one level deeper than its `if`.
pub const MAX_NESTING: usize = 2000;
pub const MAX_RANK: usize = 32;
pub const MAX_ARRAY_BYTES: usize = 1 << 34;
/// Operations in one function, once compile-time loops are unrolled.
pub const MAX_OPERATIONS: usize = 4_000_000;

/// Twice the stack that the deepest nesting needs.
pub(crate) const DEEP_STACK_BYTES: usize = 256 << 20;

/// Runs a job that recurses over IR on a stack with room for the deepest nesting allowed.
pub fn with_deep_stack<T>(job: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(DEEP_STACK_BYTES / 2, DEEP_STACK_BYTES, job)
}
