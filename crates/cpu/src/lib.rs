//! Native code for the host processor.
//!
//! [`compile`] lowers a module and writes LLVM IR as text. The caller has LLVM compile that, and
//! gives the entry point's address to [`Native::new`].

mod emit;
mod image;
mod native;
mod pipeline;

use alluvion_ir::{Diagnostic, Module, Signature};

pub use image::Image;
pub use native::{Native, library_symbols};

/// The name of the function that [`Native`] calls.
pub const ENTRY: &str = "alluvion_entry";

pub fn compile(module: &Module) -> Result<(String, Image), Diagnostic> {
    let signature = Signature::of(module)?;
    let mut module = module.clone();
    pipeline::prepare(&mut module)?;
    emit::emit(&module, signature)
}
