//! Whether a memory becomes block RAM, lookup tables or flip-flops, and how much of them.
//!
//! Yosys prices each way of building it and takes the cheapest. These are its prices for an ECP5, doubled.

use super::Resources;

const BLOCK_PRICE: u64 = 256;
const SMALL_PRICE: u64 = 8;
/// The width of a block's word, and how many words it then has. The widest leaves it only one read port.
const BLOCK_SHAPES: [(u64, u64); 6] = [(1, 16384), (2, 8192), (4, 4096), (9, 2048), (18, 1024), (36, 512)];
/// The bits of a block that one write enable covers.
const BYTE: u64 = 9;
/// Sixteen words of four bits take this many lookup tables.
const SMALL_TABLES: u64 = 6;

#[derive(Clone, Copy)]
pub struct Memory {
    pub width: u64,
    pub size: u64,
    pub reads: u64,
    pub writes: u64,
    /// Whether a read follows its address register, as a queue's does, and has no register of its own.
    pub shows_writes: bool,
    /// Whether the write has a read's address, so that the two take one port.
    pub shares_port: bool,
}

impl Memory {
    pub fn resources(self) -> Resources {
        if self.width == 0 || self.reads == 0 {
            return Resources::default();
        }
        // No RAM has a port to spare for reads once two are taken by writes.
        let blocks = BLOCK_SHAPES.into_iter().filter(|_| self.writes <= 1).map(|shape| self.in_blocks(shape));
        let small = (self.writes == 1).then(|| self.in_small_rams());
        let ways = [self.in_logic()].into_iter().chain(small).chain(blocks);
        let (_, cheapest) = ways.min_by_key(|(price, _)| *price).expect("logic always serves");
        Resources { memory_bits: self.width * self.size, ..cheapest }
    }

    fn output_registers(self) -> u64 {
        if self.shows_writes { 0 } else { self.reads * self.width }
    }

    /// For choosing among `rows` parts, each of which has some of the addresses: the price, and the tables.
    fn choosing(self, rows: u64) -> (u64, u64) {
        let (choices, enables) =
            ((rows - 1) * self.width * self.reads, u64::from(rows > 1) * rows * self.writes);
        (choices + enables, choices + enables)
    }

    fn port_price(self) -> u64 {
        4 * self.reads * if self.shows_writes { 4 } else { 1 }
    }

    fn in_logic(self) -> (u64, Resources) {
        let bits = self.width * self.size;
        if self.writes == 0 {
            let tables = self.reads * self.width * (self.size * 3 / 32).max(1);
            return (bits / 8, Resources::logic(tables, self.output_registers()));
        }
        let tables = self.choosing(self.size).1 + bits * (self.writes - 1);
        (2 * bits, Resources::logic(tables, bits + self.output_registers()))
    }

    fn in_small_rams(self) -> (u64, Resources) {
        let rows = self.size.div_ceil(16);
        let (rams, (price, tables)) = (rows * self.width.div_ceil(4) * self.reads, self.choosing(rows));
        let resources = Resources::logic(rams * SMALL_TABLES + tables, self.output_registers());
        (rams * SMALL_PRICE + price + self.port_price(), resources)
    }

    fn in_blocks(self, (word, words): (u64, u64)) -> (u64, Resources) {
        let rows = self.size.div_ceil(words);
        // Rows lie side by side in a block's word, as far as write enables can tell them apart.
        let row_bits = self.width.next_multiple_of(if self.writes == 0 { 1 } else { word.min(BYTE) });
        let copies = match word {
            ..36 if self.writes == 0 => self.reads.div_ceil(2),
            ..36 if self.shares_port => (self.reads - 1).max(1),
            _ => self.reads,
        };
        let (block_rams, (price, tables)) = ((rows * row_bits).div_ceil(word) * copies, self.choosing(rows));
        let bypass = if self.shows_writes { self.width + 1 } else { 0 };
        let selectors = self.reads * u64::from(rows.next_power_of_two().ilog2());
        let resources = Resources { block_rams, ..Resources::logic(tables + bypass, selectors + bypass) };
        (block_rams * BLOCK_PRICE + price + self.port_price(), resources)
    }
}
