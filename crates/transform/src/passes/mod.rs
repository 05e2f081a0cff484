//! Named passes, and the one function that runs them.
//!
//! A back end's pipeline is a list of [`Pass`]es over a `State` of its own, which holds its options and
//! what one pass hands to a later one. [`run`] runs the list. [`Catalogue`] gathers the passes of all the
//! lists, so that `alluvion opt` can run any of them alone.

mod catalogue;
mod common;
mod requirement;

use std::io::{Write, stderr};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use alluvion_ir::text::{self, Style};
use alluvion_ir::{Diagnostic, Function, Module, verify};
pub use catalogue::Catalogue;
pub use requirement::{Requirement, find_operation};

pub struct Pass<State> {
    pub name: &'static str,
    /// One line for `alluvion opt --help`.
    pub summary: &'static str,
    action: Action<State>,
    condition: Option<fn(&Module, &State) -> bool>,
    requirements: &'static [Requirement],
}

enum Action<State> {
    Module(fn(&mut Module)),
    EachFunction(fn(&mut Function)),
    Fallible(fn(&mut Module, &mut State) -> Result<(), Diagnostic>),
}

impl<State> Pass<State> {
    /// A pass that may use the pipeline's state, and may refuse the module.
    pub const fn new(
        name: &'static str,
        summary: &'static str,
        run: fn(&mut Module, &mut State) -> Result<(), Diagnostic>,
    ) -> Self {
        Self::with_action(name, summary, Action::Fallible(run))
    }

    pub const fn on_module(name: &'static str, summary: &'static str, run: fn(&mut Module)) -> Self {
        Self::with_action(name, summary, Action::Module(run))
    }

    pub const fn on_functions(name: &'static str, summary: &'static str, run: fn(&mut Function)) -> Self {
        Self::with_action(name, summary, Action::EachFunction(run))
    }

    const fn with_action(name: &'static str, summary: &'static str, action: Action<State>) -> Self {
        Self { name, summary, action, condition: None, requirements: &[] }
    }

    /// A pipeline skips the pass unless the condition holds. Asked for by name, it always runs.
    pub const fn only_if(mut self, condition: fn(&Module, &State) -> bool) -> Self {
        self.condition = Some(condition);
        self
    }

    /// What earlier passes must have done. Asked for by name, the pass refuses a module that falls short.
    pub const fn requires(mut self, requirements: &'static [Requirement]) -> Self {
        self.requirements = requirements;
        self
    }

    /// Runs it unwatched, as for a trial on a copy.
    pub fn apply(&self, module: &mut Module, state: &mut State) -> Result<(), Diagnostic> {
        match self.action {
            Action::Module(run) => run(module),
            Action::EachFunction(run) => module.functions.values_mut().for_each(run),
            Action::Fallible(run) => run(module, state)?,
        }
        Ok(())
    }

    /// Gives the time that the pass itself took.
    fn run(&self, module: &mut Module, state: &mut State, watch: Watch) -> Result<Duration, Diagnostic> {
        if watch.verify_each {
            for requirement in self.requirements {
                requirement.check(module, self.name)?;
            }
        }
        let start = Instant::now();
        self.apply(module, state)?;
        let elapsed = start.elapsed();
        if watch.print_after_all {
            log(&format!("// after {}\n{}", self.name, text::print(module, Style::default())));
        }
        if watch.verify_each {
            verify(module).map_err(|error| error.help(format!("found after the pass `{}`", self.name)))?;
        }
        Ok(elapsed)
    }
}

/// What the runner does around each pass. It changes no result, and holds for the whole process.
#[derive(Clone, Copy)]
pub struct Watch {
    /// Writes `// after NAME` and the IR to standard error.
    pub print_after_all: bool,
    /// Writes each pass's time to standard error.
    pub time_passes: bool,
    /// Checks each pass's requirements before it, and the IR after it.
    pub verify_each: bool,
}

/// Not a lock, which a fork could copy while it is held.
static WATCH: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

impl Watch {
    pub fn current() -> Self {
        let [print_after_all, time_passes, verify_each] = WATCH.each_ref().map(|flag| flag.load(Relaxed));
        Self { print_after_all, time_passes, verify_each }
    }

    pub fn install(self) {
        for (flag, is_set) in WATCH.iter().zip([self.print_after_all, self.time_passes, self.verify_each]) {
            flag.store(is_set, Relaxed);
        }
    }
}

/// Runs a pipeline, and stops at the first pass that refuses the module.
pub fn run<State>(
    pipeline: &[Pass<State>],
    module: &mut Module,
    state: &mut State,
) -> Result<(), Diagnostic> {
    module.refuse_partly_lowered()?;
    let watch = Watch::current();
    let mut times = Vec::new();
    for pass in pipeline {
        if pass.condition.is_none_or(|holds| holds(module, state)) {
            times.push((pass.name, pass.run(module, state, watch)?));
        }
    }
    log_times(times, watch);
    Ok(())
}

fn log_times(mut times: Vec<(&str, Duration)>, watch: Watch) {
    if watch.time_passes {
        times.push(("total", times.iter().map(|(_, time)| *time).sum()));
        for (name, time) in times {
            log(&format!("// {:10.3} ms  {name}\n", time.as_secs_f64() * 1e3));
        }
    }
}

fn log(text: &str) {
    // A reader that has gone away, as `head` does, is no reason to stop the build.
    _ = stderr().write_all(text.as_bytes());
}
