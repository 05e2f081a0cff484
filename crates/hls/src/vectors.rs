//! One call's inputs and expected outputs, which the test bench checks a design against.

use std::time::{Duration, Instant};

use alluvion_ir::{Argument, Environment, Executable, FaultKind, Port};

use crate::project::NOTICE;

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

/// A line of hexadecimal for each port before the call, then one for each written port after it.
/// `None` if the design is too large, or runs on none of the inputs tried.
pub fn test_vectors(reference: &dyn Executable) -> Option<String> {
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
        let mut text = format!("# {NOTICE}\n");
        slots.iter().for_each(|slots| write_line(&mut text, slots));
        let mut arguments: Vec<_> = slots.into_iter().map(Argument::Write).collect();
        match reference.run(&mut arguments, &mut Deadline(Instant::now() + PATIENCE)) {
            Ok(()) => {
                let written = arguments.iter().zip(&ports).filter(|(_, port)| port.written);
                written.for_each(|(argument, _)| write_line(&mut text, argument.bytes()));
                return Some(text);
            }
            Err(fault) if fault.kind == FaultKind::Interrupted => return None,
            Err(_) => {}
        }
    }
    None
}

fn write_line(text: &mut String, bytes: &[u8]) {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    text.extend(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).chain(['\n']));
}
