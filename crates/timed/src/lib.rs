//! The timed simulator: native code for the values, and the hardware's own table for time.
//!
//! `model` lists the instances and their *sites*, the places at which they may wait. What an instance does
//! is a `script`: a list of *words*, each of which names a site and the cycles since the last. A static
//! survey writes it, or with external memory a `rehearsal`. Where data decides it, the `instrument`ed program
//! does as it runs `live`. The `engine` gives each call its cycle, `sizing` has it do so again at other depths,
//! and `diagnosis` does for a report.

mod diagnosis;
mod engine;
mod instrument;
mod interlock;
mod live;
mod model;
mod profile;
mod programs;
mod rehearsal;
mod runahead;
mod script;
mod simulator;
mod sizing;
mod trial;

pub use diagnosis::{Deadlock, Diagnosis, StepTime, TimedRun};
pub use profile::{KernelProfile, PortProfile, Profile, Stall, StreamProfile};
pub use programs::Programs;
pub use simulator::Simulator;
pub use sizing::Sizing;
pub use trial::Inquiry;
