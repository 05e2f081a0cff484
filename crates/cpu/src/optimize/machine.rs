//! What the optimiser knows about the processor.

use std::collections::HashMap;

use alluvion_ir::ArrayType;

const MAX_SHUFFLED_WORDS: usize = 64;

/// Answers that override the optimiser's heuristics, by the name of the decision. Each time that one comes
/// up it takes the next answer, going round. No answer can change a result.
pub type Tuning = HashMap<String, Vec<f64>>;

#[derive(Clone, Debug)]
pub struct Machine {
    pub vector_bytes: usize,
    pub vector_registers: usize,
    /// The data caches of one core.
    pub first_cache_bytes: usize,
    pub second_cache_bytes: usize,
    pub threads: usize,
}

impl Machine {
    /// The sizes of cache that are believed.
    pub const CACHE_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=1 << 30;

    /// A processor with the given vector registers and this machine's caches.
    pub fn new(vector_bytes: usize, vector_registers: usize, threads: usize) -> Self {
        Self {
            vector_bytes,
            vector_registers,
            first_cache_bytes: cache_bytes(0).unwrap_or(32 << 10),
            second_cache_bytes: cache_bytes(2).unwrap_or(512 << 10),
            threads,
        }
    }

    /// Whether lanes pick their elements of this array with shuffles of whole registers, not with a gather.
    pub fn shuffles(&self, array: &ArrayType) -> bool {
        let is_word = array.element.width() == 32;
        if self.vector_bytes < 32 || !is_word || array.is_dynamic() {
            return false;
        }
        array.count().is_power_of_two()
            && (self.vector_bytes / 4..=MAX_SHUFFLED_WORDS).contains(&array.count())
    }
}

/// Linux lists the first level's data cache as 0, and the second level as 2.
fn cache_bytes(index: usize) -> Option<usize> {
    let size =
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")).ok()?;
    Some(size.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10)
        .filter(|bytes| Machine::CACHE_BYTES.contains(bytes))
}
