//! Finds the nodes that something needs, and how many of their low bits.

use rustc_hash::FxHashSet;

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
    /// Trims every step. A write to a local register counts only once something reads that register.
    pub fn trim(&mut self) {
        let Self { states, storages, streams, .. } = self;
        let port_width = |operator, position| match (operator, position) {
            (Operator::Load(cell) | Operator::Store(cell), 1) => {
                storages[cell.storage].layout.address_width()
            }
            (Operator::Write(cell) | Operator::Store(cell), _) => storages[cell.storage].width(),
            (Operator::Call(stream, _), _) => streams[stream].width,
            _ => EVERYTHING,
        };
        let passed: FxHashSet<_> =
            states.iter().flat_map(|state| &state.launches).flat_map(|launch| launch.storages()).collect();
        let mut read = FxHashSet::<Cell>::default();
        let mut root_counts = vec![None; states.len()];
        loop {
            let known = read.len();
            for (state, root_count) in states.iter_mut().zip(&mut root_counts).rev() {
                let is_root = |id: &Id| match state.graph[*id].operator {
                    Operator::Write(cell) | Operator::Store(cell) => {
                        let is_seen =
                            storages[cell.storage].home != Home::Local || passed.contains(&cell.storage);
                        !state.graph[*id].cancelled && (is_seen || read.contains(&cell))
                    }
                    operator => matches!(operator, Operator::Call(..) | Operator::Choice),
                };
                let roots: Vec<_> = (0..state.graph.nodes.len()).filter(is_root).collect();
                if root_count.replace(roots.len()) == Some(roots.len()) {
                    continue;
                }
                state.graph.trim(&roots, &port_width);
                for node in state.graph.nodes.iter().filter(|node| node.is_built()) {
                    if let Operator::Read(cell) | Operator::Load(cell) = node.operator {
                        read.insert(cell);
                    }
                }
            }
            if read.len() == known {
                return;
            }
        }
    }
}
