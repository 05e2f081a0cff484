//! Native code for the CPU.
//!
//! [`compile`] lowers a module and writes LLVM IR as text. The caller has LLVM compile that, and
//! gives the entry point's address to [`Native::new`].

mod emit;
mod external;
mod image;
mod native;
mod optimize;
mod pieces;
mod pipeline;
pub mod pool;
mod processes;
mod processor;
mod simulator;
mod target;
mod wide;

use alluvion_ir::{Diagnostic, Module, Signature};

pub use external::register_external;
pub use image::{Effort, Image};
pub use native::{Native, library_symbols};
pub use optimize::{Report, Tuning};
pub use pipeline::add_passes;
pub use processor::{Processor, lacks};
pub use simulator::{Supervisor, Taps};
pub use target::Target;

/// The name of the function that [`Native`] calls.
pub const ENTRY: &str = "alluvion_entry";

pub fn compile_for(module: &Module, target: &Target) -> Result<(String, Image), Diagnostic> {
    let signature = Signature::of(module)?;
    let mut module = module.clone();
    let (_, networks) = pipeline::prepare(&mut module, target)?;
    emit::emit(&module, networks, signature, target.threads)
}

/// What the loop optimiser does to each nest of a module, and what stands in its way.
pub fn loop_report(module: &Module, target: &Target) -> Result<Report, Diagnostic> {
    pipeline::prepare(&mut module.clone(), target).map(|(report, _)| report)
}
