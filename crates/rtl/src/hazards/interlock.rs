//! An interlock, for updates that are too slow to forward. At one stage, each trip compares what it is about to
//! read with what the trips ahead of it are yet to write, and waits only if they meet.
//!
//! It serves a memory whose addresses come from data, as in `h[bin[i]] += w[i]`, and a variable that only some
//! trips update, as in `if d > 0: total += d`. A variable is a memory of one element.
//!
//! The comparison is defined on loads and stores of the program, so the timed simulator can make it too.

use alluvion_ir::StreamAction;
use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashSet;

use super::{access_of, port_address, read_after_write};
use crate::circuit::{
    Cause, Dependence, Graph, Interlocked, NodeId, Operator, SourceAccess, StepLogic, Storage, StorageId,
};

/// Each check is compared with each claim of each trip in flight.
const MAX_PAIRS: usize = 8;

/// The accesses by which trips ask for elements, and those by which they announce their writes.
struct Accesses<'step> {
    checks: Vec<&'step SourceAccess>,
    claims: Vec<&'step SourceAccess>,
}

/// Whether a storage can have an interlock, and data may spare some trips the wait.
pub fn can_interlock(step: &StepLogic, id: StorageId, storage: &Storage) -> bool {
    let Some(Accesses { checks, claims }) = accesses(step, id, storage, &after_reads(step, &[id])) else {
        return false;
    };
    let data = from_data(&step.graph);
    let varies = |access: &&SourceAccess| access.nodes().any(|node| data.contains(node));
    checks.iter().all(varies) || claims.iter().all(varies)
}

/// The nodes that counters and the step's invariants do not settle.
fn from_data(graph: &Graph) -> EntitySet<NodeId> {
    let writes = graph.built().filter(|(_, node)| !node.is_counter_logic).map(|(_, node)| node.operator);
    let writes: FxHashSet<_> = writes.filter(|operator| matches!(operator, Operator::Write(_))).collect();
    let mut data = EntitySet::new();
    for (id, node) in graph.built() {
        let is_data = match node.operator {
            Operator::Load(_) | Operator::StreamCall(..) => true,
            Operator::Read(register) => writes.contains(&Operator::Write(register)),
            _ => node.operands.iter().any(|operand| data.contains(*operand)),
        };
        if is_data {
            data.insert(id);
        }
    }
    data
}

/// The reads of some storages, and all that must come after them in a trip.
fn after_reads(step: &StepLogic, storages: &[StorageId]) -> EntitySet<NodeId> {
    let mut before = SecondaryMap::<NodeId, Vec<NodeId>>::new();
    for each in step.dependences.iter().filter(|each| each.distance == 0) {
        before[each.to].push(each.from);
    }
    let mut late = EntitySet::new();
    for (id, node) in &step.graph.nodes {
        let reads = access_of(node.operator).is_some_and(|(own, writes)| !writes && storages.contains(&own));
        if reads || node.operands.iter().chain(&before[id]).any(|earlier| late.contains(*earlier)) {
            late.insert(id);
        }
    }
    late
}

/// `None` unless they are few, and all are known without the nodes that are `late`.
fn accesses<'step>(
    step: &'step StepLogic,
    id: StorageId,
    storage: &Storage,
    late: &EntitySet<NodeId>,
) -> Option<Accesses<'step>> {
    let (graph, layout) = (&step.graph, &storage.layout);
    if layout.banks() > 1 || layout.is_registers() && !layout.shape.is_empty() {
        return None;
    }
    let is_at_hand = |access: &SourceAccess| {
        access.nodes().all(|node| {
            let needed = graph[node].scalar().width().min(layout.address_width());
            graph.known(node).is_some() || graph[node].width >= needed && !late.contains(node)
        })
    };
    let mut found = Accesses { checks: Vec::new(), claims: Vec::new() };
    for access in step.accesses.iter().filter(|access| access.storage == id) {
        let cover = found.checks.iter().copied().find(|check| check.covers(access));
        match (access.writes, cover) {
            (false, Some(_)) => {}
            (false, None) if is_at_hand(access) => found.checks.push(access),
            (true, _) if is_at_hand(access) => found.claims.push(access),
            // Whether it stores depends on what it loads, so the load speaks for it.
            (true, Some(check)) if !layout.is_registers() => found.claims.push(check),
            _ => return None,
        }
    }
    found.claims.sort_by_key(|claim| claim.number);
    found.claims.dedup_by_key(|claim| claim.number);
    (1..=MAX_PAIRS).contains(&(found.checks.len() * found.claims.len())).then_some(found)
}

/// Adds the loop's one interlock. Each storage comes with the most stages from there to the end of its writes.
pub fn interlock(
    step: &mut StepLogic,
    storages: &PrimaryMap<StorageId, Storage>,
    spans: &[(StorageId, usize)],
    lead: usize,
) -> Option<()> {
    let ids: Vec<_> = spans.iter().map(|(id, _)| *id).collect();
    let (plain, late) = (step.clone(), after_reads(step, &ids));
    let (graph, mut operands, mut calls_before_checks) = (&mut step.graph, Vec::new(), 0);
    for &id in &ids {
        let found = accesses(&plain, id, &storages[id], &late)?;
        calls_before_checks =
            found.checks.iter().map(|check| check.calls_before).fold(calls_before_checks, usize::max);
        let [checks, claims] = [found.checks, found.claims].map(|accesses| {
            let add = |access: &SourceAccess| {
                operands
                    .extend([graph.all(&access.guard), port_address(graph, &storages[id], access.address)]);
                (access.number, operands.len() - 2)
            };
            accesses.into_iter().map(add).collect()
        });
        step.interlocked.push(Interlocked { storage: id, checks, claims });
    }
    let wait = graph.push_action(Operator::Interlock(lead), operands);

    let is_replaced = |each: &Dependence| {
        each.distance > 0 && read_after_write(graph, each).is_some_and(|storage| ids.contains(&storage))
    };
    step.dependences.retain(|each| !is_replaced(each));
    let order = |from, to, latency, distance, cause| Dependence { from, to, latency, distance, cause };
    let mut calls = 0;
    for (id, node) in plain.graph.built() {
        if let Operator::StreamCall(stream, action) = node.operator {
            if !late.contains(id) {
                step.dependences.push(order(id, wait, 1 - lead, 0, Cause::Stream(stream)));
            } else if action == StreamAction::Put && lead == 0 && calls >= calls_before_checks {
                step.dependences.push(order(wait, id, 1, 0, Cause::Stream(stream)));
            } else {
                // A comparison ahead counts on the trips in front to move on. The timed simulator must know
                // of a conflict before it times a later call, and never runs past a `get`.
                return None;
            }
            calls += 1;
        }
        let Some((storage, writes)) = access_of(node.operator) else { continue };
        let Some(&(_, span)) = spans.iter().find(|(own, _)| *own == storage) else { continue };
        step.dependences.push(order(wait, id, lead, 0, Cause::Storage(storage)));
        if writes {
            step.dependences.push(order(id, wait, 1, 1, Cause::Conflict(storage, span + lead)));
        }
    }
    Some(())
}
