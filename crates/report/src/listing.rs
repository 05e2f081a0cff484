//! A line for each loop of a design, and then what holds the slow ones up.

use alluvion_ir::Module;
use alluvion_rtl::Design;
use alluvion_rtl::advice::Advisor;
use indexmap::IndexSet;

use crate::words::at_line;

/// `source` is the module as the user scheduled it.
pub fn loop_report(design: &Design, source: &Module) -> String {
    let (advisor, mut lines, mut notes) = (Advisor::new(design, source), Vec::new(), IndexSet::new());
    for function in design.written_functions() {
        let steps: Vec<_> = design.steps(function).collect();
        for found in advisor.loops(function) {
            let subject =
                if found.name.is_empty() { "a copy or fill".into() } else { format!("loop {}", found.name) };
            let step = steps[found.steps.start];
            let mut facts = match step.pipeline.as_ref().filter(|_| found.is_pipelined) {
                Some(pipeline) => [
                    &[format!("interval {}, depth {}", pipeline.interval, step.depth)],
                    &pipeline.remedies[..],
                ]
                .concat(),
                None => vec!["not pipelined".into()],
            };
            facts.extend(found.unrolls_inside.then(|| "the short loops inside it are unrolled".into()));
            lines.push(format!("{function}: {subject}{}: {}", at_line(&found.span), facts.join("; ")));
            // A loop around long ones loses little, and nothing would help it.
            let limit = found.limit.filter(|limit| found.is_pipelined || limit.advice().is_some());
            notes.extend(limit.map(|limit| limit.to_string()));
        }
    }
    let remarks = design.remarks.iter().map(ToString::to_string);
    Vec::from_iter([lines.join("\n")].into_iter().chain(notes).chain(remarks)).join("\n\n")
}
