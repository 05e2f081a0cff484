//! What AMD's parts hold, from the product tables.

/// A block RAM has 36 Kb, and an UltraRAM 288.
const BLOCK_RAM_BITS: u64 = 36 << 10;
const ULTRA_RAM_BITS: u64 = 288 << 10;

pub struct AmdPart {
    pub board: &'static str,
    pub number: &'static str,
    block_rams: u64,
    ultra_rams: u64,
    /// The AXI masters that the card's platform can join to its HBM. Zero if its memory is DDR.
    pub hbm_ports: usize,
}

const fn part(board: &'static str, number: &'static str, rams: [u64; 2], hbm_ports: usize) -> AmdPart {
    AmdPart { board, number, block_rams: rams[0], ultra_rams: rams[1], hbm_ports }
}

pub const PARTS: [AmdPart; 14] = [
    part("pynqz2", "xc7z020clg400-1", [140, 0], 0),
    part("zedboard", "xc7z020clg484-1", [140, 0], 0),
    part("ultra96v2", "xczu3eg-sbva484-1-i", [216, 0], 0),
    part("zcu102", "xczu9eg-ffvb1156-2-e", [912, 0], 0),
    part("zcu104", "xczu7ev-ffvc1156-2-e", [312, 96], 0),
    part("zcu106", "xczu7ev-ffvc1156-2-e", [312, 96], 0),
    part("zcu111", "xczu28dr-ffvg1517-2-e", [1080, 80], 0),
    part("vck190", "xcvc1902-vsva2197-2MP-e-S", [967, 463], 0),
    part("vhk158", "xcvh1582-vsva3697-2MP-e-S-es1", [2541, 1301], 0),
    part("u50", "xcu50-fsvh2104-2-e", [1344, 640], 30),
    part("u55c", "xcu55c-fsvh2892-2L-e", [2016, 960], 32),
    part("u200", "xcu200-fsgd2104-2-e", [2160, 960], 0),
    part("u250", "xcu250-figd2104-2L-e", [2688, 1280], 0),
    part("u280", "xcu280-fsvh2892-2L-e", [2016, 960], 32),
];

impl AmdPart {
    /// The listed part that has the same chip, whatever its speed grade.
    pub fn find(number: &str) -> Option<&'static Self> {
        PARTS.iter().find(|part| part.number.split('-').next() == number.split('-').next())
    }

    /// All its block RAM and UltraRAM.
    pub fn memory_bits(&self) -> u64 {
        self.block_rams * BLOCK_RAM_BITS + self.ultra_rams * ULTRA_RAM_BITS
    }
}

/// A part that is not listed is taken for a small one of its class.
pub fn block_ram_bits(number: &str) -> u64 {
    let is_large = number.starts_with("xcu") || number.starts_with("xcv");
    let guess = if is_large { 720 } else { 140 };
    AmdPart::find(number).map_or(guess, |part| part.block_rams) * BLOCK_RAM_BITS
}
