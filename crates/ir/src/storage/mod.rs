//! Where an array lies in hardware: its banks, what they are made of, their ports and their latency.
//!
//! A user asks with a [`Partition`] and a [`Memory`], each in a directive. The C++ back end hands those on as
//! pragmas. The hardware compiler settles them into one [`Placement`] for each array. None of it changes a result.

mod banks;
mod memory;
mod partition;

use std::fmt;

use rustc_hash::FxHashMap;

pub use banks::{BankLayout, Split};
pub use memory::{BankPorts, Memory, PortKind, Resource};
pub use partition::{Partition, PartitionKind};

use crate::{DirectiveKind, Function, Key, Kind, Operation, Span, Value, walk};

const PLACEMENT: Key<Placement> = Key::internal("rtl.placement");

/// An array as one function sees it. A kernel may see only a window of its caller's banks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Placement {
    pub layout: BankLayout,
    pub memory: Memory,
    /// For each axis on which the window starts elsewhere for each caller, the position of the parameter that
    /// says where. Subscripts include it, so the IR still runs; hardware takes it for zero and is wired to those
    /// banks.
    pub origins: Vec<Option<usize>>,
    /// Whether another kernel may write a bank while this function reads it.
    pub is_contended: bool,
}

pub type Placements = FxHashMap<Value, Placement>;

impl Placement {
    /// The whole array, in memories of the compiler's choice.
    pub fn new(layout: BankLayout) -> Self {
        Self {
            origins: vec![None; layout.shape.len()],
            layout,
            memory: Memory::default(),
            is_contended: false,
        }
    }

    /// The directive that records it.
    pub fn directive(self, array: Value) -> Operation {
        let mut directive =
            Operation::new(Kind::Directive { kind: DirectiveKind::Banks, array }, &[], &Span::default());
        directive.attributes.set(PLACEMENT, self);
        directive
    }

    /// Reads such a directive.
    pub fn of(operation: &Operation) -> Option<(Value, Self)> {
        let Kind::Directive { array, .. } = operation.kind else { return None };
        Some((array, operation.attributes.get(PLACEMENT)?.clone()))
    }
}

/// Those of a function's arrays that are not simply one bank of the compiler's choice.
pub fn placements(function: &Function) -> Placements {
    let mut placements = Placements::default();
    walk(&function.body, &mut |operation| placements.extend(Placement::of(operation)));
    placements
}

/// The items that lie in their stream's memory, each with the parameter that stands for that memory. Their calls
/// are fences, and that parameter follows the stream's.
pub fn items_in_memory(function: &Function) -> Vec<(Value, Value)> {
    let mut items = Vec::new();
    walk(&function.body, &mut |operation| {
        if let Kind::Stream { stream, item, .. } = operation.kind
            && operation.attributes.has(Key::FENCE)
            && let Some(item) =
                item.or(operation.results.first().copied()).filter(|item| function.values.is_array(*item))
        {
            let pair = function.parameters.windows(2).find(|pair| pair[0] == stream);
            items.extend(pair.map(|pair| (item, pair[1])));
        }
    });
    items
}

/// Such as `8 in blocks of 4 from %arg1; 6 whole`.
impl fmt::Display for Placement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (axis, extent) in self.layout.shape.iter().enumerate() {
            write!(formatter, "{}{extent} ", if axis == 0 { "" } else { "; " })?;
            match self.layout.splits[axis] {
                Split::Whole => write!(formatter, "whole")?,
                Split::Block(size) => write!(formatter, "in blocks of {size}")?,
                Split::Cyclic(banks) => write!(formatter, "in {banks} cyclic banks")?,
            }
            if let Some(position) = self.origins[axis] {
                write!(formatter, " from %arg{position}")?;
            }
        }
        if self.is_contended {
            write!(formatter, "; contended")?;
        }
        if self.memory != Memory::default() {
            write!(formatter, "; {:?}", self.memory)?;
        }
        Ok(())
    }
}
