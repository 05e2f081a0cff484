//! Every pass by name, for `alluvion opt` and `Module.run_passes`.

use std::time::Duration;

use alluvion_ir::{Diagnostic, Module, Span};
use indexmap::IndexMap;

use super::{Pass, Watch, log_times};

type Runner = Box<dyn Fn(&mut Module, Watch) -> Result<Duration, Diagnostic>>;

/// Each pass's summary, and a way to run it on a state of its own.
pub struct Catalogue(IndexMap<&'static str, (&'static str, Runner)>);

impl Default for Catalogue {
    /// The passes that belong to no back end.
    fn default() -> Self {
        let mut catalogue = Self(IndexMap::new());
        catalogue.add(Pass::COMMON, || Ok(()));
        catalogue
    }
}

impl Catalogue {
    /// Adds the passes that it does not have yet. `state` gives the pipeline's default options.
    pub fn add<State>(&mut self, pipeline: &'static [Pass<State>], state: fn() -> Result<State, Diagnostic>) {
        for pass in pipeline {
            let runner: Runner = Box::new(move |module, watch| pass.run(module, &mut state()?, watch));
            let (summary, _) = self.0.entry(pass.name).or_insert((pass.summary, runner));
            assert_eq!(*summary, pass.summary, "two passes are named `{}`", pass.name);
        }
    }

    pub fn summaries(&self) -> Vec<(&'static str, &'static str)> {
        self.0.iter().map(|(name, (summary, _))| (*name, *summary)).collect()
    }

    /// Runs the named passes in order. The order is the user's, so each is always checked.
    pub fn run(&self, module: &mut Module, names: &[String]) -> Result<(), Diagnostic> {
        let watch = Watch { verify_each: true, ..Watch::current() };
        let mut times = Vec::new();
        for name in names {
            let Some((_, runner)) = self.0.get(name.as_str()) else {
                let problem = format!("there is no pass `{name}`");
                return Err(Diagnostic::new("unknown-name", problem, &Span::default())
                    .help("`alluvion opt --help` lists the passes")
                    .suggest(name, self.0.keys()));
            };
            times.push((name.as_str(), runner(module, watch)?));
        }
        module.is_partly_lowered = module.has_internal();
        log_times(times, watch);
        Ok(())
    }
}
