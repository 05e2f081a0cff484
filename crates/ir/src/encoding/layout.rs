//! A device's answer to a request.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::LayoutMap;
use crate::limits::MAX_WIDTH;
use crate::storage::Partition;
use crate::{ArrayType, Attribute};

/// Steps from row-major order, which apply in the order of the fields. The default takes none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    /// Each is a block or cyclic partition of one dimension.
    pub banks: Vec<Partition>,
    /// The sizes of a tile along the last axes.
    pub tiles: Vec<usize>,
    /// The last two axes change places, among the tiles and within each.
    pub transposed: bool,
    /// Each row takes a multiple of this. With tiles, a row is a row of tiles.
    pub row_bytes: Option<usize>,
    /// Without it, each element has its slot.
    pub word_bits: Option<u32>,
}

impl Layout {
    /// Without the steps that make no difference to this array, so that like layouts compare equal.
    pub fn simplified(mut self, array: &ArrayType) -> Result<Self, String> {
        let map = LayoutMap::new(array, &self)?;
        self.banks.retain(|partition| partition.factor > 1 && array.shape[partition.axis()] > 1);
        self.banks.sort_by_key(Partition::axis);
        let omissions: [fn(&mut Self); 3] = [
            |layout| layout.row_bytes = None,
            |layout| layout.transposed = false,
            |layout| layout.tiles.clear(),
        ];
        for omit in omissions {
            let mut simpler = self.clone();
            omit(&mut simpler);
            if LayoutMap::new(array, &simpler).as_ref() == Ok(&map) {
                self = simpler;
            }
        }
        Ok(self)
    }

    pub fn to_attribute(&self) -> Attribute {
        let banks = self.banks.iter().map(|partition| {
            Attribute::numbers(partition.kind.name(), [partition.axis(), partition.factor as usize])
        });
        let others = [
            (!self.tiles.is_empty()).then(|| Attribute::numbers("tiles", self.tiles.iter().copied())),
            self.transposed.then(|| Attribute::numbers("transposed", [])),
            self.row_bytes.map(|bytes| Attribute::numbers("row_bytes", [bytes])),
            self.word_bits.map(|bits| Attribute::numbers("word_bits", [bits as usize])),
        ];
        Attribute::List(banks.chain(others.into_iter().flatten()).collect())
    }

    pub fn from_attribute(attribute: &Attribute) -> Option<Self> {
        let Attribute::List(steps) = attribute else { return None };
        let mut layout = Self::default();
        for step in steps {
            let (name, numbers) = step.as_numbers()?;
            match (name, &numbers[..]) {
                ("cyclic" | "block", &[axis, count]) => {
                    layout.banks.push((axis, count, name == "cyclic").into())
                }
                ("tiles", _) => layout.tiles = numbers,
                ("transposed", []) => layout.transposed = true,
                ("row_bytes", &[bytes]) => layout.row_bytes = Some(bytes),
                ("word_bits", &[bits]) if bits <= MAX_WIDTH as usize => layout.word_bits = Some(bits as u32),
                _ => return None,
            }
        }
        Some(layout)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let banks = self.banks.iter().map(|partition| {
            format!("{} {} banks on axis {}", partition.factor, partition.kind.name(), partition.axis())
        });
        let tiles: Vec<_> = self.tiles.iter().map(usize::to_string).collect();
        let others = [
            (!tiles.is_empty()).then(|| format!("tiles of {}", tiles.join("x"))),
            self.transposed.then(|| "transposed".to_owned()),
            self.row_bytes.map(|bytes| format!("rows padded to {bytes} bytes")),
            self.word_bits.map(|bits| format!("{bits}-bit words")),
        ];
        let steps: Vec<_> = banks.chain(others.into_iter().flatten()).collect();
        if steps.is_empty() {
            formatter.write_str("row-major")
        } else {
            formatter.write_str(&steps.join(", "))
        }
    }
}
