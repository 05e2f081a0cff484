//! Finds the nodes that something needs, and how many of their low bits.

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::{
    BankId, Circuit, Graph, Home, NodeId, Operator, StepId, StepLogic, Storage, StorageId, Stream, StreamId,
};

/// The demand of a user that needs the exact value.
pub const EVERYTHING: u32 = u32::MAX;

impl Graph {
    /// `roots` are needed whole. `port_width` gives the bits that a node's operand is passed on in.
    pub fn trim(&mut self, roots: &[NodeId], port_width: &dyn Fn(Operator, usize) -> u32) {
        let mut demands = SecondaryMap::<NodeId, u32>::with_capacity(self.nodes.len());
        for root in roots {
            demands[*root] = EVERYTHING;
        }
        for id in self.nodes.keys().rev() {
            let node = &self[id];
            let width = match node.operator {
                _ if demands[id] == 0 => 0,
                Operator::ShiftRight => self[node.operands[0]].scalar().width(),
                Operator::Join(each) => demands[id].min(node.scalar().width()).next_multiple_of(each),
                _ => demands[id].min(node.scalar().width()),
            };
            for (position, operand) in node.operands.iter().enumerate().filter(|_| width > 0) {
                let demand = match (node.operator, position) {
                    (Operator::ShiftUp(count), _) => width.saturating_sub(count),
                    (Operator::ShiftDown(count), _) => width + count,
                    (Operator::Join(each), _) => each * u32::from(each * (position as u32) < width),
                    (Operator::Append(count), 0) => width.min(count),
                    (Operator::Append(count), _) => width.saturating_sub(count),
                    (Operator::ShiftLeft, 1) | (Operator::Select | Operator::Lookup, 0) => EVERYTHING,
                    (Operator::ShiftRight | Operator::Equal | Operator::Less, _) => EVERYTHING,
                    (Operator::Unit(_) | Operator::Choice | Operator::Exit | Operator::Interlock(_), _) => {
                        EVERYTHING
                    }
                    (
                        Operator::Write(_)
                        | Operator::Load(_)
                        | Operator::Store(_)
                        | Operator::StreamCall(..),
                        _,
                    ) => {
                        if position == 0 {
                            1
                        } else {
                            port_width(node.operator, position)
                        }
                    }
                    _ => width,
                };
                demands[*operand] = demands[*operand].max(demand);
            }
            self.nodes[id].width = width;
        }
    }
}

impl Circuit {
    /// For each step, the nodes that act and whose action can be seen. A write to a local register or memory
    /// is seen only if something that is seen depends on a read of it.
    fn roots(&self) -> SecondaryMap<StepId, Vec<NodeId>> {
        let passed = self.passed_storages();
        let is_private =
            |bank: BankId| self.storages[bank.storage].home == Home::Local && !passed.contains(&bank.storage);
        let mut roots = SecondaryMap::<StepId, Vec<NodeId>>::new();
        let mut unseen = FxHashMap::<BankId, Vec<_>>::default();
        let mut worklist = Vec::new();
        for (step, logic) in &self.steps {
            for (id, node) in logic.graph.nodes.iter().filter(|(_, node)| !node.cancelled) {
                match node.operator {
                    Operator::Write(bank) | Operator::Store(bank) if is_private(bank) => {
                        unseen.entry(bank).or_default().push((step, id))
                    }
                    operator if operator.acts() => {
                        roots[step].push(id);
                        worklist.push((step, id));
                    }
                    _ => {}
                }
            }
        }
        let mut visited = SecondaryMap::<StepId, EntitySet<NodeId>>::new();
        while let Some((step, id)) = worklist.pop() {
            if !visited[step].insert(id) {
                continue;
            }
            let node = &self.steps[step].graph[id];
            worklist.extend(node.operands.iter().map(|operand| (step, *operand)));
            if let Operator::Read(bank) | Operator::Load(bank) = node.operator {
                for (step, write) in unseen.remove(&bank).unwrap_or_default() {
                    roots[step].push(write);
                    worklist.push((step, write));
                }
            }
        }
        roots
    }

    pub fn trim(&mut self) {
        let roots = self.roots();
        for (step, logic) in &mut self.steps {
            logic.trim(&roots[step], &self.storages, &self.streams);
        }
    }
}

impl StepLogic {
    pub fn trim(
        &mut self,
        roots: &[NodeId],
        storages: &PrimaryMap<StorageId, Storage>,
        streams: &PrimaryMap<StreamId, Stream>,
    ) {
        let port_width = |operator, position| match (operator, position) {
            (Operator::Load(bank) | Operator::Store(bank), 1) => {
                storages[bank.storage].layout.address_width()
            }
            (Operator::Write(bank) | Operator::Store(bank), _) => storages[bank.storage].width(),
            (Operator::StreamCall(stream, _), _) => streams[stream].width,
            _ => EVERYTHING,
        };
        self.graph.trim(roots, &port_width);
    }
}
