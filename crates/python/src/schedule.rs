//! Schedule primitives, and the questions that go with them.

use std::collections::HashMap;

use alluvion_ir::storage::{Partition, PartitionKind};
use alluvion_ir::{Attribute, BigInt, Diagnostic, Port, Span};
use alluvion_transform::schedule::{
    self, ArrayName, Comparison, Destination, LoopName, Made, Primitive, Proof, Schedule,
};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::{compiler_stage, located_error};
use crate::kernel::Program;
use crate::module::PyIrModule;

/// Runs a job whose diagnostics are refusals.
fn refusable<T>(job: impl FnOnce() -> Result<T, Diagnostic>) -> PyResult<T> {
    compiler_stage(|| Ok(job()))?.map_err(|refusal| located_error("ScheduleError", &refusal))
}

/// A function, perhaps a band, and a loop.
type Axis = (String, Option<String>, String);
/// A function and an array.
type Target = (String, String);

fn axis((function, band, name): Axis) -> LoopName {
    LoopName { function, band, name }
}

fn target((function, name): Target) -> ArrayName {
    ArrayName { function, name }
}

/// Nested lists of words and numbers.
#[derive(FromPyObject)]
enum Description {
    Integer(i64),
    Text(String),
    List(Vec<Description>),
}

impl From<Description> for Attribute {
    fn from(description: Description) -> Self {
        match description {
            Description::Integer(integer) => Self::Integer(integer),
            Description::Text(text) => Self::Text(text),
            Description::List(items) => Self::List(items.into_iter().map(Self::from).collect()),
        }
    }
}

/// What has been done to a module. Each method takes that module.
#[pyclass(module = "alluvion._native")]
#[derive(Default)]
pub struct Scheduler(pub Schedule);

/// A primitive from its name and its arguments. `_Step` in the stub has their types.
fn primitive(step: &Bound<'_, PyTuple>) -> PyResult<Primitive> {
    let item = |position| step.get_item(position);
    let number = |position| item(position)?.extract::<i64>();
    let text = |position| item(position)?.extract::<String>();
    let one_loop = |position| item(position)?.extract().map(axis);
    let loops = || item(1)?.extract().map(|axes: Vec<Axis>| axes.into_iter().map(axis).collect());
    let array = || item(1)?.extract().map(target);
    Ok(match text(0)?.as_str() {
        "split" => Primitive::Split { axis: one_loop(1)?, factor: number(2)? },
        "reorder" => Primitive::Reorder(loops()?),
        "fuse" => Primitive::Fuse(loops()?),
        "compute_at" => Primitive::ComputeAt { from: one_loop(1)?, target: one_loop(2)? },
        "distribute" => Primitive::Distribute { axis: one_loop(1)?, cuts: item(2)?.extract()? },
        "tile_loops" => {
            let factors = item(1)?.extract::<Vec<(Axis, i64)>>()?;
            let factors = factors.into_iter().map(|(own, factor)| (axis(own), factor)).collect();
            Primitive::Tile { factors, interval: number(2)?, reassociates: item(3)?.extract()? }
        }
        "reassociate" => Primitive::Reassociate { axis: one_loop(1)?, lanes: number(2)? },
        "unfold" => Primitive::Unfold { function: text(1)?, band: text(2)?, axes: item(3)?.extract()? },
        "unroll" => Primitive::Unroll { axis: one_loop(1)?, factor: number(2)? },
        "pipeline" => {
            Primitive::Pipeline { axis: one_loop(1)?, interval: number(2)?, rewind: item(3)?.extract()? }
        }
        "parallel" => Primitive::Parallel(one_loop(1)?),
        "dataflow_loop" => Primitive::DataflowLoop(one_loop(1)?),
        "dataflow" => Primitive::Dataflow(text(1)?),
        "inline" => Primitive::Inline(text(1)?),
        "place" => {
            Primitive::Place { function: text(1)?, affinity: item(2)?.extract::<Description>()?.into() }
        }
        "partition" => {
            let partition =
                Partition { kind: partition_kind(number(2)?)?, dimension: number(3)?, factor: number(4)? };
            Primitive::Partition { target: array()?, partition }
        }
        "reshape" => Primitive::Reshape { target: array()?, shape: item(2)?.extract()? },
        "buffer_at" => Primitive::BufferAt { target: array()?, axis: one_loop(2)? },
        "reuse_at" => Primitive::ReuseAt { target: array()?, axis: one_loop(2)? },
        "to" => {
            let destination =
                text(2).map(Destination::Reader).or_else(|_| item(2)?.extract().map(Destination::Lanes))?;
            Primitive::To { target: array()?, destination, depth: item(3)?.extract()? }
        }
        other => return Err(PyValueError::new_err(format!("there is no primitive `{other}`"))),
    })
}

fn partition_kind(number: i64) -> PyResult<PartitionKind> {
    let message = format!("the partition type must be 0 (complete), 1 (block) or 2 (cyclic), not {number}");
    let known = usize::try_from(number).ok().and_then(|number| PartitionKind::ALL.get(number).copied());
    refusable(|| known.ok_or_else(|| Diagnostic::new("cannot-schedule", message, &Span::default())))
}

#[pymethods]
impl Scheduler {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Gives the parts of the name of what the primitive made.
    fn apply(&mut self, module: &mut PyIrModule, step: &Bound<'_, PyTuple>) -> PyResult<Vec<String>> {
        let primitive = primitive(step)?;
        Ok(match refusable(|| self.0.apply(&mut module.0, primitive))? {
            Made::Nothing => Vec::new(),
            Made::Loop(made) => vec![made.function, made.band.unwrap_or_default(), made.name],
            Made::Array(made) => vec![made.function, made.name],
        })
    }

    fn compose(
        &mut self,
        module: &mut PyIrModule,
        parts: Vec<(PyRef<Self>, PyRef<PyIrModule>)>,
        id: Option<&str>,
    ) -> PyResult<()> {
        let parts: Vec<_> = parts.iter().map(|(scheduler, module)| (&module.0, &scheduler.0)).collect();
        refusable(|| self.0.compose(&mut module.0, &parts, id))
    }

    fn check_array(&mut self, module: &mut PyIrModule, name: Target) -> PyResult<()> {
        refusable(|| self.0.check_array(&mut module.0, &target(name)))
    }

    fn reorders_float_reduction(&self) -> bool {
        self.0.reorders_float_reduction()
    }

    /// How the two designs were proved equal, if they were.
    fn prove_equal(
        &self,
        module: &PyIrModule,
        other: &Self,
        other_module: &PyIrModule,
    ) -> PyResult<Option<&'static str>> {
        let proof =
            refusable(|| Ok(schedule::prove_equal([(&module.0, &self.0), (&other_module.0, &other.0)])))?;
        Ok(proof.map(|proof| match proof {
            Proof::CheckedPrimitives => "both come from one kernel by checked primitives",
            Proof::SymbolicExecution => "every output is the same expression of the inputs",
        }))
    }
}

/// Each band of a function, with the names of its loops.
#[pyfunction]
pub fn loop_bands(module: &PyIrModule, function: &str) -> PyResult<Vec<(String, Vec<String>)>> {
    refusable(|| {
        let function = schedule::function_named(&module.0, function)?;
        let bands = schedule::bands(&function.body, &function.values).into_iter();
        Ok(bands.map(|band| (band.name, band.loops.into_iter().map(|(name, _)| name).collect())).collect())
    })
}

#[pyfunction]
pub fn band_of(module: &mut PyIrModule, function: String, name: String) -> PyResult<String> {
    refusable(|| Schedule::default().band_of(&mut module.0, &axis((function, None, name))))
}

#[pyfunction]
pub fn listing(module: &PyIrModule) -> PyResult<String> {
    refusable(|| Ok(schedule::listing(&module.0)))
}

/// The fields of Python's `Request`.
type Request = (String, &'static str, String, bool, String);

#[pyfunction]
pub fn requests(module: &PyIrModule) -> PyResult<Vec<Request>> {
    let mut spellings = HashMap::new();
    let requests = refusable(|| Ok(schedule::requests(&module.0)))?.into_iter().map(|found| {
        let spelt = |counter| {
            let function = &module.0.functions[&found.function];
            let own = spellings.entry(&function.name).or_insert_with(|| schedule::loop_spellings(function));
            own.get(&counter).map(|spelling| spelling.usual())
        };
        let subject = found.counter.and_then(spelt).unwrap_or(found.subject);
        (found.function, found.primitive, subject, found.achieved, found.detail)
    });
    Ok(requests.collect())
}

/// A copy in which the arrays given to `to` are streams between processes.
#[pyfunction]
pub fn with_streams(module: &PyIrModule) -> PyResult<PyIrModule> {
    compiler_stage(|| {
        let mut module = module.0.clone();
        schedule::make_streams(&mut module);
        alluvion_ir::verify(&module).map(|()| PyIrModule(module))
    })
}

#[pyfunction]
pub fn equivalent_variables(module: &PyIrModule, name: &str) -> PyResult<Vec<String>> {
    refusable(|| Ok(alluvion_transform::links::equivalent_variables(&module.0, name)))
}

#[pyfunction]
pub fn unify(first: &PyIrModule, second: &PyIrModule, steps: i64) -> PyResult<PyIrModule> {
    refusable(|| schedule::unify(&first.0, &second.0, steps)).map(PyIrModule)
}

#[pyfunction]
pub fn argument_directions(module: &PyIrModule) -> PyResult<Vec<(String, Vec<&'static str>)>> {
    refusable(|| Ok(schedule::argument_directions(&module.0).into_iter().collect()))
}

/// An `alluvion.backend.vitis.Movement`.
type Movement = (Vec<usize>, Option<String>, Option<String>);

#[pyfunction]
pub fn buffer_arguments(
    module: &mut PyIrModule,
    function: &str,
    flatten: bool,
    mappings: Vec<Option<Movement>>,
) -> PyResult<[Vec<String>; 2]> {
    let movement = |(extents, source, target)| schedule::Movement { extents, subscripts: [source, target] };
    let movements: Vec<_> = mappings.into_iter().map(|mapping| mapping.map(movement)).collect();
    refusable(|| {
        // A refusal leaves the module as it was.
        let mut changed = module.0.clone();
        let buffers = schedule::buffer_arguments(&mut changed, function, flatten, &movements)?;
        module.0 = changed;
        Ok(buffers)
    })
}

/// How many runs agreed; or else what differed, and each argument's elements.
type Tested = (usize, Option<String>, Option<Vec<Vec<Py<PyAny>>>>);

#[pyfunction]
pub fn compare_programs(python: Python, first: &Program, second: &Program) -> PyResult<Tested> {
    let (inputs, difference) = match refusable(|| Ok(schedule::compare([&*first.0, &*second.0])))? {
        Comparison::Agreed(runs) => return Ok((runs, None, None)),
        Comparison::Incomparable => return Ok((0, Some("their parameters or results differ".into()), None)),
        Comparison::Differed { inputs, difference } => (inputs, difference),
    };
    let argument = |(elements, port): (Vec<BigInt>, &Port)| {
        let number = |raw: BigInt| match port.array.element {
            scalar if scalar.is_integer() => raw.into_py_any(python),
            scalar => scalar.to_f64(&raw).into_py_any(python),
        };
        elements.into_iter().map(number).collect()
    };
    let arguments = inputs.into_iter().zip(&first.0.signature().parameters).map(argument);
    Ok((0, Some(difference), Some(arguments.collect::<PyResult<_>>()?)))
}
