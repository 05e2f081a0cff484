//! Passes that keep the language's promises cheap: checked subscripts and zeroed locals.

mod checks;
mod fills;

pub(crate) use checks::check_subscripts;
pub use checks::{drop_checks, insert_checks};
pub use fills::{drop_needless_fills, is_overwritten, overwritten_parameters, sink_fills, write_out_fills};
