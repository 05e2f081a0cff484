//! The forms of a program that are worth tiling: as it is, distributed, fused, with line buffers, or as one pipeline.

mod distribution;
mod fusion;
mod pipelines;

use alluvion_ir::Value;

use crate::request::{Goal, Request};
use crate::survey::Survey;
use crate::trial::Trial;

/// Each that differs from the program as it is given, of which `survey` is. The loop `frames` stays whole.
pub fn other_forms(given: &Trial, survey: &Survey, frames: Option<Value>, request: &Request) -> Vec<Trial> {
    let mut candidates = distribution::distributions(given, frames);
    candidates.push(fusion::fused(given));
    // With external memory, the hardware compiler makes line buffers by itself.
    if request.options.axi.is_none() {
        candidates.push(pipelines::with_line_buffers(given, survey));
    }
    if let (Goal::Interval(interval), Some(frames)) = (request.goal, frames) {
        candidates.extend(pipelines::as_one_pipeline(given, survey, frames, interval));
    }
    let mut forms = Vec::<Trial>::new();
    for form in candidates {
        if !form.primitives().is_empty() && forms.iter().all(|known| known.primitives() != form.primitives()) {
            forms.push(form);
        }
    }
    forms
}
