//! `alluvion._native`: converts CPython's syntax tree and NumPy's arrays. No compiler logic.

mod arguments;
mod assembler;
mod conversion;
mod errors;
mod group;
mod harness;
mod hls;
mod hooks;
mod host;
mod images;
mod kernel;
mod memory;
mod module;
mod native;
mod numbers;
mod part;
mod report;
mod rtl;
mod runtime;
mod schedule;
mod syntax;
mod timed;
mod types;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<assembler::Handle>()?;
    module.add_class::<assembler::PyAssembler>()?;
    module.add_class::<images::Ports>()?;
    module.add_class::<group::PyGroup>()?;
    harness::register(module)?;
    hls::register(module)?;
    hooks::register(module)?;
    module.add_class::<kernel::Kernel>()?;
    module.add_class::<kernel::Program>()?;
    module.add_class::<module::PyIrModule>()?;
    module.add_class::<types::PyScalar>()?;
    module.add_class::<rtl::PyHardware>()?;
    module.add_class::<part::PyPart>()?;
    module.add_class::<timed::PyTimed>()?;
    report::register(module)?;
    runtime::register(module)?;
    schedule::register(module)?;
    Ok(())
}
