//! Passes that tidy scalar code and leave the shape of loops alone.

mod affine;
mod dead_code;
mod forward;
mod inline;
mod invariants;
mod narrow;
mod simplify;
mod sums;

pub use affine::affine_form;
pub use dead_code::{remove_dead_code, remove_unchecked_dead_code, remove_unused};
pub use forward::{Forwarding, forward_elements};
pub use inline::inline_small_calls;
pub use invariants::hoist_invariants;
pub use narrow::{Widths, narrow_widths};
pub use simplify::{Variables, simplify};
pub use sums::split_wide_sums;
