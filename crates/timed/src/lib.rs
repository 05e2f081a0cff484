//! The timed simulator: native code for the values, and the hardware's own table for time.
//!
//! `plan` lists the instances and their stream calls. What each does is a `script`, which a survey
//! writes or, where data decides it, the `instrument`ed program as it runs `live`. The `engine` gives
//! each call its cycle, and `sizing` has it do so again at other depths.

mod engine;
mod instrument;
mod live;
mod plan;
mod profile;
mod programs;
mod script;
mod simulator;
mod sizing;
mod study;
mod trial;

pub use profile::{KernelProfile, Profile, Stall, StreamProfile};
pub use simulator::Simulator;
pub use sizing::Sizing;
pub use study::{Deadlock, Run, StepTime, Study};
pub use trial::Inquiry;
