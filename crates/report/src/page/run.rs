//! The page of one run.

use maud::{Markup, html};

use super::{document, prose};
use crate::Report;
use crate::words::{counted, excerpt, file_name, grouped, sentence};

impl Report<'_> {
    pub fn page(&self) -> String {
        let profile = &self.diagnosis.actual.profile;
        let (has_streams, kernels) = (!profile.streams.is_empty(), self.workers().count());
        let body = html! {
            header {
                h1 { code { (self.name()) } }
                p.facts {
                    @if self.diagnosis.deadlock.is_some() {
                        span { "stuck after " b { (counted(self.cycles(), "cycle")) } }
                    } @else {
                        span { b { (counted(self.cycles(), "cycle")) } }
                        span { (self.time()) }
                    }
                    @if has_streams {
                        span { (counted(kernels as u64, "kernel")) }
                        span { (counted(self.used_streams().count() as u64, "stream")) }
                    }
                    span { "about " (grouped(self.estimate.total().lookup_tables)) " lookup tables" }
                }
            }
            (self.opening())
            @if has_streams { section #graph { h2 { "Dataflow" } (self.graph()) } }
            @if kernels > 1 { section #timeline { h2 { "Timeline" } (self.timeline()) } }
            @if has_streams { section #occupancy { h2 { "Occupancy" } (self.occupancy()) } }
            @if !profile.ports.is_empty() { section #memory { h2 { "Memory" } (self.memory_tables()) } }
            section #loops { h2 { "Loops" } (self.loop_table()) }
            section #resources { h2 { "Resources" } (self.resource_table()) }
        };
        document(self.name(), body)
    }

    /// The instances that are more than a frame around others.
    pub(super) fn workers(&self) -> impl Iterator<Item = usize> {
        let run = &self.diagnosis.actual;
        let works = move |kernel: &usize| {
            let steps = self.design.steps(&run.profile.kernels[*kernel].function);
            run.launches[*kernel].is_empty() || steps.into_iter().any(|step| step.pipeline.is_some())
        };
        (0..run.profile.kernels.len()).filter(works)
    }

    pub(super) fn used_streams(&self) -> impl Iterator<Item = usize> {
        let streams = &self.diagnosis.actual.profile.streams;
        (0..streams.len()).filter(|stream| streams[*stream].writer.or(streams[*stream].reader).is_some())
    }

    /// The cycles for which an instance waited for an item, and for room.
    pub(super) fn waits(&self, kernel: usize) -> [u64; 2] {
        let mut waits = [0; 2];
        let stalls = &self.diagnosis.actual.profile.kernels[kernel].stalls;
        for stall in stalls.iter() {
            waits[usize::from(stall.writes)] += stall.cycles;
        }
        waits
    }

    fn opening(&self) -> Markup {
        let bottleneck = &self.bottleneck;
        html! {
            section #bottleneck {
                div {
                    h2 { "Bottleneck" }
                    p.headline { (prose(&bottleneck.headline)) }
                    @for detail in &bottleneck.details { p { (prose(detail)) } }
                    @if let Some(advice) = &bottleneck.advice { p { b { "What to do: " } (prose(&sentence(advice))) } }
                }
                @if let Some((path, line, _)) = bottleneck.span.position() {
                    figure {
                        figcaption { (file_name(path)) ", line " (line) }
                        pre.scroll { span { @for (number, text) in excerpt(&bottleneck.span, 3) {
                            @if number == line { mark data-line=(number) { (text) } } @else { span data-line=(number) { (text) } }
                        } } }
                    }
                }
            }
        }
    }
}
