//! Whether a memory becomes block RAM, distributed RAM or logic.
//!
//! Yosys prices each way of building it and takes the cheapest. The part has its prices.

use serde::Deserialize;

use super::Part;

#[derive(Clone, Debug, Deserialize)]
pub struct BlockRam {
    /// A bank with fewer words is not expected to be block RAM.
    pub min_words: usize,
    /// The bits that one write enable covers.
    byte_bits: u64,
    shapes: Vec<Shape>,
}

impl Part {
    /// What all the chip's block RAMs hold, if it names a chip.
    pub fn block_ram_bytes(&self) -> Option<usize> {
        let bits = self.block_ram.shapes.iter().map(|shape| shape.width * shape.words / shape.size).min()?;
        Some((self.chip.as_ref()?.capacity.block_rams * bits / 8) as usize)
    }
}

/// RAMs that are made of lookup tables.
#[derive(Clone, Debug, Deserialize)]
pub struct DistributedRam {
    shapes: Vec<Shape>,
}

/// One RAM, set up in one way.
#[derive(Clone, Copy, Debug, Deserialize)]
struct Shape {
    width: u64,
    words: u64,
    price: u64,
    /// How much of the part it takes, in blocks or in lookup tables.
    size: u64,
    /// Whether both ports can read. Otherwise one reads and the other writes.
    #[serde(default)]
    is_dual_port: bool,
}

/// Yosys's prices for a bit in a flip-flop, and the bits of a constant that cost 1. All prices are doubled, so
/// that they are whole numbers.
const PRICE_OF_A_FLIP_FLOP: u64 = 2;
const CONSTANT_BITS_PER_PRICE: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryStyle {
    /// Flip-flops, or lookup tables if it is constant.
    Logic,
    Distributed,
    Block,
}

#[derive(Clone, Copy)]
pub struct MemoryUse {
    pub width: u64,
    pub size: u64,
    pub reads: u64,
    pub writes: u64,
    /// How many equal parts of an element can be written apart.
    pub fields: u64,
    /// Whether the write has a read's address, so that the two take one port.
    pub shares_port: bool,
    /// The style that the text asks for, if any.
    pub style: Option<MemoryStyle>,
}

/// How a memory is built.
#[derive(Clone, Copy)]
pub struct MemoryForm {
    pub style: MemoryStyle,
    /// The parts that a read chooses among, each of which has some of the addresses.
    pub rows: u64,
    pub row_words: u64,
    /// The blocks or the lookup tables that the RAMs take.
    pub size: u64,
    price: u64,
}

impl Part {
    /// Of a memory that must be read without a clock.
    pub fn small_memory_style(&self) -> MemoryStyle {
        if self.distributed_ram.is_some() { MemoryStyle::Distributed } else { MemoryStyle::Logic }
    }
}

impl MemoryUse {
    /// With one port of each kind that it needs.
    pub fn plain(width: u32, size: usize, is_constant: bool) -> Self {
        let (width, size, writes) = (width.into(), size as u64, (!is_constant).into());
        Self { width, size, reads: 1, writes, fields: 1, shares_port: false, style: None }
    }

    pub fn form(self, part: &Part) -> MemoryForm {
        let mut forms = vec![self.in_logic()];
        if let Some(ram) = part.distributed_ram.as_ref().filter(|_| self.writes == 1) {
            forms.extend(ram.shapes.iter().map(|shape| self.in_distributed_rams(*shape)));
        }
        // No RAM has a port to spare for reads once two are taken by writes.
        if self.writes <= 1 {
            let ram = &part.block_ram;
            forms.extend(ram.shapes.iter().map(|shape| self.in_blocks(ram.byte_bits, *shape)));
        }
        let is_unwanted = |form: &MemoryForm| self.style.is_some_and(|style| style != form.style);
        forms.into_iter().min_by_key(|form| (is_unwanted(form), form.price)).expect("logic always serves")
    }

    /// The two-way choices among `rows` for all the reads, and the rows' write enables.
    pub fn steering(self, rows: u64) -> (u64, u64) {
        ((rows - 1) * self.width * self.reads, u64::from(rows > 1) * rows * self.writes)
    }

    /// Yosys adds a little for the logic that emulates each read port, whatever the family.
    fn price_beside_rams(self, rows: u64) -> u64 {
        let (choices, enables) = self.steering(rows);
        choices + enables + 4 * self.reads
    }

    fn field_bits(self) -> u64 {
        self.width.div_ceil(self.fields)
    }

    fn in_logic(self) -> MemoryForm {
        let bits = self.width * self.size;
        let price =
            if self.writes == 0 { bits / CONSTANT_BITS_PER_PRICE } else { bits * PRICE_OF_A_FLIP_FLOP };
        MemoryForm { style: MemoryStyle::Logic, rows: self.size, row_words: 1, size: 0, price }
    }

    fn in_distributed_rams(self, shape: Shape) -> MemoryForm {
        let rows = self.size.div_ceil(shape.words);
        let rams = rows * self.fields * self.field_bits().div_ceil(shape.width) * self.reads;
        let price = rams * shape.price + self.price_beside_rams(rows);
        MemoryForm {
            style: MemoryStyle::Distributed,
            rows,
            row_words: shape.words,
            size: rams * shape.size,
            price,
        }
    }

    fn in_blocks(self, byte_bits: u64, shape: Shape) -> MemoryForm {
        let rows = self.size.div_ceil(shape.words);
        // Rows lie side by side in a block's word, as far as write enables can tell them apart.
        let row_bits = self.fields
            * self.field_bits().next_multiple_of(if self.writes == 0 {
                1
            } else {
                shape.width.min(byte_bits)
            });
        let copies = if shape.is_dual_port && self.writes == 0 {
            self.reads.div_ceil(2)
        } else if shape.is_dual_port && self.shares_port {
            (self.reads - 1).max(1)
        } else {
            self.reads
        };
        let rams = (rows * row_bits).div_ceil(shape.width) * copies;
        let price = rams * shape.price + self.price_beside_rams(rows);
        MemoryForm { style: MemoryStyle::Block, rows, row_words: shape.words, size: rams * shape.size, price }
    }
}
