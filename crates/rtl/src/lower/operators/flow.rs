//! What waits for what in a step, within an iteration and from one to the next.

use cranelift_entity::{EntityRef, SecondaryMap};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::circuit::{Graph, NodeId, Operator, StepLogic};

#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The number of the recurrence that the node lies on. To delay such a node may lengthen the interval.
    pub recurrence: Option<usize>,
    /// The most products on any path that leads to the node. Two products of one level never wait for each
    /// other, unless they lie on a recurrence.
    pub level: usize,
}

pub fn positions(step: &StepLogic) -> SecondaryMap<NodeId, Position> {
    let (graph, index) = (&step.graph, |id: NodeId| NodeIndex::new(id.index()));
    let mut waits = DiGraph::<NodeId, ()>::new();
    for (id, node) in &graph.nodes {
        waits.add_node(id);
        for operand in &node.operands {
            waits.add_edge(index(id), index(*operand), ());
        }
    }
    for dependence in &step.dependences {
        waits.add_edge(index(dependence.to), index(dependence.from), ());
    }
    let mut positions = SecondaryMap::<NodeId, Position>::new();
    // A component comes after all those that it waits for.
    for (number, component) in kosaraju_scc(&waits).into_iter().enumerate() {
        let mut level = 0;
        for earlier in component.iter().flat_map(|member| waits.neighbors(*member)) {
            let is_product = graph[waits[earlier]].operator == Operator::Multiply;
            level = level.max(positions[waits[earlier]].level + usize::from(is_product));
        }
        let recurrence = (component.len() > 1).then_some(number);
        for member in component {
            positions[waits[member]] = Position { recurrence, level };
        }
    }
    positions
}

/// How many operands of built nodes each node is.
pub fn count_users(graph: &Graph) -> SecondaryMap<NodeId, usize> {
    let mut users = SecondaryMap::new();
    for (_, node) in graph.built() {
        for operand in node.operands.iter() {
            users[*operand] += 1;
        }
    }
    users
}
