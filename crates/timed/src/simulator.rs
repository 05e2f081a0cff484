//! A design that can be called, and the cycles of its last call.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use alluvion_child::PerProcess;
use alluvion_dataflow::{Networks, channel_keys, chosen_depths, deepen, elaborate};
use alluvion_ir::{
    Argument, Diagnostic, Environment, Executable, Fault, FaultKind, Kind, Module, Operation, Signature,
    contains,
};
use alluvion_rtl::Design;
use rustc_hash::FxHashMap;

use crate::diagnosis::Call;
use crate::engine::{Engine, Rules};
use crate::instrument::instrument;
use crate::live::Live;
use crate::model::TimingModel;
use crate::profile::{Profile, RunCounts};
use crate::programs::{Inputs, Programs};
use crate::script::Scripts;
use crate::trial::needs_overtaking;

pub struct Simulator {
    pub(crate) model: TimingModel,
    /// Present if the design is *regular*: no data decides its control.
    pub(crate) scripts: Option<Scripts>,
    signature: Signature,
    /// The user's program. It and all that follows from it wait until values are wanted.
    module: Module,
    networks: OnceLock<(Networks, Vec<Option<usize>>)>,
    programs: OnceLock<Programs>,
    /// `None` until the first call.
    last: PerProcess<Option<Option<Arc<RunCounts>>>>,
    /// The outcome of every run of a regular design.
    known: OnceLock<Arc<RunCounts>>,
    /// The last call, if it finished or deadlocked.
    pub(crate) call: PerProcess<Option<Arc<Call>>>,
    /// Held during a call of a design with state, which the call copies, changes and may reset.
    turn: PerProcess<()>,
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Simulator {
    /// `design` must have been made from `module`.
    pub fn new(module: &Module, design: &Design) -> Result<Self, Diagnostic> {
        let (signature, model) = (Signature::of(module)?, TimingModel::new(design)?);
        let (scripts, module) = (Scripts::surveyed(&model), module.clone());
        let (networks, programs, last, known, call, turn) = Default::default();
        Ok(Self { model, scripts, signature, module, networks, programs, last, known, call, turn })
    }

    pub fn is_regular(&self) -> bool {
        self.scripts.is_some()
    }

    pub fn is_linked(&self) -> bool {
        self.programs.get().is_some()
    }

    /// Whether a call must run the hardware's own program: because data decides the time, or because the
    /// user's program would get stuck in a place that a pipeline gets past.
    pub fn needs_tracing(&self, environment: &mut dyn Environment) -> Result<bool, Fault> {
        let Some(scripts) = &self.scripts else { return Ok(true) };
        // The user's program has none of the streams that are generated.
        if self.model.channels.iter().all(|channel| channel.link.is_some()) {
            return Ok(false);
        }
        let slack = self.model.slack();
        let depths: Vec<_> = self.model.declared_depths().iter().map(|depth| depth + slack).collect();
        needs_overtaking(&self.model, scripts, &depths, environment)
    }

    /// The modules that [`Self::link`] needs as native code.
    pub fn sources(&self, needs_tracing: bool) -> Result<Programs<Module>, Diagnostic> {
        let mut original = self.module.clone();
        let networks = elaborate(&mut original)?;
        let is_check =
            |operation: &Operation| matches!(operation.kind, Kind::Assert { .. } | Kind::Print { .. });
        // An address in external memory no longer shows whether each of its subscripts is in range.
        let checks = !self.model.clients.is_empty()
            || networks.values().any(|network| !network.in_range)
            || original.functions.values().any(|function| contains(&function.body, is_check));
        // A pipeline's registers hold items too.
        if self.model.slack() > 0 {
            deepen(&mut original, &networks, self.model.slack());
        }
        let is_needed = !needs_tracing || checks && !self.model.polls();
        let traced = needs_tracing.then(|| instrument(&self.model));
        Ok(Programs { original: is_needed.then_some(original), traced })
    }

    /// Must come before any run that needs values.
    pub fn link(&self, programs: Programs) {
        self.programs.get_or_init(|| programs);
    }

    pub(crate) fn programs(&self) -> &Programs {
        self.programs.get().expect("it was linked")
    }

    /// The depth of each channel, given `depths=`.
    pub fn depths(&self, named: &[(String, i64)]) -> Result<Vec<usize>, Diagnostic> {
        if self.networks.get().is_none() {
            let networks = elaborate(&mut self.module.clone())?;
            let numbers: FxHashMap<_, _> = channel_keys(&networks).zip(0..).collect();
            let origins = self
                .model
                .channels
                .iter()
                .map(|channel| (!channel.is_fixed).then(|| numbers[&channel.name]))
                .collect();
            _ = self.networks.set((networks, origins));
        }
        let (networks, origins) = self.networks.wait();
        let (depths, channels) = (chosen_depths(networks, named)?, self.model.channels.iter().zip(origins));
        Ok(channels.map(|(channel, origin)| origin.map_or(channel.depth, |origin| depths[origin])).collect())
    }

    /// Of the last call, if it finished. A regular design has one before any call.
    fn counts(&self, environment: &mut dyn Environment) -> Result<Option<Arc<RunCounts>>, Fault> {
        let last = self.last.lock().clone();
        last.map_or_else(
            || self.scripts.as_ref().map(|scripts| self.replay(scripts, environment)).transpose(),
            Ok,
        )
    }

    pub fn cycles(&self, environment: &mut dyn Environment) -> Result<Option<u64>, Fault> {
        Ok(self.counts(environment)?.map(|counts| counts.cycles))
    }

    pub fn profile(&self, environment: &mut dyn Environment) -> Result<Option<Profile>, Fault> {
        Ok(self.counts(environment)?.map(|counts| counts.profile(&self.model)))
    }

    fn replay(&self, scripts: &Scripts, environment: &mut dyn Environment) -> Result<Arc<RunCounts>, Fault> {
        if self.known.get().is_none() {
            let engine =
                Engine::new(&self.model, &self.model.declared_depths(), Rules::HARDWARE, Some(environment));
            _ = self.known.set(Arc::new(engine.run_to_end(scripts)?.counts()));
        }
        Ok(self.known.wait().clone())
    }

    fn time(
        &self,
        arguments: &mut [Argument],
        inputs: &Inputs,
        environment: &mut dyn Environment,
    ) -> Result<Arc<RunCounts>, Fault> {
        let programs = self.programs();
        // The hardware's own deadlock says more, because it has the true depths.
        let values = match programs.original.as_ref().map(|original| original.run(arguments, environment)) {
            Some(Err(fault)) if fault.kind != FaultKind::Deadlock => return Err(fault),
            values => values,
        };
        let Some(traced) = &programs.traced else {
            let counts = self.replay(self.scripts.as_ref().expect("the design is regular"), environment)?;
            return values.transpose().map(|_| counts);
        };
        let engine = Engine::new(&self.model, &self.model.declared_depths(), Rules::HARDWARE, None);
        let mut live = Live::new(engine, false);
        match values {
            None => traced.run_under(Some(&mut live), arguments, environment)?,
            Some(Ok(())) => drop(programs.time_copy(&mut live, inputs, arguments, environment)?),
            Some(Err(_)) => programs.run_again_traced(&mut live, inputs, arguments, environment)?,
        }
        Ok(Arc::new(live.engine.counts()))
    }
}

impl Executable for Simulator {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn has_state(&self) -> bool {
        self.programs().state_holder().has_state()
    }

    fn reset_state(&self) {
        self.programs().state_holder().reset_state();
    }

    fn run(&self, arguments: &mut [Argument], environment: &mut dyn Environment) -> Result<(), Fault> {
        let _turn = self.has_state().then(|| self.turn.lock());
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
