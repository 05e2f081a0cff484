//! Where one busy kernel spends its time.

use alluvion_rtl::timing::{Pipeline, Step};
use alluvion_timed::StepTime;

use super::{Bottleneck, Cause, Finder};
use crate::loops::{cause, loop_name};
use crate::words::{at_line, continued, counted, percent, sentence, share};

impl Finder<'_> {
    pub(super) fn within(&self, kernel: usize) -> Bottleneck {
        let steps =
            self.design.steps(&self.run.profile.kernels[kernel].function).zip(&self.run.steps[kernel]);
        let mut steps: Vec<_> = steps.filter(|(step, _)| !step.launches).collect();
        steps.sort_by_key(|(_, time)| std::cmp::Reverse(time.cycles));
        let launches = self.run.launches[kernel].iter().filter_map(|members| {
            members.clone().map(|member| self.length(member)).max().map(|length| (length, members))
        });
        if let Some((length, members)) = launches.rev().max_by_key(|(length, _)| *length)
            && steps.first().is_none_or(|(_, time)| time.cycles <= length)
        {
            return self.among(members.clone());
        }
        let idle = (
            Step { span: self.run.profile.kernels[kernel].span.clone(), ..Step::default() },
            StepTime::default(),
        );
        let (step, time) = steps.first().copied().unwrap_or((&idle.0, &idle.1));
        let mut bottleneck = match &step.pipeline {
            Some(pipeline) => self.pipelined(kernel, step, pipeline, time),
            None => self.straight(kernel, step, time),
        };
        if share(time.cycles, self.busy(kernel)) < 0.5 {
            bottleneck.details.insert(0, format!("The longest: {}", continued(&bottleneck.headline)));
            let (name, busy) = (self.subject(kernel), counted(self.busy(kernel), "cycle"));
            bottleneck.headline =
                format!("The kernel {name} sets the pace, with {busy} spread over several parts.");
        }
        if let Some((next, time)) = steps.get(1).filter(|(_, time)| share(time.cycles, self.cycles) >= 0.1) {
            let name = next.pipeline.as_ref().map_or("the code".into(), loop_name);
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

    fn straight(&self, kernel: usize, step: &Step, time: &StepTime) -> Bottleneck {
        let (subject, again) =
            (format!("The code{} of {}", at_line(&step.span), self.subject(kernel)), time.trips > 1);
        let repeats = format!("It runs {}, and no two overlap.", counted(time.trips, "time"));
        Bottleneck {
            cause: Cause::Latency,
            headline: format!("{subject} takes {}.", self.part(time)),
            details: again.then_some(repeats).into_iter().collect(),
            advice: again.then(|| "`pipeline` the loop around it, which unrolls the loops inside".into()),
            span: step.span.clone(),
            kernels: vec![kernel],
            streams: Vec::new(),
        }
    }

    fn pipelined(&self, kernel: usize, step: &Step, pipeline: &Pipeline, time: &StepTime) -> Bottleneck {
        let subject = format!("{} of {}", loop_name(pipeline), self.subject(kernel));
        let takes = format!("It takes {}, for {}.", self.part(time), counted(time.trips, "trip"));
        let mostly_drains = share(time.trips.saturating_mul(pipeline.interval as u64), time.cycles) < 0.5;
        let (cause, headline, advice, span) = match cause(pipeline) {
            _ if share(time.conflicts, time.cycles) >= 0.25 => {
                let headline = format!(
                    "{subject} spends {} waiting for the updates of earlier trips",
                    counted(time.conflicts, "cycle")
                );
                let advice = "make the update shorter with a cheaper type, or keep trips that share an element further apart";
                (Cause::Interval, headline, Some(advice), &step.span)
            }
            _ if mostly_drains => {
                let (starts, depth) = (counted(time.runs, "time"), counted(step.depth as u64, "cycle"));
                let advice = "`pipeline` the loop around it, or `reorder` so that a longer loop is innermost";
                let headline = format!(
                    "{subject} mostly fills and drains: it starts {starts}, and a trip takes {depth}"
                );
                (Cause::Latency, headline, (time.runs > 1).then_some(advice), &step.span)
            }
            Some((because, advice)) => {
                let headline = format!(
                    "{subject} starts a trip only every {} cycles, because {because}",
                    pipeline.interval
                );
                let culprit =
                    pipeline.limit.as_ref().map(|limit| limit.span()).filter(|span| span.source().is_some());
                (Cause::Interval, headline, advice, culprit.unwrap_or(&step.span))
            }
            None => {
                let headline = format!(
                    "{subject} already starts a trip in every cycle, so only fewer trips can shorten it"
                );
                let advice = "do more in each trip, with `unroll` and `partition`, or share the trips among more kernels";
                (Cause::Trips, headline, Some(advice), &step.span)
            }
        };
        Bottleneck {
            cause,
            headline: sentence(&headline),
            details: vec![takes],
            advice: advice.map(Into::into),
            span: span.clone(),
            kernels: vec![kernel],
            streams: Vec::new(),
        }
    }
}
