//! Gates of one bit. Constants fold and equal gates merge as they are made; what nothing needs is left out
//! when they are counted.

use std::ops::Not;

use rustc_hash::FxHashMap;

use super::Resources;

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

    fn gate(self) -> usize {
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
    /// It costs nothing, and needs all its inputs. The number tells apart the outputs of one thing.
    Wire(u32),
    And,
    Xor,
    Select,
    /// A choice of a constant, which a flip-flop's reset makes for free.
    Force,
    /// One place of a carry chain.
    Carry,
    FlipFlop,
    Multiplier,
}

pub struct Gates {
    gates: Vec<(Kind, Vec<Bit>)>,
    shared: FxHashMap<(Kind, Vec<Bit>), Bit>,
    /// What the world outside sees.
    pub outputs: Vec<Bit>,
}

/// How many gates and outputs need each gate.
pub struct Uses(Vec<u32>);

impl Uses {
    pub fn has(&self, bit: Bit) -> bool {
        !bit.is_constant() && self.0[bit.gate()] > 0
    }
}

impl Default for Gates {
    fn default() -> Self {
        Self { gates: vec![(Kind::Wire(0), Vec::new())], shared: FxHashMap::default(), outputs: Vec::new() }
    }
}

impl Gates {
    /// A bit that comes from outside, or whose inputs [`Self::connect`] gives later.
    pub fn wire(&mut self) -> Bit {
        self.gates.push((Kind::Wire(0), Vec::new()));
        Bit(2 * (self.gates.len() as u32 - 1))
    }

    pub fn wires(&mut self, count: u32) -> Vec<Bit> {
        (0..count).map(|_| self.wire()).collect()
    }

    pub fn connect(&mut self, wire: Bit, inputs: &[Bit]) {
        if !wire.is_constant() {
            self.gates[wire.gate()].1.extend(inputs);
        }
    }

    pub fn gate(&mut self, kind: Kind, inputs: &[Bit]) -> Bit {
        *self.shared.entry((kind, inputs.to_vec())).or_insert_with_key(|gate| {
            self.gates.push(gate.clone());
            Bit(2 * (self.gates.len() as u32 - 1))
        })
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
            (x, y) => self.gate(Kind::Xor, &[x, y]),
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

    /// A balanced tree of `or`.
    pub fn any(&mut self, bits: &[Bit]) -> Bit {
        match bits {
            [] => Bit::ZERO,
            [only] => *only,
            _ => {
                let (low, high) = bits.split_at(bits.len().next_power_of_two() / 2);
                let (low, high) = (self.any(low), self.any(high));
                self.or(low, high)
            }
        }
    }

    /// The sum of three bits, and their carry.
    pub fn add(&mut self, mut bits: [Bit; 3]) -> (Bit, Bit) {
        bits.sort();
        match bits {
            [Bit::ZERO, Bit::ONE, other] => (!other, other),
            [x, y, other] if x == y && x.is_constant() => (other, x),
            _ => {
                let sum = self.gate(Kind::Carry, &bits);
                (sum, self.gate(Kind::Wire(0), &[sum]))
            }
        }
    }

    pub fn register(&mut self, bit: Bit, enable: Bit) -> Bit {
        if bit.is_constant() { bit } else { self.gate(Kind::FlipFlop, &[bit, enable]) }
    }

    pub fn uses(&self) -> Uses {
        let (mut uses, mut waiting) = (vec![0; self.gates.len()], self.outputs.clone());
        while let Some(bit) = waiting.pop() {
            uses[bit.gate()] += 1;
            if uses[bit.gate()] == 1 {
                waiting.extend(&self.gates[bit.gate()].1);
            }
        }
        Uses(uses)
    }

    pub fn count(&self, Uses(uses): &Uses, table_inputs: usize) -> Resources {
        let (mut resources, mut tables) = (Resources::default(), 0u64);
        let mut resets = vec![false; self.gates.len()];
        for ((kind, inputs), count) in self.gates.iter().zip(uses) {
            if *kind == Kind::FlipFlop && *count > 0 {
                resets[inputs[0].gate()] = uses[inputs[0].gate()] == 1;
            }
        }
        // For each gate of logic, the inputs of the table that it is the output of.
        let mut leaves = vec![Vec::<usize>::new(); self.gates.len()];
        for (number, (kind, inputs)) in self.gates.iter().enumerate().filter(|(number, _)| uses[*number] > 0)
        {
            match kind {
                Kind::Wire(_) => {}
                Kind::Carry => resources.lookup_tables += 1,
                Kind::FlipFlop => resources.flip_flops += 1,
                Kind::Multiplier => resources.multipliers += 1,
                Kind::Force if resets[number] => {}
                Kind::And | Kind::Xor | Kind::Select | Kind::Force => {
                    let mut own: Vec<_> = inputs.iter().map(|input| input.gate()).collect();
                    tables += 1;
                    // A table takes in the logic that only it needs, while that fits.
                    for input in own.clone().into_iter().filter(|input| uses[*input] == 1) {
                        let others =
                            own.iter().filter(|leaf| **leaf != input && !leaves[input].contains(leaf));
                        let merged: Vec<_> = others.chain(&leaves[input]).copied().collect();
                        if !leaves[input].is_empty() && merged.len() <= table_inputs {
                            (own, tables) = (merged, tables - 1);
                        }
                    }
                    leaves[number] = own;
                }
            }
        }
        resources.lookup_tables += tables;
        resources
    }
}
