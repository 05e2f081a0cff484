//! Runs at other depths than the declared ones, which change neither the arguments nor any state.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use alluvion_cpu::Native;
use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, Signature};

use crate::engine::{Engine, Rules, Stop};
use crate::live::Live;
use crate::model::TimingModel;
use crate::profile::RunCounts;
use crate::programs::{Inputs, Outputs};
use crate::script::Scripts;
use crate::simulator::{Simulator, locked};
use crate::sizing::{Sizing, size};

/// Stands for no limit, and still stops a writer that never ends.
pub const UNLIMITED: usize = 1 << 22;

pub enum Verdict {
    Finishes(RunCounts),
    /// For each channel, whether its writer waits for room.
    Sticks(Vec<bool>),
    /// It takes too long, or gives other results.
    Fails,
}

enum Source<'run> {
    Scripts(Cow<'run, Scripts>),
    /// Time decides values, so each trial runs the code. The outputs are those of the first that finished.
    Code(&'run Native, Inputs, Option<Outputs>),
}

/// Trials for sizing. No pipeline lends a stream its registers, so depths that pass work on every target.
/// The exception is a design that finishes only with several requests in flight.
pub struct Trials<'run> {
    pub model: &'run TimingModel,
    source: Source<'run>,
    arguments: &'run [Argument<'run>],
    environment: &'run mut dyn Environment,
    rules: Rules,
    last: (Vec<usize>, Option<Fault>),
}

const STRICT: Rules = Rules { overtakes: false, keeps_timelines: false, limit: u64::MAX };

fn hopeless(fault: Fault) -> Fault {
    match fault.kind {
        FaultKind::Deadlock => {
            let span = fault.diagnostic.span().clone();
            Fault { diagnostic: fault.diagnostic.note(&span, "no depths let this run finish"), ..fault }
        }
        _ => fault,
    }
}

/// Whether a run at these depths gets stuck unless later iterations may go past a `get` that waits.
pub fn needs_overtaking(
    model: &TimingModel,
    scripts: &Scripts,
    depths: &[usize],
    environment: &mut dyn Environment,
) -> Result<bool, Fault> {
    if !model.has_late_gets() {
        return Ok(false);
    }
    match Engine::new(model, depths, STRICT, Some(environment)).replay(scripts) {
        Err(Stop::Interrupted) => Err(Fault::interrupted()),
        outcome => Ok(outcome == Err(Stop::Deadlock)),
    }
}

/// Keeps the words of a run whose streams have no limit.
fn recorder(model: &TimingModel) -> Live<'_> {
    let rules = Rules { overtakes: model.has_late_gets(), ..STRICT };
    Live::new(Engine::new(model, &model.deepened(UNLIMITED), rules, None), true)
}

impl<'run> Trials<'run> {
    fn new(
        simulator: &'run Simulator,
        arguments: &'run [Argument],
        environment: &'run mut dyn Environment,
    ) -> Result<Self, Fault> {
        let model = &simulator.model;
        let source = match &simulator.scripts {
            Some(scripts) => Source::Scripts(Cow::Borrowed(scripts)),
            None if model.polls() => Source::Code(
                simulator.programs().state_holder(),
                simulator.programs().inputs(arguments),
                None,
            ),
            None => {
                let mut live = recorder(model);
                simulator
                    .programs()
                    .check_and_time_copy(&mut live, arguments, environment)
                    .map_err(hopeless)?;
                Source::Scripts(Cow::Owned(live.scripts))
            }
        };
        Self::on(model, source, arguments, environment)
    }

    /// For a call that was made before. `traced` must not be the code that holds the module's state.
    pub fn again(
        simulator: &'run Simulator,
        traced: Option<&'run Native>,
        inputs: &Inputs,
        arguments: &'run [Argument],
        environment: &'run mut dyn Environment,
    ) -> Result<Self, Fault> {
        let (model, traced) = (&simulator.model, || traced.expect("data decides the time"));
        let source = match &simulator.scripts {
            Some(scripts) => Source::Scripts(Cow::Borrowed(scripts)),
            None if model.polls() => Source::Code(traced(), inputs.clone(), None),
            None => {
                let mut live = recorder(model);
                inputs.run_copy(traced(), Some(&mut live), arguments, environment)?;
                Source::Scripts(Cow::Owned(live.scripts))
            }
        };
        Self::on(model, source, arguments, environment)
    }

    fn on(
        model: &'run TimingModel,
        source: Source<'run>,
        arguments: &'run [Argument],
        environment: &'run mut dyn Environment,
    ) -> Result<Self, Fault> {
        let overtakes = match &source {
            Source::Scripts(scripts) => {
                needs_overtaking(model, scripts, &model.deepened(UNLIMITED), environment)?
            }
            // A poll would see whether a pipeline has gone on, so here it must be the hardware's way.
            Source::Code(..) => true,
        };
        let rules = Rules { overtakes, ..STRICT };
        Ok(Self { model, source, arguments, environment, rules, last: (Vec::new(), None) })
    }

    /// The run may be given up once it passes `limit` cycles.
    pub fn run(&mut self, depths: &[usize], limit: u64) -> Result<Verdict, Fault> {
        let rules = Rules { limit, ..self.rules };
        self.last = (depths.to_vec(), None);
        if !self.environment.poll() {
            return Err(Fault::interrupted());
        }
        match &mut self.source {
            Source::Scripts(scripts) => {
                let mut engine = Engine::new(self.model, depths, rules, Some(self.environment));
                match engine.replay(scripts) {
                    Ok(()) => Ok(Verdict::Finishes(engine.counts())),
                    Err(Stop::Deadlock) => Ok(Verdict::Sticks(engine.full_channels(scripts))),
                    Err(Stop::TooLong) => Ok(Verdict::Fails),
                    Err(Stop::Interrupted) => Err(Fault::interrupted()),
                }
            }
            Source::Code(traced, inputs, expected) => {
                let mut live = Live::new(Engine::new(self.model, depths, rules, None), false);
                match inputs.run_copy(traced, Some(&mut live), self.arguments, self.environment) {
                    Ok(outputs) if expected.get_or_insert_with(|| outputs.clone()) == &outputs => {
                        Ok(Verdict::Finishes(live.engine.counts()))
                    }
                    Ok(_) => Ok(Verdict::Fails),
                    Err(fault) if fault.kind == FaultKind::Interrupted => Err(fault),
                    Err(fault) => match self.last.1.insert(fault).kind {
                        FaultKind::Deadlock => Ok(Verdict::Sticks(live.engine.full_channels(&live.scripts))),
                        _ => Ok(Verdict::Fails),
                    },
                }
            }
        }
    }

    /// Why the last trial, which had no limit, did not finish.
    pub fn explain_last(&mut self) -> Fault {
        hopeless(match &self.source {
            Source::Code(..) => self.last.1.take().expect("a first run fails only with a fault"),
            Source::Scripts(scripts) => {
                let replayed = Engine::new(self.model, &self.last.0, self.rules, Some(self.environment))
                    .run_to_end(scripts);
                replayed.err().expect("it did not finish before")
            }
        })
    }
}

/// A question about a design on some inputs. Running it leaves the answer.
pub struct Inquiry {
    simulator: Arc<Simulator>,
    /// For each channel. Without them, the question is which are the best.
    depths: Option<Vec<usize>>,
    answer: Mutex<Vec<Sizing>>,
}

impl Inquiry {
    pub fn new(simulator: Arc<Simulator>, depths: Option<Vec<usize>>) -> Self {
        Self { simulator, depths, answer: Mutex::default() }
    }

    /// The curve, or one point that has only the cycles at the given depths.
    pub fn take_answer(&self) -> Vec<Sizing> {
        std::mem::take(&mut locked(&self.answer))
    }

    fn count(
        &self,
        depths: &[usize],
        arguments: &[Argument],
        environment: &mut dyn Environment,
    ) -> Result<u64, Fault> {
        let (model, rules) = (&self.simulator.model, Rules { keeps_timelines: false, ..Rules::HARDWARE });
        if let Some(scripts) = &self.simulator.scripts {
            return Engine::new(model, depths, rules, Some(environment))
                .run_to_end(scripts)
                .map(|engine| engine.cycles());
        }
        let mut live = Live::new(Engine::new(model, depths, rules, None), false);
        self.simulator
            .programs()
            .check_and_time_copy(&mut live, arguments, environment)
            .map(|()| live.engine.cycles())
    }
}

impl Executable for Inquiry {
    fn signature(&self) -> &Signature {
        self.simulator.signature()
    }

    /// A regular design needs no arguments.
    fn run(&self, arguments: &mut [Argument], environment: &mut dyn Environment) -> Result<(), Fault> {
        *locked(&self.answer) = match &self.depths {
            Some(depths) => vec![Sizing {
                depths: Vec::new(),
                cycles: self.count(depths, arguments, environment)?,
                bits: 0,
            }],
            None => size(&mut Trials::new(&self.simulator, arguments, environment)?)?,
        };
        Ok(())
    }
}
