//! The automatic scheduler, and its plan as calls of a schedule's methods.

use alluvion_autoschedule::{Goal, Limits, Request, autoschedule};
use alluvion_ir::Module;
use alluvion_ir::storage::Partition;
use alluvion_rtl::Options;
use alluvion_transform::schedule::{ArrayName, LoopName, Primitive};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::errors::{build_stage, located_error};
use crate::module::PyIrModule;
use crate::rtl::OptionFields;
use crate::schedule::Scheduler;

/// The fields of an `alluvion.plan.Nest`.
#[derive(IntoPyObject)]
struct NestRow {
    function: String,
    line: Option<usize>,
    lanes: u64,
    cycles: u64,
}

#[derive(IntoPyObject)]
pub struct PlanFields {
    /// Each is a `_Step` of the stub.
    steps: Vec<Py<PyAny>>,
    cycles: Option<u64>,
    estimated_cycles: u64,
    interval: Option<u64>,
    bound: Option<u64>,
    limit: String,
    nests: Vec<NestRow>,
}

fn step(python: Python, primitive: Primitive) -> PyResult<Py<PyAny>> {
    let axis = |LoopName { function, band, name }| (function, band, name);
    let array = |ArrayName { function, name }| (function, name);
    match primitive {
        Primitive::Distribute { axis: own, cuts } => ("distribute", axis(own), cuts).into_py_any(python),
        Primitive::Tile { factors, interval, reassociates } => {
            let factors = Vec::from_iter(factors.into_iter().map(|(own, factor)| (axis(own), factor)));
            ("tile_loops", factors, interval, reassociates).into_py_any(python)
        }
        Primitive::Partition { target, partition: Partition { kind, dimension, factor } } => {
            ("partition", array(target), kind as i64, dimension, factor).into_py_any(python)
        }
        Primitive::Pipeline { axis: own, interval, rewind } => {
            ("pipeline", axis(own), interval, rewind).into_py_any(python)
        }
        Primitive::ComputeAt { from, target } => ("compute_at", axis(from), axis(target)).into_py_any(python),
        Primitive::ReuseAt { target, axis: own } => {
            ("reuse_at", array(target), axis(own)).into_py_any(python)
        }
        Primitive::BufferAt { target, axis: own } => {
            ("buffer_at", array(target), axis(own)).into_py_any(python)
        }
        Primitive::Split { axis: own, factor } => ("split", axis(own), factor).into_py_any(python),
        Primitive::Reorder(axes) => {
            ("reorder", Vec::from_iter(axes.into_iter().map(axis))).into_py_any(python)
        }
        Primitive::Dataflow(function) => ("dataflow", function).into_py_any(python),
        Primitive::DataflowLoop(own) => ("dataflow_loop", axis(own)).into_py_any(python),
        other => unreachable!("no plan has {other:?}"),
    }
}

/// `cycles` and `interval` exclude each other.
#[pyfunction]
pub fn find_plan(
    module: &PyIrModule,
    scheduler: &Scheduler,
    budget: Vec<(String, u64)>,
    cycles: Option<u64>,
    interval: Option<u64>,
    reassociates: bool,
    options: OptionFields,
) -> PyResult<PlanFields> {
    let (options, (module, schedule)) = (Options::try_from(options)?, (&module.0, &scheduler.0));
    let goal = cycles.map(Goal::Cycles).or(interval.map(Goal::Interval)).unwrap_or(Goal::Fastest);
    let found = build_stage(|| {
        let link = |module: &Module| Python::attach(|python| crate::native::link(python, module).ok());
        let limits = Limits::new(&budget, &options.part);
        Ok(limits.and_then(|limits| {
            autoschedule(module, schedule, &Request { limits, goal, reassociates, options }, &link)
        }))
    })?;
    let class = |code| if ["budget", "option"].contains(&code) { "ScheduleError" } else { "CompileError" };
    let plan = found.map_err(|refusal| located_error(class(refusal.code()), &refusal))?;
    let nests = plan.nests.into_iter().map(|nest| NestRow {
        function: nest.function,
        line: nest.span.position().map(|(_, line, _)| line),
        lanes: nest.lanes,
        cycles: nest.cycles,
    });
    Ok(PlanFields {
        steps: Python::attach(|python| {
            plan.primitives.into_iter().map(|each| step(python, each)).collect::<PyResult<_>>()
        })?,
        cycles: plan.cycles,
        estimated_cycles: plan.estimated_cycles,
        interval: plan.interval,
        bound: plan.bound,
        limit: plan.limit,
        nests: nests.collect(),
    })
}
