//! What `parallel`, `pipeline`, `dataflow` and `to` can achieve, given the dependences.

use std::slice;

use alluvion_dataflow::{is_region, launches};
use alluvion_ir::analysis::Access;
use alluvion_ir::{Diagnostic, Function, Key, Kind, Module, Operation, Span, Value, contains, walk};
use rustc_hash::FxHashMap;

use crate::loops::loop_of;
use crate::lower::results_to_parameters;
use crate::safety::{drop_checks, drop_needless_fills};
use crate::schedule::passes::overlap::{Overlap, Verdict, overlap_stages};
use crate::schedule::passes::parallel::{MarkedLoop, for_each_marked_loop, unroll_parallel_loops};
use crate::schedule::passes::streams::{Outcome, make_streams};

pub struct RequestReport {
    pub function: String,
    /// The loop's counter, if it is about a loop.
    pub counter: Option<Value>,
    /// The name of the loop, the array or the function.
    pub subject: String,
    pub primitive: &'static str,
    /// Whether the work overlaps with nothing in its way.
    pub achieved: bool,
    pub detail: String,
}

pub fn requests(module: &Module) -> Vec<RequestReport> {
    let mut requests = Vec::new();
    let mut streamed = module.clone();
    let outcomes = make_streams(&mut streamed);
    let overlaps = overlaps_in_hardware(&streamed);
    for function in module.functions.values() {
        let mut add = |counter, subject: &str, primitive, verdict: Verdict| {
            let achieved = verdict.is_ok();
            let (Ok(detail) | Err(detail)) = verdict;
            requests.push(RequestReport {
                function: function.name.clone(),
                counter,
                subject: subject.to_owned(),
                primitive,
                achieved,
                detail,
            });
        };
        for outcome in outcomes.iter().filter(|outcome| outcome.function == function.name) {
            add(None, &outcome.array, "to", streams(outcome));
        }
        if function.attributes.has(Key::DATAFLOW) {
            let divided = streamed.functions.get(&function.name).unwrap_or(function);
            let verdict = match launches(divided).count() {
                _ if !is_region(divided) => overlap(&overlaps, function, None, &function.span),
                ..=1 => Err("there is only one stage".into()),
                count => Ok(format!("{count} stages run at once")),
            };
            add(None, &function.name, "dataflow", verdict);
        }
        let asks = |operation: &Operation| {
            operation.attributes.has(Key::PARALLEL)
                || operation.attributes.has(Key::PIPELINE)
                || operation.attributes.has(Key::DATAFLOW)
        };
        for_each_marked_loop(module, function, asks, |marked| {
            let (counted, attributes) = (loop_of(marked.operation), &marked.operation.attributes);
            let mut add = |primitive, verdict| {
                add(Some(counted.counter), function.values.name(counted.counter), primitive, verdict)
            };
            if attributes.has(Key::PARALLEL) {
                add("parallel", parallel(&marked));
            }
            if attributes.has(Key::PIPELINE) {
                add("pipeline", pipeline(&marked));
            }
            if attributes.has(Key::DATAFLOW) {
                let name = function.values.name(counted.counter);
                add("dataflow", overlap(&overlaps, function, Some(name), &marked.operation.span));
            }
        });
    }
    requests
}

fn streams(outcome: &Outcome) -> Verdict {
    let streams = format!("{} stream{}", outcome.streams, if outcome.streams == 1 { "" } else { "s" });
    if outcome.streams == 0 {
        Err("it stays an array, because nothing reads it once it is complete".into())
    } else if outcome.in_turn {
        Err(format!("{streams}, but the writer and a reader share other data, so they take turns"))
    } else if outcome.buffered.is_empty() {
        Ok(streams)
    } else {
        Err(format!(
            "{streams}, with a local copy in `{}`, whose order differs",
            outcome.buffered.join("`, `")
        ))
    }
}

fn parallel(marked: &MarkedLoop) -> Verdict {
    match marked.parallel_obstacle() {
        Some(obstacle) => Err(format!("runs in order, because {obstacle}")),
        None => Ok("the iterations are independent".into()),
    }
}

fn pipeline(marked: &MarkedLoop) -> Verdict {
    match marked.carried(|[first, second]| {
        first.writes && !second.writes && is_computed_from(marked.body, first, second)
    }) {
        Some(recurrence) => Err(format!("the interval may grow, because {recurrence}")),
        None => Ok("no value is computed from its own earlier iteration".into()),
    }
}

/// Whether what `write` stores comes, through some arithmetic, from what `read` loads in the same
/// iteration. A shift register only moves values, which holds no pipeline up.
fn is_computed_from(body: &[Operation], write: &Access, read: &Access) -> bool {
    let (Some(stored), Some(loaded)) = (write.value, read.value) else { return true };
    // The values and other arrays that the load reaches, and whether arithmetic is on the way.
    let mut reached = FxHashMap::from_iter([(loaded, false)]);
    walk(body, &mut |operation| {
        let operands = operation.operands();
        let Some(computed) = operands.iter().filter_map(|operand| reached.get(operand).copied()).max() else {
            return;
        };
        match &operation.kind {
            Kind::Store { array, .. } if *array != write.array => {
                *reached.entry(*array).or_default() |= computed
            }
            Kind::If { .. } => walk(slice::from_ref(operation), &mut |inner| {
                if let Kind::Store { value, .. } = inner.kind {
                    reached.insert(value, true);
                }
            }),
            kind => {
                let moves = matches!(kind, Kind::Load { .. } | Kind::Cast(_));
                for result in &operation.results {
                    *reached.entry(*result).or_default() |= computed || !moves;
                }
            }
        }
    });
    reached.get(&stored) == Some(&true)
}

/// Takes a copy through the steps that the SystemVerilog targets take.
fn overlaps_in_hardware(module: &Module) -> Result<Vec<Overlap>, Diagnostic> {
    let asks = |function: &Function| {
        function.attributes.has(Key::DATAFLOW) && !is_region(function)
            || contains(&function.body, |operation| operation.attributes.has(Key::DATAFLOW))
    };
    if !module.functions.values().any(asks) {
        return Ok(Vec::new());
    }
    let mut module = module.clone();
    unroll_parallel_loops(&mut module);
    if !module.polls() {
        drop_checks(&mut module);
    }
    drop_needless_fills(&mut module);
    results_to_parameters(&mut module);
    overlap_stages(&mut module)
}

fn overlap(
    overlaps: &Result<Vec<Overlap>, Diagnostic>,
    function: &Function,
    loop_name: Option<&str>,
    span: &Span,
) -> Verdict {
    let overlaps = overlaps.as_ref().map_err(|refusal| refusal.message().to_owned())?;
    let is_same =
        |each: &&Overlap| each.loop_name.as_deref() == loop_name && each.span.range() == span.range();
    // `to` may have moved a loop to a function of its own.
    let found = overlaps.iter().filter(is_same).min_by_key(|each| each.function != function.name);
    found.and_then(|each| each.verdict.clone()).unwrap_or(Err("its stages never run".into()))
}
