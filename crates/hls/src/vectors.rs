//! One call's inputs and expected outputs, which the test bench checks a design against.

use alluvion_child::{NOTICE, Sample, sample_call};
use alluvion_ir::Executable;

/// A line of hexadecimal for each port before the call, then one for each written port after it.
pub fn test_vectors(reference: &dyn Executable) -> Option<String> {
    let (Sample { before, after }, mut text) = (sample_call(reference)?, format!("# {NOTICE}\n"));
    let written = after.iter().zip(reference.signature().ports()).filter(|(_, port)| port.written);
    for slots in before.iter().chain(written.map(|(slots, _)| slots)) {
        write_line(&mut text, slots);
    }
    Some(text)
}

fn write_line(text: &mut String, bytes: &[u8]) {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    text.extend(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).chain(['\n']));
}
