//! The questions that are asked of a whole design's cells.

use std::collections::VecDeque;
use std::rc::Rc;

use alluvion_ir::Span;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::module::{Summaries, Summary, Surroundings};
use super::paths::Paths;
use super::{AreaEstimate, Resources, Tally};
use crate::circuit::{GraphId, NodeId};
use crate::netlist::{Item, Module, Signal, SignalId};
use crate::part::{Amounts, Element, Part, doublings};

/// The cells of a design whose wires are all short.
const SMALL_DESIGN: u64 = 128;
/// The parts' delays are fitted to designs that take up to this share of a chip's lookup tables. In a fuller chip
/// routes make detours, and paths grow by this much for each further share. That was measured on an ECP5 only.
const ROOMY: f32 = 0.4;
const CROWDING: f32 = 0.55;

pub struct Model<'netlist> {
    part: &'netlist Part,
    /// Each distinct summary, from the top down, and how many instances have it.
    summaries: Vec<(Rc<Summary<'netlist>>, u64)>,
    pub area: AreaEstimate,
}

#[derive(Clone, Default)]
pub struct CriticalPath {
    /// In picoseconds, with the part's margin.
    pub delay: f32,
    pub amounts: Amounts,
    /// The user's line that has most of it.
    pub span: Span,
}

impl CriticalPath {
    pub fn megahertz(&self) -> f64 {
        1e6 / f64::from(self.delay)
    }

    /// Such as `a block RAM and 2 levels of logic`.
    pub fn description(&self) -> String {
        use Element::*;
        let has = |elements: &[Element]| elements.iter().any(|element| self.amounts[*element] > 0.0);
        let mut parts = Vec::new();
        if has(&[MemoryInput, MemoryOutput]) {
            parts.push("a block RAM".to_owned());
        }
        if has(&[Multiplier, MultiplierInput, MultiplierOutput, MultiplierInside]) {
            parts.push("a multiplier".to_owned());
        }
        if has(&[CarryChain]) {
            parts.push(match self.amounts[CarryChain] + self.amounts[CarryBit] {
                1.0 => "a carry".to_owned(),
                bits => format!("a carry through {bits} bits"),
            });
        }
        match self.amounts[LookupTable] + self.amounts[Port] {
            1.0 => parts.push("1 level of logic".to_owned()),
            0.0 if !parts.is_empty() => {}
            levels => parts.push(format!("{levels} levels of logic")),
        }
        parts.join(" and ")
    }
}

impl<'netlist> Model<'netlist> {
    /// Its ports are taken to be flip-flops.
    pub fn new(top: &'netlist Module, part: &'netlist Part) -> Self {
        Self::beside_block_rams(top, part, &[])
    }

    /// `ports` are the inputs that come from block RAMs.
    pub fn beside_block_rams(top: &'netlist Module, part: &'netlist Part, ports: &[Signal]) -> Self {
        let top = Summaries { part, known: Default::default() }.of(top, Surroundings::outside(ports));
        let (mut summaries, mut waiting) = (IndexMap::new(), VecDeque::from([top]));
        while let Some(summary) = waiting.pop_front() {
            waiting.extend(summary.kernels.iter().cloned());
            summaries.entry(Rc::as_ptr(&summary)).or_insert((summary, 0)).1 += 1;
        }
        let summaries: Vec<_> = summaries.into_values().collect();
        Self { part, area: Self::area(&summaries, part), summaries }
    }

    /// The top module of a wrapper is the kernel with no name.
    fn area(summaries: &[(Rc<Summary>, u64)], part: &Part) -> AreaEstimate {
        let mut estimate = AreaEstimate::default();
        for (summary, instances) in summaries {
            let (mut own, mut queues) = (Tally::default(), Tally::default());
            for (origin, tally) in summary.origins.iter().zip(&summary.tallies) {
                let total = if origin.is_queue { &mut queues } else { &mut own };
                *total += *tally;
            }
            let (count, resources) =
                estimate.kernels.entry(summary.function.clone().unwrap_or_default()).or_default();
            for _ in 0..*instances {
                *count += 1;
                *resources += own.priced(part);
                estimate.streams += queues.priced(part);
                estimate.tally += own;
                estimate.tally += queues;
            }
        }
        estimate
    }

    /// The user's line that takes the most of one resource, and how much that is.
    pub fn heaviest_line(&self, amount: impl Fn(Resources) -> u64) -> Option<(Span, u64)> {
        let mut lines = IndexMap::<_, (&Span, Tally)>::new();
        for (summary, instances) in &self.summaries {
            for (origin, tally) in summary.origins.iter().zip(&summary.tallies) {
                let Some((span, (file, line, _))) =
                    origin.span.and_then(|span| Some((span, span.position()?)))
                else {
                    continue;
                };
                let total = &mut lines.entry((file, line)).or_insert((span, Tally::default())).1;
                for _ in 0..*instances {
                    *total += *tally;
                }
            }
        }
        let amounts =
            lines.into_values().map(|(span, tally)| (span.clone(), amount(tally.priced(self.part))));
        amounts.max_by_key(|(_, amount)| *amount)
    }

    fn paths(&self) -> impl Iterator<Item = (&Summary<'netlist>, Paths<'_>)> {
        let Resources { lookup_tables, flip_flops, .. } = self.area.total();
        let spread =
            (doublings(lookup_tables.max(flip_flops) as u32) - doublings(SMALL_DESIGN as u32)).max(0.0);
        let filling = self
            .part
            .chip
            .as_ref()
            .map_or(0.0, |chip| lookup_tables as f32 / chip.capacity.lookup_tables as f32);
        let margin = self.part.delays.margin * (1.0 + CROWDING * (filling.clamp(ROOMY, 1.0) - ROOMY));
        let summaries = self.summaries.iter();
        summaries.map(move |(summary, _)| {
            (&**summary, Paths::new(&summary.cells, &self.part.delays, spread, margin))
        })
    }

    pub fn critical_path(&self) -> CriticalPath {
        let mut worst = CriticalPath::default();
        for (summary, paths) in self.paths() {
            let Some((delay, amounts, cells)) = paths.critical().filter(|(delay, ..)| *delay > worst.delay)
            else {
                continue;
            };
            let spans: Vec<_> =
                cells.iter().filter_map(|cell| summary.origins[cell.origin as usize].span).collect();
            let longest = spans.chunk_by(|x, y| x.range() == y.range()).max_by_key(|run| run.len());
            worst =
                CriticalPath { delay, amounts, span: longest.map(|run| run[0].clone()).unwrap_or_default() };
        }
        worst
    }

    /// The nodes that lie on a path of over `period` picoseconds, each with the longest such path.
    pub fn late_nodes(&self, period: f32) -> FxHashMap<(&'netlist GraphId, NodeId), f32> {
        let mut late = FxHashMap::<&str, (&Module, FxHashMap<SignalId, f32>)>::default();
        for (summary, paths) in self.paths() {
            for (cell, length) in paths.through_each().filter(|(_, length)| *length > period) {
                let origin = &summary.origins[cell.origin as usize];
                let (_, signals) =
                    late.entry(&origin.module.name).or_insert((origin.module, FxHashMap::default()));
                for signal in &origin.signals {
                    let longest = signals.entry(*signal).or_default();
                    *longest = longest.max(length);
                }
            }
        }
        let mut nodes = FxHashMap::default();
        for (module, mut signals) in late.into_values() {
            // The fields of a wide memory's word are as late as the word.
            for item in module.items() {
                if let Item::Assign(field, value) = item
                    && let Some(&length) = value.as_signal().and_then(|word| signals.get(&word.id))
                {
                    signals.insert(field.id, length);
                }
            }
            for (graph, holders) in &module.graphs {
                nodes.extend(
                    holders.iter().filter_map(|(node, signal)| Some(((graph, *node), *signals.get(signal)?))),
                );
            }
        }
        nodes
    }
}
