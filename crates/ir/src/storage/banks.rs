//! How an array's elements are spread over banks.

use crate::{Affine, DYNAMIC};

/// How one axis is divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Split {
    Whole,
    /// Runs of this many positions share a bank.
    Block(usize),
    /// Positions go to this many banks in turn.
    Cyclic(usize),
}

impl Split {
    pub fn banks(self, extent: usize) -> usize {
        match self {
            Self::Whole => 1,
            Self::Block(size) => extent.div_ceil(size),
            Self::Cyclic(banks) => banks,
        }
    }

    /// The positions in one bank.
    pub fn addresses(self, extent: usize) -> usize {
        match self {
            Self::Whole => extent,
            Self::Block(size) => size,
            Self::Cyclic(banks) => extent.div_ceil(banks),
        }
    }
}

/// Banks and the addresses in a bank are both numbered in row-major order. All banks have one size, so
/// some addresses may be unused.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BankLayout {
    /// Only an axis that is whole may be [`DYNAMIC`].
    pub shape: Vec<usize>,
    pub splits: Vec<Split>,
}

impl BankLayout {
    pub fn whole(shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), splits: vec![Split::Whole; shape.len()] }
    }

    pub fn is_dynamic(&self) -> bool {
        self.shape.first() == Some(&DYNAMIC)
    }

    pub fn banks_along(&self, axis: usize) -> usize {
        self.splits[axis].banks(self.shape[axis])
    }

    pub fn addresses_along(&self, axis: usize) -> usize {
        self.splits[axis].addresses(self.shape[axis])
    }

    pub fn banks(&self) -> usize {
        (0..self.shape.len()).map(|axis| self.banks_along(axis)).product()
    }

    /// The addresses of one bank. An array of open size has 2^32.
    pub fn bank_size(&self) -> usize {
        if self.is_dynamic() {
            return 1 << 32;
        }
        (0..self.shape.len()).map(|axis| self.addresses_along(axis)).product()
    }

    /// Whether each bank is a register, which has no address and is read at once.
    pub fn is_registers(&self) -> bool {
        self.bank_size() == 1
    }

    pub fn address_width(&self) -> u32 {
        self.bank_size().next_power_of_two().ilog2().max(1)
    }

    /// The bank and the address along one axis.
    pub fn divide(&self, axis: usize, index: Affine) -> (Affine, Affine) {
        match self.splits[axis] {
            Split::Whole => (0.into(), index),
            Split::Block(size) => (index.clone().floor_divide(size as i64), index.modulo(size as i64)),
            Split::Cyclic(banks) => (index.clone().modulo(banks as i64), index.floor_divide(banks as i64)),
        }
    }

    /// The bank and the address of an element, by its number in row-major order.
    pub fn locate(&self, element: usize) -> (usize, usize) {
        if self.is_dynamic() {
            return (0, element);
        }
        let (mut rest, mut place, mut strides) = (element, (0, 0), (1, 1));
        for (axis, extent) in self.shape.iter().enumerate().rev() {
            let (bank, address) = self.divide(axis, ((rest % extent) as i64).into());
            place.0 += bank.constant as usize * strides.0;
            place.1 += address.constant as usize * strides.1;
            strides = (strides.0 * self.banks_along(axis), strides.1 * self.addresses_along(axis));
            rest /= extent;
        }
        place
    }
}
