//! Puts a step's nodes back in order after some were replaced.

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::{NodeId, StepLogic};

impl StepLogic {
    /// Each node keeps its place, unless an earlier one needs it, as an operand or through a dependence.
    /// Gives each node's new number.
    pub fn sort(&mut self) -> SecondaryMap<NodeId, Option<NodeId>> {
        let mut needs = SecondaryMap::<NodeId, Vec<NodeId>>::new();
        for dependence in self.dependences.iter().filter(|each| each.distance == 0) {
            needs[dependence.to].push(dependence.from);
        }
        for (id, node) in &self.graph.nodes {
            needs[id].extend(&node.operands);
        }
        let mut moved = SecondaryMap::<NodeId, Option<NodeId>>::new();
        let mut sorted = PrimaryMap::with_capacity(self.graph.nodes.len());
        // A search in depth, without recursion, because an unrolled loop makes very long chains.
        let mut open: Vec<_> = self.graph.nodes.keys().rev().collect();
        while let Some(&id) = open.last() {
            if !needs[id].is_empty() {
                open.extend(needs[id].drain(..).rev());
                continue;
            }
            if moved[id].is_none() {
                moved[id] = Some(sorted.push(self.graph[id].clone()));
            }
            open.pop();
        }
        let renumber = |id: &mut NodeId| *id = moved[*id].expect("every node has moved");
        for node in sorted.values_mut() {
            node.operands.iter_mut().for_each(renumber);
            for (flag, _) in node.guard.iter_mut() {
                renumber(flag);
            }
        }
        for dependence in &mut self.dependences {
            renumber(&mut dependence.from);
            renumber(&mut dependence.to);
        }
        for access in &mut self.accesses {
            renumber(&mut access.address);
            for (flag, _) in access.guard.iter_mut() {
                renumber(flag);
            }
        }
        self.choice.iter_mut().for_each(renumber);
        self.graph.nodes = sorted;
        self.graph.forget_equal_nodes();
        moved
    }
}
