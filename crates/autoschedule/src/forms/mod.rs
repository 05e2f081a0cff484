//! The forms of a program that are worth tiling: as it is, distributed, fused, staged in blocks, with line buffers, or as one pipeline.

mod distribution;
mod fusion;
mod pipelines;
mod staging;

use alluvion_ir::Value;

use crate::amounts::BLOCK_RAMS;
use crate::request::{Goal, Request};
use crate::survey::Survey;
use crate::trial::Trial;

const BLOCK_RAM_BYTES: f64 = 2048.0;
const MAX_STAGED_BYTES: f64 = 256.0 * 1024.0;

/// Each that differs from the program as it is given, of which `survey` is. The loop `frames` stays whole.
pub fn other_forms(given: &Trial, survey: &Survey, frames: Option<Value>, request: &Request) -> Vec<Trial> {
    let mut candidates = distribution::distributions(given, frames);
    candidates.push(fusion::fused(given));
    // With external memory, the hardware compiler makes line buffers by itself.
    if request.options.axi.is_none() {
        candidates.push(pipelines::with_line_buffers(given, survey));
    } else {
        let blocks = request.limits.0[BLOCK_RAMS].map_or(f64::MAX, |blocks| blocks as f64 * BLOCK_RAM_BYTES);
        // Each buffer is there twice, and banks leave parts of blocks empty.
        let room = (blocks / 3.0).min(MAX_STAGED_BYTES);
        candidates.extend([room, room / 4.0].map(|room| staging::staged(given, survey, room)));
    }
    if let (Goal::Interval(interval), Some(frames)) = (request.goal, frames) {
        candidates.extend(pipelines::as_one_pipeline(given, survey, frames, interval));
    }
    let mut forms = Vec::<Trial>::new();
    for form in candidates {
        if !form.primitives().is_empty() && forms.iter().all(|known| known.primitives() != form.primitives())
        {
            forms.push(form);
        }
    }
    forms
}
