//! Runs the code that `alluvion-cpu` compiled. It holds no compiler, so a host can link it alone.
//!
//! An [`Image`] is the tables that go with the code, and [`Native`] is the two together.

mod context;
mod external;
mod image;
mod native;
pub mod pool;
mod processor;
pub mod simulator;
pub mod wide;

pub use context::{ContextField, FUEL, INTERRUPTED, library_symbols};
pub use external::{ExternalCall, register_external};
pub use image::{Effort, Image, Site, Storage, StorageKind};
pub use native::Native;
pub use processor::{Processor, lacks};

/// The name of the function that [`Native`] calls.
pub const ENTRY: &str = "alluvion_entry";
