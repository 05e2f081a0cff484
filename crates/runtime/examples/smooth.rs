//! A Rust host for `examples/host_pipes/smooth.py`: `cargo run --example smooth smooth.alv`.

use alluvion_runtime::{Argument, Patience, Program, Result};

fn main() -> Result<()> {
    let program = Program::load(std::env::args().nth(1).unwrap_or("smooth.alv".into()))?;
    let (mut samples, mut results) = (program.pipe("samples")?, program.pipe("results")?);
    let run = program.launch(&mut [Argument::Value(&10i32.to_le_bytes())])?;

    let block: Vec<u8> = (1..=8).flat_map(i16::to_le_bytes).collect();
    samples.write(&block, &Patience::FOREVER)?;
    let mut sums = [[0; 4]; 8];
    results.read(sums.as_flattened_mut(), &Patience::FOREVER)?;
    println!("{}", sums.map(|sum| i32::from_le_bytes(sum).to_string()).join(" "));
    run.stop()
}
