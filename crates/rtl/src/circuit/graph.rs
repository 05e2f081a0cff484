//! The logic of one step. A node is an exact integer, and its range decides its bits.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{BigInt, Binary, Scalar, Span, StreamAction};
use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use num_traits::{One, Signed, Zero};
use rustc_hash::FxHashMap;

use super::{BankId, StreamId, UnitId};

/// A position in a graph. Operands come before their users.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);
entity_impl!(NodeId, "n");

/// A condition and the outcome under which something happens.
pub type Literal = (NodeId, bool);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// The one value of its range.
    Constant,
    /// An operand of a unit.
    Input(usize),
    Add,
    Subtract,
    /// In a unit, one multiplier block. In a step, a product whose form is yet to be chosen.
    Multiply,
    And,
    Or,
    Xor,
    /// The operand's low bits, read with the sign of the node's range.
    Wrap,
    ShiftUp(u32),
    ShiftDown(u32),
    ShiftLeft,
    ShiftRight,
    Equal,
    Less,
    Select,
    /// This many bits of each operand, side by side, the first lowest.
    Join(u32),
    /// This many low bits of the first operand, with the second above them.
    Append(u32),
    /// The one of the later operands that the first numbers. With constants, it is a table in logic.
    Lookup,
    /// A pipelined operator, which several nodes may share.
    Unit(UnitId),
    /// What a register holds as the iteration reaches it.
    Read(BankId),

    // The first operand of each of these says whether it happens.
    Write(BankId),
    /// The address follows.
    Load(BankId),
    /// The address and the element follow.
    Store(BankId),
    /// The item follows, if there is one. `TryGet` gives its success above its item.
    StreamCall(StreamId, StreamAction),
    /// Chooses the next step, or asks for another iteration.
    Choice,
    /// Unless its operand holds, ends the loop and drops the iterations that were started on a guess.
    Exit,
    /// Holds an iteration that conflicts with one ahead. See [`super::Interlocked`] for its operands.
    /// It compares them this many stages, 0 or 1, before the one that it holds.
    Interlock(usize),
}

impl Operator {
    /// Whether it is there for its effect.
    pub fn acts(self) -> bool {
        use Operator::*;
        matches!(self, Write(_) | Store(_) | StreamCall(..) | Choice | Exit | Interlock(_))
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub operator: Operator,
    pub operands: Vec<NodeId>,
    pub range: Interval,
    /// How many low bits are built, once the graph is trimmed. A node with none is not built at all.
    pub width: u32,
    pub name: Option<String>,
    pub span: Span,
    /// For an access or a call: all that must hold for it to happen.
    pub guard: Vec<Literal>,
    /// Whether it steps a loop's counters. That is taken to fit one cycle, whatever the clock.
    pub is_counter_logic: bool,
    /// Whether it is a flag that says that a branch was guessed wrong. It is clear if the loop goes on.
    pub is_wrong_guess: bool,
    /// A store that a later one makes needless.
    pub cancelled: bool,
    /// For a use of a unit: the uses that have the same number take one copy, in consecutive stages.
    pub lane: Option<usize>,
}

impl Node {
    pub fn scalar(&self) -> Scalar {
        self.range.scalar()
    }

    pub fn is_built(&self) -> bool {
        self.width > 0
    }
}

#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: PrimaryMap<NodeId, Node>,
    /// The place that new nodes are attributed to.
    pub span: Span,
    shared: FxHashMap<(Operator, Vec<NodeId>, BigInt, BigInt), NodeId>,
    /// The steps that [`Self::all`] has taken. The guards of an `elif` chain repeat nearly all of them.
    conjunctions: FxHashMap<(NodeId, Literal), NodeId>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node]
    }
}

impl Graph {
    /// The nodes that something needs, operands first.
    pub fn built(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().filter(|(_, node)| node.is_built())
    }

    /// A node that is never merged with another.
    pub fn push(&mut self, operator: Operator, operands: Vec<NodeId>, range: Interval) -> NodeId {
        alluvion_ir::interrupt::checkpoint();
        self.nodes.push(Node {
            operator,
            operands,
            range,
            width: 0,
            name: None,
            span: self.span.clone(),
            guard: Vec::new(),
            is_counter_logic: false,
            is_wrong_guess: false,
            cancelled: false,
            lane: None,
        })
    }

    /// Adds a node that acts to a graph that is trimmed already.
    pub fn push_action(&mut self, operator: Operator, operands: Vec<NodeId>) -> NodeId {
        let node = self.push(operator, operands, Interval::new(0, 1));
        self.nodes[node].width = 1;
        node
    }

    pub fn find(&self, operator: Operator) -> Option<(NodeId, &Node)> {
        self.built().find(|(_, node)| node.operator == operator)
    }

    /// A node whose value follows from its operands, so that equal ones are one.
    pub fn pure(&mut self, operator: Operator, operands: &[NodeId], range: Interval) -> NodeId {
        let (operator, operands) =
            if range.as_point().is_some() { (Operator::Constant, &[][..]) } else { (operator, operands) };
        let key = (operator, operands.to_vec(), range.low.clone(), range.high.clone());
        if let Some(known) = self.shared.get(&key) {
            return *known;
        }
        let node = self.push(operator, operands.to_vec(), range);
        self.shared.insert(key, node);
        node
    }

    /// Makes a node stand for another, which agrees with it in every bit that is built. That one may come
    /// later, so the graph is out of order until its step is sorted.
    pub fn replace(&mut self, old: NodeId, new: NodeId) {
        let (before, after) = (&self[old], &self[new]);
        // Nothing uses the newest node yet, so it can take the old one's place, if its users would see no change.
        let is_newest = new.index() + 1 == self.nodes.len() && after.lane.is_none();
        let is_alike = before.scalar() == after.scalar() || before.width < before.scalar().width();
        let (operator, operands, range) = if is_newest && is_alike {
            (after.operator, after.operands.clone(), after.range.clone())
        } else {
            (Operator::Wrap, vec![new], before.range.clone())
        };
        let node = &mut self.nodes[old];
        (node.operator, node.operands, node.range) = (operator, operands, range);
    }

    /// From now on no new node is merged with one that exists, so those may be replaced.
    pub fn forget_equal_nodes(&mut self) {
        self.shared.clear();
        self.conjunctions.clear();
    }

    pub fn constant(&mut self, value: impl Into<BigInt>) -> NodeId {
        self.pure(Operator::Constant, &[], Interval::point(value))
    }

    pub fn known(&self, node: NodeId) -> Option<&BigInt> {
        self[node].range.as_point().filter(|_| self[node].operator == Operator::Constant)
    }

    /// The bits that are built, without low ones that are plainly zero.
    pub fn varying_bits(&self, node: NodeId) -> u32 {
        match self[node].operator {
            Operator::ShiftUp(count) => self[node].width.saturating_sub(count),
            _ => self[node].width,
        }
    }

    fn is(&self, node: NodeId, value: i32) -> bool {
        self.known(node).is_some_and(|known| *known == value.into())
    }

    fn is_flag(&self, node: NodeId) -> bool {
        self[node].range.is_below(2)
    }

    fn combined(&mut self, operator: Operator, binary: Binary, left: NodeId, right: NodeId) -> NodeId {
        let range = self[left].range.combine(binary, &self[right].range, 0);
        self.pure(operator, &[left, right], range)
    }

    pub fn add(&mut self, left: NodeId, right: NodeId) -> NodeId {
        match (self.known(left), self.known(right)) {
            (_, Some(term)) if term.is_zero() => left,
            (Some(_), None) => self.add(right, left),
            (None, Some(term)) if term.is_negative() => {
                let opposite = self.constant(-term);
                self.subtract(left, opposite)
            }
            _ => self.combined(Operator::Add, Binary::Add, left, right),
        }
    }

    pub fn subtract(&mut self, left: NodeId, right: NodeId) -> NodeId {
        if self.is(right, 0) {
            left
        } else {
            self.combined(Operator::Subtract, Binary::Subtract, left, right)
        }
    }

    pub fn negate(&mut self, operand: NodeId) -> NodeId {
        let zero = self.constant(0);
        self.subtract(zero, operand)
    }

    pub fn product(&mut self, left: NodeId, right: NodeId) -> NodeId {
        self.combined(Operator::Multiply, Binary::Multiply, left, right)
    }

    /// `And`, `Or` or `Xor`.
    pub fn bitwise(&mut self, binary: Binary, left: NodeId, right: NodeId) -> NodeId {
        let (left, right) = if self.known(left).is_some() { (right, left) } else { (left, right) };
        let covers = |mask: &BigInt| {
            let end: BigInt = mask + 1;
            (&end & mask).is_zero() && self[left].range.is_below(end)
        };
        match (binary, self.known(left), self.known(right)) {
            (Binary::And, Some(x), Some(y)) => self.constant(x & y),
            (Binary::Or, Some(x), Some(y)) => self.constant(x | y),
            (_, Some(x), Some(y)) => self.constant(x ^ y),
            (Binary::Or | Binary::Xor, _, Some(mask)) if mask.is_zero() => left,
            (Binary::And, _, Some(mask)) if covers(mask) => left,
            (Binary::Or, _, Some(mask)) if covers(mask) => right,
            (Binary::And | Binary::Or, ..) if left == right => left,
            (Binary::And | Binary::Or, ..) if self.are_opposites(left, right) => {
                self.constant(binary == Binary::Or)
            }
            (Binary::Xor, _, Some(mask)) if mask.is_one() && !self.literal(left, true).1 => {
                self[left].operands[0]
            }
            (Binary::And, ..) => self.combined(Operator::And, binary, left, right),
            (Binary::Or, ..) => self
                .side_by_side(left, right)
                .unwrap_or_else(|| self.combined(Operator::Or, binary, left, right)),
            _ => self.combined(Operator::Xor, binary, left, right),
        }
    }

    pub fn and(&mut self, left: NodeId, right: NodeId) -> NodeId {
        self.bitwise(Binary::And, left, right)
    }

    pub fn or(&mut self, left: NodeId, right: NodeId) -> NodeId {
        self.bitwise(Binary::Or, left, right)
    }

    pub fn not(&mut self, flag: NodeId) -> NodeId {
        let one = self.constant(1);
        self.bitwise(Binary::Xor, flag, one)
    }

    /// Whether every literal holds.
    pub fn all(&mut self, literals: &[Literal]) -> NodeId {
        let always = self.constant(1);
        literals.iter().fold(always, |all, &(flag, outcome)| {
            if let Some(known) = self.conjunctions.get(&(all, (flag, outcome))) {
                return *known;
            }
            let holds = if outcome { flag } else { self.not(flag) };
            let both = self.and(all, holds);
            self.conjunctions.insert((all, (flag, outcome)), both);
            both
        })
    }

    /// The same literal without a negation in its node.
    pub fn literal(&self, flag: NodeId, outcome: bool) -> Literal {
        match (self[flag].operator, &self[flag].operands[..]) {
            (Operator::Xor, &[inner, mask]) if self.is(mask, 1) && self.is_flag(inner) => (inner, !outcome),
            _ => (flag, outcome),
        }
    }

    fn are_opposites(&self, left: NodeId, right: NodeId) -> bool {
        self.literal(left, true) == self.literal(right, false)
    }

    /// Whether two guards can never hold together.
    pub fn excludes(&self, first: &[Literal], second: &[Literal]) -> bool {
        let tested = |(flag, outcome): Literal| match (self[flag].operator, &self[flag].operands[..]) {
            (Operator::Equal, &[subject, value]) if outcome && self.known(value).is_some() => {
                Some((subject, value))
            }
            _ => None,
        };
        let clash = |x: Literal, y: Literal| {
            x == (y.0, !y.1) || tested(x).zip(tested(y)).is_some_and(|(x, y)| x.0 == y.0 && x.1 != y.1)
        };
        // Two arms of an `elif` chain part at the last condition of the earlier one.
        if first.iter().zip(second).next_back().is_some_and(|(x, y)| clash(*x, *y)) {
            return true;
        }
        // Guards are paths through the same branches, and what they have in common decides nothing.
        let shared = first.iter().zip(second).take_while(|(x, y)| x == y).count();
        first[shared..].iter().any(|x| second[shared..].iter().any(|y| clash(*x, *y)))
    }

    pub fn equal(&mut self, left: NodeId, right: NodeId) -> NodeId {
        let (left, right) = if self.known(left).is_some() { (right, left) } else { (left, right) };
        let (x, y) = (&self[left].range, &self[right].range);
        if left == right {
            self.constant(1)
        } else if x.high < y.low || y.high < x.low {
            self.constant(0)
        } else if self.is_flag(left) && self.is(right, 1) {
            left
        } else if self.is_flag(left) && self.is(right, 0) {
            self.not(left)
        } else {
            self.pure(Operator::Equal, &[left, right], Interval::new(0, 1))
        }
    }

    pub fn less(&mut self, left: NodeId, right: NodeId) -> NodeId {
        let (x, y) = (&self[left].range, &self[right].range);
        if left == right || x.low >= y.high {
            self.constant(0)
        } else if x.high < y.low {
            self.constant(1)
        } else if self.is(right, 0) {
            self.field(left, self[left].scalar().width() - 1, Scalar::BOOL)
        } else if y.as_point() == Some(&x.high) || x.as_point() == Some(&y.low) {
            // An equality needs no carry chain.
            let equal = self.equal(left, right);
            self.not(equal)
        } else {
            self.pure(Operator::Less, &[left, right], Interval::new(0, 1))
        }
    }

    pub fn select(&mut self, condition: NodeId, chosen: NodeId, otherwise: NodeId) -> NodeId {
        if let (inner, false) = self.literal(condition, true) {
            return self.select(inner, otherwise, chosen);
        }
        let flags = self.is_flag(chosen) && self.is_flag(otherwise);
        if chosen == otherwise || self.is(condition, 1) {
            chosen
        } else if self.is(condition, 0) {
            otherwise
        } else if flags && self.is(otherwise, 0) {
            self.and(condition, chosen)
        } else if flags && (self.is(chosen, 1) || chosen == condition) {
            self.or(condition, otherwise)
        } else if flags && self.known(chosen).or(self.known(otherwise)).is_some() {
            let opposite = self.not(condition);
            if self.is(chosen, 0) { self.and(opposite, otherwise) } else { self.or(opposite, chosen) }
        } else {
            let range = self[chosen].range.union(&self[otherwise].range);
            self.pure(Operator::Select, &[condition, chosen, otherwise], range)
        }
    }

    /// The lesser operand for `Minimum`, and the greater for `Maximum`.
    pub fn extreme(&mut self, binary: Binary, left: NodeId, right: NodeId) -> NodeId {
        let range = self[left].range.combine(binary, &self[right].range, 0);
        let replaces =
            if binary == Binary::Minimum { self.less(right, left) } else { self.less(left, right) };
        let chosen = self.select(replaces, right, left);
        self.assume(chosen, &range)
    }

    /// The option whose number the selector is. Any other number gives some option.
    pub fn choose(&mut self, selector: NodeId, options: &[(i64, NodeId)]) -> NodeId {
        let Some(&(first, only)) = options.first() else { return self.constant(0) };
        let differences = options.iter().fold(0, |bits, (number, _)| bits | (number ^ first));
        let Some(place) = (differences as u64).checked_ilog2() else { return only };
        let (set, clear): (Vec<_>, Vec<_>) = options.iter().partition(|(number, _)| number >> place & 1 == 1);
        let (set, clear) = (self.choose(selector, &set), self.choose(selector, &clear));
        let bit = self.field(selector, place, Scalar::BOOL);
        self.select(bit, set, clear)
    }

    /// A balanced tree of additions.
    pub fn sum(&mut self, terms: &[NodeId]) -> NodeId {
        match terms {
            [] => self.constant(0),
            [only] => *only,
            _ => {
                let (left, right) = terms.split_at(terms.len().div_ceil(2));
                let (left, right) = (self.sum(left), self.sum(right));
                self.add(left, right)
            }
        }
    }
}
