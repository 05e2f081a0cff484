//! What the simulators share: how much room streams may get, the order of turns, steady states, and
//! the report of a deadlock.

pub mod depths;
pub mod period;
pub mod ready;
pub mod replay;
pub mod report;
