//! Questions that passes and back ends ask about IR.

mod access;
mod constraints;
mod contents;
mod dependence;
mod effects;
mod guard;
mod range;
mod reduction;
mod variables;

pub use access::{Access, Bounds, Context, accesses};
pub use constraints::{Linear, System};
pub use contents::{defined_values, free_values, operation_count, use_counts};
pub use dependence::{Direction, Pair};
pub use effects::{Effects, Summary, Usage, is_harmless, jumps_out, may_divide_by_zero};
pub use guard::Guards;
pub use range::{Interval, Ranges};
pub use reduction::Reductions;
pub use variables::variable_ranges;
