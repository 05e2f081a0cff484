//! The hardware compiler.
//!
//! ```text
//! IR ─ prepare ─ lower ─ circuit ─ schedule ─┬─ timing table ─ the timed simulator
//!                                            └─ assemble ─ netlist ─ verilog, resources, probes
//! ```
//!
//! For a named chip, `closure` times the netlist and schedules again until the clock is met.
//! `prepare` rewrites the IR, and asks `estimate` what its choices would cost. The modules are listed here from
//! the bottom up, and each uses only those before it. `tests/project/test_layers.py` checks that.

pub mod part;

pub mod timing;

pub mod bus;

mod prepared;

pub mod circuit;

mod options;

mod lower;

mod hazards;

mod schedule;

mod netlist;

mod interface;

mod assemble;

mod verilog;

mod resources;

mod estimate;

mod prepare;

mod capacity;

mod closure;

pub mod axi;

mod design;

pub mod advice;

#[cfg(test)]
mod tests;

pub use design::Design;
pub use estimate::{Estimator, Nest, NestEstimate};
pub use interface::{Argument, ArrayPorts, Bank, Interface, MemoryInterface, MemoryPort, Pipe};
pub use lower::Facts;
pub use netlist::{CallProbe, FunctionProbes, Probes, WriteProbe};
pub use options::Options;
pub use prepare::add_passes;
pub use resources::{AreaEstimate, CriticalPath, Resources};
pub use schedule::ScheduledCircuit;
