//! Runs on a reference back end, which has the checks that generated code lacks.

use std::time::{Duration, Instant};

use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, Port, Scalar};

/// A design may never finish on inputs that it was not meant for.
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_BYTES: usize = 16 << 20;

struct Deadline(Instant);

impl Environment for Deadline {
    fn poll(&mut self) -> bool {
        Instant::now() < self.0
    }

    fn print(&mut self, _: &str) -> bool {
        self.poll()
    }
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
    let size = |port: &&Port| port.sample_count() * port.array.element.storage_bytes();
    if ports.iter().map(size).sum::<usize>() > MOST_BYTES {
        return None;
    }
    let mut random = fastrand::Rng::with_seed(0);
    // Ever tamer numbers, for designs that divide by their inputs or use them as subscripts.
    for numbers in [-100..=100, 1..=9, 1..=1, 0..=0] {
        let mut draw = |element: Scalar| {
            let number = random.i32(numbers.clone());
            element.wrap(if element.is_integer() {
                number.into()
            } else {
                element.encode_f64(f64::from(number) / 8.0)
            })
        };
        let before: Vec<_> = ports.iter().map(|port| port.sample(|| draw(port.array.element))).collect();
        match alluvion_ir::run_on_copies(reference, &before, &mut Deadline(Instant::now() + PATIENCE)) {
            Ok(after) => return Some(Sample { before, after }),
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
    let slots: Vec<_> = arguments.iter().map(Argument::bytes).collect();
    alluvion_ir::run_on_copies(reference, &slots, environment).map(drop)
}
