//! Says, on the user's line, why a loop missed its interval.

use alluvion_ir::{Diagnostic, Span};

use super::Cause;
use super::placement::Obstacle;
use crate::circuit::{Circuit, Operator, State};

pub fn explain(circuit: &Circuit, position: usize, obstacle: Obstacle, interval: usize) -> Diagnostic {
    let State { graph, step, .. } = &circuit.states[position];
    let name =
        step.pipeline.as_ref().and_then(|pipeline| pipeline.loops.last()).filter(|name| !name.is_empty());
    let subject = name.map_or("the loop".into(), |name| format!("loop `{name}`"));
    let named = |name: &str| if name.is_empty() { "a temporary".into() } else { format!("`{name}`") };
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
            let (Operator::Load(cell) | Operator::Store(cell)) = operator else {
                unreachable!("units never run out")
            };
            let count = |operator| {
                graph.nodes.iter().filter(|node| node.is_built() && node.operator == operator).count()
            };
            let (storage, reads, writes) =
                (&circuit.storages[cell.storage], count(Operator::Load(cell)), count(Operator::Store(cell)));
            let times = |count| if count == 1 { "once".into() } else { format!("{count} times") };
            let does = match (reads, writes) {
                (_, 0) => format!("reads {} {}", named(&storage.name), times(reads)),
                (0, _) => format!("writes {} {}", named(&storage.name), times(writes)),
                _ => {
                    format!("reads {} {} and writes it {}", named(&storage.name), times(reads), times(writes))
                }
            };
            because(&format!("it {does}, and a bank takes two reads a cycle, or a read and a write"), &graph[access].span)
                .help("give it more banks with `partition`, or keep the elements near with `reuse_at` or `buffer_at`")
        }
        Obstacle::Exit => because("that long passes before it knows whether to go on", &step.span)
            .help("a loop with a known number of trips, and no `break`, need not wait"),
        Obstacle::Order(edge) => match edge.cause {
            Cause::Storage(storage) => {
                let when = if edge.distance > 1 {
                    format!("{} trips before", edge.distance)
                } else {
                    "in the trip before".into()
                };
                let waits =
                    format!("it waits for what is done to {} {when}", named(&circuit.storages[storage].name));
                because(&waits, &graph[edge.from].span)
                    .help("put independent work between the two, as with `reorder`, or use a cheaper operation or type")
            }
            Cause::Stream(stream) => {
                let cause = format!(
                    "the stream {} takes one call a cycle, in order",
                    named(&circuit.streams[stream].name)
                );
                because(&cause, &graph[edge.from].span)
                    .help("send the items together as an array, or on several streams")
            }
            Cause::Polling => because(
                "its stream calls keep their order, which a call that does not block could see",
                &graph[edge.from].span,
            ),
        },
    }
}
