//! Chooses what runs natively, and runs it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use alluvion_cpu::{Native, Supervisor};
use alluvion_dataflow::{deepen, elaborate};
use alluvion_ir::{
    Argument, Diagnostic, Environment, Executable, Fault, FaultKind, Kind, Module, Signature, walk,
};
use alluvion_rtl::Design;
use rustc_hash::FxHashMap;

use crate::engine::{Engine, Rules, Stop};
use crate::instrument::instrument;
use crate::live::Live;
use crate::plan::Plan;
use crate::profile::{Profile, Tally};
use crate::script::Scripts;
use crate::study::Call;

/// The programs that a design needs: as modules, and then as native code.
enum Programs<Program> {
    /// No data decides the time, and the user's program gives the values.
    Regular { original: Program },
    /// The hardware's program gives both.
    Traced { traced: Program },
    /// The user's program has checks or prints, which the hardware's lacks, so it runs first.
    Both { original: Program, traced: Program },
}

pub struct Simulator<Program = Native> {
    pub(crate) plan: Plan,
    pub(crate) scripts: Option<Scripts>,
    signature: Signature,
    programs: Programs<Program>,
    last: Mutex<Option<Arc<Tally>>>,
    /// The outcome of every run, if no data decides it.
    known: Mutex<Option<Arc<Tally>>>,
    /// The last call, if it finished or deadlocked.
    pub(crate) call: Mutex<Option<Arc<Call>>>,
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Simulator<Module> {
    /// `design` must have been made from `module`.
    pub fn new(module: &Module, design: &Design) -> Result<Self, Diagnostic> {
        let (signature, mut original) = (Signature::of(module)?, module.clone());
        let networks = elaborate(&mut original)?;
        if let Some((network, (channel, pipe))) =
            networks.values().find_map(|each| Some((each, each.host_pipes.first()?)))
        {
            let problem = format!("`{}` is a host pipe, so the host decides the cycles", pipe.port.name);
            return Err(Diagnostic::new("unsupported", problem, &network.stream_of(*channel).span).help(
                "to time the design, let a kernel feed that stream from an array, or drain it into one",
            ));
        }
        let plan = Plan::new(design)?;
        let scripts = Scripts::surveyed(&plan);
        let mut checks = networks.values().any(|network| !network.in_range);
        for function in original.functions.values() {
            walk(&function.body, &mut |operation| {
                checks |= matches!(operation.kind, Kind::Assert { .. } | Kind::Print { .. })
            });
        }
        // So that it finishes whenever the hardware does.
        if plan.slack() > 0 {
            deepen(&mut original, &networks, plan.slack());
        }
        let programs = match scripts {
            Some(_) => Programs::Regular { original },
            None if plan.polls() || !checks => Programs::Traced { traced: instrument(&plan) },
            None => Programs::Both { original, traced: instrument(&plan) },
        };
        Ok(Self {
            plan,
            scripts,
            signature,
            programs,
            last: Mutex::default(),
            known: Mutex::default(),
            call: Mutex::default(),
        })
    }

    pub fn link<Error>(
        self,
        mut native: impl FnMut(&Module) -> Result<Native, Error>,
    ) -> Result<Simulator, Error> {
        let programs = match &self.programs {
            Programs::Regular { original } => Programs::Regular { original: native(original)? },
            Programs::Traced { traced } => Programs::Traced { traced: native(traced)? },
            Programs::Both { original, traced } => {
                Programs::Both { original: native(original)?, traced: native(traced)? }
            }
        };
        let Self { plan, scripts, signature, last, known, call, .. } = self;
        Ok(Simulator { plan, scripts, signature, programs, last, known, call })
    }
}

/// All that a run may change, as it was before.
#[derive(Default)]
pub(crate) struct Inputs {
    /// Aligned copies of the written arguments, with their lengths in bytes.
    written: Vec<Option<(Vec<u64>, usize)>>,
    state: FxHashMap<String, Vec<u8>>,
}

/// Lets a run that the user did not ask for be interrupted, and nothing else.
struct Quiet<'run>(&'run mut dyn Environment);

impl Environment for Quiet<'_> {
    fn poll(&mut self) -> bool {
        self.0.poll()
    }

    fn print(&mut self, _: &str) -> bool {
        true
    }
}

/// The written arguments after a run.
pub(crate) type Outputs = Vec<Option<(Vec<u64>, usize)>>;

impl Inputs {
    pub(crate) fn rehearse(
        &self,
        traced: &Native,
        supervisor: &mut dyn Supervisor,
        arguments: &[Argument],
        environment: &mut dyn Environment,
    ) -> Result<Outputs, Fault> {
        let restore = || {
            traced.visit_state(|name, bytes| {
                self.state.get(name).into_iter().for_each(|saved| bytes.copy_from_slice(saved))
            })
        };
        let mut written = self.written.clone();
        let copies = written.iter_mut().zip(arguments).map(|(copy, argument)| match copy {
            Some((words, length)) => Argument::Write(&mut bytemuck::cast_slice_mut(words)[..*length]),
            None => Argument::Read(argument.bytes()),
        });
        restore();
        let outcome =
            traced.run_under(Some(supervisor), &mut copies.collect::<Vec<_>>(), &mut Quiet(environment));
        restore();
        outcome.map(|()| written)
    }
}

impl Simulator {
    /// Of the last run, if that finished.
    pub fn cycles(&self) -> Option<u64> {
        locked(&self.last).as_ref().map(|tally| tally.cycles)
    }

    pub fn profile(&self) -> Option<Profile> {
        locked(&self.last).as_ref().map(|tally| tally.profile(&self.plan))
    }

    /// The code that holds the `Stateful` variables.
    fn keeper(&self) -> &Native {
        let (Programs::Regular { original: keeper }
        | Programs::Traced { traced: keeper }
        | Programs::Both { original: keeper, .. }) = &self.programs;
        keeper
    }

    pub(crate) fn inputs(&self, arguments: &[Argument]) -> Inputs {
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

    /// Runs the traced program on a copy of the inputs, and leaves no mark.
    pub(crate) fn rehearse(
        &self,
        live: &mut Live,
        inputs: &Inputs,
        arguments: &[Argument],
        environment: &mut dyn Environment,
    ) -> Result<Outputs, Fault> {
        let (Programs::Traced { traced } | Programs::Both { traced, .. }) = &self.programs else {
            unreachable!("a regular design has scripts")
        };
        inputs.rehearse(traced, live, arguments, environment)
    }

    fn replay(&self, scripts: &Scripts, environment: &mut dyn Environment) -> Result<Arc<Tally>, Fault> {
        if let Some(known) = locked(&self.known).clone() {
            return Ok(known);
        }
        let mut engine =
            Engine::new(&self.plan, &self.plan.declared_depths(), Rules::HARDWARE, Some(environment));
        match engine.replay(scripts) {
            Ok(()) => Ok(locked(&self.known).insert(Arc::new(engine.tally())).clone()),
            Err(Stop::Deadlock) => Err(engine.deadlock(scripts)),
            Err(_) => Err(Fault::interrupted()),
        }
    }

    fn time(
        &self,
        arguments: &mut [Argument],
        environment: &mut dyn Environment,
    ) -> Result<Arc<Tally>, Fault> {
        let live =
            || Live::new(Engine::new(&self.plan, &self.plan.declared_depths(), Rules::HARDWARE, None), false);
        if let Programs::Traced { traced } = &self.programs {
            let mut live = live();
            return traced
                .run_under(Some(&mut live), arguments, environment)
                .map(|()| Arc::new(live.engine.tally()));
        }
        let inputs = self.scripts.is_none().then(|| self.inputs(arguments));
        // The hardware's own deadlock says more, because it has the true depths.
        let values = match self.keeper().run(arguments, environment) {
            Err(fault) if fault.kind != FaultKind::Deadlock => return Err(fault),
            values => values,
        };
        let tally = match (&self.scripts, inputs) {
            (Some(scripts), _) => self.replay(scripts, environment)?,
            (None, inputs) => {
                let mut live = live();
                self.rehearse(&mut live, &inputs.expect("they were kept"), arguments, environment)?;
                Arc::new(live.engine.tally())
            }
        };
        values.map(|()| tally)
    }
}

impl Executable for Simulator {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn run(&self, arguments: &mut [Argument], environment: &mut dyn Environment) -> Result<(), Fault> {
        let call = self.keep(arguments);
        let outcome = self.time(arguments, environment);
        let is_timed = outcome.as_ref().err().is_none_or(|fault| fault.kind == FaultKind::Deadlock);
        *locked(&self.call) = is_timed.then(|| Arc::new(call));
        *locked(&self.last) = outcome.as_ref().ok().cloned();
        outcome.map(drop)
    }
}
