//! `alluvion._native`: converts CPython's syntax tree and NumPy's arrays. No compiler logic.

mod arguments;
mod assembler;
mod autoschedule;
mod axi;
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
#[cfg(feature = "tuning")]
mod tuning;
mod types;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[cfg(feature = "tuning")]
    #[pymodule_export]
    use crate::tuning::{tuned_loop_report, tuned_native};
    #[pymodule_export]
    use crate::{
        assembler::{Handle, PyAssembler},
        autoschedule::find_plan,
        group::PyGroup,
        harness::{PyHarness, PySimulation, add_hardware},
        hls::{
            external_includes, external_symbols, hls_connectivity, hls_files, hls_simulation, hls_vectors,
            mark_external, register_external,
        },
        hooks::{on_annotated_def, on_exec},
        images::Ports,
        kernel::{Kernel, Program},
        module::PyIrModule,
        native::processors,
        part::PyPart,
        report::{pareto_front, report_run, search_page},
        rtl::PyHardware,
        runtime::{Design, launch::Launch, pipe::PyPipe, save_program},
        schedule::{
            Scheduler, argument_directions, band_of, buffer_arguments, compare_programs,
            equivalent_variables, listing, loop_bands, requests, unify, with_streams,
        },
        timed::PyTimed,
        types::PyScalar,
    };

    #[pymodule_init]
    fn add_constants(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        module.add("NOTICE", alluvion_hls::NOTICE)?;
        module.add("ICARUS_DRIVER", alluvion_cosimulation::ICARUS_DRIVER)?;
        module.add("VERILATOR_DRIVER", alluvion_cosimulation::VERILATOR_DRIVER)
    }
}
