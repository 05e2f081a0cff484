//! What `parallel`, `pipeline`, `dataflow` and `to` can achieve, given the dependences.

use std::slice;

use alluvion_ir::analysis::{Access, Context};
use alluvion_ir::{Key, Kind, Module, Operation, Value, walk};
use rustc_hash::FxHashMap;

use crate::loops::text::describe;
use crate::loops::{Analysis, Conflict, conflicts, loop_of};
use crate::schedule::passes::parallel::{MarkedLoop, for_each_marked_loop};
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

/// What is achieved, or else what is in the way.
type Verdict = std::result::Result<String, String>;

pub fn requests(module: &Module) -> Vec<RequestReport> {
    let mut requests = Vec::new();
    let mut streamed = module.clone();
    let outcomes = make_streams(&mut streamed);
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
            let analysis = Analysis::through_calls(&streamed, &divided.values, &divided.body);
            add(
                None,
                &function.name,
                "dataflow",
                stages(&analysis, &divided.body, &analysis.body, &Context::default()),
            );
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
                add("dataflow", stages(marked.analysis, &counted.body, marked.body, &marked.context));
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

/// Whether the loops and calls of a block can all run at once. `analysed` is the analysis's copy of it.
fn stages(analysis: &Analysis, block: &[Operation], analysed: &[Operation], context: &Context) -> Verdict {
    let is_stage = |operation: &Operation| {
        matches!(operation.kind, Kind::For(_) | Kind::While { .. } | Kind::Call { .. })
    };
    let count = block.iter().filter(|operation| is_stage(operation)).count();
    if count < 2 {
        return Err("there is only one stage".into());
    }
    let accesses = analysis.accesses(analysed, context);
    let waits = |conflict: &Conflict| {
        let [first, second] = conflict.map(|access| access.statement);
        first < second
            && is_stage(&block[first])
            && is_stage(&block[second])
            && analysis.solver().may_meet(*conflict, context.loops.len())
    };
    match conflicts(&accesses, &accesses).find(waits) {
        Some(conflict) => Err(format!(
            "of {count} stages one waits for another, because {}",
            describe(conflict, &analysis.values)
        )),
        None => Ok(format!("{count} stages run at once")),
    }
}
