//! Whether a memory becomes block RAM, lookup tables or flip-flops, and how much of them.
//!
//! Yosys prices each way of building it and takes the cheapest. The part has its prices.

use super::Resources;
use crate::part::{BlockRam, BlockShape, DistributedRam, LogicMemory, Part};

#[derive(Clone, Copy)]
pub struct MemoryUse {
    pub width: u64,
    pub size: u64,
    pub reads: u64,
    pub writes: u64,
    /// How many equal parts of an element can be written apart.
    pub fields: u64,
    /// Whether a read follows its address register, as a queue's does, and has no register of its own.
    pub shows_writes: bool,
    /// Whether the write has a read's address, so that the two take one port.
    pub shares_port: bool,
}

impl MemoryUse {
    pub fn resources(self, part: &Part) -> Resources {
        if self.width == 0 || self.reads == 0 {
            return Resources::default();
        }
        // No RAM has a port to spare for reads once two are taken by writes.
        let blocks = part
            .block_ram
            .shapes
            .iter()
            .filter(|_| self.writes <= 1)
            .map(|shape| self.in_blocks(&part.block_ram, *shape));
        let small =
            part.distributed_ram.filter(|_| self.writes == 1).map(|ram| self.in_distributed_rams(ram));
        let ways = [self.in_logic(part.logic_memory)].into_iter().chain(small).chain(blocks);
        let (_, cheapest) = ways.min_by_key(|(price, _)| *price).expect("logic always serves");
        Resources { memory_bits: self.width * self.size, ..cheapest }
    }

    fn field_bits(self) -> u64 {
        self.width.div_ceil(self.fields)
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

    /// Yosys adds a little for the logic that emulates each kind of read port, whatever the family.
    fn port_price(self) -> u64 {
        4 * self.reads * if self.shows_writes { 4 } else { 1 }
    }

    fn in_logic(self, costs: LogicMemory) -> (u64, Resources) {
        let bits = self.width * self.size;
        if self.writes == 0 {
            let tables =
                self.reads * self.width * (self.size * costs.constant_tables_per_32_words / 32).max(1);
            return (bits / costs.constant_bits_per_price, Resources::logic(tables, self.output_registers()));
        }
        let tables = self.choosing(self.size).1 + bits * (self.writes - 1);
        (costs.price_per_bit * bits, Resources::logic(tables, bits + self.output_registers()))
    }

    fn in_distributed_rams(self, ram: DistributedRam) -> (u64, Resources) {
        let rows = self.size.div_ceil(ram.words);
        let (rams, (price, tables)) =
            (rows * self.fields * self.field_bits().div_ceil(ram.width) * self.reads, self.choosing(rows));
        let resources = Resources::logic(rams * ram.lookup_tables + tables, self.output_registers());
        (rams * ram.price + price + self.port_price(), resources)
    }

    fn in_blocks(
        self,
        ram: &BlockRam,
        BlockShape { width: word, words, is_dual_port }: BlockShape,
    ) -> (u64, Resources) {
        let rows = self.size.div_ceil(words);
        // Rows lie side by side in a block's word, as far as write enables can tell them apart.
        let row_bits = self.fields
            * self.field_bits().next_multiple_of(if self.writes == 0 { 1 } else { word.min(ram.byte_bits) });
        let copies = if is_dual_port && self.writes == 0 {
            self.reads.div_ceil(2)
        } else if is_dual_port && self.shares_port {
            (self.reads - 1).max(1)
        } else {
            self.reads
        };
        let (block_rams, (price, tables)) = ((rows * row_bits).div_ceil(word) * copies, self.choosing(rows));
        let bypass = if self.shows_writes { self.width + 1 } else { 0 };
        let selectors = self.reads * u64::from(rows.next_power_of_two().ilog2());
        let resources = Resources { block_rams, ..Resources::logic(tables + bypass, selectors + bypass) };
        (block_rams * ram.price + price + self.port_price(), resources)
    }
}
