//! Gates of one bit. Constants fold and equal gates merge as they are made.

use std::ops::Not;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Cost;
use crate::part::Logic;

/// Twice a gate's number, plus one for its opposite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Bit(u32);

impl Bit {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);

    pub fn constant(value: bool) -> Self {
        Self(value.into())
    }

    pub fn is_constant(self) -> bool {
        self.gate() == 0
    }

    pub fn is_inverted(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn gate(self) -> usize {
        self.0 as usize / 2
    }
}

impl Not for Bit {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Begins a path: an input, or a block's output. Its own inputs are what it needs in earlier cycles.
    Source(Cost),
    /// Ends the paths from its inputs, at a block or an output.
    End(Cost),
    /// A wire that was read before it was driven.
    Alias,
    And,
    Xor,
    Select,
    /// Zero if its first input is set, and otherwise its second. A flip-flop's reset does that for free.
    Force,
    /// One place of a carry chain, and its sum. It takes two terms and then a carry. Where the part's chains
    /// have no tables, the first term of a sum is the exclusive or of both.
    Carry,
    CarryOut,
    /// Its data, its enable, and then any resets.
    FlipFlop,
    /// A block with no registers.
    Multiplier,
    /// One bit of its result.
    Product(u32),
}

impl Kind {
    /// Whether it goes into a lookup table.
    pub fn is_logic(self) -> bool {
        matches!(self, Self::And | Self::Xor | Self::Select | Self::Force)
    }

    /// Whether its output follows its inputs within a cycle.
    pub fn is_combinational(self) -> bool {
        !matches!(self, Self::Source(_) | Self::End(_) | Self::FlipFlop)
    }
}

type Inputs = SmallVec<[Bit; 4]>;

pub struct Gate {
    pub kind: Kind,
    pub bits: Inputs,
    /// What [`Gates::origin`] was when it was made.
    pub origin: u32,
}

impl Gate {
    /// The gates that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        self.bits.iter().filter(|bit| !bit.is_constant()).map(|bit| bit.gate())
    }

    /// For a place of a carry chain, the carry from the place below. A term may be another chain's carry.
    pub fn chain(&self, gates: &[Gate]) -> Option<usize> {
        let carry = self.bits.last().filter(|_| self.kind == Kind::Carry)?.gate();
        (gates[carry].kind == Kind::CarryOut).then_some(carry)
    }

    /// The inputs that vary and do not come along a carry chain.
    pub fn terms(&self, gates: &[Gate]) -> impl Iterator<Item = Bit> {
        let count = self.bits.len() - usize::from(self.chain(gates).is_some());
        self.bits[..count].iter().copied().filter(|bit| !bit.is_constant())
    }
}

pub struct Gates {
    pub gates: Vec<Gate>,
    shared: FxHashMap<(Kind, Inputs), Bit>,
    /// A number for the item of the netlist that is being built.
    pub origin: u32,
    pub logic: Logic,
    /// What the world outside sees.
    pub outputs: Vec<Bit>,
    /// The lowest bit of each multiplier module that is read whole, and whose block has its last register free.
    pub early_products: Vec<Bit>,
}

/// How many gates and outputs need each gate.
pub struct Uses(pub Vec<u32>);

impl Uses {
    pub fn has(&self, bit: Bit) -> bool {
        !bit.is_constant() && self.0[bit.gate()] > 0
    }
}

impl Gates {
    pub fn new(logic: Logic) -> Self {
        let (shared, outputs, early_products) = Default::default();
        let mut gates = Self { gates: Vec::new(), shared, origin: 0, logic, outputs, early_products };
        // The first gate is the constant.
        gates.source(Cost::default());
        gates
    }

    fn push(&mut self, kind: Kind, inputs: &[Bit]) -> Bit {
        self.gates.push(Gate { kind, bits: inputs.into(), origin: self.origin });
        Bit(2 * (self.gates.len() as u32 - 1))
    }

    pub fn source(&mut self, cost: Cost) -> Bit {
        self.push(Kind::Source(cost), &[])
    }

    pub fn end(&mut self, cost: Cost, inputs: &[Bit]) -> Bit {
        self.push(Kind::End(cost), inputs)
    }

    /// Says that a source is a block's output, which needs these.
    pub fn feed(&mut self, source: Bit, inputs: &[Bit]) {
        if !source.is_constant() {
            let gate = &mut self.gates[source.gate()];
            gate.bits.extend_from_slice(inputs);
            gate.origin = self.origin;
        }
    }

    /// Says that what was taken for a source is really another bit.
    pub fn alias(&mut self, source: Bit, bit: Bit) {
        if !source.is_constant() && source != bit {
            self.gates[source.gate()] = Gate { kind: Kind::Alias, bits: [bit][..].into(), origin: 0 };
        }
    }

    pub fn resolved(&self, mut bit: Bit) -> Bit {
        while let Gate { kind: Kind::Alias, bits, .. } = &self.gates[bit.gate()] {
            bit = Bit(bits[0].0 ^ (bit.0 & 1));
        }
        bit
    }

    /// Once all is built, this makes every gate read past the aliases.
    pub fn resolve_aliases(&mut self) {
        self.shared = FxHashMap::default();
        for number in 0..self.gates.len() {
            self.gates[number].bits = self.gates[number].bits.iter().map(|bit| self.resolved(*bit)).collect();
        }
    }

    pub fn gate(&mut self, kind: Kind, inputs: &[Bit]) -> Bit {
        let next = Bit(2 * self.gates.len() as u32);
        let bit = *self.shared.entry((kind, inputs.into())).or_insert(next);
        if bit == next { self.push(kind, inputs) } else { bit }
    }

    pub fn and(&mut self, x: Bit, y: Bit) -> Bit {
        match (x.min(y), x.max(y)) {
            (Bit::ONE, other) => other,
            (x, y) if x == y => x,
            (x, y) if x == Bit::ZERO || x == !y => Bit::ZERO,
            (x, y) => self.gate(Kind::And, &[x, y]),
        }
    }

    pub fn or(&mut self, x: Bit, y: Bit) -> Bit {
        !self.and(!x, !y)
    }

    pub fn xor(&mut self, x: Bit, y: Bit) -> Bit {
        match (x.min(y), x.max(y)) {
            (x, y) if x.is_constant() || x.gate() == y.gate() => Bit(x.0 ^ y.0),
            (x, y) => Bit(self.gate(Kind::Xor, &[Bit(x.0 & !1), Bit(y.0 & !1)]).0 ^ ((x.0 ^ y.0) & 1)),
        }
    }

    pub fn select(&mut self, condition: Bit, chosen: Bit, otherwise: Bit) -> Bit {
        match (condition, chosen, otherwise) {
            _ if chosen == otherwise => chosen,
            (Bit::ONE, only, _) | (Bit::ZERO, _, only) => only,
            (_, Bit::ZERO, Bit::ONE) => !condition,
            (_, Bit::ONE, Bit::ZERO) => condition,
            (_, Bit::ZERO, _) => self.gate(Kind::Force, &[condition, otherwise]),
            (_, Bit::ONE, _) => !self.gate(Kind::Force, &[condition, !otherwise]),
            (_, _, Bit::ZERO | Bit::ONE) => self.select(!condition, otherwise, chosen),
            _ => self.gate(Kind::Select, &[condition, chosen, otherwise]),
        }
    }

    /// A balanced tree of one gate. There is at least one bit.
    pub fn tree(&mut self, gate: fn(&mut Self, Bit, Bit) -> Bit, bits: &[Bit]) -> Bit {
        if let [only] = bits {
            return *only;
        }
        let (low, high) = bits.split_at(bits.len().next_power_of_two() / 2);
        let (low, high) = (self.tree(gate, low), self.tree(gate, high));
        gate(self, low, high)
    }

    pub fn any(&mut self, bits: &[Bit]) -> Bit {
        if bits.is_empty() { Bit::ZERO } else { self.tree(Self::or, bits) }
    }

    /// One place of a carry chain: its sum and its carry.
    pub fn add(&mut self, x: Bit, y: Bit, carry: Bit, is_comparison: bool) -> (Bit, Bit) {
        let mut sorted = [x, y, carry];
        sorted.sort();
        let terms = match sorted {
            [Bit::ZERO, Bit::ONE, other] => return (!other, other),
            [first, second, other] if first == second && first.is_constant() => return (other, first),
            // Where the terms are equal, either is the carry.
            _ if self.logic.has_bare_carry_chains && !is_comparison => {
                [self.xor(x, y), if y.is_constant() { y } else { x }]
            }
            _ => [x.min(y), x.max(y)],
        };
        let sum = self.gate(Kind::Carry, &[terms[0], terms[1], carry]);
        (sum, self.gate(Kind::CarryOut, &[sum]))
    }

    pub fn register(&mut self, bit: Bit, enable: Bit) -> Bit {
        if bit.is_constant() { bit } else { self.gate(Kind::FlipFlop, &[bit, enable]) }
    }

    pub fn uses(&self) -> Uses {
        let (mut uses, mut waiting) = (vec![0; self.gates.len()], self.outputs.clone());
        while let Some(bit) = waiting.pop() {
            uses[bit.gate()] += 1;
            if uses[bit.gate()] == 1 {
                waiting.extend(&self.gates[bit.gate()].bits);
            }
        }
        Uses(uses)
    }
}
