//! What a memory takes of a part, and what it adds to the paths through it.

use super::{Cost, Tally};
use crate::part::{Element, MemoryStyle, MemoryUse, Part, Piece};

/// `reached` is how many of the first addresses a read can have. Synthesis drops the rows beyond.
pub fn tally(usage: MemoryUse, reached: u64, part: &Part) -> Tally {
    let mut tally = Tally::default();
    let MemoryUse { width, size, reads, writes, .. } = usage;
    if width == 0 || reads == 0 {
        return tally;
    }
    let form = usage.form(part);
    let rows = reached.div_ceil(form.row_words).min(form.rows);
    let (choices, enables) = usage.steering(rows);
    (tally.pieces[Piece::Choice], tally.pieces[Piece::Table]) = (choices as f64, enables as f64);
    tally.rest.memory_bits = width * size;
    match form.style {
        MemoryStyle::Logic => {
            tally.pieces[Piece::Choice] += (width * rows * writes.saturating_sub(1)) as f64;
            (tally.rest.flip_flops, tally.lone_flip_flops) = (width * (rows + reads), width * rows);
        }
        MemoryStyle::Distributed => {
            (tally.rest.lookup_tables, tally.rest.flip_flops) = (form.size * rows / form.rows, width * reads)
        }
        MemoryStyle::Block => {
            tally.rest.flip_flops = reads * u64::from(rows.next_power_of_two().ilog2());
            tally.rest.block_rams = (form.size * rows).div_ceil(form.rows);
        }
    }
    tally
}

pub struct MemoryCosts {
    pub read: Cost,
    pub write: Cost,
    pub write_data: Cost,
    pub output: Cost,
}

pub fn costs(usage: MemoryUse, part: &Part) -> MemoryCosts {
    let form = usage.form(part);
    let (rows, decoding) = (part.multiplexer_levels(form.rows as usize), u32::from(form.rows > 1));
    let loads = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    if form.style == MemoryStyle::Block {
        let input = Cost { loads: loads(form.size), ..Cost::of(Element::MemoryInput) };
        let output = Cost { tables: rows, ..Cost::of(Element::MemoryOutput) };
        let write_data = Cost { loads: loads(form.rows), ..input };
        return MemoryCosts { read: input, write: Cost { tables: decoding, ..input }, write_data, output };
    }
    let (tables, cells) = match form.style {
        MemoryStyle::Logic => (rows, form.rows * usage.width / 2),
        _ => (1 + rows, form.rows * usage.width),
    };
    MemoryCosts {
        read: Cost { loads: loads(cells), ..Cost::tables(tables) },
        write: Cost { tables: decoding, loads: loads(cells / 4), ..Cost::of(Element::Enable) },
        write_data: Cost { loads: loads(form.rows), ..Cost::default() },
        output: Cost::default(),
    }
}
