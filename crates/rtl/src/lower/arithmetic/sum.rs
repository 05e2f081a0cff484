//! Sums of many terms. Single bits go through counters of lookup tables first, and the rest is a tree of
//! carry chains, which Yosys makes smaller than a tree of counters on every family.

use std::collections::{BTreeMap, VecDeque};

use alluvion_ir::{BigInt, Scalar};

use super::Arithmetic;
use crate::circuit::NodeId;

/// Single bits, by their place and whether they are subtracted.
type Columns = BTreeMap<(u32, bool), Vec<NodeId>>;

/// `node << place`, added or subtracted.
#[derive(Clone, Copy)]
pub struct Addend {
    pub node: NodeId,
    pub place: u32,
    pub is_subtracted: bool,
}

impl Addend {
    pub fn plain(node: NodeId) -> Self {
        Self { node, place: 0, is_subtracted: false }
    }
}

impl Arithmetic<'_> {
    /// Only the low `width` bits of it are sure to be right.
    pub fn sum_of(&mut self, terms: Vec<Addend>, width: u32) -> NodeId {
        let total = self.total(terms, width);
        let value = self.graph.shift_up(total.node, total.place);
        if total.is_subtracted { self.graph.negate(value) } else { value }
    }

    /// The same as one term, which spares a negation.
    pub fn total(&mut self, mut terms: Vec<Addend>, width: u32) -> Addend {
        terms.retain(|term| term.place < width);
        let mut terms = self.count_bits(terms);
        // Neighbours overlap most, and the bits in which they do not need no adder.
        terms.sort_by_key(|term| term.place);
        self.adder_tree(&terms)
    }

    /// Whether a term is one bit that varies.
    pub fn is_bit(&self, term: &Addend) -> bool {
        self.graph[term.node].range.is_below(2) && self.graph.known(term.node).is_none()
    }

    /// Replaces groups of single bits of one weight by their counts.
    fn count_bits(&mut self, terms: Vec<Addend>) -> Vec<Addend> {
        let (mut words, mut columns) = (Vec::new(), Columns::new());
        for term in terms {
            if self.is_bit(&term) {
                columns.entry((term.place, term.is_subtracted)).or_default().push(term.node);
            } else {
                words.push(term);
            }
        }
        if self.part.sums.recounts {
            for is_subtracted in [false, true] {
                words.extend(self.compress(&mut columns, is_subtracted));
            }
        }
        for ((place, is_subtracted), bits) in columns {
            for group in bits.chunks(self.part.sums.counter_inputs) {
                let node = if let [only] = group { *only } else { self.counter(group) };
                words.push(Addend { node, place, is_subtracted });
            }
        }
        words
    }

    /// Takes the columns of one sign that are worth a counter, and those above them. It counts until none has more
    /// than two bits, and gives the two rows that are left.
    fn compress(&mut self, columns: &mut Columns, is_subtracted: bool) -> Vec<Addend> {
        let tall = columns.iter().find(|((_, sign), bits)| *sign == is_subtracted && bits.len() > 2);
        let Some((&(lowest, _), _)) = tall else { return Vec::new() };
        let (zero, mut rows) = (self.graph.constant(0), [Vec::new(), Vec::new()]);
        let mut place = lowest;
        while let Some(bits) = columns.remove(&(place, is_subtracted)) {
            // The oldest bits go first, which keeps the tree shallow.
            let mut bits = VecDeque::from(bits);
            while bits.len() > 2 {
                let group: Vec<_> =
                    bits.drain(..bits.len().min(self.part.sums.counter_inputs.max(3))).collect();
                let count = self.counter(&group);
                bits.push_back(self.graph.field(count, 0, Scalar::BOOL));
                for higher in 1..self.graph[count].scalar().width() {
                    let carry = self.graph.field(count, higher, Scalar::BOOL);
                    columns.entry((place + higher, is_subtracted)).or_default().push(carry);
                }
            }
            for row in &mut rows {
                row.push(bits.pop_front().unwrap_or(zero));
            }
            place += 1;
        }
        rows.map(|row| Addend { node: self.graph.join(&row, 1), place: lowest, is_subtracted }).to_vec()
    }

    fn counter(&mut self, bits: &[NodeId]) -> NodeId {
        let counts: Vec<BigInt> =
            (0..1u32 << bits.len()).map(|pattern| pattern.count_ones().into()).collect();
        let pattern = self.graph.join(bits, 1);
        self.graph.lookup(pattern, &counts)
    }

    fn adder_tree(&mut self, terms: &[Addend]) -> Addend {
        match terms {
            [] => Addend::plain(self.graph.constant(0)),
            [only] => *only,
            _ => {
                let (low, high) = terms.split_at(terms.len().div_ceil(2));
                let (low, high) = (self.adder_tree(low), self.adder_tree(high));
                self.add_terms(low, high)
            }
        }
    }

    /// `low` has the lesser place.
    fn add_terms(&mut self, low: Addend, high: Addend) -> Addend {
        let gap = high.place - low.place;
        if low.is_subtracted && !high.is_subtracted {
            let scaled = self.graph.shift_up(high.node, gap);
            return Addend { node: self.graph.subtract(scaled, low.node), is_subtracted: false, ..low };
        }
        let overlap = self.graph.shift_down(low.node, gap);
        let upper = if low.is_subtracted == high.is_subtracted {
            self.graph.add(overlap, high.node)
        } else {
            self.graph.subtract(overlap, high.node)
        };
        Addend { node: self.graph.append(low.node, gap, upper), ..low }
    }
}
