//! `features PROGRAM JOB SIZE`: the jobs of `benchmarks/features/hosts.py`, from Rust.

use alluvion_runtime::{Argument, Direction, Patience, Pipe, Program, Result};

const WINDOW: u32 = 1024;

fn increment(program: &Program, launches: usize) -> Result<()> {
    let (input, output) = (program.buffer_for("A")?, program.buffer_for("B")?);
    let mut values = vec![0; input.bytes()];
    for _ in 0..launches {
        input.write(0, &values)?;
        program
            .launch(&mut [Argument::Buffer(&input), Argument::Buffer(&output)])?
            .wait(&Patience::FOREVER)?;
        output.read(0, &mut values)?;
    }
    assert_eq!(values.last_chunk(), Some(&(launches as u32).to_le_bytes()));
    Ok(())
}

fn singly(program: &Program, windows: usize) -> Result<()> {
    let (mut source, mut sink) = (program.pipe("source")?, program.pipe("sink")?);
    let run = program.launch(&mut [])?;
    for _ in 0..windows {
        for item in 0..WINDOW {
            source.write(&item.to_le_bytes(), &Patience::FOREVER)?;
        }
        for item in 0..WINDOW {
            let mut echoed = [0; 4];
            sink.read(&mut echoed, &Patience::FOREVER)?;
            assert_eq!(echoed, item.to_le_bytes());
        }
    }
    run.stop()
}

fn batches(program: &Program, windows: usize) -> Result<()> {
    let mut source = Pipe::new(Direction::ToDevice, 4, WINDOW as usize)?;
    let mut sink = Pipe::new(Direction::ToHost, 4, WINDOW as usize)?;
    let run = program.launch(&mut [Argument::Pipe(&mut source), Argument::Pipe(&mut sink)])?;
    let sent: Vec<u8> = (0..WINDOW).flat_map(u32::to_le_bytes).collect();
    let mut received = vec![0; sent.len()];
    for _ in 0..windows {
        source.write(&sent, &Patience::FOREVER)?;
        sink.read(&mut received, &Patience::FOREVER)?;
    }
    assert_eq!(received, sent);
    run.stop()
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, path, job, size] = &arguments[..] else { panic!("usage: features PROGRAM JOB SIZE") };
    let (program, size) = (Program::load(path)?, size.parse().expect("a size"));
    match job.as_str() {
        "load" => Ok(()),
        "launches" => increment(&program, size),
        "buffers" => increment(&program, 1),
        "singly" => singly(&program, size),
        "batches" => batches(&program, size),
        _ => panic!("there is no job `{job}`"),
    }
}
