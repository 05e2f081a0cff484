//! Compiles a program into the saved format, and tells when a saved one should be compiled again.
//! Loading is `alluvion-board`'s, and needs no compiler. `docs/host-pipes.md` lists the sections.

mod hardware;

use std::panic::catch_unwind;
use std::sync::Arc;

use alluvion_board::binary::{AUTODISCOVERY, Binary};
use alluvion_board::emulator;
use alluvion_cpu::{Processor, Target};
use alluvion_ir::limits::with_deep_stack;
use alluvion_ir::text::{self, Style};
use alluvion_ir::{Diagnostic, Executable, HostPipe, Module, Signature, tables};
pub use hardware::{Settings, add_hardware};

pub fn autodiscovery(signature: &Signature, pipes: &[HostPipe], module: &Module) -> String {
    emulator::describe(signature, pipes, crc32fast::hash(module.to_string().as_bytes())).to_string()
}

fn stamp(code: &str) -> String {
    format!("{} {:08x}", env!("CARGO_PKG_VERSION"), crc32fast::hash(code.as_bytes()))
}

/// A program on its way to being saved. It only waits for its LLVM IR to become a shared object.
pub struct Unlinked {
    pub code: String,
    pub effort: alluvion_cpu::Effort,
    processor: Processor,
    target: Target,
    autodiscovery: String,
    ir: String,
    sources: String,
    tables: Vec<u8>,
}

impl Unlinked {
    pub fn new(module: &Module, processor: Processor) -> Result<Self, Diagnostic> {
        let ir = text::print(module, Style { locations: true, generic: false });
        let (sources, target) = (text::sources(module), Target::new(processor)?);
        let compile = || alluvion_cpu::compile_for(&text::parse_located(&ir, &sources)?, &target);
        let (code, image) = with_deep_stack(compile)?;
        let autodiscovery = autodiscovery(&image.signature, &image.host_pipes(), module);
        let tables = tables::to_bytes(&image);
        Ok(Self { code, effort: image.effort, processor, target, autodiscovery, ir, sources, tables })
    }

    /// The saved program's bytes. `host_features` is LLVM's list for this machine.
    pub fn with_library(&self, library: &[u8], host_features: &str) -> Vec<u8> {
        Binary::default()
            .with(AUTODISCOVERY, &self.autodiscovery)
            .with("compiler", &stamp(&self.code))
            .with("ir", &self.ir)
            .with("library", library)
            .with("processor", &emulator::processor::describe(self.processor, host_features))
            .with("runtime", emulator::RUNTIME)
            .with("sources", &self.sources)
            .with("tables", &self.tables)
            .with("target", &self.target.to_string())
            .to_bytes()
    }
}

fn saved_module(binary: &Binary) -> Result<Module, String> {
    text::parse_located(binary.text("ir")?, binary.text("sources")?)
        .map_err(|diagnostic| diagnostic.to_string())
}

/// A saved program's IR, and its hardware's settings if it has any.
pub fn saved_source(bytes: &[u8]) -> Result<(Module, Option<Settings>), String> {
    let binary = Binary::parse(bytes)?;
    Ok((saved_module(&binary)?, Settings::of(&binary)?))
}

/// Whether this compiler would make other code or other hardware of the program's IR.
fn is_stale(binary: &Binary) -> Result<bool, String> {
    let (module, target) = (saved_module(binary)?, binary.text("target")?.parse::<Target>()?);
    let (code, _) = with_deep_stack(|| alluvion_cpu::compile_for(&module, &target))
        .map_err(|problem| problem.to_string())?;
    if stamp(&code) != binary.text("compiler")? {
        return Ok(true);
    }
    Settings::of(binary)?.map_or(Ok(false), |settings| settings.is_stale(binary, &module))
}

/// Whether a program is sound, but was saved for another processor or by another build. A host that has
/// LLVM compiles its IR afresh.
pub fn needs_renewal(bytes: &[u8]) -> bool {
    let Ok(binary) = saved_source(bytes).and_then(|_| Binary::parse(bytes)) else { return false };
    emulator::check_compatible(&binary).is_err() || is_stale(&binary).unwrap_or(false)
}

/// Loads a program only if this compiler would have made the same, so that a newer one's fixes reach it.
pub fn load_current(bytes: &[u8]) -> Result<(Arc<dyn Executable>, String), String> {
    let binary = Binary::parse(bytes)?;
    emulator::check_compatible(&binary)?;
    if catch_unwind(|| is_stale(&binary)).map_err(|_| "the saved program is damaged")?? {
        return Err(emulator::another_build(&binary));
    }
    emulator::load(bytes)
}
