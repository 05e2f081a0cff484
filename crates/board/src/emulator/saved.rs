//! Loads a saved program. `unsafe` because one of its sections is native code.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use alluvion_cosimulation::{Simulation, Stalls, Tables};
use alluvion_ir::{Executable, tables};
use alluvion_native::{ENTRY, Native};
use libloading::Library;

use super::processor;
use crate::binary::{AUTODISCOVERY, Binary};

/// Compiled code and its tables suit only the code that they were saved to run with. `build.rs` sums that.
pub const RUNTIME: &str = concat!(env!("CARGO_PKG_VERSION"), " ", env!("RUNTIME_CHECKSUM"));

const DAMAGED: &str = "the saved program's tables are damaged";

thread_local!(static RESIDENT: Cell<Option<Arc<dyn Executable>>> = const { Cell::new(None) });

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

/// Whether this build can run the program's code on this machine.
pub fn check_compatible(binary: &Binary) -> Result<(), String> {
    processor::check(binary.text("processor")?)?;
    // Format 1 has neither this section nor the tables.
    if binary.text("runtime") == Ok(RUNTIME) { Ok(()) } else { Err(another_build(binary)) }
}

pub fn another_build(binary: &Binary) -> String {
    let version = binary.text("compiler").ok().and_then(|stamp| stamp.split(' ').next()).unwrap_or_default();
    format!(
        "the program was saved by another build of alluvion ({version}); renew it in Python with `alluvion.runtime.load(path).save(path)`"
    )
}

/// Opens a file for as long as it is itself open.
fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

fn anonymous_file() -> std::io::Result<File> {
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
    let image = tables::from_bytes(binary.section("tables")?).ok_or(DAMAGED)?;
    let cannot_load = |error: &dyn std::error::Error| {
        format!("cannot load the program's code: {}", error.source().unwrap_or(error))
    };
    let mut file = anonymous_file().map_err(|error| cannot_load(&error))?;
    file.write_all(binary.section("library")?).map_err(|error| cannot_load(&error))?;
    // SAFETY: loading a program trusts it, and the image was saved with the code.
    unsafe {
        let library = Library::new(path_of(&file)).map_err(|error| cannot_load(&error))?;
        let entry = *library.get::<*const ()>(ENTRY).map_err(|error| cannot_load(&error))?;
        // The loader knows a library by its path, so the descriptor must outlive it.
        Native::new(image, entry.addr(), Box::new((library, file)))
            .map_err(|fault| fault.diagnostic.to_string())
    }
}

/// `reference` is the same program's native code.
fn load_simulator(
    binary: &Binary,
    simulator: &[u8],
    reference: Arc<dyn Executable>,
) -> Result<Simulation, String> {
    let (harness, stalls): (Arc<Tables>, Stalls) =
        tables::from_bytes(binary.section("harness_tables")?).ok_or(DAMAGED)?;
    let written = anonymous_file().and_then(|mut file| {
        file.write_all(simulator)?;
        // A file that is open for writing cannot be run.
        File::open(path_of(&file))
    });
    let file = written.map_err(|error| format!("cannot load the program's simulator: {error}"))?;
    let command = (vec![path_of(&file).into()], "/".into());
    let simulation = Simulation::new(harness, reference, command, Box::new(file));
    simulation.set_stalls(stalls);
    Ok(simulation)
}

fn load_saved(binary: &Binary) -> Result<Arc<dyn Executable>, String> {
    check_compatible(binary)?;
    let native = Arc::new(load_native(binary)?);
    Ok(match binary.section("simulator") {
        Ok(simulator) => Arc::new(load_simulator(binary, simulator, native)?),
        Err(_) => native,
    })
}

/// What runs the program, and its auto-discovery string.
pub fn load(bytes: &[u8]) -> Result<(Arc<dyn Executable>, String), String> {
    let binary = Binary::parse(bytes)?;
    let executable = match RESIDENT.take() {
        Some(resident) => resident,
        None => load_saved(&binary)?,
    };
    Ok((executable, binary.text(AUTODISCOVERY)?.to_owned()))
}
