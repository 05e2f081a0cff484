//! Finds the nodes that something needs, and how many of their low bits.

use std::mem;

use rustc_hash::FxHashMap;

use super::{Cell, Circuit, Graph, Home, Id, Operator};

/// The demand of a user that needs the exact value.
pub const EVERYTHING: u32 = u32::MAX;

impl Graph {
    /// `roots` are needed whole. `port_width` gives the bits that a node's operand is passed on in.
    pub fn trim(&mut self, roots: &[Id], port_width: &dyn Fn(Operator, usize) -> u32) {
        let mut demands = vec![0; self.nodes.len()];
        roots.iter().for_each(|root| demands[*root] = EVERYTHING);
        for id in (0..self.nodes.len()).rev() {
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
                    (Operator::ShiftLeft, 1) | (Operator::Select, 0) => EVERYTHING,
                    (Operator::ShiftRight | Operator::Equal | Operator::Less, _) => EVERYTHING,
                    (Operator::Unit(_) | Operator::Choice, _) => EVERYTHING,
                    (Operator::Write(_) | Operator::Load(_) | Operator::Store(_) | Operator::Call(..), _) => {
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
    fn roots(&self) -> Vec<Vec<Id>> {
        let passed = self.passed_storages();
        let is_private =
            |cell: Cell| self.storages[cell.storage].home == Home::Local && !passed.contains(&cell.storage);
        let (mut open, mut unseen) = (Vec::new(), FxHashMap::<Cell, Vec<_>>::default());
        let mut roots = vec![Vec::new(); self.states.len()];
        for (position, state) in self.states.iter().enumerate() {
            for (id, node) in state.graph.nodes.iter().enumerate().filter(|(_, node)| !node.cancelled) {
                match node.operator {
                    Operator::Write(cell) | Operator::Store(cell) if is_private(cell) => {
                        unseen.entry(cell).or_default().push((position, id))
                    }
                    Operator::Write(_) | Operator::Store(_) | Operator::Call(..) | Operator::Choice => {
                        roots[position].push(id);
                        open.push((position, id));
                    }
                    _ => {}
                }
            }
        }
        let mut visited: Vec<_> =
            self.states.iter().map(|state| vec![false; state.graph.nodes.len()]).collect();
        while let Some((position, id)) = open.pop() {
            if mem::replace(&mut visited[position][id], true) {
                continue;
            }
            let node = &self.states[position].graph[id];
            open.extend(node.operands.iter().map(|operand| (position, *operand)));
            if let Operator::Read(cell) | Operator::Load(cell) = node.operator {
                for (position, write) in unseen.remove(&cell).unwrap_or_default() {
                    roots[position].push(write);
                    open.push((position, write));
                }
            }
        }
        roots
    }

    pub fn trim(&mut self) {
        let roots = self.roots();
        let Self { states, storages, streams, .. } = self;
        let port_width = |operator, position| match (operator, position) {
            (Operator::Load(cell) | Operator::Store(cell), 1) => {
                storages[cell.storage].layout.address_width()
            }
            (Operator::Write(cell) | Operator::Store(cell), _) => storages[cell.storage].width(),
            (Operator::Call(stream, _), _) => streams[stream].width,
            _ => EVERYTHING,
        };
        states.iter_mut().zip(roots).for_each(|(state, roots)| state.graph.trim(&roots, &port_width));
    }
}
