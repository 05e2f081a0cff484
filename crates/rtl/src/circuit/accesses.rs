//! A loop's loads and stores as the program has them, before any are merged.

use super::{Literal, NodeId, Operator, StepLogic, StorageId};

#[derive(Clone)]
pub struct SourceAccess {
    /// Among all the loads and stores in the text of the loop.
    pub number: usize,
    /// How many stream calls come before it in that text.
    pub calls_before: usize,
    pub storage: StorageId,
    pub writes: bool,
    /// It holds exactly when the program makes the access.
    pub guard: Vec<Literal>,
    /// Within its bank. A variable's is zero.
    pub address: NodeId,
}

impl SourceAccess {
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.guard.iter().map(|(flag, _)| *flag).chain([self.address])
    }

    /// Whether it is made, and at the same address, whenever the other is.
    pub fn covers(&self, other: &Self) -> bool {
        self.address == other.address && self.guard.iter().all(|literal| other.guard.contains(literal))
    }
}

impl StepLogic {
    /// The interlock's node, and the stages from there to the one that it holds.
    pub fn interlock(&self) -> Option<(NodeId, usize)> {
        self.graph.built().find_map(|(id, node)| match node.operator {
            Operator::Interlock(lead) => Some((id, lead)),
            _ => None,
        })
    }
}

/// A storage that a loop's interlock watches. Each access is given by its [number](SourceAccess::number), and by
/// the position among the interlock's operands of its guard, which its address follows.
#[derive(Clone)]
pub struct Interlocked {
    pub storage: StorageId,
    /// These name the elements that an iteration reads.
    pub checks: Vec<(usize, usize)>,
    /// These name the elements that it may write.
    pub claims: Vec<(usize, usize)>,
}
