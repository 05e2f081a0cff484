//! The signals inside a module by which a test bench can tell whether it makes progress.

use alluvion_ir::{Span, StreamAction};

#[derive(Clone, Debug, Default)]
pub struct Probes {
    /// The function that the module was written from, unless it is an operator's.
    pub function: Option<String>,
    /// Each register, with its width.
    pub registers: Vec<(String, u32)>,
    /// Those that hold a `Stateful` variable.
    pub stateful: Vec<(String, u32)>,
    /// For each step, the bits that say which stages move.
    pub advances: Vec<String>,
    pub calls: Vec<CallProbe>,
    /// For each write port of a memory, the condition that it changes an element.
    pub changes: Vec<String>,
    /// Each instance's module and name. Those of functions are in the order of the circuit's launches.
    pub instances: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct CallProbe {
    /// By its position in the circuit.
    pub stream: usize,
    pub action: StreamAction,
    /// The conditions that the call is being made, and that its stream allows it.
    pub tries: String,
    pub allowed: String,
    pub span: Span,
}
