//! `split`, `reorder`, `fuse`, `compute_at` and `reassociate`: the transformations of [`crate::loops`], by name.

use std::mem;

use alluvion_ir::{Diagnostic, Span, Value};

use crate::loops;
use crate::loops::{Checker, Nest, privatize};
use crate::schedule::edit::{Draft, Editor};
use crate::schedule::{LoopName, Result, refusal, within};

/// The partial results are set and combined in straight code.
const MAX_LANES: i64 = 256;

impl Editor<'_> {
    pub fn split(&mut self, axis: &LoopName, factor: i64) -> Result {
        within("the factor of `split`", factor, 1)?;
        let (mut draft, found) = self.draft_loop(axis)?;
        loops::split(&mut draft.nest, found.counter, factor)
            .map_err(|obstacle| obstacle.refusing(&format!("`split({})`", axis.name)))?;
        self.commit(draft);
        Ok(())
    }

    pub fn reorder(&mut self, axes: &[LoopName]) -> Result {
        self.transform("reorder", axes, loops::permute)
    }

    pub fn fuse(&mut self, axes: &[LoopName]) -> Result<LoopName> {
        let Some(first) = axes.first() else { return Err(too_few("fuse")) };
        let band = self.find_loop(first)?.band;
        let name = self.transform("fuse", axes, |nest, counters, checker| {
            let fused = loops::coalesce(nest, counters, checker)?;
            Ok(nest.values.name(fused).to_owned())
        })?;
        let fused = LoopName { function: first.function.clone(), band: None, name };
        // Loops that had no name were in no band.
        let band = if band.is_empty() { self.find_loop(&fused)?.band } else { band };
        Ok(LoopName { band: Some(band), ..fused })
    }

    pub fn compute_at(&mut self, from: &LoopName, target: &LoopName) -> Result {
        self.transform("compute_at", &[from.clone(), target.clone()], |nest, counters, checker| {
            loops::fuse(nest, counters[0], counters[1], checker)
        })
    }

    pub fn reassociate(&mut self, axis: &LoopName, lanes: i64) -> Result {
        if !(2..=MAX_LANES).contains(&lanes) {
            return Err(refusal(
                format!("`lanes` must be from 2 to {MAX_LANES}, not {lanes}"),
                &Span::default(),
            ));
        }
        let (mut draft, found) = self.draft_loop(axis)?;
        self.checked(|checker| loops::reassociate(&mut draft.nest, found.counter, lanes as usize, checker))
            .map_err(|obstacle| obstacle.refusing(&format!("`reassociate({})`", axis.name)))?;
        self.commit(draft);
        Ok(())
    }

    /// Makes a change to several loops. If a dependence stops it, tries again with temporaries moved inward.
    fn transform<T>(
        &mut self,
        primitive: &str,
        axes: &[LoopName],
        change: impl Fn(&mut Nest, &[Value], &mut Checker) -> loops::Result<T>,
    ) -> Result<T> {
        if axes.len() < 2 {
            return Err(too_few(primitive));
        }
        let mut may_privatize = true;
        loop {
            let (mut draft, found) = self.draft_loops(axes)?;
            let counters: Vec<_> = found.iter().map(|found| found.counter).collect();
            let obstacle = match self.checked(|checker| change(&mut draft.nest, &counters, checker)) {
                Ok(made) => {
                    self.commit(draft);
                    return Ok(made);
                }
                Err(obstacle) => obstacle,
            };
            if obstacle.is_dependence && mem::take(&mut may_privatize) {
                // It takes the whole function to be sure that no value of a temporary is needed later.
                let function = &self.module.functions[&draft.function];
                let mut whole = Draft::new(function, 0..function.body.len());
                let positions: Vec<_> = found.iter().map(|found| found.position).collect();
                if privatize(&mut whole.nest, &positions) {
                    self.commit(whole);
                    continue;
                }
            }
            let names: Vec<_> = axes.iter().map(|axis| axis.name.as_str()).collect();
            return Err(obstacle.refusing(&format!("`{primitive}({})`", names.join(", "))));
        }
    }
}

fn too_few(primitive: &str) -> Diagnostic {
    refusal(format!("`{primitive}` needs at least two loops"), &Span::default())
}
