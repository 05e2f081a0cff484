//! Sums the source of all that runs a saved program. Any change there may change what compiled code
//! finds around it, or the bytes of its tables, so a file with another sum must be compiled again.

const CRATES: [&str; 7] = ["board", "child", "cosimulation", "dataflow", "ir", "native", "numeric"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut checksum = crc32fast::Hasher::new();
    for name in CRATES {
        println!("cargo::rerun-if-changed=../{name}/src");
        for path in glob::glob(&format!("../{name}/src/**/*.rs"))? {
            checksum.update(&std::fs::read(path?)?);
        }
    }
    println!("cargo::rustc-env=RUNTIME_CHECKSUM={:08x}", checksum.finalize());
    Ok(())
}
