//! Occupancy, loops and resources.

use alluvion_ir::Span;
use alluvion_rtl::Resources;
use maud::{Markup, html};

use super::{bar, folded, prose};
use crate::Report;
use crate::loops::{cause, loop_name};
use crate::ports::PortUse;
use crate::words::{at_line, file_name, grouped, percent, range, sentence, share};

/// A heading that starts with `#` is over numbers.
fn table(headings: &[&str], rows: &[Markup]) -> Markup {
    folded(rows, |rows| {
        html! { div.scroll { table {
            thead { tr { @for heading in headings {
                th.number[heading.starts_with('#')].gauge[heading.is_empty()] { (heading.trim_start_matches('#')) }
            } } }
            tbody { (rows) }
        } } }
    })
}

fn counts(resources: &Resources) -> [u64; 5] {
    let Resources { lookup_tables, flip_flops, multipliers, block_rams, memory_bits, .. } = *resources;
    [lookup_tables, flip_flops, multipliers, block_rams, memory_bits]
}

impl Report<'_> {
    /// For each channel, the cycles for which it held up its reader and its writer.
    pub(super) fn stream_waits(&self) -> Vec<[u64; 2]> {
        let profile = &self.diagnosis.actual.profile;
        let mut waits = vec![[0; 2]; profile.streams.len()];
        let stalls = profile.kernels.iter().flat_map(|kernel| &kernel.stalls);
        for stall in stalls {
            waits[stall.stream][usize::from(stall.writes)] += stall.cycles;
        }
        waits
    }

    pub(super) fn occupancy(&self) -> Markup {
        let (streams, waits) = (&self.diagnosis.actual.profile.streams, self.stream_waits());
        let mut used = vec![Vec::new(); self.families.streams.len()];
        for stream in self.used_streams() {
            used[self.families.of_stream[stream]].push(stream);
        }
        let longest =
            |members: &[usize], side: usize| members.iter().map(|each| waits[*each][side]).max().unwrap_or(0);
        let mut families: Vec<_> =
            self.families.streams.iter().zip(&used).filter(|(_, used)| !used.is_empty()).collect();
        families.sort_by_key(|(_, members)| std::cmp::Reverse(longest(members, 1)));
        let rows = families.into_iter().map(|(family, members)| {
            let channels = members.iter().map(|member| &streams[*member]);
            let fullness = channels.clone().map(|each| share(each.peak as u64, each.depth as u64)).fold(0.0, f64::max);
            html! { tr {
                td { code { (family.name) } @if members.len() > 1 { span.note { " ×" (grouped(members.len() as u64)) } } }
                td.number { (range(channels.clone().map(|each| each.peak as u64))) }
                td.number { (range(channels.clone().map(|each| each.depth as u64))) }
                td.gauge { (bar(if longest(members, 1) > 0 { "full" } else { "busy" }, fullness)) }
                td.number { (grouped(channels.fold(0, |sum: u64, each| sum.saturating_add(each.items)))) }
                @for side in [1, 0] { td.number { (percent(share(longest(members, side), self.cycles()))) } }
            } }
        });
        let headings = ["stream", "#most held", "#depth", "", "#items", "#writer waits", "#reader waits"];
        html! {
            p.note { "Moving an item in every cycle takes two places. An array of streams shows its longest waits." }
            (table(&headings, &rows.collect::<Vec<_>>()))
        }
    }

    pub(super) fn memory_tables(&self) -> Markup {
        let (bus, ports) = (&self.design.bus, PortUse::all(self.design, &self.diagnosis.actual.profile));
        let ports = ports.map(|port| {
            html! { tr {
                td { (prose(&port.subject)) }
                td.number { (grouped(port.bytes)) }
                td.number { (grouped(port.bursts)) }
                td.number { (format!("{:.2}", port.gigabytes_per_second)) }
                td.number { (percent(port.busy)) }
                td.gauge { (bar("busy", port.busy)) }
            } }
        });
        let choices = bus.choices.iter().map(|choice| {
            html! { tr {
                td { code { (bus.arrays[choice.array].name) } div.note { (at_line(&choice.span)) } }
                td.cause { (prose(&sentence(&choice.reason))) }
            } }
        });
        html! {
            (table(&["port", "#bytes", "#bursts", "#GB/s", "#busy", ""], &ports.collect::<Vec<_>>()))
            (table(&["array", "how it is reached"], &choices.collect::<Vec<_>>()))
        }
    }

    pub(super) fn loop_table(&self) -> Markup {
        let file = |span: &Span| span.source().map(|source| file_name(&source.path).to_owned());
        let home = file(&self.diagnosis.actual.profile.kernels[0].span);
        let finished = self.diagnosis.deadlock.is_none();
        let headings = ["kernel", "#interval", "cause", "#depth", "#trips", "#busy cycles", ""];
        let rows = self.loops().into_iter().map(|each| {
            html! { tr {
                td {
                    code { (self.families.kernels[each.family].name) }
                    div.note { (prose(&loop_name(each.pipeline))) (at_line(each.span))
                        @if let Some(other) = file(each.span).filter(|own| Some(own) != home.as_ref()) { " of " (other) }
                    }
                }
                td.number.slow[each.pipeline.interval > 1] { (each.pipeline.interval) }
                td.cause {
                    @match cause(each.pipeline) {
                        Some(because) => (prose(&sentence(because))),
                        None => span.note { "A trip starts in every cycle." },
                    }
                }
                td.number { (each.depth) }
                @if finished {
                    td.number { (grouped(each.time.trips)) }
                    td.number { (grouped(each.time.cycles)) }
                    td.gauge { (bar("busy", share(each.time.cycles, self.cycles()))) }
                }
            } }
        });
        let rows: Vec<_> = rows.collect();
        html! {
            @if rows.is_empty() { p.note { "The hardware has no loops." } } @else {
                (table(&headings[..if finished { 7 } else { 4 }], &rows))
            }
            @for remark in &self.design.remarks {
                p.note { (prose(&sentence(&format!("{}{}", remark.message(), at_line(remark.span()))))) }
            }
        }
    }

    pub(super) fn resource_table(&self) -> Markup {
        // The estimate is by function, and instances that share one take equal parts of it.
        let mut sums = vec![[0.0; 5]; self.families.kernels.len()];
        for (kernel, family) in self.diagnosis.actual.profile.kernels.iter().zip(&self.families.of_kernel) {
            let Some((instances, together)) = self.estimate.kernels.get(&kernel.function) else { continue };
            let parts = sums[*family].iter_mut().zip(counts(together));
            for (sum, count) in parts {
                *sum += count as f64 / *instances as f64;
            }
        }
        let kernels = self.families.kernels.iter().zip(sums).map(|(family, sums)| {
            (
                html! { code { (family.name) } " " span.note { (family.size()) } },
                sums.map(|sum| sum.round() as u64),
            )
        });
        let streams =
            Some((html! { "streams" }, counts(&self.estimate.streams))).filter(|(_, counts)| counts[4] > 0);
        let mut parts: Vec<_> = kernels.chain(streams).collect();
        parts.sort_by_key(|(_, counts)| std::cmp::Reverse(counts[0]));
        let total = Some((html! { "total" }, counts(&self.estimate.total()))).filter(|_| parts.len() > 1);
        let row = |(name, counts): &(Markup, [u64; 5]), is_total: bool| {
            html! { tr.chosen[is_total] { td { (name) } @for count in counts { td.number { (grouped(*count)) } } } }
        };
        let rows =
            total.iter().map(|total| row(total, true)).chain(parts.iter().map(|part| row(part, false)));
        let headings =
            ["part", "#lookup tables", "#flip-flops", "#multipliers", "#block RAMs", "#memory bits"];
        html! {
            p.note { "An estimate, in tables of four inputs, multipliers of 18×18 bits and RAMs of 18 Kbit. Arguments lie outside." }
            (table(&headings, &rows.collect::<Vec<_>>()))
        }
    }
}
