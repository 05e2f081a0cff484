//! The resolvers: tiling, padding and packing, in any combination. With none it is the identity.

use alluvion_ir::encoding::{Layout, LayoutMap, Request};
use alluvion_ir::limits::MAX_WIDTH;
use alluvion_ir::storage::Partition;
use alluvion_ir::{ArrayType, Attribute};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// The M, N and K of one step of a matrix product.
    pub tile: Option<[usize; 3]>,
    pub row_bytes: Option<usize>,
    /// With it, `row_bytes` is a cache line, and rows are kept from sharing a set.
    pub cache_sets: Option<usize>,
    pub word_bits: Option<u32>,
}

impl Rules {
    pub fn from_attributes(attributes: &[Attribute]) -> Option<Self> {
        let mut rules = Self::default();
        for attribute in attributes {
            let (name, numbers) = attribute.as_numbers().filter(|(_, numbers)| !numbers.contains(&0))?;
            match (name, &numbers[..]) {
                ("identity", []) => {}
                ("tiled", &[m, n, k]) => rules.tile = Some([m, n, k]),
                ("padded", &[bytes]) => rules.row_bytes = Some(bytes),
                ("padded", &[bytes, sets]) => (rules.row_bytes, rules.cache_sets) = (Some(bytes), Some(sets)),
                ("packed", &[bits]) if bits <= MAX_WIDTH as usize => rules.word_bits = Some(bits as u32),
                _ => return None,
            }
        }
        Some(rules)
    }

    pub fn layout(&self, request: Request, array: &ArrayType, banks: &[Partition]) -> Result<Layout, String> {
        let mut layout = Layout { banks: banks.to_vec(), word_bits: self.word_bits, ..Layout::default() };
        if let Some([m, n, k]) = self.tile {
            // Both factors have K innermost, so that a step of the product reads two unbroken runs.
            (layout.tiles, layout.transposed) = match (request, array.shape.len()) {
                (Request::Matmul { operand: 0 | 1 }, 1) => (vec![k], false),
                (Request::Matmul { .. }, 1) => (vec![m], false),
                (Request::Any, 1) => (vec![n], false),
                (Request::Matmul { operand: 0 }, _) => (vec![m, k], false),
                (Request::Matmul { operand: 1 }, _) => (vec![k, n], true),
                _ => (vec![m, n], false),
            };
        }
        layout.row_bytes = match (self.row_bytes, self.cache_sets) {
            (Some(line), Some(sets)) => match LayoutMap::new(array, &layout)?.row_bytes() {
                bytes if bytes / line < sets => None,
                bytes => {
                    let lines = bytes.div_ceil(line);
                    Some((lines + usize::from(lines % sets == 0)) * line)
                }
            },
            (bytes, _) => bytes,
        };
        Ok(layout)
    }
}
