//! Finds what takes the time on a recurrence, and what would shorten it.

use alluvion_ir::{Binary, Module, contains};
use alluvion_transform::schedule::Primitive;
use cranelift_entity::{EntitySet, SecondaryMap};
use indexmap::IndexMap;

use super::source::SourceLoop;
use super::{Advisor, PipelineAt, calls};
use crate::circuit::{Dependence, Graph, NodeId, Operator, Storage, UnitOperation};
use crate::hazards::read_after_write;

/// What the way through the partial results adds to the adder's own interval.
const LANE_STAGES: usize = 2;

/// The nodes through which the later end of a dependence reaches its earlier end, within one trip.
fn nodes_between(graph: &Graph, dependence: &Dependence) -> Vec<NodeId> {
    let mut follows = SecondaryMap::<NodeId, bool>::new();
    for (id, node) in graph.built() {
        follows[id] = id == dependence.to || node.operands.iter().any(|operand| follows[*operand]);
    }
    let (mut open, mut seen) = (vec![dependence.from], EntitySet::new());
    while let Some(id) = open.pop() {
        if follows[id] && seen.insert(id) {
            open.extend(&graph[id].operands);
        }
    }
    seen.iter().collect()
}

/// Whether a recurrence through a unit or a memory would hold up a trip that did the work of so many.
pub fn limits_unrolling(PipelineAt { logic, schedule, .. }: &PipelineAt, copies: usize) -> bool {
    let is_slow =
        |node: &NodeId| matches!(logic.graph[*node].operator, Operator::Unit(_) | Operator::Load(_));
    let is_tight = |each: &Dependence| {
        let [write, read] = [each.from, each.to].map(|end| schedule.slots[end].stage);
        each.distance > 0
            && each.distance < copies * (write + each.latency).saturating_sub(read)
            && read_after_write(&logic.graph, each).is_some()
            && nodes_between(&logic.graph, each).iter().any(is_slow)
    };
    !logic.interlocked.is_empty() || logic.dependences.iter().any(is_tight)
}

impl Advisor<'_> {
    pub(super) fn shorten_recurrence(
        &self,
        at: &PipelineAt,
        dependence: &Dependence,
        storage: &Storage,
    ) -> String {
        let (graph, options, interval) = (&at.logic.graph, &self.design.options, at.pipeline.interval);
        let (mut floats, mut other, mut reads_memory) = (IndexMap::new(), None, false);
        for node in nodes_between(graph, dependence) {
            match graph[node].operator {
                Operator::Unit(unit) => match &self.design.units[unit].signature {
                    own if own.is_adjustable() => {
                        _ = floats.insert(own.operation.name(), at.schedule.slots[node].latency)
                    }
                    own => other = Some(own.operation),
                },
                Operator::Load(_) => reads_memory = true,
                _ => {}
            }
        }
        if let Some(call) =
            at.innermost.filter(|_| !floats.is_empty()).and_then(|own| self.lanes(own, storage, interval))
        {
            return format!(
                "{} gives it partial results that overlap, and changes the rounding",
                calls(&[call])
            );
        }
        if floats.values().any(|stages| *stages > 1) {
            let listed = |entry: &dyn Fn(&str, usize) -> String, separator| {
                Vec::from_iter(floats.iter().map(|(name, stages)| entry(name, *stages))).join(separator)
            };
            return format!(
                "the way round has a float {}; interleave independent work, use fixed point, or build with `latencies={{{}}}`, \
                 which needs a slower clock",
                listed(
                    &|name, stages| format!("{name} of {stages} stage{}", if stages == 1 { "" } else { "s" }),
                    " and a float "
                ),
                listed(&|name, stages| format!("{name:?}: {}", (stages / 2).max(1)), ", "),
            );
        }
        match other {
            _ if !floats.is_empty() => "the way round has a float operator; interleave independent work, or use fixed point".into(),
            Some(UnitOperation::Binary(Binary::Multiply) | UnitOperation::MultiplyInLogic) => {
                "the way round has a multiplier; take the product off it, or make one factor a constant with few bits set".into()
            }
            Some(_) => "the way round has a divider; take the quotient off it, or divide by a power of two".into(),
            None if reads_memory && options.is_static => {
                "the way round passes through a memory; with `static=False` the hardware may forward the stores".into()
            }
            None if reads_memory => {
                "the way round passes through a memory; keep the element in a variable, or make a small array registers with `partition`".into()
            }
            None => format!(
                "the logic on the way round takes more than a cycle; use narrower types or fewer steps, or build with `frequency={}`",
                (options.megahertz / (interval + 1) as f64).floor().max(1.0)
            ),
        }
    }

    /// The call of `reassociate`, if the recurrence is a reduction that it takes.
    fn lanes(&self, own: &SourceLoop, storage: &Storage, interval: usize) -> Option<String> {
        let lanes = (interval + LANE_STAGES).next_power_of_two();
        // Combining the partial results takes time too.
        if own.operation.as_loop()?.trip_count().is_some_and(|trips| trips < 2 * lanes as u64) {
            return None;
        }
        let divides_it = |module: &Module| {
            let (function, wanted) =
                (&module.functions[&own.function.name], format!("{}_lanes", storage.name));
            let is_lanes = |result: &_| function.values.name(*result) == wanted;
            storage.name.is_empty() || contains(&function.body, |each| each.results.iter().any(is_lanes))
        };
        self.source
            .after([Primitive::Reassociate { axis: own.handle(), lanes: lanes as i64 }])
            .filter(divides_it)?;
        Some(format!("s.reassociate({:?}, lanes={lanes})", self.source.axis(own)))
    }
}
