//! A device's answer to a request.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::LayoutMap;
use crate::limits::MAX_WIDTH;
use crate::{ArrayType, Attribute};

/// How one axis is spread over banks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Banking {
    pub axis: usize,
    pub count: usize,
    /// Neighbours go to different banks. Otherwise each bank has one block of them.
    pub cyclic: bool,
}

/// Steps from row-major order, which apply in the order of the fields. The default takes none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    pub banks: Vec<Banking>,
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
        self.banks.retain(|banking| banking.count.min(array.shape[banking.axis]) > 1);
        self.banks.sort_by_key(|banking| banking.axis);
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
        let banks = self.banks.iter().map(|banking| {
            Attribute::numbers(if banking.cyclic { "cyclic" } else { "block" }, [banking.axis, banking.count])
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
                    layout.banks.push(Banking { axis, count, cyclic: name == "cyclic" })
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
        let banks = self.banks.iter().map(|Banking { axis, count, cyclic }| {
            format!("{count} {} banks on axis {axis}", if *cyclic { "cyclic" } else { "block" })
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
