//! `unroll`, `pipeline`, `parallel`, `dataflow` and `inline`: requests that back ends read from
//! attributes. They move nothing, so they need no proof here.

use alluvion_ir::Attributes;

use super::edit::Editor;
use super::nest::statement_mut;
use super::{LoopName, Result, names, within};

impl Editor<'_> {
    fn annotate(&mut self, axis: &LoopName, change: impl FnOnce(&mut Attributes)) -> Result {
        let (mut draft, site) = self.draft_loop(axis)?;
        change(&mut statement_mut(&mut draft.body, site.counter).attributes);
        self.commit(draft);
        Ok(())
    }

    /// A factor of 0 unrolls completely.
    pub fn unroll(&mut self, axis: &LoopName, factor: i64) -> Result {
        within("the factor of `unroll`", factor, 0)?;
        self.annotate(axis, |attributes| attributes.set("unroll", factor))
    }

    pub fn pipeline(&mut self, axis: &LoopName, interval: i64, rewind: bool) -> Result {
        within("the initiation interval", interval, 1)?;
        self.annotate(axis, |attributes| {
            attributes.set("pipeline_ii", interval);
            if rewind { attributes.set("rewind", ()) } else { drop(attributes.remove("rewind")) }
        })
    }

    pub fn mark_loop(&mut self, axis: &LoopName, mark: &str) -> Result {
        self.annotate(axis, |attributes| attributes.set(mark, ()))
    }

    pub fn mark_function(&mut self, function: &str, mark: &str) -> Result {
        self.single_out(function);
        names::function(self.module, function)?;
        self.function_attributes(function).set(mark, ());
        Ok(())
    }
}
