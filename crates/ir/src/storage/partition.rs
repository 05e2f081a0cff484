//! A request for banks, from a schedule or in an encoding.

use serde::{Deserialize, Serialize};

use super::Split;
use crate::{Attributes, DYNAMIC, DirectiveKind, Key, Kind, Operation, Span, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PartitionKind {
    /// A register for each position.
    Complete,
    /// Neighbouring positions share a bank.
    Block,
    /// Neighbouring positions go to different banks.
    Cyclic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "SavedPartition", into = "SavedPartition")]
pub struct Partition {
    pub kind: PartitionKind,
    /// Counted from 1. Zero stands for every dimension.
    pub dimension: i64,
    /// The number of banks. A complete partition has none.
    pub factor: i64,
}

impl PartitionKind {
    /// In the order of Allo's numbers for them.
    pub const ALL: [Self; 3] = [Self::Complete, Self::Block, Self::Cyclic];

    pub fn name(self) -> &'static str {
        ["complete", "block", "cyclic"][self as usize]
    }
}

impl Partition {
    /// Reads the attributes of an `allo.partition` directive.
    pub fn of(attributes: &Attributes) -> Option<Self> {
        let kind = PartitionKind::ALL
            .into_iter()
            .find(|kind| attributes.get(Key::PARTITION_KIND) == Some(kind.name()))?;
        Some(Self {
            kind,
            dimension: attributes.get(Key::PARTITION_DIMENSION)?,
            factor: attributes.get(Key::PARTITION_FACTOR).unwrap_or(0),
        })
    }

    pub fn covers(&self, axis: usize) -> bool {
        self.dimension == 0 || self.dimension == axis as i64 + 1
    }

    /// Of a partition of one dimension.
    pub fn axis(&self) -> usize {
        self.dimension.wrapping_sub(1) as usize
    }

    /// The same as block or cyclic partitions of one dimension each.
    pub fn by_axis(self, shape: &[usize]) -> impl Iterator<Item = Self> {
        (0..shape.len()).filter(move |axis| self.covers(*axis)).map(move |axis| {
            let banks = if self.kind == PartitionKind::Complete { shape[axis] } else { self.factor as usize };
            (axis, banks, self.kind != PartitionKind::Block).into()
        })
    }

    /// What it makes of an axis that it covers.
    pub fn split(&self, extent: usize) -> Split {
        let factor = (self.factor as usize).min(extent).max(1);
        match self.kind {
            PartitionKind::Cyclic if factor < extent => Split::Cyclic(factor),
            PartitionKind::Block => Split::Block(extent.div_ceil(factor)),
            _ => Split::Block(1),
        }
    }

    /// The statement that asks for it.
    pub fn directive(&self, array: Value, shape: &[usize], span: &Span) -> Operation {
        let directive = Operation::new(Kind::Directive { kind: DirectiveKind::Partition, array }, &[], span);
        Operation { attributes: self.attributes(shape), ..directive }
    }

    pub fn attributes(&self, shape: &[usize]) -> Attributes {
        let mut attributes = Attributes::default();
        attributes.set(Key::PARTITION_KIND, self.kind.name());
        attributes.set(Key::PARTITION_DIMENSION, self.dimension);
        if self.kind != PartitionKind::Complete {
            attributes.set(Key::PARTITION_FACTOR, self.factor);
        }
        if !shape.contains(&DYNAMIC) {
            attributes.set(Key::PARTITION_LAYOUT, self.layout(shape));
        }
        attributes
    }

    /// The map from a position to its bank and its address there, as MLIR writes it.
    fn layout(&self, shape: &[usize]) -> String {
        let names: Vec<_> = (0..shape.len()).map(|axis| format!("d{axis}")).collect();
        let place = |(axis, name): (usize, &String)| match self.split(shape[axis]) {
            _ if !self.covers(axis) => ("0".to_owned(), name.clone()),
            _ if self.kind == PartitionKind::Complete => (name.clone(), "0".to_owned()),
            Split::Block(size) if self.kind == PartitionKind::Block => {
                (format!("{name} floordiv {size}"), format!("{name} mod {size}"))
            }
            _ => (format!("{name} mod {}", self.factor), format!("{name} floordiv {}", self.factor)),
        };
        let (banks, addresses): (Vec<_>, Vec<_>) = names.iter().enumerate().map(place).unzip();
        format!("affine_map<({}) -> ({})>", names.join(", "), [banks, addresses].concat().join(", "))
    }
}

/// As an encoding holds it, in text and in saved programs: an axis, a number of banks, and whether they are cyclic.
type SavedPartition = (usize, usize, bool);

impl From<SavedPartition> for Partition {
    fn from((axis, banks, is_cyclic): SavedPartition) -> Self {
        let kind = if is_cyclic { PartitionKind::Cyclic } else { PartitionKind::Block };
        Self { kind, dimension: (axis as i64).wrapping_add(1), factor: banks as i64 }
    }
}

impl From<Partition> for SavedPartition {
    fn from(partition: Partition) -> Self {
        (partition.axis(), partition.factor as usize, partition.kind != PartitionKind::Block)
    }
}
