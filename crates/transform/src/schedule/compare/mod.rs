//! Whether two designs give the same bits: by proof, or else by trials.

pub(super) mod equivalence;
pub(super) mod trials;
