//! What `parallel`, `pipeline`, `dataflow` and `to` can achieve, given the dependences.

use std::slice;

use alluvion_ir::analysis::{Access, Context, Direction};
use alluvion_ir::{Function, Kind, Loop, Module, Operation, Value, walk, walk_mut};
use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::Draft;
use super::legality::{conflicts, describe, directions};
use super::make_streams;
use super::nest::{early_exit, find};
use super::study::Study;

pub struct Request {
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

pub fn requests(module: &Module) -> Vec<Request> {
    let mut requests = Vec::new();
    let mut streamed = module.clone();
    let outcomes = make_streams(&mut streamed);
    for function in module.functions.values() {
        let mut add = |counter, subject: &str, primitive, verdict: Result<String, String>| {
            let (achieved, Ok(detail) | Err(detail)) = (verdict.is_ok(), verdict);
            requests.push(Request {
                function: function.name.clone(),
                counter,
                subject: subject.to_owned(),
                primitive,
                achieved,
                detail,
            });
        };
        for outcome in outcomes.iter().filter(|outcome| outcome.function == function.name) {
            let streams =
                format!("{} stream{}", outcome.streams, if outcome.streams == 1 { "" } else { "s" });
            add(
                None,
                &outcome.array,
                "to",
                match &outcome.buffered[..] {
                    _ if outcome.streams == 0 => {
                        Err("it stays an array, because nothing reads it once it is complete".into())
                    }
                    _ if outcome.in_turn => Err(format!(
                        "{streams}, but the writer and a reader share other data, so they take turns"
                    )),
                    [] => Ok(streams),
                    names => Err(format!(
                        "{streams}, with a local copy in `{}`, whose order differs",
                        names.join("`, `")
                    )),
                },
            );
        }
        if function.attributes.has("dataflow") {
            let divided = streamed.functions.get(&function.name).unwrap_or(function);
            let study = Study::deep(&streamed, &divided.values, &divided.body);
            add(
                None,
                &function.name,
                "dataflow",
                stages(&study, &divided.body, &study.body, &Context::default()),
            );
        }
        for position in 0..function.body.len() {
            loop_requests(module, function, position, &mut |counter, primitive, verdict| {
                add(Some(counter), function.values.name(counter), primitive, verdict)
            });
        }
    }
    requests
}

/// For hardware: a `parallel` loop of constant length is unrolled, if its iterations are independent.
pub fn unroll_parallel_loops(module: &mut Module) {
    for index in 0..module.functions.len() {
        let (function, mut independent) = (&module.functions[index], FxHashSet::default());
        for (position, statement) in function.body.chunks(1).enumerate() {
            if find(statement, |operation| operation.attributes.has("parallel")).is_some() {
                loop_requests(module, function, position, &mut |counter, primitive, verdict| {
                    independent.extend((primitive == "parallel" && verdict.is_ok()).then_some(counter))
                });
            }
        }
        walk_mut(&mut module.functions[index].body, &mut |operation| {
            let unrolls =
                |counted: &Loop| independent.contains(&counted.counter) && counted.trip_count().is_some();
            if operation.as_loop().is_some_and(unrolls) && !operation.attributes.has("unroll") {
                operation.attributes.set("unroll", 0);
            }
        });
    }
}

fn loop_requests(
    module: &Module,
    function: &Function,
    position: usize,
    add: &mut impl FnMut(Value, &'static str, Result<String, String>),
) {
    let statement = slice::from_ref(&function.body[position]);
    let asks = |operation: &Operation| {
        ["parallel", "pipeline_ii", "dataflow"].iter().any(|name| operation.attributes.has(name))
    };
    if find(statement, asks).is_none() {
        return;
    }
    let draft = Draft::new(function, position..position + 1);
    let study = Study::deep(module, &draft.values, &draft.body);
    walk(statement, &mut |operation| {
        let Some(counted) = operation.as_loop().filter(|_| asks(operation)) else { return };
        let (body, context) = study.inside(draft.local(counted.counter).expect("the loop is in the draft"));
        let accesses = study.accesses(body, &context);
        let later = directions(context.loops.len() - 1, &[Direction::Earlier]);
        let carried = |matters: &dyn Fn(&Access, &Access) -> bool| {
            let mut pairs = conflicts(&accesses, &accesses);
            let found = pairs.find(|(first, second)| {
                matters(first, second) && first.may_depend(second, &later, &study.ranges)
            });
            found.map(|(first, second)| format!("{} in a later iteration", describe(&study, first, second)))
        };
        if operation.attributes.has("parallel") {
            let exits = early_exit(body).map(|_| "the loop can be left early".to_owned());
            let shows = study.ordered(body).map(|_| "the loop prints or uses a stream".to_owned());
            let obstacle = exits.or(shows).or_else(|| carried(&|_, _| true));
            add(
                counted.counter,
                "parallel",
                obstacle.map_or(Ok("the iterations are independent".into()), |why| {
                    Err(format!("runs in order, because {why}"))
                }),
            );
        }
        if operation.attributes.has("pipeline_ii") {
            let recurrence = carried(&|first, second| {
                first.writes && !second.writes && is_computed_from(body, first, second)
            });
            add(
                counted.counter,
                "pipeline",
                recurrence.map_or(Ok("no value is computed from its own earlier iteration".into()), |why| {
                    Err(format!("the interval may grow, because {why}"))
                }),
            );
        }
        if operation.attributes.has("dataflow") {
            add(counted.counter, "dataflow", stages(&study, &counted.body, body, &context));
        }
    });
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
            Kind::If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|branch| {
                walk(branch, &mut |inner| {
                    if let Kind::Store { value, .. } = inner.kind {
                        reached.insert(value, true);
                    }
                })
            }),
            kind => {
                let moves = matches!(kind, Kind::Load { .. } | Kind::Cast(_));
                operation
                    .results
                    .iter()
                    .for_each(|result| *reached.entry(*result).or_default() |= computed || !moves);
            }
        }
    });
    reached.get(&stored) == Some(&true)
}

/// Whether the loops and calls of a block can all run at once. `studied` is the study's copy of it.
fn stages(
    study: &Study,
    block: &[Operation],
    studied: &[Operation],
    context: &Context,
) -> Result<String, String> {
    let is_stage = |operation: &Operation| {
        matches!(operation.kind, Kind::For(_) | Kind::While { .. } | Kind::Call { .. })
    };
    let count = block.iter().filter(|operation| is_stage(operation)).count();
    if count < 2 {
        return Err("there is only one stage".into());
    }
    let accesses = study.accesses(studied, context);
    let same = directions(context.loops.len(), &[]);
    let waits = |(first, second): &(&Access, &Access)| {
        first.statement < second.statement
            && is_stage(&block[first.statement])
            && is_stage(&block[second.statement])
            && first.may_depend(second, &same, &study.ranges)
    };
    match conflicts(&accesses, &accesses).find(waits) {
        Some((first, second)) => Err(format!(
            "of {count} stages one waits for another, because {}",
            describe(study, first, second)
        )),
        None => Ok(format!("{count} stages run at once")),
    }
}
