//! Says, on the user's line, why a loop missed its initiation interval.

use alluvion_ir::storage::BankPorts;
use alluvion_ir::{Diagnostic, Span};

use super::placement::Obstacle;
use crate::circuit::{Cause, Circuit, Operator, StepLogic};
use crate::hazards::Remedies;
use crate::timing::Step;

/// Such as "two reads a cycle, or a read and a write".
fn describe(BankPorts { reads, reads_beside_write }: BankPorts) -> String {
    let count = |reads| match reads {
        1 => "a read".into(),
        2 => "two reads".into(),
        _ => format!("{reads} reads"),
    };
    if reads_beside_write == 0 {
        return "one access a cycle".into();
    }
    format!("{} a cycle, or {} and a write", count(reads), count(reads_beside_write))
}

/// Says what a loop has beyond a static pipeline.
pub fn describe_remedies(circuit: &Circuit, remedies: &Remedies, timing: &Step) -> Vec<String> {
    let mut notes = Vec::new();
    for &storage in &remedies.forwarded {
        notes.push(format!("it forwards recent stores to {}", named(&circuit.storages[storage].name)));
    }
    if remedies.speculation.is_some() {
        notes.push("it starts trips before it knows whether to go on".into());
    }
    let spans = timing.interlock().into_iter().flat_map(|interlock| &interlock.spans);
    for ((storage, _), span) in remedies.interlocked.iter().zip(spans) {
        let name = named(&circuit.storages[*storage].name);
        notes.push(format!("a trip that needs another's update of {name} comes {span} cycles after it"));
    }
    notes
}

fn named(name: &str) -> String {
    if name.is_empty() { "a temporary".into() } else { format!("`{name}`") }
}

pub fn explain(circuit: &Circuit, step: &StepLogic, obstacle: Obstacle, interval: usize) -> Diagnostic {
    let graph = &step.graph;
    let name =
        step.pipelined.as_ref().and_then(|pipelined| pipelined.loops.last()).filter(|name| !name.is_empty());
    let subject = name.map_or("the loop".into(), |name| format!("loop `{name}`"));
    let because = |cause: &str, span: &Span| {
        Diagnostic::remark(
            "interval",
            format!("{subject} starts every {interval} cycles, because {cause}"),
            span,
        )
    };
    match obstacle {
        Obstacle::Port(access) => {
            let operator = graph[access].operator;
            let (Operator::Load(bank) | Operator::Store(bank)) = operator else {
                unreachable!("units never run out")
            };
            let count = |operator| graph.built().filter(|(_, node)| node.operator == operator).count();
            let (storage, reads, writes) =
                (&circuit.storages[bank.storage], count(Operator::Load(bank)), count(Operator::Store(bank)));
            let times = |count| if count == 1 { "once".into() } else { format!("{count} times") };
            let does = match (reads, writes) {
                (_, 0) => format!("reads {} {}", named(&storage.name), times(reads)),
                (0, _) => format!("writes {} {}", named(&storage.name), times(writes)),
                _ => {
                    format!("reads {} {} and writes it {}", named(&storage.name), times(reads), times(writes))
                }
            };
            because(&format!("it {does}, and a bank takes {}", describe(storage.ports)), &graph[access].span)
                .help("keep the elements near with `reuse_at` or `buffer_at`, or spread them over several arrays or banks")
        }
        Obstacle::Exit => because("that long passes before it knows whether to go on", &step.span)
            .help("a loop with a known number of trips, and no `break`, need not wait"),
        Obstacle::Order(dependence) => match dependence.cause {
            Cause::Exit => because(
                "what a trip does must wait until the one before has not ended the loop",
                &graph[dependence.to].span,
            )
            .help("make the test that ends the loop independent of what the loop stores or gets, or cheaper"),
            Cause::Storage(storage) | Cause::Conflict(storage, _) => {
                let when = if dependence.distance > 1 {
                    format!("{} trips before", dependence.distance)
                } else {
                    "in the trip before".into()
                };
                let waits =
                    format!("it waits for what is done to {} {when}", named(&circuit.storages[storage].name));
                // What helps depends on the user's module, and is left to `advice`.
                because(&waits, &graph[dependence.from].span)
            }
            Cause::Stream(stream) => {
                let cause = format!(
                    "the stream {} takes one call a cycle, in order",
                    named(&circuit.streams[stream].name)
                );
                because(&cause, &graph[dependence.from].span)
                    .help("send the items together as an array, or on several streams")
            }
            Cause::Lane => because("its products take turns on one multiplier", &graph[dependence.to].span),
            Cause::ExternalLoad => because(
                "a load from memory must arrive before the next trip may store over it",
                &graph[dependence.from].span,
            ),
            Cause::Polling => because(
                "its stream calls keep their order, which a call that does not block could see",
                &graph[dependence.from].span,
            ),
        },
    }
}
