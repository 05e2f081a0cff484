//! The `processor` section of a saved program: whether this machine can run its code.

use std::env::consts::{ARCH, OS};

use alluvion_native::{Processor, lacks};

/// `host_features` is LLVM's list for this machine, such as `+avx2,-avx512f`.
pub fn describe(processor: Processor, host_features: &str) -> String {
    let used: Vec<_> = match processor {
        Processor::Native => {
            host_features.split(',').filter_map(|feature| feature.strip_prefix('+')).collect()
        }
        level => level.level_features().collect(),
    };
    format!("{ARCH}-{OS} {}", used.join(" "))
}

pub fn check(description: &str) -> Result<(), String> {
    let mut words = description.split(' ');
    let system = words.next().unwrap_or_default();
    if system != format!("{ARCH}-{OS}") {
        return Err(format!(
            "the program was saved for {system}, and this is {ARCH}-{OS}; renew it in Python on this \
             machine with `alluvion.runtime.load(path).save(path)`"
        ));
    }
    let missing: Vec<_> = words.filter(|feature| lacks(feature)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(format!(
        "the program needs a processor with {}; renew it in Python with \
         `alluvion.runtime.load(path).save(path, processor=\"{}\")`",
        missing.join(", "),
        Processor::best_level().name()
    ))
}
