//! The pages and summaries of `alluvion-report`.

use alluvion_report::Trial;
use pyo3::prelude::*;

use crate::errors::contained;

#[pyfunction]
fn pareto_front(scores: Vec<Vec<f64>>) -> Vec<usize> {
    alluvion_report::pareto_front(&scores)
}

/// The fields of a [`Trial`].
type Row = (String, Vec<String>, Vec<f64>, Option<String>);

#[pyfunction]
fn search_page(name: &str, columns: Vec<String>, objectives: Vec<String>, rows: Vec<Row>) -> PyResult<String> {
    let trial = |(label, cells, scores, failure)| Trial { label, cells, scores, failure };
    let trials: Vec<_> = rows.into_iter().map(trial).collect();
    contained(|| Ok(alluvion_report::search_page(name, &columns, &objectives, &trials)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(pareto_front, module)?)?;
    module.add_function(wrap_pyfunction!(search_page, module)?)
}
