//! Running a program on inputs that are made up for it.

use crate::{Argument, BigInt, Environment, Executable, Fault, Port};

/// The first extent that is given to an array whose length the caller chooses.
const OPEN_LENGTH: usize = 16;

impl Port {
    /// How many elements a made-up argument has.
    pub fn sample_count(&self) -> usize {
        self.array.count() * if self.array.is_dynamic() { OPEN_LENGTH } else { 1 }
    }

    /// The slots of a made-up argument, whose raw elements come from `draw`.
    pub fn sample(&self, draw: impl FnMut() -> BigInt) -> Vec<u8> {
        self.array.element.pack(std::iter::repeat_with(draw).take(self.sample_count()))
    }
}

/// Runs a program on copies of the slots of each port, and gives what it leaves in them.
pub fn run_on_copies<Slots: AsRef<[u8]>>(
    program: &dyn Executable,
    ports: &[Slots],
    environment: &mut dyn Environment,
) -> Result<Vec<Vec<u8>>, Fault> {
    // The spare bytes let each copy start at an aligned address.
    let mut copies: Vec<_> = ports.iter().map(|slots| vec![0u8; slots.as_ref().len() + 8]).collect();
    let mut arguments = Vec::new();
    for (copy, slots) in copies.iter_mut().zip(ports) {
        let start = copy.as_ptr().align_offset(8);
        let copy = &mut copy[start..][..slots.as_ref().len()];
        copy.copy_from_slice(slots.as_ref());
        arguments.push(Argument::Write(copy));
    }
    program.run(&mut arguments, environment)?;
    Ok(arguments.iter().map(|argument| argument.bytes().to_vec()).collect())
}
