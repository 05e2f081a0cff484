//! Finds the products that one kind of multiplier can serve, with no more blocks than each would take alone.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Binary, Scalar};

use super::{Product, at_most};
use crate::lower::arithmetic::{Arithmetic, count_blocks};
use crate::part::Multiplier;

/// What a multiplier must take and give.
#[derive(Clone)]
pub struct Class {
    factors: [Interval; 2],
    width: u32,
}

impl Class {
    fn of(arithmetic: &Arithmetic, product: &Product) -> Self {
        let factors = product.factors.map(|factor| arithmetic.graph[factor].range.clone());
        Self { factors, width: product.width }
    }

    pub fn types(&self) -> [Scalar; 2] {
        self.factors.each_ref().map(Interval::scalar)
    }

    pub fn result(&self) -> Scalar {
        at_most(self.factors[0].combine(Binary::Multiply, &self.factors[1], 0).scalar(), self.width)
    }

    /// A product that would be logic counts as one, so that it can join those of one block.
    fn blocks(&self, multiplier: &Multiplier) -> usize {
        count_blocks(multiplier, self.types(), self.result().width()).max(1)
    }

    fn union(&self, other: &Self) -> Self {
        let factors = [0, 1].map(|side| self.factors[side].union(&other.factors[side]));
        Self { factors, width: self.width.max(other.width) }
    }
}

pub struct Classes {
    pub classes: Vec<Class>,
    /// For each product, the number of its class.
    pub members: Vec<usize>,
}

impl Classes {
    pub fn of(arithmetic: &Arithmetic, products: &[Product]) -> Self {
        let multiplier = &arithmetic.part.multiplier;
        let (mut classes, mut members) = (Vec::<Class>::new(), Vec::new());
        for product in products {
            let own = Class::of(arithmetic, product);
            let takes_it = |class: &Class| {
                let blocks = class.union(&own).blocks(multiplier);
                blocks == class.blocks(multiplier) && blocks == own.blocks(multiplier)
            };
            let number = classes.iter().position(takes_it).unwrap_or(classes.len());
            if let Some(class) = classes.get_mut(number) {
                *class = class.union(&own);
            } else {
                classes.push(own);
            }
            members.push(number);
        }
        Self { classes, members }
    }
}
