//! `split`, `reorder`, `fuse`, `compute_at`, `distribute`, `tile_loops` and `reassociate`: the transformations of [`crate::loops`], by name.

use std::{mem, slice};

use alluvion_ir::{Diagnostic, Key, Span, Value};

use crate::loops;
use crate::loops::{Checker, Nest, Statements, Tiling, privatize};
use crate::schedule::edit::{Draft, Editor};
use crate::schedule::{LoopName, Result, names, refusal, within};

/// The partial results are set and combined in straight code.
const MAX_LANES: i64 = 256;
const MAX_TILE: i64 = 1 << 16;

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
        if axes.len() < 2 {
            return Err(too_few("reorder"));
        }
        self.transform("reorder", axes, loops::permute)
    }

    pub fn fuse(&mut self, axes: &[LoopName]) -> Result<LoopName> {
        let [first, _, ..] = axes else { return Err(too_few("fuse")) };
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

    /// With no `cuts`, each statement gets a loop.
    pub fn distribute(&mut self, axis: &LoopName, cuts: &[usize]) -> Result {
        let function = names::function(self.module, &axis.function).ok();
        let known =
            function.map(|function| names::bands(&function.body, &function.values)).unwrap_or_default();
        self.transform("distribute", slice::from_ref(axis), |nest, counters, checker| {
            let (counter, mut cuts) = (counters[0], cuts.to_vec());
            if cuts.is_empty() {
                let statements =
                    nest.counted(counter).body.iter().filter(|each| Statements::is_statement(each));
                cuts.extend(1..statements.count().max(2));
            }
            cuts.sort_unstable();
            cuts.dedup();
            let is_outermost = nest.chain_to(counter).len() == 1;
            let band = nest.statement(counter).attributes.get(Key::NEST_NAME).map(str::to_owned);
            let band = band.or(nest.values[counter].name.clone().filter(|_| is_outermost));
            let parts = loops::cut(nest, counter, &cuts, checker)?;
            let numbered = (2..).filter_map(|number| Some(format!("{}_part{number}", band.as_ref()?)));
            let unused = numbered.filter(|name| known.iter().all(|band| band.name != *name));
            for (part, name) in parts.iter().filter(|_| band.is_some()).zip(unused) {
                nest.statement_mut(*part).attributes.set(Key::NEST_NAME, name.as_str());
            }
            Ok(())
        })
    }

    pub fn tile(&mut self, factors: &[(LoopName, i64)], interval: i64, reassociates: bool) -> Result {
        if factors.is_empty() {
            return Err(refusal("`tile_loops` needs at least one loop", &Span::default()));
        }
        within("the initiation interval", interval, 1)?;
        let mut lanes = 1;
        for (_, factor) in factors {
            lanes *= within("a factor of `tile_loops`", *factor, 1)?;
            if lanes > MAX_TILE {
                return Err(refusal(format!("a tile may have up to {MAX_TILE} lanes"), &Span::default()));
            }
        }
        let axes = Vec::from_iter(factors.iter().map(|(axis, _)| axis.clone()));
        self.transform("tile_loops", &axes, |nest, counters, checker| {
            let factors =
                counters.iter().zip(factors).map(|(counter, (_, factor))| (*counter, *factor)).collect();
            loops::tile(nest, &Tiling { factors, interval, reassociates }, checker)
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
