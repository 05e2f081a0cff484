//! Products of integers: as shifts and additions, as logic, or in multiplier blocks.
//!
//! Only the low `width` bits of each result are sure to be right. It is exact if its range fits that many.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{BigInt, Binary, Scalar};
use num_traits::Zero;

use super::tiles::{cut_into_tiles, suits_logic};
use super::{Addend, Arithmetic};
use crate::circuit::NodeId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProductForm {
    /// A sum of this many shifted copies of one factor.
    Logic {
        rows: usize,
    },
    Blocks,
}

/// A number as the fewest powers of two: the place of each, and whether it is subtracted.
fn signed_digits(number: &BigInt) -> Vec<(u32, bool)> {
    let (mut rest, mut place, mut digits) = (number.clone(), 0, Vec::new());
    while !rest.is_zero() {
        if rest.bit(0) {
            let subtracted = rest.bit(1) && rest != BigInt::from(3);
            rest += if subtracted { 1 } else { -1 };
            digits.push((place, subtracted));
        }
        (rest, place) = (rest >> 1, place + 1);
    }
    digits
}

impl Arithmetic<'_> {
    /// In a step, the form of a product is chosen later, when its neighbours and its users are known.
    pub(super) fn multiply(&mut self, left: NodeId, right: NodeId, width: u32) -> NodeId {
        for (one, other) in [(left, right), (right, left)] {
            if let Some(factor) = self.graph.known(one).cloned()
                && (factor.magnitude().count_ones() <= 1 || self.graph.known(other).is_some())
            {
                return self.scale(other, &factor);
            } else if self.graph[one].range.is_below(2) {
                let zero = self.graph.constant(0);
                return self.graph.select(one, other, zero);
            }
        }
        if self.library.is_some() {
            return self.graph.product(left.min(right), left.max(right));
        }
        let factors = self.needed_factors([left, right], width);
        let product = match self.product_form(factors, width) {
            ProductForm::Logic { .. } => self.product_in_logic(factors, width),
            ProductForm::Blocks => self.product_in_blocks(factors, width),
        };
        self.as_product(product, [left, right], width)
    }

    /// The factors without the bits that cannot reach the result: a constant first, or else the narrower one.
    pub fn needed_factors(&mut self, mut factors: [NodeId; 2], width: u32) -> [NodeId; 2] {
        let types = self.types_of(factors);
        // The sign of a factor that fills the result does not matter, so it takes the one that the blocks prefer.
        let is_unsigned = self.part.multiplier.has_unsigned_mode
            && types.iter().all(|factor| factor.width() >= width || !factor.is_signed());
        for (factor, scalar) in factors.iter_mut().zip(types) {
            if scalar.width() >= width {
                let is_signed = width > 1 && (!is_unsigned || self.graph.known(*factor).is_some());
                *factor = self.graph.wrap(*factor, Scalar::integer(width, is_signed));
            }
        }
        factors.sort_by_key(|factor| {
            (self.graph.known(*factor).is_none(), self.graph[*factor].scalar().width())
        });
        factors
    }

    pub fn types_of(&self, factors: [NodeId; 2]) -> [Scalar; 2] {
        factors.map(|factor| self.graph[factor].scalar())
    }

    pub fn product_range(&self, [left, right]: [NodeId; 2]) -> Interval {
        self.graph[left].range.combine(Binary::Multiply, &self.graph[right].range, 0)
    }

    fn as_product(&mut self, low_bits: NodeId, factors: [NodeId; 2], width: u32) -> NodeId {
        let range = self.product_range(factors);
        if range.scalar().width() > width {
            return low_bits;
        }
        let exact = self.graph.wrap(low_bits, range.scalar());
        self.graph.assume(exact, &range)
    }

    /// `factors` come from [`Self::needed_factors`].
    pub fn product_form(&self, factors: [NodeId; 2], width: u32) -> ProductForm {
        let (multiplier, types) = (&self.part.multiplier, self.types_of(factors));
        let digits = self.graph.known(factors[0]).map(|constant| signed_digits(constant).len());
        let has_few_digits = digits.is_some_and(|digits| digits <= multiplier.max_shifted_terms);
        if self.is_tabulated(factors) {
            ProductForm::Logic { rows: 1 }
        } else if has_few_digits || suits_logic(multiplier, types, width) {
            ProductForm::Logic { rows: digits.unwrap_or(types[0].width() as usize) }
        } else {
            ProductForm::Blocks
        }
    }

    /// With few enough bits that vary, each bit of a product is one lookup table.
    fn is_tabulated(&self, factors: [NodeId; 2]) -> bool {
        let [narrow, wide] = self.types_of(factors).map(Scalar::width);
        match self.graph.known(factors[0]) {
            Some(constant) => signed_digits(constant).len() > 2 && wide <= self.part.table_inputs,
            None => narrow > 1 && narrow + wide <= self.part.table_inputs,
        }
    }

    fn product_table(&mut self, [narrow, wide]: [NodeId; 2]) -> NodeId {
        let values = |scalar: Scalar| (0..1u32 << scalar.width()).map(move |bits| scalar.wrap(bits.into()));
        let [narrow_type, wide_type] = self.types_of([narrow, wide]);
        let (index, multipliers) = match self.graph.known(narrow) {
            Some(constant) => (wide, vec![constant.clone()]),
            None => (self.graph.append(wide, wide_type.width(), narrow), values(narrow_type).collect()),
        };
        let row = |multiplier: BigInt| values(wide_type).map(move |value| value * &multiplier);
        self.graph.lookup(index, &Vec::from_iter(multipliers.into_iter().flat_map(row)))
    }

    /// It has no `*`, which synthesis would give a block.
    pub fn product_in_logic(&mut self, factors: [NodeId; 2], width: u32) -> NodeId {
        let rows = self.product_rows(factors);
        let sum = self.sum_of(rows, width);
        self.as_product(sum, factors, width)
    }

    /// Terms whose sum is the product.
    fn product_rows(&mut self, mut factors: [NodeId; 2]) -> Vec<Addend> {
        factors.sort_by_key(|factor| {
            (self.graph.known(*factor).is_none(), self.graph[*factor].scalar().width())
        });
        if self.is_tabulated(factors) {
            return vec![Addend::plain(self.product_table(factors))];
        }
        let ([narrow, wide], [narrow_type, _]) = (factors, self.types_of(factors));
        if let Some(constant) = self.graph.known(narrow) {
            return shifted_copies(wide, constant);
        }
        let (zero, mut rows) = (self.graph.constant(0), Vec::new());
        for place in 0..narrow_type.width() {
            let bit = self.graph.field(narrow, place, Scalar::BOOL);
            let is_subtracted = narrow_type.is_signed() && place == narrow_type.width() - 1;
            rows.push(Addend { node: self.graph.select(bit, wide, zero), place, is_subtracted });
        }
        rows
    }

    /// Each `Multiply` node in it is exactly one block.
    pub fn product_in_blocks(&mut self, factors: [NodeId; 2], width: u32) -> NodeId {
        let mut terms = Vec::new();
        for tile in cut_into_tiles(&self.part.multiplier, self.types_of(factors), width) {
            let (place, kept) = (tile.place(), width - tile.place());
            let pieces = [0, 1].map(|side| {
                self.graph.field(factors[side], tile.pieces[side].place, tile.pieces[side].scalar)
            });
            // A piece of a constant may be much simpler than its type.
            let pieces = self.needed_factors(pieces, kept);
            let node = if tile.is_logic || self.product_form(pieces, kept) != ProductForm::Blocks {
                self.product_in_logic(pieces, kept)
            } else {
                self.graph.product(pieces[0], pieces[1])
            };
            terms.push(Addend { node, place, is_subtracted: false });
        }
        let sum = self.sum_of(terms, width);
        self.as_product(sum, factors, width)
    }

    /// A product with a constant, from shifts and additions.
    pub(super) fn scale(&mut self, operand: NodeId, factor: &BigInt) -> NodeId {
        let product = self.sum_of(shifted_copies(operand, factor), u32::MAX);
        let range = self.graph[operand].range.combine(Binary::Multiply, &Interval::point(factor.clone()), 0);
        self.graph.assume(product, &range)
    }
}

fn shifted_copies(node: NodeId, factor: &BigInt) -> Vec<Addend> {
    signed_digits(factor)
        .into_iter()
        .map(|(place, is_subtracted)| Addend { node, place, is_subtracted })
        .collect()
}
