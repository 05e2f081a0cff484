//! Where one busy kernel spends its time.

use alluvion_rtl::advice::{LoopAdvice, subject};
use alluvion_rtl::timing::{Pipeline, Step};
use alluvion_timed::StepTime;

use super::{Bottleneck, Cause, Finder};
use crate::loops::{because, cause};
use crate::words::{at_line, continued, counted, percent, sentence, share};

/// What to do about a loop that is not pipelined.
fn overlap_trips(outer: &LoopAdvice) -> String {
    match outer.limit.as_ref().and_then(|limit| limit.advice()) {
        Some(advice) => advice.into(),
        None => format!(
            "{} is not pipelined; give the loops inside it small constant bounds, or make a longer loop the innermost",
            subject(&outer.name)
        ),
    }
}

impl Finder<'_> {
    pub(super) fn within(&self, kernel: usize) -> Bottleneck {
        let (function, times) = (&self.run.profile.kernels[kernel].function, &self.run.steps[kernel]);
        let steps = self
            .design
            .steps(function)
            .zip(times)
            .zip(0..)
            .map(|((step, time), position)| (step, time, position));
        let mut steps: Vec<_> = steps.filter(|(step, ..)| !step.launches).collect();
        steps.sort_by_key(|(_, time, _)| std::cmp::Reverse(time.cycles));
        let launches = self.run.launches[kernel].iter().filter_map(|members| {
            members.clone().map(|member| self.length(member)).max().map(|length| (length, members))
        });
        if let Some((length, members)) = launches.rev().max_by_key(|(length, _)| *length)
            && steps.first().is_none_or(|(_, time, _)| time.cycles <= length)
        {
            return self.among(members.clone());
        }
        let idle = (
            Step { span: self.run.profile.kernels[kernel].span.clone(), ..Step::default() },
            StepTime::default(),
        );
        let (step, time, position) = steps.first().copied().unwrap_or((&idle.0, &idle.1, 0));
        let loops = self.advisor.loops(function);
        let pipeline_at =
            |position: usize| loops.iter().find(|each| each.is_pipelined && each.steps.contains(&position));
        let outer = loops.iter().rfind(|each| !each.is_pipelined && each.steps.contains(&position));
        if let Some(bottleneck) = outer.and_then(|outer| self.not_pipelined(kernel, outer, step, time)) {
            return bottleneck;
        }
        let mut bottleneck = match step.pipeline.as_ref().zip(pipeline_at(position)) {
            Some((pipeline, own)) => self.pipelined(kernel, (step, time), pipeline, own, outer),
            None => self.straight(kernel, step, time, outer),
        };
        if share(time.cycles, self.busy(kernel)) < 0.5 {
            bottleneck.details.insert(0, format!("The longest: {}", continued(&bottleneck.headline)));
            let (name, busy) = (self.subject(kernel), counted(self.busy(kernel), "cycle"));
            bottleneck.headline =
                format!("The kernel {name} sets the pace, with {busy} spread over several parts.");
        }
        if let Some((next, time, position)) =
            steps.get(1).filter(|(_, time, _)| share(time.cycles, self.cycles) >= 0.1)
        {
            let name = pipeline_at(*position).map_or("the code".into(), |own| subject(&own.name));
            bottleneck.details.push(format!(
                "Then comes {name}{}, with {}.",
                at_line(&next.span),
                self.part(time)
            ));
        }
        bottleneck
    }

    fn part(&self, time: &StepTime) -> String {
        format!("{}, {} of the run", counted(time.cycles, "cycle"), percent(share(time.cycles, self.cycles)))
    }

    /// The loop around the longest step, if its inner loops can be unrolled and it has most of the kernel's time.
    fn not_pipelined(
        &self,
        kernel: usize,
        outer: &LoopAdvice,
        step: &Step,
        longest: &StepTime,
    ) -> Option<Bottleneck> {
        let (limit, times) = (outer.limit.as_ref()?, self.run.steps[kernel].get(outer.steps.clone())?);
        let whole = StepTime { cycles: times.iter().map(|time| time.cycles).sum(), ..times[0] };
        // A slow inner loop that has nearly all the time would be as slow unrolled.
        let is_slow_inside = step.pipeline.as_ref().is_some_and(|pipeline| {
            pipeline.interval > 1
                && share(longest.trips.saturating_mul(pipeline.interval as u64), whole.cycles) >= 0.75
        });
        if is_slow_inside || share(whole.cycles, self.busy(kernel)) < 0.5 {
            return None;
        }
        let (name, each) = (subject(&outer.name), counted(whole.cycles / whole.trips.max(1), "cycle"));
        let headline = format!(
            "{name} of {} is not pipelined, and takes {each} a trip, because {}",
            self.subject(kernel),
            because(limit)
        );
        Some(Bottleneck {
            cause: Cause::Latency,
            headline: sentence(&headline),
            details: vec![format!("It takes {}, for {}.", self.part(&whole), counted(whole.trips, "trip"))],
            advice: Some(limit.advice()?.into()),
            span: outer.span.clone(),
            kernels: vec![kernel],
            streams: Vec::new(),
        })
    }

    fn straight(
        &self,
        kernel: usize,
        step: &Step,
        time: &StepTime,
        outer: Option<&LoopAdvice>,
    ) -> Bottleneck {
        let (subject, again) =
            (format!("The code{} of {}", at_line(&step.span), self.subject(kernel)), time.trips > 1);
        let repeats = format!("It runs {}, and no two overlap.", counted(time.trips, "time"));
        Bottleneck {
            cause: Cause::Latency,
            headline: format!("{subject} takes {}.", self.part(time)),
            details: again.then_some(repeats).into_iter().collect(),
            advice: outer.filter(|_| again).map(overlap_trips),
            span: step.span.clone(),
            kernels: vec![kernel],
            streams: Vec::new(),
        }
    }

    fn pipelined(
        &self,
        kernel: usize,
        (step, time): (&Step, &StepTime),
        pipeline: &Pipeline,
        own: &LoopAdvice,
        outer: Option<&LoopAdvice>,
    ) -> Bottleneck {
        let subject = format!("{} of {}", subject(&own.name), self.subject(kernel));
        let takes = format!("It takes {}, for {}.", self.part(time), counted(time.trips, "trip"));
        let mostly_drains = share(time.trips.saturating_mul(pipeline.interval as u64), time.cycles) < 0.5;
        let (cause, headline, advice, span) = match cause(pipeline) {
            _ if share(time.conflicts, time.cycles) >= 0.25 => {
                let headline = format!(
                    "{subject} spends {} waiting for the updates of earlier trips",
                    counted(time.conflicts, "cycle")
                );
                let advice = "make the update shorter with a cheaper type, or keep trips that share an element further apart";
                (Cause::Interval, headline, Some(advice.into()), &step.span)
            }
            _ if mostly_drains => {
                let (starts, depth) = (counted(time.runs, "time"), counted(step.depth as u64, "cycle"));
                let headline = format!(
                    "{subject} mostly fills and drains: it starts {starts}, and a trip takes {depth}"
                );
                (Cause::Latency, headline, outer.filter(|_| time.runs > 1).map(overlap_trips), &step.span)
            }
            Some(because) => {
                let advice = match &own.limit {
                    Some(limit) => limit.advice(),
                    None => Some("ask `pipeline` for a shorter `initiation_interval`"),
                };
                let headline = format!(
                    "{subject} starts a trip only every {} cycles, because {because}",
                    pipeline.interval
                );
                let culprit =
                    pipeline.limit.as_ref().map(|limit| limit.span()).filter(|span| span.source().is_some());
                (Cause::Interval, headline, advice.map(Into::into), culprit.unwrap_or(&step.span))
            }
            None => {
                let headline = format!(
                    "{subject} already starts a trip in every cycle, so only fewer trips can shorten it"
                );
                let widening =
                    self.advisor.widening(&self.run.profile.kernels[kernel].function, own.steps.start);
                let how = widening.map_or(String::new(), |calls| format!(", with {calls}"));
                let advice = format!("do more in each trip{how}, or share the trips among more kernels");
                (Cause::Trips, headline, Some(advice), &step.span)
            }
        };
        Bottleneck {
            cause,
            headline: sentence(&headline),
            details: vec![takes],
            advice,
            span: span.clone(),
            kernels: vec![kernel],
            streams: Vec::new(),
        }
    }
}
