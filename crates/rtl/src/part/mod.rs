//! What the compiler knows about an FPGA. Every figure comes from a file in `parts`.
//!
//! A *part* is the chip that the hardware is built for. A *device* is something else: the target of a data
//! layout, in the crate `device`.

mod catalogue;
mod delays;
mod memory;

use alluvion_ir::storage::BankPorts;
pub use catalogue::FAMILIES;
pub use delays::{Amounts, Delay, Delays, Element, doublings};
use enum_map::{Enum, EnumMap};
pub use memory::{BlockRam, DistributedRam, MemoryForm, MemoryStyle, MemoryUse};
use serde::Deserialize;
use strum::IntoStaticStr;

#[derive(Clone, Debug, Deserialize)]
pub struct Part {
    /// As the user wrote it.
    #[serde(skip)]
    pub name: String,
    /// `None` if only a family was named. Then nothing is promised about size or clock.
    #[serde(skip)]
    pub chip: Option<Chip>,
    pub family: String,
    /// The inputs of one lookup table.
    pub table_inputs: u32,
    pub delays: Delays,
    pub logic: Logic,
    pub multiplier: Multiplier,
    #[serde(default)]
    pub multiplier_text: MultiplierText,
    pub sums: Sums,
    pub constant_tables: ConstantTables,
    pub bank_ports: BankPorts,
    pub arrays: Arrays,
    pub math_tables: MathTables,
    pub block_ram: BlockRam,
    pub distributed_ram: Option<DistributedRam>,
    pub queue: QueueCost,
    pub axi: AxiCost,
}

#[derive(Clone, Debug)]
pub struct Chip {
    pub name: String,
    pub grade: String,
    pub capacity: Capacity,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Capacity {
    pub lookup_tables: u64,
    pub flip_flops: u64,
    pub multipliers: u64,
    pub block_rams: u64,
}

impl Capacity {
    /// Each amount, with the name of its field.
    pub fn named(&self) -> [(&'static str, u64); 4] {
        [
            ("lookup_tables", self.lookup_tables),
            ("flip_flops", self.flip_flops),
            ("multipliers", self.multipliers),
            ("block_rams", self.block_rams),
        ]
    }
}

/// How synthesis makes lookup tables of logic.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Logic {
    /// A narrower sum has no carry chain.
    pub min_carry_bits: u32,
    /// Whether `<` is written as the sign of a difference, because Yosys makes two carry chains of a signed one.
    #[serde(default)]
    pub compares_by_subtracting: bool,
    /// Whether a carry chain has no tables of its own, and takes the exclusive or of its terms from ordinary logic.
    #[serde(default)]
    pub has_bare_carry_chains: bool,
    /// Whether the only way into a flip-flop is through the lookup table beside it.
    #[serde(default)]
    pub flip_flop_takes_table: bool,
    /// The least number of flip-flops in a row that become one lookup table, if any do.
    pub min_shift_register: Option<u32>,
    /// The lookup tables that synthesis gives for each piece.
    pub tables: Pieces,
}

/// The kinds of logic that the area estimate counts.
#[derive(Clone, Copy, Debug, Enum, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Piece {
    /// A lookup table of our own mapping.
    Table,
    /// The same, where it holds part of a table of constants.
    ConstantTable,
    /// The same, where it could share the table that makes a bit of a sum.
    TableAfterSum,
    /// The start of a carry chain.
    CarryChain,
    /// One place of a chain: with two terms, with one, and with no sum at all.
    SumBit,
    IncrementBit,
    ComparisonBit,
    /// A term of a chain that has to be inverted.
    NegatedBit,
    /// One bit of a two-way choice among the rows of a memory.
    Choice,
}

pub type Pieces = EnumMap<Piece, f64>;

impl Part {
    /// The levels of lookup tables that choose among some inputs.
    pub fn multiplexer_levels(&self, inputs: usize) -> u32 {
        tree_depth(inputs as u32, self.table_inputs / 2)
    }
}

pub fn tree_depth(leaves: u32, fan_in: u32) -> u32 {
    leaves.saturating_sub(1).checked_ilog(fan_in).map_or(0, |below| below + 1)
}

/// How a multiplier with registers is written, so that Yosys puts those inside the block.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct MultiplierText {
    pub attributes: String,
    /// The body of `multiplier.sv` as the family's primitive, where Yosys cannot infer that.
    pub primitive: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Multiplier {
    /// The bits of the two signed factors that one block takes, the wider first.
    pub factor_bits: [u32; 2],
    /// 2 for a register on each side, or 3 if there can be one in the middle too.
    pub most_registers: usize,
    /// Whether those are inside the block, and take no flip-flops.
    pub holds_registers: bool,
    /// Whether it gets them at any clock, because nextpnr does not time a path through it.
    pub needs_registers: bool,
    /// Whether a block can count on only one enable. If each register needs its own, the first lies outside.
    #[serde(default)]
    pub has_one_enable: bool,
    /// Whether their enables reach them through an inverter.
    #[serde(default)]
    pub inverts_enables: bool,
    /// Whether Yosys moves an addition after a product into the block. It only counts for the area.
    #[serde(default)]
    pub has_adder: bool,
    /// A constant factor with at most this many signed digits is cheaper as shifts and additions.
    pub max_shifted_terms: usize,
    /// Whether a block takes two unsigned factors of its full widths too.
    pub has_unsigned_mode: bool,
    /// A product of at most this many pairs of bits is logic.
    pub max_logic_bits: u32,
    /// So is one with a narrower factor than this, however long the other is.
    pub min_factor_bits: u32,
    /// Yosys gives no block to a product with a narrower result.
    pub min_product_bits: u32,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Sums {
    /// The single bits of a sum are counted in groups of this many, in lookup tables. With 1, carry chains do it all.
    pub counter_inputs: usize,
    /// Whether the counts' bits are counted again, until one carry chain is left to add them: a compressor tree.
    pub recounts: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct ConstantTables {
    /// A table whose banks have at most this many entries is logic.
    pub max_logic_words: usize,
    /// A longer one is copied for a loop that needs more reads, until its copies hold this many bits.
    pub max_copied_bits: usize,
}

/// When a local array is divided without being asked to.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Arrays {
    /// An array of at most this many elements is registers, however it is used.
    pub max_register_elements: usize,
    pub max_unasked_banks: usize,
}

/// When a math function becomes a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct MathTables {
    pub max_argument_bits: u32,
    /// A costly function of up to this many bits is one table.
    pub max_direct_bits: u32,
    pub max_bits: usize,
}

/// The lookup tables of a queue's control: at depth 1, at depth 2, and by the bits of a ring's pointer.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct QueueCost {
    pub single_tables: u64,
    pub double_tables: u64,
    pub ring_tables: LinearCost,
}

/// The control block's cost follows the bits of its registers, and the mover's those of the bus.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct AxiCost {
    pub control_tables: LinearCost,
    pub control_flip_flops: LinearCost,
    /// By the bits that number a word, apart from the choice of a client and an array.
    pub request_tables: LinearCost,
    /// Beside those of its lanes.
    pub aligner_tables: u64,
    /// The lookup tables on their longest path, beside a carry chain.
    pub levels: u32,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct LinearCost {
    pub fixed: u64,
    pub per_bit: u64,
}

impl LinearCost {
    pub fn of(self, bits: u64) -> u64 {
        self.fixed + self.per_bit * bits
    }
}
