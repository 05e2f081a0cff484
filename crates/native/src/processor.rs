//! The instruction sets that code can be made for, and which of them this machine runs.

use std::str::FromStr;

/// This machine's own processor, or a level of the x86-64 psABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    Native,
    /// A position in `LEVELS`.
    Level(usize),
}

/// Each level's name in LLVM and GCC, and the features that it adds to the one before.
const LEVELS: &[(&str, &[&str])] = if cfg!(target_arch = "x86_64") {
    &[
        ("x86-64", &[]),
        ("x86-64-v2", &["sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"]),
        ("x86-64-v3", &["avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"]),
        ("x86-64-v4", &["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"]),
    ]
} else {
    &[]
};

impl Processor {
    /// What a saved program is made for unless its author chooses: x86-64-v2.
    pub const PORTABLE: Self = if LEVELS.is_empty() { Self::Native } else { Self::Level(1) };

    /// The levels from the lowest, and then this machine's own.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..LEVELS.len()).map(Self::Level).chain([Self::Native])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Level(level) => LEVELS[level].0,
        }
    }

    /// The features that a level requires. Those of this machine's own processor are LLVM's to list.
    pub fn level_features(self) -> impl Iterator<Item = &'static str> {
        let levels = match self {
            Self::Native => &[],
            Self::Level(level) => &LEVELS[..=level],
        };
        levels.iter().flat_map(|(_, features)| features.iter().copied())
    }

    /// The features that this machine would need to run the code.
    pub fn missing_features(self) -> Vec<&'static str> {
        self.level_features().filter(|feature| lacks(feature)).collect()
    }

    /// The highest level that this machine runs.
    pub fn best_level() -> Self {
        let levels = Self::all().filter(|processor| *processor != Self::Native);
        levels.filter(|level| level.missing_features().is_empty()).last().unwrap_or(Self::Native)
    }

    /// The size of a vector register in bytes, and how many there are.
    pub fn vector_unit(self) -> (usize, usize) {
        let has = |feature| match self {
            Self::Native => !lacks(feature),
            Self::Level(_) => self.level_features().any(|own| own == feature),
        };
        if !cfg!(target_arch = "x86_64") {
            (16, 32)
        } else if has("avx512bw") {
            (64, 32)
        } else if has("avx2") {
            (32, 16)
        } else {
            (16, 16)
        }
    }
}

impl FromStr for Processor {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::all().find(|processor| processor.name() == name).ok_or_else(|| {
            let known: Vec<_> = Self::all().map(Self::name).collect();
            format!("unknown processor '{name}'; choose from {}", known.join(", "))
        })
    }
}

/// Whether this processor is without a feature, by LLVM's name for it. Only the extensions that LLVM
/// uses for ordinary arithmetic matter.
#[cfg(target_arch = "x86_64")]
pub fn lacks(feature: &str) -> bool {
    macro_rules! detect {
        ([$($same:tt)*] $($llvm:tt => $rust:tt)*) => {
            match feature {
                $($same => !is_x86_feature_detected!($same),)*
                $($llvm => !is_x86_feature_detected!($rust),)*
                _ => false,
            }
        };
    }
    detect!(
        ["sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "lzcnt" "bmi2" "tbm" "movbe" "adx" "f16c" "fma" "gfni"
        "avx" "avx2" "avxvnni" "avxifma" "avxneconvert" "avxvnniint8" "avxvnniint16" "avx512f" "avx512bw" "avx512cd"
        "avx512dq" "avx512vl" "avx512ifma" "avx512vbmi" "avx512vbmi2" "avx512vnni" "avx512bitalg"
        "avx512vpopcntdq" "avx512bf16" "avx512fp16"]
        "bmi" => "bmi1" "pclmul" => "pclmulqdq"
    )
}

#[cfg(target_arch = "aarch64")]
pub fn lacks(feature: &str) -> bool {
    use std::arch::is_aarch64_feature_detected as has;
    match feature {
        "sve" => !has!("sve"),
        "sve2" => !has!("sve2"),
        "fullfp16" => !has!("fp16"),
        "bf16" => !has!("bf16"),
        "dotprod" => !has!("dotprod"),
        "i8mm" => !has!("i8mm"),
        _ => false,
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub fn lacks(_: &str) -> bool {
    false
}
