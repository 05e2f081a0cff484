//! Converts a large array on several threads, since one cannot keep up with memory.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use alluvion_cpu::pool;
use alluvion_ir::Scalar;
use alluvion_numeric::bulk;

/// Values in one thread's piece: enough to outweigh handing it over.
const PIECE: usize = 1 << 15;

type Conversion = fn(Scalar, &[u8], Scalar, &mut [u8]) -> Result<(), usize>;

/// As [`bulk::convert`].
pub fn convert(source: Scalar, input: &[u8], target: Scalar, output: &mut [u8]) -> Result<(), usize> {
    in_pieces(bulk::convert, source, input, target, output)
}

/// As [`bulk::cast`].
pub fn cast(source: Scalar, input: &[u8], target: Scalar, output: &mut [u8]) {
    let cast: Conversion = |source, input, target, output| {
        bulk::cast(source, input, target, output);
        Ok(())
    };
    in_pieces(cast, source, input, target, output).expect("a cast refuses nothing");
}

fn in_pieces(
    conversion: Conversion,
    source: Scalar,
    input: &[u8],
    target: Scalar,
    output: &mut [u8],
) -> Result<(), usize> {
    let piece_bytes = PIECE * source.storage_bytes();
    if input.len() < 4 * piece_bytes {
        return conversion(source, input, target, output);
    }
    let outputs: Vec<_> = output.chunks_mut(PIECE * target.storage_bytes()).map(Mutex::new).collect();
    let first_refused = AtomicUsize::new(usize::MAX);
    pool::share(outputs.len() as u64, 1, pool::thread_count().unwrap_or(1), &|pieces, _| {
        for piece in pieces.map(|piece| piece as usize) {
            let input = input.chunks(piece_bytes).nth(piece).expect("as many pieces go in as out");
            let mut output = outputs[piece].lock().expect("one thread takes each piece");
            if let Err(position) = conversion(source, input, target, &mut output) {
                first_refused.fetch_min(piece * PIECE + position, Ordering::Relaxed);
            }
        }
        true
    });
    match first_refused.into_inner() {
        usize::MAX => Ok(()),
        position => Err(position),
    }
}
