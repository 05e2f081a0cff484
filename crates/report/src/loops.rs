//! The loops of a design, with the cycles that a run spent in each.

use alluvion_ir::{Diagnostic, Span};
use alluvion_rtl::advice::subject;
use alluvion_rtl::timing::Pipeline;
use alluvion_timed::StepTime;
use indexmap::IndexMap;

use crate::Report;

pub struct Loop<'run> {
    pub family: usize,
    pub span: &'run Span,
    pub pipeline: &'run Pipeline,
    pub depth: usize,
    /// In the instance that spent the most.
    pub time: StepTime,
}

/// Such as ``loop `i, j` ``.
pub fn loop_name(pipeline: &Pipeline) -> String {
    subject(&pipeline.name())
}

/// Why a loop has its interval.
pub fn cause(pipeline: &Pipeline) -> Option<&str> {
    match &pipeline.limit {
        Some(limit) => Some(because(limit)),
        None => (pipeline.interval > 1).then_some("its schedule asks for that"),
    }
}

/// The reason that a remark about a loop gives.
pub fn because(limit: &Diagnostic) -> &str {
    limit.message().split_once(", because ").map_or(limit.message(), |(_, cause)| cause)
}

impl Report<'_> {
    /// The longest first. Instances whose loop has the same timing share an entry.
    pub(crate) fn loops(&self) -> Vec<Loop<'_>> {
        let (run, mut loops) = (&self.diagnosis.actual, IndexMap::<_, Loop>::new());
        for (number, kernel) in
            run.profile.kernels.iter().enumerate().filter(|(_, kernel)| !kernel.is_generated)
        {
            let (family, mut seen) = (self.families.of_kernel[number], IndexMap::new());
            for (step, time) in self.design.steps(&kernel.function).zip(&run.steps[number]) {
                let Some(pipeline) = &step.pipeline else { continue };
                let key = (family, step.span.range(), &pipeline.loops, pipeline.interval, step.depth);
                // One line makes several loops when it is unrolled or called twice.
                let own =
                    Loop { family, span: &step.span, pipeline, depth: step.depth, time: StepTime::default() };
                seen.entry(key).or_insert(own).time += *time;
            }
            for (key, own) in seen {
                if loops.get(&key).is_none_or(|known| known.time.cycles < own.time.cycles) {
                    loops.insert(key, own);
                }
            }
        }
        let mut loops: Vec<_> = loops.into_values().collect();
        loops.sort_by_key(|each| std::cmp::Reverse(each.time.cycles));
        loops
    }
}
