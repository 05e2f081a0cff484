//! What the compiler knows about an FPGA. Every figure comes from a file in `parts`.
//!
//! A *part* is the chip that the hardware is built for. A *device* is something else: the target of a data
//! layout, in the crate `device`.

mod catalogue;

pub use catalogue::FAMILIES;
use serde::Deserialize;

/// In picoseconds.
pub type Delay = u32;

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
    pub multiplier: Multiplier,
    pub sums: Sums,
    pub constant_tables: ConstantTables,
    pub bank_ports: BankPorts,
    pub arrays: Arrays,
    pub math_tables: MathTables,
    pub block_ram: BlockRam,
    pub distributed_ram: Option<DistributedRam>,
    pub logic_memory: LogicMemory,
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

impl Delays {
    fn scale(&mut self, factor: f32) {
        let Self { lookup_table, register, carry_start, carry_bit, multiplier, memory_output } = self;
        for delay in [lookup_table, register, carry_start, carry_bit, multiplier, memory_output] {
            *delay = (*delay as f32 * factor) as Delay;
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Delays {
    /// One level of lookup tables.
    pub lookup_table: Delay,
    /// A flip-flop's clock-to-output and set-up times together.
    pub register: Delay,
    pub carry_start: Delay,
    pub carry_bit: Delay,
    pub multiplier: Delay,
    /// From the clock to a block RAM's output.
    pub memory_output: Delay,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Multiplier {
    /// The bits of the two signed factors that one block takes, the wider first.
    pub factor_bits: [u32; 2],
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
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct ConstantTables {
    /// A table whose banks have at most this many entries is logic.
    pub max_logic_words: usize,
    /// A longer one is copied for a loop that needs more reads, until its copies hold this many bits.
    pub max_copied_bits: usize,
}

/// What one bank of a memory takes in a cycle. It never takes two writes.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct BankPorts {
    pub reads: usize,
    /// In a step that also writes the bank.
    pub reads_beside_write: usize,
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
    /// Up to this width of argument, one look-up is small enough.
    pub max_direct_bits: u32,
    pub max_bits: usize,
}

#[derive(Clone, Debug, Deserialize)]
pub struct BlockRam {
    pub price: u64,
    /// A bank with fewer words is not expected to be block RAM.
    pub min_words: usize,
    /// The bits that one write enable covers.
    pub byte_bits: u64,
    pub shapes: Vec<BlockShape>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct BlockShape {
    pub width: u64,
    pub words: u64,
    /// Whether both ports can read. Otherwise one reads and the other writes.
    pub is_dual_port: bool,
}

/// One RAM that is made of lookup tables.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct DistributedRam {
    pub price: u64,
    pub width: u64,
    pub words: u64,
    pub lookup_tables: u64,
}

/// A memory of flip-flops, or a constant one of lookup tables.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct LogicMemory {
    pub price_per_bit: u64,
    pub constant_bits_per_price: u64,
    /// For each bit of an element.
    pub constant_tables_per_32_words: u64,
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
    pub mover_tables: LinearCost,
    pub mover_flip_flops: LinearCost,
    /// For each bit of the bus, at each level of the shifters that align it.
    pub tables_per_shifter_bit: u64,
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
