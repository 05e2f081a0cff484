//! Whether this processor can run code that LLVM made for another.

use std::env::consts::{ARCH, OS};

/// `features` is LLVM's list, such as `+avx2,-avx512f`.
pub fn describe(features: &str) -> String {
    let used: Vec<_> = features.split(',').filter_map(|feature| feature.strip_prefix('+')).collect();
    format!("{ARCH}-{OS} {}", used.join(" "))
}

pub fn check(description: &str) -> Result<(), String> {
    let mut words = description.split(' ');
    let system = words.next().unwrap_or_default();
    if system != format!("{ARCH}-{OS}") {
        return Err(format!(
            "the program was saved for {system}, and this is {ARCH}-{OS}; save it again here"
        ));
    }
    match words.filter(|feature| lacks(feature)).collect::<Vec<_>>().join(", ") {
        missing if missing.is_empty() => Ok(()),
        missing => {
            Err(format!("the program needs a processor with {missing}; save it again on this machine"))
        }
    }
}

/// Only the extensions that LLVM uses for ordinary arithmetic matter.
#[cfg(target_arch = "x86_64")]
fn lacks(feature: &str) -> bool {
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
fn lacks(feature: &str) -> bool {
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
fn lacks(_: &str) -> bool {
    false
}
