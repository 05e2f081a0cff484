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

use alluvion_cpu::{ENTRY, Image, Native, Target};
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

/// A shared object, and LLVM's list of the processor features that it was compiled for.
pub struct Linked {
    pub library: Vec<u8>,
    pub features: String,
}

pub fn autodiscovery(signature: &Signature, pipes: &[HostPipe], module: &Module) -> String {
    describe(signature, pipes, crc32fast::hash(module.to_string().as_bytes())).to_string()
}

pub(super) fn stamp(code: &str) -> String {
    format!("{VERSION} {:08x}", crc32fast::hash(code.as_bytes()))
}

/// A saved program's bytes. `link` turns LLVM IR into a shared object.
pub fn save<Error>(
    module: &Module,
    link: impl FnOnce(&str) -> Result<Linked, Error>,
    failed: impl Fn(Diagnostic) -> Error,
) -> Result<Vec<u8>, Error> {
    let (ir, sources) =
        (text::print(module, Style { locations: true, generic: false }), text::sources(module));
    let target = Target::host().map_err(&failed)?;
    let compile = || alluvion_cpu::compile_for(&text::parse_located(&ir, &sources)?, &target);
    let (code, image) = with_deep_stack(compile).map_err(&failed)?;
    let Linked { library, features } = link(&code)?;
    Ok(Binary::default()
        .with(AUTODISCOVERY, &autodiscovery(&image.signature, &image.host_pipes(), module))
        .with("compiler", &stamp(&code))
        .with("ir", &ir)
        .with("library", &library)
        .with("processor", &processor::describe(&features))
        .with("sources", &sources)
        .with("target", &target.to_string())
        .to_bytes())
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

/// The IR of a sound program that another build saved, and its hardware's settings if it has any. A host
/// that has LLVM compiles it afresh.
pub fn module_from_another_build(bytes: &[u8]) -> Option<(Module, Option<Settings>)> {
    let binary = Binary::parse(bytes).ok()?;
    let (module, settings) = (saved_module(&binary).ok()?, Settings::of(&binary).ok()?);
    let harness = settings.as_ref().map(|settings| settings.matching_harness(&binary, &module));
    let differs = matches!(harness, Some(Ok(None))) || matching_image(&binary, &module).ok()?.is_none();
    differs.then_some((module, settings))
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
