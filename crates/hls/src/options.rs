//! What the user asks of a build.

use alluvion_ir::{Diagnostic, Span};

use crate::amd_parts::PARTS;
use crate::dialect::{self, Dialect};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Target {
    #[default]
    #[strum(serialize = "vhls", serialize = "vivado_hls")]
    Vivado,
    #[strum(serialize = "vitis_hls")]
    Vitis,
    Pynq,
    Tapa,
    Catapult,
    #[strum(serialize = "ihls")]
    Intel,
    #[strum(serialize = "xls", serialize = "xlscc")]
    Xls,
}

impl Target {
    pub fn dialect(self) -> &'static Dialect {
        match self {
            Self::Vivado | Self::Vitis | Self::Pynq => &dialect::AMD,
            Self::Tapa => &dialect::TAPA,
            Self::Catapult => &dialect::CATAPULT,
            Self::Intel => &dialect::INTEL,
            Self::Xls => &dialect::XLS,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub target: Target,
    /// Whether to write a whole project, and not only the kernel and its test bench.
    pub project: bool,
    /// Whether only the kernel is wanted, as text that nothing will run.
    pub text_only: bool,
    /// The mode, such as `hw`, or the steps of the vendor's script: `csim`, `csyn`, `cosim`, `impl`.
    pub steps: Vec<String>,
    /// Whether arrays behind AXI ports are copied on chip in bursts, as far as they fit.
    pub wrap_io: bool,
    /// A board's name, or a part number.
    pub device: Option<String>,
    pub megahertz: Option<f64>,
    /// An argument's name and its memory, such as `HBM[3]`.
    pub memories: Vec<(String, String)>,
    /// Where C simulation finds the open headers.
    pub simulation_includes: Vec<String>,
    /// For XLS: whether arrays are memories, and not sent through channels.
    pub use_memory: bool,
}

pub fn bad_option(problem: String) -> Diagnostic {
    Diagnostic::new("option", problem, &Span::default())
}

impl Options {
    pub fn asks(&self, step: &str) -> bool {
        self.steps.iter().any(|asked| asked == step)
    }

    /// Whether the system's compiler is all that will see the C++, so that no vendor's limit applies.
    fn is_only_simulated(&self) -> bool {
        self.steps == ["csim"]
    }

    /// Whether the C++ must suit Vitis HLS.
    pub fn needs_vitis(&self) -> bool {
        matches!(self.target, Target::Vitis | Target::Pynq | Target::Tapa) && !self.is_only_simulated()
    }

    /// Whether the C++ goes to Vivado HLS itself, which lacks some of what Vitis HLS added.
    pub fn runs_vivado_hls(&self) -> bool {
        self.target == Target::Vivado && !self.steps.is_empty() && !self.is_only_simulated()
    }

    /// Whether the design's AXI masters will be connected to a board's memory.
    pub fn connects_to_memory(&self) -> bool {
        self.asks("hw") || self.asks("hw_emu") || self.target == Target::Pynq && self.asks("impl")
    }

    /// Whether each array of the top function is behind an AXI master.
    pub fn has_masters(&self) -> bool {
        self.has_axi() || self.project && self.target == Target::Tapa
    }

    /// Whether the top function gets AXI ports.
    pub fn has_axi(&self) -> bool {
        self.project && self.has_off_chip_arrays()
    }

    /// Whether the top function's arrays are in the board's memory.
    pub fn has_off_chip_arrays(&self) -> bool {
        matches!(self.target, Target::Vitis | Target::Pynq)
    }

    pub fn has_memories(&self) -> bool {
        self.use_memory && self.target == Target::Xls
    }

    /// The device, as a word that is safe in any script.
    pub fn device_or<'text>(&'text self, default: &'text str) -> Result<&'text str, Diagnostic> {
        let device = self.device.as_deref().unwrap_or(default);
        let is_plain = device.starts_with(|first: char| first.is_ascii_alphanumeric())
            && device
                .chars()
                .all(|character| character.is_ascii_alphanumeric() || "-_.:".contains(character));
        is_plain
            .then_some(device)
            .ok_or_else(|| bad_option(format!("{device:?} is not the name of a device")))
    }

    /// AMD's part number.
    pub fn part(&self) -> Result<&str, Diagnostic> {
        let device = self.device_or(if self.target == Target::Pynq { "ultra96v2" } else { "u280" })?;
        let known = PARTS.iter().find(|part| part.board == device).map(|part| part.number);
        known.or(device.starts_with("xc").then_some(device)).ok_or_else(|| {
            let boards = PARTS.map(|part| part.board).join(", ");
            bad_option(format!("unknown device `{device}`"))
                .help(format!("give a part number, or one of {boards}"))
        })
    }

    pub fn frequency(&self) -> Result<f64, Diagnostic> {
        match self.megahertz.unwrap_or(if self.target == Target::Pynq { 100.0 } else { 300.0 }) {
            megahertz @ 1.0..=10_000.0 => Ok(megahertz),
            other => Err(bad_option(format!("the frequency is in MHz, from 1 to 10000, not {other}"))),
        }
    }

    /// In nanoseconds.
    pub fn period(&self) -> Result<String, Diagnostic> {
        Ok(format!("{:.3}", 1000.0 / self.frequency()?))
    }
}
