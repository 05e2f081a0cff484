//! Native code for the CPU.
//!
//! [`compile_for`] lowers a module and writes LLVM IR as text. The caller has LLVM compile that, and
//! gives the entry point's address to [`Native::new`].

mod emit;
mod optimize;
mod pieces;
mod pipeline;
mod processes;
mod target;

use alluvion_ir::{Diagnostic, Module, Signature};

pub use alluvion_native::simulator::{Supervisor, Taps};
pub use alluvion_native::{
    ENTRY, Effort, Image, Native, Processor, library_symbols, pool, register_external,
};
pub use optimize::{Report, Tuning};
pub use pipeline::add_passes;
pub use target::Target;

pub fn compile_for(module: &Module, target: &Target) -> Result<(String, Image), Diagnostic> {
    let signature = Signature::of(module)?;
    let mut module = module.clone();
    let (_, networks) = pipeline::prepare(&mut module, target)?;
    emit::emit(&module, networks, signature, target)
}

/// What the loop optimiser does to each nest of a module, and what stands in its way.
pub fn loop_report(module: &Module, target: &Target) -> Result<Report, Diagnostic> {
    pipeline::prepare(&mut module.clone(), target).map(|(report, _)| report)
}
