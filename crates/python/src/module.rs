//! A module of IR as a Python object.

use std::sync::Arc;

use alluvion_cpu::{Processor, Target};
use alluvion_interpreter::Interpreter;
use alluvion_ir::Module;
use alluvion_ir::text::{self, Style};
use alluvion_transform::encoding::{Words, has_encodings};
use alluvion_transform::passes::{Catalogue, Watch};
use pyo3::prelude::*;

use crate::errors::{build_stage, compiler_stage, contained};
use crate::host::PythonHost;
use crate::kernel::Program;
use crate::native::{build_for, processor_named, target_for};

/// Always verified.
#[pyclass(name = "Module", module = "alluvion._native")]
pub struct PyIrModule(pub Module);

fn catalogue() -> Catalogue {
    let mut catalogue = Catalogue::default();
    alluvion_device::add_passes(&mut catalogue);
    alluvion_rtl::add_passes(&mut catalogue);
    alluvion_cpu::add_passes(&mut catalogue);
    alluvion_hls::add_passes(&mut catalogue);
    catalogue
}

#[pymethods]
impl PyIrModule {
    /// Compiles a Python function. `namespace` is an `alluvion._host.Namespace`.
    #[staticmethod]
    fn from_function<'python>(
        function: &Bound<'python, PyAny>,
        instantiate: Vec<Bound<'python, PyAny>>,
        namespace: Bound<'python, PyAny>,
    ) -> PyResult<Self> {
        let mut host = PythonHost::new(namespace);
        let function = host.object(function);
        let arguments = instantiate.iter().map(|argument| host.term(argument)).collect::<PyResult<_>>()?;
        let compiled = contained(|| alluvion_frontend::compile(&mut host, function, arguments));
        host.interruption.take().map_or(compiled, Err).map(Self)
    }

    /// Reads MLIR text. `path` names it in errors.
    #[staticmethod]
    #[pyo3(signature = (source, path = "<text>"))]
    fn parse(source: &str, path: &str) -> PyResult<Self> {
        compiler_stage(|| text::parse(source, path)).map(Self)
    }

    #[pyo3(signature = (*, generic = false, locations = false))]
    fn text(&self, generic: bool, locations: bool) -> PyResult<String> {
        compiler_stage(|| Ok(text::print(&self.0, Style { generic, locations })))
    }

    fn __str__(&self) -> PyResult<String> {
        self.text(false, false)
    }

    fn copy(&self) -> PyResult<Self> {
        compiler_stage(|| Ok(Self(self.0.clone())))
    }

    #[getter]
    fn top_name(&self) -> &str {
        &self.0.top().name
    }

    /// A copy whose top function is the one named.
    fn with_top(&self, name: &str) -> PyResult<Self> {
        compiler_stage(|| {
            let mut module = self.0.clone();
            let missing = || {
                alluvion_ir::Diagnostic::new(
                    "unknown-name",
                    format!("the module has no function `{name}`"),
                    &Default::default(),
                )
            };
            let position = module
                .functions
                .get_index_of(name)
                .ok_or_else(|| missing().suggest(name, self.0.functions.keys()))?;
            module.functions.move_index(position, self.0.functions.len() - 1);
            module.remove_unreachable();
            Ok(Self(module))
        })
    }

    /// A copy on which the named passes have run.
    fn run_passes(&self, names: Vec<String>) -> PyResult<Self> {
        build_stage(|| {
            let mut module = self.0.clone();
            catalogue().run(&mut module, &names).map(|()| Self(module))
        })
    }

    /// The module with each encoded array as an array of words, which are `wide` for hardware.
    #[pyo3(signature = (*, wide))]
    fn lower_encodings(module: Bound<'_, Self>, wide: bool) -> PyResult<Bound<'_, Self>> {
        let lowered = compiler_stage(|| {
            let Some(mut copy) = Some(&module.borrow().0).filter(|own| has_encodings(own)).cloned() else {
                return Ok(None);
            };
            alluvion_device::lower_encodings(&mut copy, if wide { Words::Wide } else { Words::Narrow })?;
            Ok(Some(copy))
        })?;
        lowered.map_or(Ok(module.clone()), |lowered| Bound::new(module.py(), Self(lowered)))
    }

    /// A copy that is built for the named device wherever it may run on several.
    fn for_device(&self, name: &str) -> PyResult<Self> {
        compiler_stage(|| {
            let mut module = self.0.clone();
            alluvion_device::prefer(&mut module, name).map(|()| Self(module))
        })
    }

    /// A copy in which the named streams have other depths.
    fn with_depths(&self, depths: Vec<(String, i64)>) -> PyResult<Self> {
        compiler_stage(|| {
            let mut module = self.0.clone();
            alluvion_transform::schedule::make_streams(&mut module);
            alluvion_dataflow::set_depths(&mut module, &depths).map(|()| Self(module))
        })
    }

    /// Each pass's name and what it does.
    #[staticmethod]
    fn passes() -> Vec<(&'static str, &'static str)> {
        catalogue().summaries()
    }

    /// Sets what the pass runner does around each pass, and gives the settings that it had.
    #[staticmethod]
    fn watch_passes(print_after_all: bool, time_passes: bool, verify_each: bool) -> (bool, bool, bool) {
        let old = Watch::current();
        Watch { print_after_all, time_passes, verify_each }.install();
        (old.print_after_all, old.time_passes, old.verify_each)
    }

    /// The LLVM IR for the CPU, before LLVM's own passes.
    fn llvm_text(&self) -> PyResult<String> {
        build_stage(|| {
            alluvion_cpu::compile_for(&self.0, &Target::new(Processor::Native)?).map(|(text, _)| text)
        })
    }

    /// What the CPU's loop optimiser does to each nest.
    #[pyo3(signature = (processor = "native"))]
    fn loop_report(&self, processor: &str) -> PyResult<String> {
        let target = target_for(processor_named(processor)?)?;
        build_stage(|| Ok(alluvion_cpu::loop_report(&self.0, &target)?.to_string()))
    }

    #[pyo3(signature = (processor = "native"))]
    fn native(&self, python: Python, processor: &str) -> PyResult<Program> {
        let processor = processor_named(processor)?;
        build_for(python, &self.0, processor, &target_for(processor)?)
    }

    fn pipeline_innermost_loops(&mut self) -> PyResult<()> {
        compiler_stage(|| {
            alluvion_transform::schedule::pipeline_innermost_loops(&mut self.0);
            Ok(())
        })
    }

    fn interpreter(&self) -> PyResult<Program> {
        compiler_stage(|| Ok(Program(Arc::new(Interpreter::new(self.0.clone())?))))
    }
}
