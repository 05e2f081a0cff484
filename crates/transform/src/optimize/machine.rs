//! What the optimiser knows about the processor.

#[derive(Clone, Debug)]
pub struct Machine {
    pub vector_bytes: usize,
    pub vector_registers: usize,
    /// The data caches of one core.
    pub first_cache_bytes: usize,
    pub second_cache_bytes: usize,
    pub threads: usize,
    /// For testing: a seed with which to choose among the legal forms of a nest, whatever they cost.
    pub stress: Option<u64>,
}

impl Machine {
    /// The sizes of cache that are believed.
    pub const CACHE_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=1 << 30;

    /// A processor with the given vector registers and this machine's caches.
    /// `ALLUVION_STRESS` gives the seed for testing.
    pub fn new(vector_bytes: usize, vector_registers: usize, threads: usize) -> Self {
        let stress = std::env::var("ALLUVION_STRESS").ok().and_then(|seed| seed.parse::<u64>().ok());
        Self {
            // Narrow vectors make several of them out of a test's short loops.
            vector_bytes: stress.map_or(vector_bytes, |seed| 16 << (seed % 3)),
            vector_registers,
            first_cache_bytes: cache_bytes(0).unwrap_or(32 << 10),
            second_cache_bytes: cache_bytes(2).unwrap_or(512 << 10),
            threads,
            stress,
        }
    }

    /// Arrays of this size or more are taken to come from main memory.
    pub fn distant_bytes(&self) -> usize {
        if self.stress.is_some() { 1 << 10 } else { 8 * self.second_cache_bytes }
    }
}

/// Linux lists the first level's data cache as 0, and the second level as 2.
fn cache_bytes(index: usize) -> Option<usize> {
    let size =
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")).ok()?;
    Some(size.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10)
        .filter(|bytes| Machine::CACHE_BYTES.contains(bytes))
}
