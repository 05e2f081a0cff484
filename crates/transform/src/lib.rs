//! Everything that turns IR into other IR: lowering, optimisation and schedules.

pub mod lower;
pub mod schedule;
