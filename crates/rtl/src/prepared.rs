//! The contract between `prepare` and `lower`: the marks that the first leaves in the IR for the second, and
//! the tests on which they must agree.

use alluvion_ir::{Affine, Attribute, Key, Kind, Operation};

/// On a loop that holds only a pipelined loop, which starts at a constant and is never empty: the two are
/// one pipeline.
pub const FLATTEN: Key<()> = Key::internal("rtl.flatten");
/// On a `while` that stands for a nest: the names of those loops.
pub const LOOP_NAMES: Key<String> = Key::internal("rtl.loop_names");
/// On a loop: the compiler chose to unroll loops inside it.
pub const UNROLLS_INSIDE: Key<()> = Key::internal("rtl.unrolls_inside");
/// On a pipelined `while` in which independent rows take turns: how many. Trips that are fewer apart share no
/// element that either of them writes, but for scalar variables.
pub const LANES: Key<i64> = Key::internal("rtl.lanes");
/// On a flag in a pipelined loop: if it is set, a guess was wrong, and this trip is the last of the run.
pub const WRONG_GUESS: Key<()> = Key::internal("rtl.wrong_guess");
/// On a pipelined loop: what was done about its hazards, for people to read. Each line is one remedy.
pub const REMEDIES: Key<String> = Key::internal("rtl.remedies");
/// On a stream call for external memory: in a pipeline, no trip makes a call before the one ahead
/// has got all its items.
pub const AWAITS_LOADS: Key<()> = Key::internal("rtl.awaits_loads");
/// On the declaration of a variable that lives within one step: in a trip that does not set it, nothing depends on its value.
pub const UNDEFINED: Key<()> = Key::internal("rtl.undefined");
/// On a call: see [`first_banks`].
pub const FIRST_BANKS: Key<Attribute> = Key::internal("rtl.first_banks.#");

/// For an array that a call passes, the bank along each axis at which the callee's part starts.
pub fn first_banks(call: &Operation, position: usize) -> Vec<usize> {
    let banks = call.attributes.get(FIRST_BANKS.at(position)).and_then(Attribute::as_numbers);
    banks.map(|(_, banks)| banks).unwrap_or_default()
}

/// Whether it is a stream call that shares no step with a load or a store.
pub fn is_fence(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::Stream { .. }) && operation.attributes.has(Key::FENCE)
}

/// Whether the block can be one step. A loop that runs once is only something to break out of.
pub fn is_straight(block: &[Operation]) -> bool {
    block.iter().all(|operation| match &operation.kind {
        Kind::For(counted) => counted.trip_count() == Some(1) && is_straight(&counted.body),
        Kind::While { .. } | Kind::Call { .. } => false,
        _ => !is_fence(operation) && operation.blocks().all(|inner| is_straight(inner)),
    })
}

/// The greatest number that divides `start` and every coefficient.
pub fn common_stride(index: &Affine, start: i64) -> i64 {
    // The least coefficient has no magnitude in 64 bits, but half of that divides it too.
    let magnitudes =
        index.terms().iter().map(|(_, coefficient)| coefficient.checked_abs().unwrap_or(1 << 62));
    magnitudes.fold(start, num_integer::gcd)
}
