//! The native code that a design needs, and runs of it that leave no mark.

use alluvion_cpu::{Native, Supervisor};
use alluvion_ir::{Argument, Environment, Fault, FaultKind};
use rustc_hash::FxHashMap;

use crate::live::Live;

/// There is at least one.
pub struct Programs<Program = Native> {
    /// The user's program. It has the checks and prints that the hardware's lacks, and it is quicker.
    pub original: Option<Program>,
    /// The hardware's program, instrumented. It gives the time where data decides that, and the values
    /// where only the hardware's order of stream calls finishes.
    pub traced: Option<Program>,
}

/// Aligned copies of the written arguments, with their lengths in bytes.
pub type Outputs = Vec<Option<(Vec<u64>, usize)>>;

/// All that a run may change, as it was before.
#[derive(Clone, Default)]
pub struct Inputs {
    written: Outputs,
    state: Variables,
}

/// Lets a run be interrupted, and nothing else.
struct Quiet<'run>(&'run mut dyn Environment);

impl Environment for Quiet<'_> {
    fn poll(&mut self) -> bool {
        self.0.poll()
    }

    fn print(&mut self, _: &str) -> bool {
        true
    }
}

type Variables = FxHashMap<String, Vec<u8>>;

fn state_of(native: &Native) -> Variables {
    let mut state = Variables::default();
    native.visit_state(|name, bytes| {
        state.insert(name.to_owned(), bytes.to_vec());
    });
    state
}

fn restore_state(native: &Native, state: &Variables) {
    native.visit_state(|name, bytes| {
        if let Some(saved) = state.get(name) {
            bytes.copy_from_slice(saved);
        }
    });
}

impl Inputs {
    pub fn run_copy(
        &self,
        native: &Native,
        supervisor: Option<&mut dyn Supervisor>,
        arguments: &[Argument],
        environment: &mut dyn Environment,
    ) -> Result<Outputs, Fault> {
        let mut written = self.written.clone();
        let copies = written.iter_mut().zip(arguments).map(|(copy, argument)| match copy {
            Some((words, length)) => Argument::Write(&mut bytemuck::cast_slice_mut(words)[..*length]),
            None => Argument::Read(argument.bytes()),
        });
        restore_state(native, &self.state);
        let outcome = native.run_under(supervisor, &mut copies.collect::<Vec<_>>(), &mut Quiet(environment));
        restore_state(native, &self.state);
        outcome.map(|()| written)
    }
}

impl Programs {
    /// The code that holds the `Stateful` variables.
    pub fn state_holder(&self) -> &Native {
        self.original.as_ref().or(self.traced.as_ref()).expect("there is a program")
    }

    fn traced(&self) -> &Native {
        self.traced.as_ref().expect("the design needs tracing")
    }

    pub fn inputs(&self, arguments: &[Argument]) -> Inputs {
        let copy = |argument: &Argument| {
            let Argument::Write(bytes) = argument else { return None };
            let mut words = vec![0; bytes.len().div_ceil(size_of::<u64>())];
            bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
            Some((words, bytes.len()))
        };
        Inputs { written: arguments.iter().map(copy).collect(), state: state_of(self.state_holder()) }
    }

    /// Runs the traced program on a copy of the inputs.
    pub fn time_copy(
        &self,
        live: &mut Live,
        inputs: &Inputs,
        arguments: &[Argument],
        environment: &mut dyn Environment,
    ) -> Result<Outputs, Fault> {
        inputs.run_copy(self.traced(), Some(live), arguments, environment)
    }

    /// Takes back a run of the user's program that got stuck, and has the traced one give the results.
    pub fn run_again_traced(
        &self,
        live: &mut Live,
        inputs: &Inputs,
        arguments: &mut [Argument],
        environment: &mut dyn Environment,
    ) -> Result<(), Fault> {
        for (argument, saved) in arguments.iter_mut().zip(&inputs.written) {
            if let (Argument::Write(bytes), Some((words, length))) = (argument, saved) {
                bytes.copy_from_slice(&bytemuck::cast_slice(words)[..*length]);
            }
        }
        restore_state(self.traced(), &inputs.state);
        self.traced().run_under(Some(live), arguments, environment)?;
        restore_state(self.state_holder(), &state_of(self.traced()));
        Ok(())
    }

    /// [`Self::time_copy`], after the user's own checks. A deadlock at the declared depths says nothing about others.
    pub fn check_and_time_copy(
        &self,
        live: &mut Live,
        arguments: &[Argument],
        environment: &mut dyn Environment,
    ) -> Result<(), Fault> {
        let inputs = self.inputs(arguments);
        if let Some(original) = &self.original
            && let Err(fault) = inputs.run_copy(original, None, arguments, environment)
            && fault.kind != FaultKind::Deadlock
        {
            return Err(fault);
        }
        self.time_copy(live, &inputs, arguments, environment).map(drop)
    }
}
