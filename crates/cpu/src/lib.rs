//! Native code for the host processor.
//!
//! [`compile`] lowers a module and writes LLVM IR as text. The caller has LLVM compile that, and
//! gives the entry point's address to [`Native::new`].

mod emit;
mod image;
mod native;
mod pipeline;
pub mod pool;
mod simulator;

use alluvion_ir::{Diagnostic, Module, Signature};
use alluvion_transform::optimize::Report;

pub use image::Image;
pub use native::{Native, library_symbols};

/// The name of the function that [`Native`] calls.
pub const ENTRY: &str = "alluvion_entry";

pub fn compile(module: &Module) -> Result<(String, Image), Diagnostic> {
    let signature = Signature::of(module)?;
    let mut module = module.clone();
    let threads = pool::thread_count()?;
    let (_, networks) = pipeline::prepare(&mut module, threads)?;
    emit::emit(&module, networks, signature, threads)
}

/// What the loop optimiser does to each nest of a module, and what stands in its way.
pub fn loop_report(module: &Module) -> Result<Report, Diagnostic> {
    pipeline::prepare(&mut module.clone(), pool::thread_count()?).map(|(report, _)| report)
}
