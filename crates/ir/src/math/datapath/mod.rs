//! The exact fixed-point arithmetic in which the float32 and fixed-point functions are written.
//!
//! An algorithm says only what each step's value is. [`Spelling`] decides which operations compute it.

mod floating;
mod number;
mod polynomial;
mod product;
mod quotient;
mod real;
mod table;

use std::cell::RefCell;

pub use floating::{Floating, is_beyond, magnitude_of, value_of};
pub use number::Number;
pub use polynomial::{approximate, approximate_by_pieces, polynomials};
pub use quotient::{quotient, square_root};
pub use table::Table;

use crate::{Formula, Global, Scalar, Term};

/// Which operations a definition uses. The results are the same, bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Spelling {
    /// Integers of the least widths, which make a small circuit.
    Integers,
    /// Machine words, and floats that hold fixed-point values exactly. One fused multiply-add is then a
    /// rounded product, and one conversion normalises and rounds a result.
    Floats,
}

/// A definition under construction.
pub struct Datapath<'d> {
    formula: &'d Formula,
    spelling: Spelling,
    /// Each table's name starts with this.
    name: &'d str,
    tables: RefCell<Vec<(String, Global)>>,
}

impl<'d> Datapath<'d> {
    pub fn new(formula: &'d Formula, spelling: Spelling, name: &'d str) -> Self {
        Self { formula, spelling, name, tables: RefCell::default() }
    }

    /// The tables that the operations read.
    pub fn tables(&self) -> Vec<(String, Global)> {
        self.tables.borrow().clone()
    }

    /// The first three of four unsigned words, after all have been shifted up together by under 32 bits.
    pub fn window(&self, words: [Term<'d>; 4], count: Number<'d>) -> [Term<'d>; 3] {
        let word = words[0].scalar();
        let count = count.raw.cast(word);
        if self.spelling == Spelling::Floats {
            return [0, 1, 2].map(|place| words[place] << count | words[place + 1] >> 1 >> (count ^ 31));
        }
        let long = Scalar::unsigned(128);
        let joined = words
            .into_iter()
            .fold(self.formula.constant(long, 0), |joined, word| joined << 32 | word.cast(long));
        let shifted = joined << count;
        [96, 64, 32].map(|place| (shifted >> place).cast(word))
    }

    /// The integer type for raw values in this range.
    fn integer_type(&self, low: i128, high: i128) -> Scalar {
        let least = Scalar::holding(&low.into(), &high.max(2).into());
        match self.spelling {
            Spelling::Integers => least,
            Spelling::Floats if low >= i32::MIN.into() && high <= i32::MAX.into() => Scalar::INT32,
            Spelling::Floats => Scalar::signed((least.width() + 1).next_multiple_of(64)),
        }
    }
}

pub fn two_to(exponent: i32) -> f64 {
    libm::scalbn(1.0, exponent)
}

/// The bits that a magnitude takes.
fn bit_length(magnitude: i128) -> i32 {
    (i128::BITS - magnitude.leading_zeros()) as i32
}
