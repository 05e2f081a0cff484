//! Technology mapping: covers the gates of logic with lookup tables, by priority cuts.
//!
//! Like ABC, it first finds the least depth that the module can have, and then saves area within that depth.

use smallvec::SmallVec;

use super::gates::{Gate, Kind};
use crate::part::{Delay, Element, Part};

/// The inputs of one lookup table, in rising order.
pub type Leaves = SmallVec<[u32; 6]>;

/// How many cuts each gate offers to its users.
const KEPT_CUTS: usize = 5;
const AREA_PASSES: usize = 2;

#[derive(Clone, Default)]
struct Cut {
    leaves: Leaves,
    depth: Delay,
    /// Its area flow: the tables in its cone, each shared out among its users.
    area: f32,
}

struct Mapper<'gates> {
    gates: &'gates [Gate],
    order: &'gates [u32],
    uses: &'gates [u32],
    part: &'gates Part,
    best: Vec<Cut>,
    required: Vec<Delay>,
    /// How many tables and other cells are expected to read each gate.
    readers: Vec<f32>,
}

/// For each gate that is the output of a table, that table's inputs. `order` has the gates that are needed,
/// each after the logic that feeds it, and `uses` counts the users of each.
pub fn map(gates: &[Gate], order: &[u32], uses: &[u32], part: &Part) -> Vec<Option<Leaves>> {
    let mut mapper = Mapper {
        gates,
        order,
        uses,
        part,
        best: vec![Cut::default(); gates.len()],
        required: vec![0; gates.len()],
        readers: uses.iter().map(|count| *count as f32).collect(),
    };
    // With nothing allowed, each gate takes its shallowest cut.
    mapper.choose_cuts();
    let depth = mapper.best.iter().map(|cut| cut.depth).max().unwrap_or(0);
    for _ in 0..AREA_PASSES {
        mapper.cover(depth);
        mapper.choose_cuts();
    }
    let readers = mapper.cover(depth);
    let tables = mapper.best.into_iter().zip(readers).zip(gates);
    tables.map(|((cut, readers), gate)| (readers > 0 && gate.kind.is_logic()).then_some(cut.leaves)).collect()
}

impl Mapper<'_> {
    /// From an input of a gate to its output. ABC knows nothing of fan-out, or of blocks.
    fn delay_through(&self, gate: &Gate, input: usize) -> Delay {
        match gate.kind {
            Kind::Carry if gate.chain(self.gates) == Some(input) => self.part.delays.of(Element::CarryBit),
            Kind::Carry => self.part.delays.of(Element::CarryChain),
            _ => 0,
        }
    }

    fn level(&self) -> Delay {
        self.part.delays.of(Element::LookupTable)
    }

    fn choose_cuts(&mut self) {
        let (mut offered, mut waiting) = (vec![Vec::<Leaves>::new(); self.gates.len()], self.uses.to_vec());
        for number in self.order.iter().map(|number| *number as usize) {
            alluvion_ir::interrupt::checkpoint();
            let gate = &self.gates[number];
            if gate.kind.is_logic() {
                let mut cuts: Vec<_> =
                    self.candidates(number, &offered).into_iter().map(|leaves| self.cut(leaves)).collect();
                let rank =
                    |cut: &Cut| (cut.depth.max(self.required[number]), cut.area.to_bits(), cut.leaves.len());
                cuts.sort_by_key(rank);
                self.best[number] = cuts[0].clone();
                offered[number] = cuts.into_iter().take(KEPT_CUTS).map(|cut| cut.leaves).collect();
            } else if gate.kind.is_combinational() {
                let through = |input: usize| self.best[input].depth + self.delay_through(gate, input);
                self.best[number].depth = gate.inputs().map(through).max().unwrap_or(0);
            }
            // Cuts take much memory, so they go once their last user has had them.
            for input in gate.inputs().filter(|_| gate.kind.is_combinational()) {
                waiting[input] -= 1;
                if waiting[input] == 0 {
                    offered[input] = Vec::new();
                }
            }
        }
    }

    fn candidates(&self, number: usize, offered: &[Vec<Leaves>]) -> Vec<Leaves> {
        let mut partial = vec![Leaves::new()];
        for input in self.gates[number].inputs() {
            let (itself, mut grown) = (Leaves::from_slice(&[input as u32]), Vec::new());
            for own in offered[input].iter().chain([&itself]) {
                for other in &partial {
                    if let Some(both) = union(own, other, self.part.table_inputs as usize)
                        && !grown.contains(&both)
                    {
                        grown.push(both);
                    }
                }
            }
            partial = grown;
        }
        // The cut of the pass before is known to be shallow enough.
        let earlier = &self.best[number].leaves;
        if !earlier.is_empty() && !partial.contains(earlier) {
            partial.push(earlier.clone());
        }
        partial
    }

    fn cut(&self, leaves: Leaves) -> Cut {
        let (mut depth, mut area) = (0, 1.0);
        for leaf in leaves.iter().map(|leaf| *leaf as usize) {
            depth = depth.max(self.best[leaf].depth);
            area += self.best[leaf].area / self.readers[leaf].max(1.0);
        }
        Cut { leaves, depth: depth + self.level(), area }
    }

    /// Follows the best cuts back from where paths end, and gives how many cells read each gate.
    fn cover(&mut self, depth: Delay) -> Vec<u32> {
        let mut readers = self.uses.to_vec();
        for gate in self.order.iter().map(|number| &self.gates[*number as usize]) {
            for input in gate.inputs().filter(|_| gate.kind.is_logic()) {
                readers[input] -= 1;
            }
        }
        self.required.fill(depth);
        for number in self.order.iter().rev().map(|number| *number as usize) {
            let (gate, required) = (&self.gates[number], self.required[number]);
            if gate.kind.is_logic() && readers[number] > 0 {
                for leaf in self.best[number].leaves.iter().map(|leaf| *leaf as usize) {
                    readers[leaf] += 1;
                    self.required[leaf] = self.required[leaf].min(required.saturating_sub(self.level()));
                }
            } else if !gate.kind.is_logic() && gate.kind.is_combinational() {
                for input in gate.inputs() {
                    let before = required.saturating_sub(self.delay_through(gate, input));
                    self.required[input] = self.required[input].min(before);
                }
            }
            self.readers[number] = (self.readers[number] + 2.0 * readers[number] as f32) / 3.0;
        }
        readers
    }
}

fn union(first: &Leaves, second: &Leaves, most: usize) -> Option<Leaves> {
    let mut both = first.clone();
    for leaf in second {
        if let Err(place) = both.binary_search(leaf) {
            if both.len() == most {
                return None;
            }
            both.insert(place, *leaf);
        }
    }
    Some(both)
}
