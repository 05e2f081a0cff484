//! Runs on a reference back end, which has the checks that generated code lacks.

use std::time::{Duration, Instant};

use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, Port};

/// A design may never finish on inputs that it was not meant for.
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_BYTES: usize = 16 << 20;
/// The length given to an array of open size.
const OPEN_LENGTH: usize = 16;

struct Deadline(Instant);

impl Environment for Deadline {
    fn poll(&mut self) -> bool {
        Instant::now() < self.0
    }

    fn print(&mut self, _: &str) -> bool {
        self.poll()
    }
}

fn count(port: &Port) -> usize {
    port.array.count() * if port.array.is_dynamic() { OPEN_LENGTH } else { 1 }
}

/// The slots of each port, before and after one call.
pub struct Sample {
    pub before: Vec<Vec<u8>>,
    pub after: Vec<Vec<u8>>,
}

/// A call on seeded inputs, for a test bench to check a design against.
/// `None` if the design is too large, or runs on none of the inputs tried.
pub fn sample_call(reference: &dyn Executable) -> Option<Sample> {
    let ports: Vec<_> = reference.signature().ports().collect();
    let size = |port: &Port| count(port) * port.array.element.storage_bytes();
    if ports.iter().map(|port| size(port)).sum::<usize>() > MOST_BYTES {
        return None;
    }
    let mut random = fastrand::Rng::with_seed(0);
    // Ever tamer numbers, for designs that divide by their inputs or use them as subscripts.
    for numbers in [-100..=100, 1..=9, 1..=1, 0..=0] {
        let mut words: Vec<_> = ports.iter().map(|port| vec![0u64; size(port).div_ceil(8)]).collect();
        let slots = words.iter_mut().zip(&ports);
        let mut slots: Vec<&mut [u8]> =
            slots.map(|(words, port)| &mut bytemuck::cast_slice_mut(words)[..size(port)]).collect();
        for (slots, port) in slots.iter_mut().zip(&ports) {
            let element = port.array.element;
            let scale = if element.is_integer() { 1.0 } else { 0.125 };
            for slot in slots.chunks_exact_mut(element.storage_bytes()) {
                let number = random.i32(numbers.clone());
                let raw =
                    if scale == 1.0 { number.into() } else { element.encode_f64(scale * f64::from(number)) };
                element.write(&element.wrap(raw), slot);
            }
        }
        let before = slots.iter().map(|slots| slots.to_vec()).collect();
        let mut arguments: Vec<_> = slots.into_iter().map(Argument::Write).collect();
        match reference.run(&mut arguments, &mut Deadline(Instant::now() + PATIENCE)) {
            Ok(()) => {
                let after = arguments.iter().map(|argument| argument.bytes().to_vec()).collect();
                return Some(Sample { before, after });
            }
            Err(fault) if fault.kind == FaultKind::Interrupted => return None,
            Err(_) => {}
        }
    }
    None
}

/// Reports a bad subscript or a division by zero on the user's line, and does the printing.
pub fn run_on_copies(
    reference: &dyn Executable,
    arguments: &[Argument],
    environment: &mut dyn Environment,
) -> Result<(), Fault> {
    // The spare bytes let each copy start at an aligned address.
    let mut copies: Vec<_> = arguments.iter().map(|argument| vec![0u8; argument.bytes().len() + 8]).collect();
    let copies = copies.iter_mut().zip(arguments).map(|(copy, argument)| {
        let start = copy.as_ptr().align_offset(8);
        let copy = &mut copy[start..][..argument.bytes().len()];
        copy.copy_from_slice(argument.bytes());
        Argument::Write(copy)
    });
    reference.run(&mut copies.collect::<Vec<_>>(), environment)
}
