//! What the nodes of a trip come to if some flags are known. A write on a guess then waits neither for the
//! exit's own test, nor for a branch that was guessed.

use alluvion_ir::Binary;
use rustc_hash::FxHashMap;

use crate::circuit::{Graph, Literal, NodeId, Operator};

/// How far into a value they are followed.
const MAX_NESTING: usize = 64;

pub struct Assumptions {
    outcomes: FxHashMap<NodeId, bool>,
    simplified: FxHashMap<NodeId, NodeId>,
}

fn is_logic(operator: Operator) -> bool {
    !operator.acts() && !matches!(operator, Operator::Load(_) | Operator::Unit(_))
}

/// Whether two nodes are the same logic, as far as a short look shows.
pub fn are_alike(graph: &Graph, left: NodeId, right: NodeId) -> bool {
    const MAX_COMPARED: usize = 64;
    let mut open = vec![(left, right)];
    for _ in 0..MAX_COMPARED {
        open.retain(|(left, right)| left != right);
        let Some((left, right)) = open.pop() else { return true };
        let [left, right] = [&graph[left], &graph[right]];
        let [own, other] = [left, right].map(|node| (node.operator, &node.range, node.operands.len()));
        if own != other || !is_logic(left.operator) {
            return false;
        }
        open.extend(left.operands.iter().copied().zip(right.operands.iter().copied()));
    }
    false
}

/// The operator and the operands of a gate on two flags.
fn gate(graph: &Graph, id: NodeId) -> Option<(Binary, [NodeId; 2])> {
    let binary = match graph[id].operator {
        Operator::And => Binary::And,
        Operator::Or => Binary::Or,
        Operator::Xor => Binary::Xor,
        _ => return None,
    };
    let operands = [graph[id].operands[0], graph[id].operands[1]];
    operands.iter().all(|operand| graph[*operand].range.is_below(2)).then_some((binary, operands))
}

impl Assumptions {
    /// `continues` is the exit's condition.
    pub fn loop_goes_on(graph: &Graph, continues: NodeId) -> Self {
        let guesses = graph.built().filter(|(_, node)| node.is_wrong_guess).map(|(id, _)| (id, false));
        Self::given(graph, guesses.chain([(continues, true)]).collect())
    }

    pub fn given(graph: &Graph, mut open: Vec<Literal>) -> Self {
        let mut outcomes = FxHashMap::default();
        while let Some((flag, outcome)) = open.pop() {
            let (flag, outcome) = graph.literal(flag, outcome);
            if outcomes.insert(flag, outcome).is_none()
                && let Some((binary, operands)) = gate(graph, flag)
                && binary == if outcome { Binary::And } else { Binary::Or }
            {
                open.extend(operands.map(|operand| (operand, outcome)));
            }
        }
        Self { outcomes, simplified: FxHashMap::default() }
    }

    pub fn simplify(&mut self, graph: &mut Graph, id: NodeId, nesting: usize) -> NodeId {
        if let Some(outcome) = self.outcomes.get(&id) {
            return graph.constant(*outcome);
        } else if let Some(known) = self.simplified.get(&id) {
            return *known;
        }
        let operator = graph[id].operator;
        if nesting == MAX_NESTING || !is_logic(operator) {
            return id;
        }
        let own = graph[id].operands.clone();
        let operands: Vec<_> = own.iter().map(|each| self.simplify(graph, *each, nesting + 1)).collect();
        let result = match gate(graph, id) {
            _ if operands == own => id,
            Some((binary, _)) => graph.bitwise(binary, operands[0], operands[1]),
            None if operator == Operator::Select => {
                short_select(graph, operands[0], operands[1], operands[2])
            }
            None => with_operands(graph, id, operands),
        };
        self.simplified.insert(id, result);
        result
    }
}

/// The arms of an `elif` chain that leave a variable alike take one multiplexer.
fn short_select(graph: &mut Graph, condition: NodeId, chosen: NodeId, otherwise: NodeId) -> NodeId {
    const MAX_LEVELS: usize = 3;
    let (is_chosen, rest) = without_option(graph, otherwise, chosen, MAX_LEVELS);
    let either = graph.or(condition, is_chosen);
    graph.select(either, chosen, rest.unwrap_or(chosen))
}

/// Whether a tree of multiplexers gives one option, and a tree of its other options, if it has any.
fn without_option(
    graph: &mut Graph,
    tree: NodeId,
    option: NodeId,
    levels: usize,
) -> (NodeId, Option<NodeId>) {
    if tree == option || levels == 0 || graph[tree].operator != Operator::Select {
        return (graph.constant(tree == option), Some(tree).filter(|_| tree != option));
    }
    let [condition, chosen, otherwise] = [0, 1, 2].map(|position| graph[tree].operands[position]);
    let [first, second] = [chosen, otherwise].map(|arm| without_option(graph, arm, option, levels - 1));
    let rest = match (first.1, second.1) {
        (Some(first), Some(second)) if [first, second] == [chosen, otherwise] => Some(tree),
        (Some(first), Some(second)) => Some(graph.select(condition, first, second)),
        (first, second) => first.or(second),
    };
    (graph.select(condition, first.0, second.0), rest)
}

/// A copy of a node. Its operands keep their types, on which its own bits depend.
fn with_operands(graph: &mut Graph, id: NodeId, mut operands: Vec<NodeId>) -> NodeId {
    let node = graph[id].clone();
    for (operand, old) in operands.iter_mut().zip(&node.operands) {
        if graph[*operand].range != graph[*old].range {
            *operand = graph.pure(Operator::Wrap, &[*operand], graph[*old].range.clone());
        }
    }
    graph.pure(node.operator, &operands, node.range)
}
