//! The native code that a design needs, and runs of it that leave no mark.

use alluvion_cpu::{Native, Supervisor};
use alluvion_ir::{Argument, Environment, Fault, FaultKind};
use rustc_hash::FxHashMap;

use crate::live::Live;

pub enum Programs {
    /// No data decides the time, and the user's program gives the values.
    Regular { original: Native },
    /// The hardware's program gives both.
    Traced { traced: Native },
    /// The user's program has checks or prints, which the hardware's lacks, so it runs first.
    Both { original: Native, traced: Box<Native> },
}

/// Aligned copies of the written arguments, with their lengths in bytes.
pub type Outputs = Vec<Option<(Vec<u64>, usize)>>;

/// All that a run may change, as it was before.
#[derive(Clone, Default)]
pub struct Inputs {
    written: Outputs,
    state: FxHashMap<String, Vec<u8>>,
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

impl Inputs {
    pub fn run_copy(
        &self,
        native: &Native,
        supervisor: Option<&mut dyn Supervisor>,
        arguments: &[Argument],
        environment: &mut dyn Environment,
    ) -> Result<Outputs, Fault> {
        let restore = || {
            native.visit_state(|name, bytes| {
                self.state.get(name).into_iter().for_each(|saved| bytes.copy_from_slice(saved))
            })
        };
        let mut written = self.written.clone();
        let copies = written.iter_mut().zip(arguments).map(|(copy, argument)| match copy {
            Some((words, length)) => Argument::Write(&mut bytemuck::cast_slice_mut(words)[..*length]),
            None => Argument::Read(argument.bytes()),
        });
        restore();
        let outcome = native.run_under(supervisor, &mut copies.collect::<Vec<_>>(), &mut Quiet(environment));
        restore();
        outcome.map(|()| written)
    }
}

impl Programs {
    /// The code that gives the values, and holds the `Stateful` variables.
    pub fn keeper(&self) -> &Native {
        let (Self::Regular { original: keeper }
        | Self::Traced { traced: keeper }
        | Self::Both { original: keeper, .. }) = self;
        keeper
    }

    pub fn inputs(&self, arguments: &[Argument]) -> Inputs {
        let copy = |argument: &Argument| {
            let Argument::Write(bytes) = argument else { return None };
            let mut words = vec![0; bytes.len().div_ceil(size_of::<u64>())];
            bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
            Some((words, bytes.len()))
        };
        let mut state = FxHashMap::default();
        self.keeper().visit_state(|name, bytes| _ = state.insert(name.to_owned(), bytes.to_vec()));
        Inputs { written: arguments.iter().map(copy).collect(), state }
    }

    /// Runs the traced program on a copy of the inputs.
    pub fn rehearse(
        &self,
        live: &mut Live,
        inputs: &Inputs,
        arguments: &[Argument],
        environment: &mut dyn Environment,
    ) -> Result<Outputs, Fault> {
        let traced = match self {
            Self::Traced { traced } => traced,
            Self::Both { traced, .. } => &**traced,
            Self::Regular { .. } => unreachable!("a regular design has scripts"),
        };
        inputs.run_copy(traced, Some(live), arguments, environment)
    }

    /// The same, after the user's own checks. A deadlock at the declared depths says nothing about others.
    pub fn check_and_rehearse(
        &self,
        live: &mut Live,
        arguments: &[Argument],
        environment: &mut dyn Environment,
    ) -> Result<(), Fault> {
        let inputs = self.inputs(arguments);
        if let Self::Both { original, .. } = self
            && let Err(fault) = inputs.run_copy(original, None, arguments, environment)
            && fault.kind != FaultKind::Deadlock
        {
            return Err(fault);
        }
        self.rehearse(live, &inputs, arguments, environment).map(drop)
    }
}
