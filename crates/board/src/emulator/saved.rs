//! The emulated board's sections of a saved program. `unsafe` because one of them is native code.
//!
//! The tables that go with that code are not saved. Loading derives them again from the IR, which
//! needs no LLVM, and checks that it arrives at the very text that the code was compiled from.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::panic::catch_unwind;
use std::path::PathBuf;
use std::sync::Arc;

use alluvion_cpu::{ENTRY, Image, Native, Processor, Target};
use alluvion_ir::limits::with_deep_stack;
use alluvion_ir::text::{self, Style};
use alluvion_ir::{Diagnostic, Executable, HostPipe, Module, Signature};
use libloading::Library;

use super::describe::describe;
use super::hardware::{self, Settings};
use super::processor;
use crate::binary::{AUTODISCOVERY, Binary};

const VERSION: &str = env!("CARGO_PKG_VERSION");

thread_local!(static RESIDENT: Cell<Option<Arc<dyn Executable>>> = const { Cell::new(None) });

pub fn autodiscovery(signature: &Signature, pipes: &[HostPipe], module: &Module) -> String {
    describe(signature, pipes, crc32fast::hash(module.to_string().as_bytes())).to_string()
}

pub(super) fn stamp(code: &str) -> String {
    format!("{VERSION} {:08x}", crc32fast::hash(code.as_bytes()))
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
}

impl Unlinked {
    pub fn new(module: &Module, processor: Processor) -> Result<Self, Diagnostic> {
        let ir = text::print(module, Style { locations: true, generic: false });
        let (sources, target) = (text::sources(module), Target::new(processor)?);
        let compile = || alluvion_cpu::compile_for(&text::parse_located(&ir, &sources)?, &target);
        let (code, image) = with_deep_stack(compile)?;
        let autodiscovery = autodiscovery(&image.signature, &image.host_pipes(), module);
        Ok(Self { code, effort: image.effort, processor, target, autodiscovery, ir, sources })
    }

    /// The saved program's bytes. `host_features` is LLVM's list for this machine.
    pub fn with_library(&self, library: &[u8], host_features: &str) -> Vec<u8> {
        Binary::default()
            .with(AUTODISCOVERY, &self.autodiscovery)
            .with("compiler", &stamp(&self.code))
            .with("ir", &self.ir)
            .with("library", library)
            .with("processor", &processor::describe(self.processor, host_features))
            .with("sources", &self.sources)
            .with("target", &self.target.to_string())
            .to_bytes()
    }
}

/// Gives `program` a binary that stands for code already in this process. It serves once, on this thread.
pub fn with_resident<T>(
    executable: Arc<dyn Executable>,
    autodiscovery: &str,
    program: impl FnOnce(&[u8]) -> T,
) -> T {
    RESIDENT.set(Some(executable));
    let outcome = program(&Binary::default().with(AUTODISCOVERY, autodiscovery).to_bytes());
    RESIDENT.take();
    outcome
}

pub(super) fn saved_module(binary: &Binary) -> Result<Module, String> {
    text::parse_located(binary.text("ir")?, binary.text("sources")?)
        .map_err(|diagnostic| diagnostic.to_string())
}

/// The tables for the saved code, or `None` if this build would have compiled other code.
fn matching_image(binary: &Binary, module: &Module) -> Result<Option<Image>, String> {
    let target = binary.text("target")?.parse::<Target>()?;
    let (code, image) = with_deep_stack(|| alluvion_cpu::compile_for(module, &target))
        .map_err(|problem| problem.to_string())?;
    Ok((stamp(&code) == binary.text("compiler")?).then_some(image))
}

/// A saved program's IR, and its hardware's settings if it has any.
pub fn saved_source(bytes: &[u8]) -> Result<(Module, Option<Settings>), String> {
    let binary = Binary::parse(bytes)?;
    Ok((saved_module(&binary)?, Settings::of(&binary)?))
}

/// Whether a program is sound, but was saved for another processor or by another build. A host that has
/// LLVM compiles its IR afresh.
pub fn needs_renewal(bytes: &[u8]) -> bool {
    let differs = || -> Result<bool, String> {
        let (binary, (module, settings)) = (Binary::parse(bytes)?, saved_source(bytes)?);
        let harness = settings.map(|settings| settings.matching_harness(&binary, &module));
        Ok(processor::check(binary.text("processor")?).is_err()
            || matches!(harness, Some(Ok(None)))
            || matching_image(&binary, &module)?.is_none())
    };
    differs().unwrap_or(false)
}

pub(super) fn another_build(binary: &Binary) -> String {
    let version = binary.text("compiler").ok().and_then(|stamp| stamp.split(' ').next()).unwrap_or_default();
    format!(
        "the program was saved by another build of alluvion ({version}); renew it in Python with `alluvion.runtime.load(path).save(path)`"
    )
}

/// Opens a file for as long as it is itself open.
pub(super) fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

pub(super) fn anonymous_file() -> std::io::Result<File> {
    #[cfg(target_os = "linux")]
    // SAFETY: the name ends in a zero, and a descriptor that is given is ours alone.
    let file: File = match unsafe { libc::memfd_create(c"alluvion".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => return Err(std::io::Error::last_os_error()),
        descriptor => unsafe { std::os::fd::FromRawFd::from_raw_fd(descriptor) },
    };
    #[cfg(not(target_os = "linux"))]
    let file: File = Err(std::io::Error::other("saved programs load only on Linux"))?;
    Ok(file)
}

fn load_native(binary: &Binary) -> Result<Native, String> {
    processor::check(binary.text("processor")?)?;
    let image = matching_image(binary, &saved_module(binary)?)?.ok_or_else(|| another_build(binary))?;
    let cannot_load = |error: &dyn std::error::Error| {
        format!("cannot load the program's code: {}", error.source().unwrap_or(error))
    };
    let mut file = anonymous_file().map_err(|error| cannot_load(&error))?;
    file.write_all(binary.section("library")?).map_err(|error| cannot_load(&error))?;
    // SAFETY: loading a program trusts it, and its stamp ties the code to this image.
    unsafe {
        let library = Library::new(path_of(&file)).map_err(|error| cannot_load(&error))?;
        let entry = *library.get::<*const ()>(ENTRY).map_err(|error| cannot_load(&error))?;
        // The loader knows a library by its path, so the descriptor must outlive it.
        Native::new(image, entry.addr(), Box::new((library, file)))
            .map_err(|fault| fault.diagnostic.to_string())
    }
}

fn load_saved(binary: &Binary) -> Result<Arc<dyn Executable>, String> {
    let native = Arc::new(load_native(binary)?);
    Ok(match Settings::of(binary)? {
        Some(settings) => Arc::new(hardware::load(binary, &settings, native)?),
        None => native,
    })
}

/// What runs the program, and its auto-discovery string.
pub fn load(bytes: &[u8]) -> Result<(Arc<dyn Executable>, String), String> {
    let binary = Binary::parse(bytes)?;
    let executable = match RESIDENT.take() {
        Some(resident) => resident,
        None => catch_unwind(|| load_saved(&binary)).map_err(|_| "the saved program is damaged")??,
    };
    Ok((executable, binary.text(AUTODISCOVERY)?.to_owned()))
}
