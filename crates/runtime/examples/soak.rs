//! `soak PROGRAM ITEMS`: counts through a design that echoes `source` to `sink`, from one thread to
//! another, with random batch sizes, ways of moving and stalls. Any item out of place ends it.

use std::thread;
use std::time::Duration;

use alluvion_runtime::{Direction, ErrorKind, Patience, Pipe, Program, Result};
use fastrand::Rng;

/// Moves some of `items` in one of four ways, and gives how many.
fn move_some(pipe: &mut Pipe, items: &mut [u8], random: &mut Rng) -> Result<usize> {
    let writes = pipe.direction() == Direction::ToDevice;
    match random.u8(..4) {
        0 if writes => pipe.try_write(items),
        0 => pipe.try_read(items),
        1 => {
            let window = pipe.map(items.len() / 4)?;
            let (start, bytes) = (window.as_ptr(), window.len());
            if writes {
                window.copy_from_slice(&items[..bytes])
            } else {
                items[..bytes].copy_from_slice(window)
            }
            let first = random.usize(..=bytes);
            [first, bytes - first]
                .into_iter()
                .filter(|part| *part > 0)
                .try_for_each(|part| pipe.unmap(start, part))?;
            Ok(bytes / 4)
        }
        way => {
            let patience = if way == 2 {
                Patience::FOREVER
            } else {
                Patience::timeout(Duration::from_micros(random.u64(..50)))
            };
            match if writes { pipe.write(items, &patience) } else { pipe.read(items, &patience) } {
                Err(error) if error.kind == ErrorKind::Timeout => Ok(error.moved),
                outcome => outcome.map(|()| items.len() / 4),
            }
        }
    }
}

fn serve(mut pipe: Pipe, total: usize, seed: u64) -> Result<()> {
    let (mut random, mut done, mut batch) = (Rng::with_seed(seed), 0, Vec::new());
    while done < total {
        let largest = 1 << random.u32(..pipe.depth().ilog2() + 3);
        let expected =
            (done..total).take(random.usize(1..=largest)).map(|number| (number as u32).to_le_bytes());
        batch.clear();
        batch.extend(expected.clone());
        if pipe.direction() == Direction::ToHost {
            batch.fill([0xAA; 4]);
        }
        let moved = move_some(&mut pipe, batch.as_flattened_mut(), &mut random)?;
        if !batch[..moved].iter().copied().eq(expected.take(moved)) {
            eprintln!("an item after the first {done} is out of place");
            std::process::exit(1);
        }
        done += moved;
        // The long stalls send the other threads to sleep.
        match random.u16(..256) {
            0 => thread::sleep(Duration::from_micros(random.u64(..400))),
            1..16 => thread::yield_now(),
            _ => {}
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().collect();
    let (program, total) = (Program::load(&arguments[1])?, arguments[2].parse().expect("a number of items"));
    let (source, sink, _run) = (program.pipe("source")?, program.pipe("sink")?, program.launch(&mut [])?);
    let writer = thread::spawn(move || serve(source, total, 1));
    serve(sink, total, 2).and(writer.join().expect("the writer does not panic"))?;
    println!("{total} items came back in order");
    Ok(())
}
