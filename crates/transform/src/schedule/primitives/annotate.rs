//! `unroll`, `pipeline`, `parallel`, `dataflow`, `inline` and `place`: requests that back ends read from
//! attributes. They move nothing, so they need no proof here.

use alluvion_dataflow::launches;
use alluvion_ir::{Attribute, Attributes, Key, Unroll};
use indexmap::IndexSet;

use crate::schedule::edit::Editor;
use crate::schedule::{LoopName, Result, names, within};

impl Editor<'_> {
    fn annotate(&mut self, axis: &LoopName, change: impl FnOnce(&mut Attributes)) -> Result {
        let (mut draft, site) = self.draft_loop(axis)?;
        change(&mut draft.nest.statement_mut(site.counter).attributes);
        self.commit(draft);
        Ok(())
    }

    /// A factor of 0 unrolls completely.
    pub fn unroll(&mut self, axis: &LoopName, factor: i64) -> Result {
        within("the factor of `unroll`", factor, 0)?;
        self.annotate(axis, |attributes| attributes.set(Key::UNROLL, Unroll::from_factor(factor)))
    }

    pub fn pipeline(&mut self, axis: &LoopName, interval: i64, rewind: bool) -> Result {
        within("the initiation interval", interval, 1)?;
        self.annotate(axis, |attributes| {
            attributes.set(Key::PIPELINE, interval);
            if rewind {
                attributes.set(Key::REWIND, ());
            } else {
                attributes.remove(Key::REWIND);
            }
        })
    }

    pub fn mark_loop(&mut self, axis: &LoopName, mark: Key<()>) -> Result {
        self.annotate(axis, |attributes| attributes.set(mark, ()))
    }

    /// The name of a mapped kernel stands for all its instances.
    pub fn place(&mut self, function: &str, affinity: &Attribute) -> Result {
        self.single_out(function);
        let is_instance = |name: &str| {
            let position = name.strip_prefix(function).and_then(|rest| rest.strip_prefix('_'));
            position.is_some_and(|position| position.split('_').all(|part| part.parse::<usize>().is_ok()))
        };
        let calls = self.module.functions.values().flat_map(launches);
        let instances =
            calls.filter(|(call, ..)| call.attributes.get(Key::INSTANCE).is_some_and(is_instance));
        let mut placed: IndexSet<_> = instances.map(|(_, callee, _)| callee.to_owned()).collect();
        if placed.is_empty() || self.module.functions.contains_key(function) {
            placed.insert(names::function(self.module, function)?.name.clone());
        }
        for name in &placed {
            self.function_attributes(name).set(Key::AFFINITY, affinity.clone());
        }
        Ok(())
    }

    pub fn mark_function(&mut self, function: &str, mark: Key<()>) -> Result {
        self.single_out(function);
        names::function(self.module, function)?;
        self.function_attributes(function).set(mark, ());
        Ok(())
    }
}
