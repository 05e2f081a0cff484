//! What a user may choose about `interface="axi"`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

const BUS_WIDTHS: RangeInclusive<u32> = 32..=1024;
const MAX_CYCLES: usize = 4096;
/// The share of cycles with data is rounded to a fraction with no larger denominator.
const MAX_PERIOD: u32 = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AxiOptions {
    pub bus_width: Option<u32>,
    /// By the array's name.
    pub ports: BTreeMap<String, String>,
    pub arrays: BTreeMap<String, Wish>,
    pub memory: MemoryModel,
    /// Promises that each array starts on a multiple of the bus's bytes.
    #[serde(default)]
    pub aligned: bool,
}

/// Overrules the compiler's choice for an array.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Wish {
    Copy,
    /// Never a copy.
    Stream,
    Cache,
}

/// Memory as one port sees it. Its reads and its writes do not hold each other up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MemoryModel {
    /// From a read's address to its first beat.
    pub latency: usize,
    /// Of the cycles in which data can move.
    pub share: f64,
    /// The idle cycles after each write burst.
    pub write_burst: usize,
    /// From a write's last beat to its acknowledgement.
    pub write_latency: usize,
}

/// Fitted to published measurements of DDR4 on an Alveo U200, at 300 MHz.
impl Default for MemoryModel {
    fn default() -> Self {
        Self { latency: 76, share: 0.875, write_burst: 4, write_latency: 56 }
    }
}

impl MemoryModel {
    /// The share as `(beats, idle)`: so many beats come with so many idle cycles.
    pub fn rhythm(&self) -> (u32, u32) {
        let beats = |period: u32| (self.share * f64::from(period)).round().max(1.0);
        let error = |period: &u32| (beats(*period) / f64::from(*period) - self.share).abs();
        let period =
            (1..=MAX_PERIOD).min_by(|x, y| error(x).total_cmp(&error(y))).expect("there are periods");
        (beats(period) as u32, period - beats(period) as u32)
    }
}

impl AxiOptions {
    pub const DEFAULT_PORT: &str = "gmem";

    pub(crate) fn validate(&self) -> Result<(), String> {
        if let Some(width) =
            self.bus_width.filter(|width| !width.is_power_of_two() || !BUS_WIDTHS.contains(width))
        {
            let (least, most) = BUS_WIDTHS.into_inner();
            return Err(format!("an AXI bus has a power of two from {least} to {most} bits, not {width}"));
        }
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if let Some(name) = self.ports.values().find(|name| name.len() > 32 || !name.split('_').all(is_word))
        {
            return Err(format!(
                "a port's name has up to 32 ASCII letters and digits, with single underscores between them, not {name:?}"
            ));
        }
        let MemoryModel { latency, share, write_burst, write_latency } = self.memory;
        for (name, cycles, least) in
            [("latency", latency, 1), ("write_burst", write_burst, 0), ("write_latency", write_latency, 1)]
        {
            if !(least..=MAX_CYCLES).contains(&cycles) {
                return Err(format!(
                    "the memory's `{name}` must be from {least} to {MAX_CYCLES} cycles, not {cycles}"
                ));
            }
        }
        match (1.0 / f64::from(MAX_PERIOD)..=1.0).contains(&share) {
            true => Ok(()),
            false => Err(format!(
                "the memory's `share` must be from {} to 1, not {share}",
                1.0 / f64::from(MAX_PERIOD)
            )),
        }
    }
}
