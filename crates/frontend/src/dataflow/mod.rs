//! Regions, the kernels inside them, and streams.

mod kernel;
mod position;
mod stream;

pub use position::Placement;
