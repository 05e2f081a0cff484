//! What a path from one register to the next is made of, and how long each piece takes.

use enum_map::{Enum, EnumMap};
use serde::Deserialize;
use strum::IntoStaticStr;

/// In picoseconds.
pub type Delay = u32;

/// Each includes its share of typical routing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enum, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Element {
    /// A path with no logic: clock to output, one net, and the set-up time. Every path has this once.
    Register,
    /// One level of lookup tables.
    LookupTable,
    /// For each doubling of a net's loads.
    FanOut,
    /// For each net, and each doubling of the design's size. Larger designs have longer wires.
    Spread,
    /// Into a carry chain, and out of it.
    CarryChain,
    CarryBit,
    /// Before a chain, for a term that is subtracted.
    Negation,
    /// What a flip-flop's enable or reset takes beyond its data input.
    Enable,
    /// Out of a kernel, into a queue or a memory that others share.
    Port,
    /// Through a multiplier block that has no registers.
    Multiplier,
    /// These are what a block takes beyond what a flip-flop would: to its first register, from its last, and
    /// between the two.
    MultiplierInput,
    MultiplierOutput,
    MultiplierInside,
    /// The same for a block RAM.
    MemoryInput,
    MemoryOutput,
}

/// How much of each element a path has.
pub type Amounts = EnumMap<Element, f32>;

#[derive(Clone, Debug, Deserialize)]
pub struct Delays {
    /// Placement is a lottery. Times this, the typical delays cover nine placements in ten and more. The
    /// scheduler goes by typical delays, and the check of its netlist adds the margin.
    pub margin: f32,
    typical: Amounts,
}

impl Delays {
    pub fn of(&self, element: Element) -> Delay {
        self.typical[element] as Delay
    }

    pub fn times(&self, element: Element, amount: f32) -> Delay {
        (self.typical[element] * amount) as Delay
    }

    pub fn fan_out(&self, loads: u32) -> Delay {
        self.times(Element::FanOut, doublings(loads))
    }

    pub(crate) fn scale(&mut self, factor: f32) {
        for delay in self.typical.values_mut() {
            *delay *= factor;
        }
    }
}

pub fn doublings(number: u32) -> f32 {
    (number.max(1) as f32).log2()
}
