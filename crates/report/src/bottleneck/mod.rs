//! Finds what limits a run.
//!
//! Stalls alone mislead: a kernel waits on a full stream both when that is too shallow and when its reader is
//! slow. So the run is compared with one in which the streams are deep. If that is clearly faster, depth is the
//! cause. Otherwise the deep run shows the rest without back pressure: either one kernel is nearly always
//! busy, or the waits lead from the last to finish along a chain or round a feedback loop.

mod depth;
mod kernel;
mod memory;

use std::ops::Range;

use alluvion_ir::Span;
use alluvion_rtl::Design;
use alluvion_rtl::advice::Advisor;
use alluvion_timed::{Diagnosis, Stall, TimedRun};
use indexmap::IndexSet;

use crate::families::Families;
use crate::words::{at_line, continued, counted, grouped, listed, percent, share};

/// A kernel that is busy for this share of the time sets the pace.
const DOMINANT: f64 = 0.8;
const AS_BUSY: f64 = 0.9;
/// Shorter waits are not followed.
const NEGLIGIBLE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Cause {
    Deadlock,
    #[strum(serialize = "shallow stream")]
    ShallowStream,
    Memory,
    Feedback,
    /// Kernels that wait for one another in turn.
    Chain,
    /// A loop that does not start a trip in every cycle.
    Interval,
    /// A loop that does, and has many trips.
    Trips,
    /// Straight code, a loop that is not pipelined, or a short one that fills and drains over and over.
    Latency,
}

/// Its texts have code between backticks.
pub struct Bottleneck {
    pub cause: Cause,
    pub headline: String,
    pub details: Vec<String>,
    pub advice: Option<String>,
    pub span: Span,
    /// Positions in the profile, the most to blame first.
    pub kernels: Vec<usize>,
    pub streams: Vec<usize>,
}

struct Finder<'run> {
    design: &'run Design,
    advisor: &'run Advisor<'run>,
    families: &'run Families,
    run: &'run TimedRun,
    /// Those of the real run, of which shares are given.
    cycles: u64,
}

pub fn find(design: &Design, advisor: &Advisor, diagnosis: &Diagnosis, families: &Families) -> Bottleneck {
    let (actual, cycles) = (&diagnosis.actual, diagnosis.actual.profile.cycles);
    if let Some(deadlock) = &diagnosis.deadlock {
        return depth::deadlock(deadlock, diagnosis, families);
    }
    let run = diagnosis.deep_run.as_ref().unwrap_or(actual);
    let saved = cycles.saturating_sub(run.profile.cycles);
    if !diagnosis.needs.is_empty() {
        let next = Finder { design, advisor, families, run, cycles: run.profile.cycles }.among(0..1);
        return depth::shallow(diagnosis, run.profile.cycles, families, &next);
    }
    let among_kernels = || Finder { design, advisor, families, run, cycles }.among(0..1);
    let mut bottleneck = memory::find(design, &actual.profile).unwrap_or_else(among_kernels);
    if diagnosis.deep_run.is_some() {
        bottleneck.details.push(match saved {
            0 => "Deeper streams would not help.".into(),
            _ => format!("Deeper streams would save only {}.", counted(saved, "cycle")),
        });
    }
    bottleneck
}

impl Finder<'_> {
    fn name(&self, kernel: usize) -> String {
        format!("`{}`", self.run.profile.kernels[kernel].name)
    }

    /// The whole family, if all its instances are about as busy as this one.
    fn subject(&self, kernel: usize) -> String {
        let family = &self.families.kernels[self.families.of_kernel[kernel]];
        match family.members.iter().all(|member| self.is_as_busy(*member, kernel)) {
            true => format!("`{}`", family.name),
            false => self.name(kernel),
        }
    }

    fn is_as_busy(&self, kernel: usize, busiest: usize) -> bool {
        share(self.busy(kernel), self.busy(busiest)) >= AS_BUSY
    }

    fn busy(&self, kernel: usize) -> u64 {
        self.run.profile.kernels[kernel].busy
    }

    /// From its start to its end, over all its runs.
    fn length(&self, kernel: usize) -> u64 {
        self.busy(kernel)
            + self.run.profile.kernels[kernel].stalls.iter().map(|stall| stall.cycles).sum::<u64>()
    }

    /// What limits instances that start together.
    fn among(&self, members: Range<usize>) -> Bottleneck {
        let members = members.filter(|kernel| !self.run.profile.kernels[*kernel].is_generated);
        let pick = |measure: &dyn Fn(usize) -> u64| {
            members.clone().rev().max_by_key(|kernel| measure(*kernel)).expect("a launch starts something")
        };
        let (last, busiest) = (pick(&|kernel| self.length(kernel)), pick(&|kernel| self.busy(kernel)));
        let (waits, cycle) = self.follow_waits(last);
        let is_dominant = share(self.busy(busiest), self.length(last)) >= DOMINANT;
        match cycle.map(|start| &waits[start..]) {
            Some(cycle) if !is_dominant => self.feedback(cycle),
            None if !is_dominant && !waits.is_empty() => self.chain(&waits),
            _ => {
                let mut bottleneck = self.within(busiest);
                bottleneck.details.extend(self.rivals(busiest, members));
                if cycle.is_some_and(|start| waits[start..].iter().any(|(kernel, _)| *kernel == busiest)) {
                    bottleneck
                        .details
                        .push("It is in a feedback loop, so the others wait while it works.".into());
                } else if share(self.length(last) - self.busy(busiest), self.cycles) >= 0.05 {
                    let rest = counted(self.length(last) - self.busy(busiest), "cycle");
                    bottleneck.details.push(format!(
                        "The data's way from kernel to kernel adds {rest}, until {} finishes.",
                        self.name(last)
                    ));
                }
                bottleneck
            }
        }
    }

    fn partner(&self, stall: &Stall) -> Option<usize> {
        let stream = &self.run.profile.streams[stall.stream];
        if stall.writes { stream.reader } else { stream.writer }
    }

    /// Each kernel with its longest wait, whose partner is the next, and where they start to repeat.
    fn follow_waits(&self, last: usize) -> (Vec<(usize, &Stall)>, Option<usize>) {
        let (mut waits, mut seen, mut next) = (Vec::new(), IndexSet::new(), Some(last));
        while let Some(kernel) = next {
            if let (start, false) = seen.insert_full(kernel) {
                return (waits, Some(start));
            }
            let mut stalls = self.run.profile.kernels[kernel].stalls.iter();
            let longest = stalls.find(|stall| !self.run.profile.streams[stall.stream].is_generated);
            let wait = longest.filter(|stall| share(stall.cycles, self.length(last)) >= NEGLIGIBLE);
            waits.extend(wait.map(|stall| (kernel, stall)));
            next = wait.and_then(|stall| self.partner(stall));
        }
        (waits, None)
    }

    /// Whether making the busiest kernel faster is enough.
    fn rivals(
        &self,
        busiest: usize,
        members: impl DoubleEndedIterator<Item = usize> + Clone,
    ) -> Option<String> {
        let others = members.filter(|kernel| *kernel != busiest);
        let second = others.clone().rev().max_by_key(|kernel| self.busy(*kernel))?;
        let close: Vec<_> = others.filter(|kernel| self.is_as_busy(*kernel, busiest)).collect();
        let families: IndexSet<_> =
            [busiest].iter().chain(&close).map(|kernel| self.families.of_kernel[*kernel]).collect();
        let names = families.iter().map(|family| format!("`{}`", self.families.kernels[*family].name));
        Some(match close[..] {
            [] => {
                format!(
                    "The next busiest kernel, {}, needs {}.",
                    self.name(second),
                    counted(self.busy(second), "cycle")
                )
            }
            [only] => format!("{} is about as busy, so both must get faster.", self.name(only)),
            _ => format!(
                "{} kernels ({}) are about equally busy, so all must get faster together.",
                grouped(close.len() as u64 + 1),
                listed(names)
            ),
        })
    }

    /// Such as `` `a` → `b` ``, in the direction of the data.
    fn route(&self, kernels: &[usize]) -> String {
        let mut names: Vec<_> = kernels.iter().map(|kernel| self.name(*kernel)).collect();
        if names.len() > 6 {
            let hidden = format!("{} more", grouped(names.len() as u64 - 4));
            names.splice(2..names.len() - 2, [hidden]);
        }
        names.join(" → ")
    }

    fn wait(&self, kernel: usize, stall: &Stall) -> String {
        let (stream, cycles) = (&self.run.profile.streams[stall.stream].name, counted(stall.cycles, "cycle"));
        format!("{} waits {cycles} for `{stream}`{}", self.name(kernel), at_line(&stall.span))
    }

    fn feedback(&self, cycle: &[(usize, &Stall)]) -> Bottleneck {
        let (kernel, stall) =
            *cycle.iter().rev().max_by_key(|(_, stall)| stall.cycles).expect("it has a wait");
        let mut kernels: Vec<_> = cycle.iter().rev().map(|(kernel, _)| *kernel).collect();
        let first = kernels.iter().position(|each| *each == kernel).unwrap_or(0);
        kernels.rotate_left(first);
        let route = self.route(&[&kernels[..], &kernels[..1]].concat());
        let items =
            cycle.iter().map(|(_, stall)| self.run.profile.streams[stall.stream].items).min().unwrap_or(1);
        let pace = (self.length(kernel) as f64 / items.max(1) as f64 * 10.0).round() / 10.0;
        let busiest = kernels.iter().copied().max_by_key(|kernel| self.busy(*kernel)).unwrap_or(kernel);
        Bottleneck {
            cause: Cause::Feedback,
            headline: format!("The feedback loop {route} sets the pace: one item every {pace} cycles."),
            details: vec![format!(
                "{}. Even the busiest kernel in the loop, {}, works for only {} of the run.",
                self.wait(kernel, stall),
                self.name(busiest),
                percent(share(self.busy(busiest), self.cycles))
            )],
            advice: Some("keep several independent items in the loop at once, or merge its kernels".into()),
            span: stall.span.clone(),
            kernels,
            streams: cycle.iter().map(|(_, stall)| stall.stream).collect(),
        }
    }

    fn chain(&self, waits: &[(usize, &Stall)]) -> Bottleneck {
        let source = waits.last().and_then(|(_, stall)| self.partner(stall));
        let mut kernels: Vec<_> =
            source.into_iter().chain(waits.iter().rev().map(|(kernel, _)| *kernel)).collect();
        let route = self.route(&kernels);
        kernels.sort_by_key(|kernel| std::cmp::Reverse(self.busy(*kernel)));
        let (longest, (last, stall)) = (self.within(kernels[0]), waits[0]);
        Bottleneck {
            cause: Cause::Chain,
            headline: format!("The kernels {route} work in turn more than at once."),
            details: vec![
                format!("{}.", self.wait(last, stall)),
                format!("The longest part: {}", continued(&longest.headline)),
            ],
            advice: Some(
                "put each item as soon as it is ready, or give the chain more work in one call".into(),
            ),
            span: longest.span,
            kernels,
            streams: waits.iter().map(|(_, stall)| stall.stream).collect(),
        }
    }
}
