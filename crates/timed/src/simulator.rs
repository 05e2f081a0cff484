//! A design that can be called, and the cycles of its last call.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use alluvion_child::PerProcess;
use alluvion_cpu::Native;
use alluvion_dataflow::{Networks, channel_keys, chosen_depths, deepen, elaborate};
use alluvion_ir::{
    Argument, Diagnostic, Environment, Executable, Fault, FaultKind, Kind, Module, Signature, walk,
};
use alluvion_rtl::Design;
use rustc_hash::FxHashMap;

use crate::engine::{Engine, Rules};
use crate::instrument::instrument;
use crate::live::Live;
use crate::plan::Plan;
use crate::profile::{Profile, Tally};
use crate::programs::{Inputs, Programs};
use crate::script::Scripts;
use crate::study::Call;

pub struct Simulator {
    pub(crate) plan: Plan,
    /// Present if the design is *regular*: no data decides its control.
    pub(crate) scripts: Option<Scripts>,
    signature: Signature,
    /// The user's program. It and all that follows from it wait until values are wanted.
    module: Module,
    networks: OnceLock<(Networks, Vec<usize>)>,
    programs: OnceLock<Programs>,
    /// `None` until the first call.
    last: PerProcess<Option<Option<Arc<Tally>>>>,
    /// The outcome of every run of a regular design.
    known: OnceLock<Arc<Tally>>,
    /// The last call, if it finished or deadlocked.
    pub(crate) call: PerProcess<Option<Arc<Call>>>,
}

/// The modules that [`Simulator::link`] needs native code for: the user's and the traced one.
pub type Sources<Program> = [Option<Program>; 2];

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Simulator {
    /// `design` must have been made from `module`.
    pub fn new(module: &Module, design: &Design) -> Result<Self, Diagnostic> {
        let (signature, plan) = (Signature::of(module)?, Plan::new(design)?);
        let (scripts, module) = (Scripts::surveyed(&plan), module.clone());
        let (networks, programs, last, known, call) = Default::default();
        Ok(Self { plan, scripts, signature, module, networks, programs, last, known, call })
    }

    pub fn is_regular(&self) -> bool {
        self.scripts.is_some()
    }

    pub fn is_linked(&self) -> bool {
        self.programs.get().is_some()
    }

    pub fn sources(&self) -> Result<Sources<Module>, Diagnostic> {
        let mut original = self.module.clone();
        let networks = elaborate(&mut original)?;
        let mut checks = networks.values().any(|network| !network.in_range);
        for function in original.functions.values() {
            walk(&function.body, &mut |operation| {
                checks |= matches!(operation.kind, Kind::Assert { .. } | Kind::Print { .. })
            });
        }
        // So that it finishes whenever the hardware does.
        if self.plan.slack() > 0 {
            deepen(&mut original, &networks, self.plan.slack());
        }
        let is_needed = self.is_regular() || checks && !self.plan.polls();
        Ok([is_needed.then_some(original), (!self.is_regular()).then(|| instrument(&self.plan))])
    }

    /// Must come before any run that needs values.
    pub fn link(&self, natives: Sources<Native>) {
        self.programs.get_or_init(|| match natives {
            [Some(original), Some(traced)] => Programs::Both { original, traced: Box::new(traced) },
            [Some(original), None] => Programs::Regular { original },
            [None, traced] => Programs::Traced { traced: traced.expect("there is a source") },
        });
    }

    pub(crate) fn programs(&self) -> &Programs {
        self.programs.get().expect("it was linked")
    }

    /// The depth of each channel, given `depths=`.
    pub fn depths(&self, named: &[(String, i64)]) -> Result<Vec<usize>, Diagnostic> {
        if self.networks.get().is_none() {
            let networks = elaborate(&mut self.module.clone())?;
            let numbers: FxHashMap<_, _> = channel_keys(&networks).zip(0..).collect();
            let origins = self.plan.channels.iter().map(|channel| numbers[&channel.name]).collect();
            _ = self.networks.set((networks, origins));
        }
        let (networks, origins) = self.networks.wait();
        chosen_depths(networks, named).map(|depths| origins.iter().map(|origin| depths[*origin]).collect())
    }

    /// Of the last call, if it finished. A regular design has one before any call.
    fn tally(&self, environment: &mut dyn Environment) -> Result<Option<Arc<Tally>>, Fault> {
        let last = self.last.lock().clone();
        last.map_or_else(
            || self.scripts.as_ref().map(|scripts| self.replay(scripts, environment)).transpose(),
            Ok,
        )
    }

    pub fn cycles(&self, environment: &mut dyn Environment) -> Result<Option<u64>, Fault> {
        Ok(self.tally(environment)?.map(|tally| tally.cycles))
    }

    pub fn profile(&self, environment: &mut dyn Environment) -> Result<Option<Profile>, Fault> {
        Ok(self.tally(environment)?.map(|tally| tally.profile(&self.plan)))
    }

    fn replay(&self, scripts: &Scripts, environment: &mut dyn Environment) -> Result<Arc<Tally>, Fault> {
        if self.known.get().is_none() {
            let engine =
                Engine::new(&self.plan, &self.plan.declared_depths(), Rules::HARDWARE, Some(environment));
            _ = self.known.set(Arc::new(engine.run_to_end(scripts)?.tally()));
        }
        Ok(self.known.wait().clone())
    }

    fn time(
        &self,
        arguments: &mut [Argument],
        inputs: &Inputs,
        environment: &mut dyn Environment,
    ) -> Result<Arc<Tally>, Fault> {
        let programs = self.programs();
        let live =
            || Live::new(Engine::new(&self.plan, &self.plan.declared_depths(), Rules::HARDWARE, None), false);
        if let Programs::Traced { traced } = programs {
            let mut live = live();
            return traced
                .run_under(Some(&mut live), arguments, environment)
                .map(|()| Arc::new(live.engine.tally()));
        }
        // The hardware's own deadlock says more, because it has the true depths.
        let values = match programs.keeper().run(arguments, environment) {
            Err(fault) if fault.kind != FaultKind::Deadlock => return Err(fault),
            values => values,
        };
        let tally = match &self.scripts {
            Some(scripts) => self.replay(scripts, environment)?,
            None => {
                let mut live = live();
                programs.rehearse(&mut live, inputs, arguments, environment)?;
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

    fn has_state(&self) -> bool {
        self.programs().keeper().has_state()
    }

    fn reset_state(&self) {
        self.programs().keeper().reset_state();
    }

    fn run(&self, arguments: &mut [Argument], environment: &mut dyn Environment) -> Result<(), Fault> {
        let call = self.keep(arguments);
        let outcome = self.time(arguments, &call.inputs, environment);
        if outcome.is_err() {
            self.reset_state();
        }
        let is_timed = outcome.as_ref().err().is_none_or(|fault| fault.kind == FaultKind::Deadlock);
        *self.call.lock() = is_timed.then(|| Arc::new(call));
        *self.last.lock() = Some(outcome.as_ref().ok().cloned());
        outcome.map(drop)
    }
}
