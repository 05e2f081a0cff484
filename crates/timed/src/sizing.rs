//! Finds the smallest depths that keep the best cycle count, and what smaller ones cost.
//!
//! With calls that block, more depth never costs a cycle. So the best count is that of streams with no
//! limit, and a depth that could not be lowered cannot be after others have been.

use std::cmp::Reverse;

use alluvion_ir::Fault;
use indexmap::IndexMap;

use crate::model::TimingModel;
use crate::trial::{Trials, UNLIMITED, Verdict};

/// Where time decides values: the deepest stream tried, the doublings tried after the last that helped,
/// and how many times the best count a run may take before it is taken for one that never ends.
const DEEPEST_POLLED: usize = 1 << 16;
const FRUITLESS_DOUBLINGS: usize = 4;
const SLOWEST_POLLED: u64 = 1 << 10;

pub struct Sizing {
    /// For `depths=`.
    pub depths: Vec<(String, usize)>,
    pub cycles: u64,
    /// Of all the streams' items.
    pub bits: u64,
}

/// The channels of one name, which the instances of a region share.
struct Choice<'model> {
    name: &'model str,
    channels: Vec<usize>,
    width: u64,
}

struct Sizer<'run, 'trials> {
    trials: &'run mut Trials<'trials>,
    choices: Vec<Choice<'trials>>,
    /// The choices of each declaration.
    families: IndexMap<&'trials str, Vec<usize>>,
    /// For each choice. The run finishes at these, in `cycles`.
    depths: Vec<usize>,
    cycles: u64,
}

/// The first has the best count. Each one after it has fewer bits and more cycles.
pub fn size(trials: &mut Trials) -> Result<Vec<Sizing>, Fault> {
    let (mut sizer, slowest) = tightest(trials)?;
    let mut curve = vec![sizer.sized()];
    while sizer.halve(slowest, &mut curve)? {}
    sizer.tighten(&vec![1; sizer.depths.len()], slowest)?;
    curve.push(sizer.sized());
    curve.sort_by_key(|point| (point.cycles, point.bits));
    curve.dedup_by(|slower, kept| slower.bits >= kept.bits);
    Ok(curve)
}

/// For each channel, its depth at the first point of the curve.
pub fn least_depths(trials: &mut Trials) -> Result<Vec<usize>, Fault> {
    tightest(trials).map(|(sizer, _)| sizer.of_channels(&sizer.depths))
}

/// It also gives the most cycles of interest.
fn tightest<'run, 'trials>(trials: &'run mut Trials<'trials>) -> Result<(Sizer<'run, 'trials>, u64), Fault> {
    let mut sizer = Sizer::new(trials);
    let (floors, slowest) =
        if sizer.trials.model.polls() { sizer.start_polled()? } else { sizer.start_unlimited()? };
    sizer.tighten(&floors, sizer.cycles)?;
    Ok((sizer, slowest))
}

impl<'run, 'trials> Sizer<'run, 'trials> {
    fn new(trials: &'run mut Trials<'trials>) -> Self {
        let (model, mut named): (&TimingModel, _) = (trials.model, IndexMap::<_, Choice>::new());
        for (number, channel) in model.channels.iter().enumerate().filter(|(_, channel)| !channel.is_fixed) {
            let name = channel.name.as_str();
            let choice = named.entry(name).or_insert(Choice { name, channels: Vec::new(), width: 0 });
            choice.channels.push(number);
            choice.width += channel.width as u64;
        }
        let mut families = IndexMap::<_, Vec<_>>::new();
        for (number, name) in named.keys().enumerate() {
            families.entry(name.split('[').next().unwrap_or(name)).or_default().push(number);
        }
        let depths = named.values().map(|choice| model.channels[choice.channels[0]].depth).collect();
        Self { trials, choices: named.into_values().collect(), families, depths, cycles: 0 }
    }

    /// For each choice, the most that one of its channels has.
    fn most<Number: Ord + Copy>(&self, numbers: &[Number]) -> Vec<Number> {
        self.choices
            .iter()
            .filter_map(|choice| choice.channels.iter().map(|channel| numbers[*channel]).max())
            .collect()
    }

    fn of_channels(&self, depths: &[usize]) -> Vec<usize> {
        let mut all = self.trials.model.declared_depths();
        for (choice, depth) in self.choices.iter().zip(depths) {
            for channel in choice.channels.iter() {
                all[*channel] = *depth;
            }
        }
        all
    }

    fn run(&mut self, depths: &[usize], limit: u64) -> Result<Verdict, Fault> {
        self.trials.run(&self.of_channels(depths), limit)
    }

    /// Doubles the streams that are full until the run finishes, and gives their peaks then.
    fn repair(&mut self, deepest: usize) -> Result<(Vec<usize>, Vec<u64>), Fault> {
        loop {
            let full = match self.run(&self.depths.clone(), u64::MAX)? {
                Verdict::Finishes(counts) => {
                    self.cycles = counts.cycles;
                    return Ok((self.most(&counts.peaks), self.most(&counts.items)));
                }
                Verdict::Sticks(full) => self.most(&full),
                Verdict::Fails => Vec::new(),
            };
            let before = self.depths.clone();
            for (depth, _) in
                self.depths.iter_mut().zip(full).filter(|(depth, full)| *full && **depth < deepest)
            {
                *depth *= 2;
            }
            if self.depths == before {
                return Err(self.trials.explain_last());
            }
        }
    }

    /// Finds depths with the best count. Gives the least that each might be, and the most cycles of interest.
    fn start_unlimited(&mut self) -> Result<(Vec<usize>, u64), Fault> {
        for depth in self.depths.iter_mut() {
            *depth = UNLIMITED.max(*depth);
        }
        let (peaks, items) = self.repair(0)?;
        // The peaks keep every call in its cycle, but perhaps only with the help of a pipeline's registers.
        self.depths = peaks.into_iter().map(|peak| peak.max(1)).collect();
        self.repair(usize::MAX)?;
        // At depth 1, an item takes two cycles.
        Ok((
            items.into_iter().map(|items| if 2 * items > self.cycles + 1 { 2 } else { 1 }).collect(),
            u64::MAX,
        ))
    }

    /// The same, where more depth may change anything. It starts from the declared depths, whose results must stay.
    fn start_polled(&mut self) -> Result<(Vec<usize>, u64), Fault> {
        let (mut peaks, _) = self.repair(DEEPEST_POLLED)?;
        let (mut deeper, mut fruitless) = (self.depths.clone(), 0);
        while fruitless < FRUITLESS_DOUBLINGS {
            let full = deeper
                .iter_mut()
                .zip(&peaks)
                .filter(|(depth, peak)| **depth == **peak && **depth < DEEPEST_POLLED);
            if full.map(|(depth, _)| *depth *= 2).count() == 0 {
                break;
            }
            let Verdict::Finishes(counts) = self.run(&deeper, self.cycles * SLOWEST_POLLED)? else { break };
            (peaks, fruitless) = (self.most(&counts.peaks), fruitless + 1);
            if counts.cycles < self.cycles {
                (self.depths, self.cycles, fruitless) = (deeper.clone(), counts.cycles, 0);
            }
        }
        Ok((vec![1; peaks.len()], self.cycles * SLOWEST_POLLED))
    }

    /// Brings some choices down to at most `cap`, or to their floor, if the run then keeps to the limit.
    fn try_cap(
        &mut self,
        choices: &[usize],
        cap: usize,
        floors: &[usize],
        limit: u64,
    ) -> Result<bool, Fault> {
        let mut depths = self.depths.clone();
        for &choice in choices.iter() {
            depths[choice] = depths[choice].min(cap.max(floors[choice]));
        }
        if depths != self.depths {
            match self.run(&depths, limit)? {
                Verdict::Finishes(counts) if counts.cycles <= limit => {
                    (self.depths, self.cycles) = (depths, counts.cycles)
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn deepest(&self, choices: &[usize]) -> usize {
        choices.iter().map(|choice| self.depths[*choice]).max().unwrap_or(1)
    }

    /// The least cap above `fails` that keeps to the limit. Most depths are tight already, so one less comes first.
    fn lower_cap(
        &mut self,
        choices: &[usize],
        mut fails: usize,
        floors: &[usize],
        limit: u64,
    ) -> Result<(), Fault> {
        let mut works = self.deepest(choices);
        let mut next = works - 1;
        while next > fails {
            if self.try_cap(choices, next, floors, limit)? {
                works = next;
            } else {
                fails = next;
            }
            next = fails.midpoint(works);
        }
        Ok(())
    }

    fn bits(&self, choices: impl Iterator<Item = usize>) -> u64 {
        choices.map(|choice| self.depths[choice] as u64 * self.choices[choice].width).sum()
    }

    /// Lowers the depths, the costliest first, until none can be lowered within the limit.
    fn tighten(&mut self, floors: &[usize], limit: u64) -> Result<(), Fault> {
        let mut families: Vec<_> = self.families.values().cloned().collect();
        families.sort_by_key(|family| Reverse(self.bits(family.iter().copied())));
        for family in &families {
            self.lower_cap(family, 0, floors, limit)?;
        }
        let mut loose: Vec<_> = families.into_iter().filter(|family| family.len() > 1).flatten().collect();
        loose.retain(|choice| self.depths[*choice] > floors[*choice]);
        // Neighbours are often alike, so more are tried at once after each success.
        let (mut rest, mut count) = (&loose[..], 1);
        while let [first, others @ ..] = rest {
            let (batch, after) = rest.split_at(count.min(rest.len()));
            if count == 1 {
                self.lower_cap(batch, floors[*first] - 1, floors, limit)?;
                (rest, count) = (others, if self.depths[*first] == floors[*first] { 2 } else { 1 });
            } else if self.try_cap(batch, 1, floors, limit)? {
                (rest, count) = (after, 2 * count);
            } else {
                count /= 2;
            }
        }
        Ok(())
    }

    /// Halves each declaration as far as the run finishes, those that cost the fewest cycles for a bit
    /// first, and adds a point for each. False if none could be.
    fn halve(&mut self, limit: u64, curve: &mut Vec<Sizing>) -> Result<bool, Fault> {
        let (start, all, floors) =
            ((self.depths.clone(), self.cycles), 0..self.depths.len(), vec![1; self.depths.len()]);
        let (bits, mut steps) = (self.bits(all.clone()), Vec::new());
        for family in self.families.values().cloned().collect::<Vec<_>>() {
            let half = self.deepest(&family) / 2;
            if !self.try_cap(&family, half, &floors, limit)? {
                self.lower_cap(&family, half, &floors, limit)?;
            }
            if let saved @ 1.. = bits - self.bits(all.clone()) {
                steps.push((
                    (self.cycles as f64 - start.1 as f64) / saved as f64,
                    self.deepest(&family),
                    family,
                ));
            }
            (self.depths, self.cycles) = start.clone();
        }
        steps.sort_by(|first, second| first.0.total_cmp(&second.0));
        for (_, cap, family) in &steps {
            if self.try_cap(family, *cap, &floors, limit)? {
                curve.push(self.sized());
            }
        }
        Ok(self.depths != start.0)
    }

    /// A declaration gets its commonest depth, and the channels that differ get entries of their own.
    fn sized(&self) -> Sizing {
        let mut depths = Vec::new();
        for (name, family) in &self.families {
            let mut counts = IndexMap::<usize, usize>::new();
            for choice in family.iter() {
                *counts.entry(self.depths[*choice]).or_default() += 1;
            }
            let (usual, _) = counts
                .into_iter()
                .max_by_key(|(depth, count)| (*count, Reverse(*depth)))
                .expect("it has a channel");
            depths.push((name.to_string(), usual));
            let others = family.iter().filter(|choice| self.depths[**choice] != usual);
            depths.extend(others.map(|&choice| (self.choices[choice].name.to_owned(), self.depths[choice])));
        }
        Sizing { depths, cycles: self.cycles, bits: self.bits(0..self.depths.len()) }
    }
}
