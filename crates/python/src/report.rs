//! The pages and summaries of `alluvion-report`.

use alluvion_report::{Report, Trial};
use pyo3::prelude::*;

use crate::errors::{compiler_stage, contained};
use crate::kernel::detached;
use crate::module::PyIrModule;
use crate::rtl::PyHardware;
use crate::timed::{Place, PyTimed, place};

/// The fields of an `alluvion.backend.explanation.Bottleneck`.
#[derive(IntoPyObject)]
pub struct BottleneckRow {
    cause: &'static str,
    text: String,
    advice: Option<String>,
    place: Option<Place>,
    kernels: Vec<String>,
    streams: Vec<String>,
}

/// The page, the summary and the bottleneck of the last call, if that finished or deadlocked.
#[pyfunction]
pub fn report_run(
    python: Python,
    timed: &PyTimed,
    hardware: &PyHardware,
    source: &PyIrModule,
    megahertz: f64,
) -> PyResult<Option<(String, String, BottleneckRow)>> {
    let module = compiler_stage(|| Ok(timed.0.program_to_diagnose()))?;
    let program = module.map(|module| crate::native::link(python, &module)).transpose()?;
    let diagnosis = detached(python, |environment| {
        contained(|| Ok(timed.0.diagnose(program.as_ref(), environment)))
            .map_or_else(|error| Ok(Err(error)), |diagnosis| diagnosis.map(Ok))
    })??;
    let Some(diagnosis) = diagnosis else { return Ok(None) };
    compiler_stage(|| {
        let (report, profile) =
            (Report::new(&hardware.0, &source.0, &diagnosis, megahertz), &diagnosis.actual.profile);
        let found = &report.bottleneck;
        let bottleneck = BottleneckRow {
            cause: found.cause.into(),
            text: found.headline.clone(),
            advice: found.advice.clone(),
            place: place(&found.span),
            kernels: found.kernels.iter().map(|kernel| profile.kernels[*kernel].name.clone()).collect(),
            streams: found.streams.iter().map(|stream| profile.streams[*stream].name.clone()).collect(),
        };
        Ok(Some((report.page(), report.summary(), bottleneck)))
    })
}

#[pyfunction]
pub fn pareto_front(scores: Vec<Vec<f64>>) -> Vec<usize> {
    alluvion_report::pareto_front(&scores)
}

/// The fields of a [`Trial`].
type Row = (String, Vec<String>, Vec<f64>, Option<String>);

#[pyfunction]
pub fn search_page(
    name: &str,
    columns: Vec<String>,
    objectives: Vec<String>,
    rows: Vec<Row>,
) -> PyResult<String> {
    let trial = |(label, cells, scores, failure)| Trial { label, cells, scores, failure };
    let trials: Vec<_> = rows.into_iter().map(trial).collect();
    contained(|| Ok(alluvion_report::search_page(name, &columns, &objectives, &trials)))
}
