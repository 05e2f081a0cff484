//! Everything that turns IR into other IR: lowering, optimisation and schedules.

pub mod encoding;
pub mod inline;
pub mod instances;
pub mod links;
pub mod loops;
pub mod lower;

pub mod passes;
pub mod safety;
pub mod scalar;
pub mod schedule;
pub mod windows;
