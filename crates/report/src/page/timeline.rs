//! When each kernel works and waits.

use alluvion_timed::KernelProfile;
use maud::{Markup, html};

use super::axis::Axis;
use super::{folded, legend, short};
use crate::Report;
use crate::words::{percent, share};

const COLUMNS: u64 = 240;
/// A row's height in its own units, and so the number of shares that it can tell apart.
const LEVELS: f64 = 20.0;
/// A larger family shows its mean, and a grid also its first and its last member to finish.
const MOST_APART: usize = 4;

/// The busy cycles before a time.
fn busy_before(kernel: &KernelProfile, time: f64) -> f64 {
    let next = kernel.timeline.partition_point(|(cycle, _)| (*cycle as f64) < time);
    match (next.checked_sub(1).map(|before| kernel.timeline[before]), kernel.timeline.get(next)) {
        (Some(from), Some(to)) => {
            from.1 as f64 + (to.1 - from.1) as f64 * (time - from.0 as f64) / (to.0 - from.0) as f64
        }
        (last, _) => last.map_or(0.0, |last| last.1 as f64),
    }
}

/// The outline of columns of these heights, from 0 to 1.
fn skyline(heights: &[f64]) -> String {
    let (mut path, mut level) = (format!("M0 {LEVELS}"), LEVELS);
    for (column, height) in heights.iter().enumerate() {
        let top = LEVELS - (height.clamp(0.0, 1.0) * LEVELS).round();
        if top != std::mem::replace(&mut level, top) {
            path += &format!("H{column}V{top}");
        }
    }
    path + &format!("H{}V{LEVELS}z", heights.len())
}

impl Report<'_> {
    pub(super) fn timeline(&self) -> Markup {
        let (kernels, mut rows) = (&self.diagnosis.actual.profile.kernels, Vec::new());
        let mut works = vec![false; kernels.len()];
        for kernel in self.workers() {
            works[kernel] = true;
        }
        for family in self.families.kernels.iter().filter(|family| works[family.members[0]]) {
            let mut apart = family.members.clone();
            if apart.len() > MOST_APART {
                rows.push(
                    self.row(html! { code { (family.name) } " " span.note { (family.size()) } }, &apart),
                );
                apart.sort_by_key(|member| kernels[*member].finish);
                let ends = [apart[0], apart[apart.len() - 1]];
                let differ = family.places[0].len() > 1
                    && share(kernels[ends[1]].finish - kernels[ends[0]].finish, self.cycles()) > 0.03;
                rows.extend(ends.iter().filter(|_| differ).map(|member| {
                    self.row(html! { code.note.inner { (kernels[*member].name) } }, &[*member])
                }));
            } else {
                rows.extend(
                    apart
                        .iter()
                        .map(|member| self.row(html! { code { (kernels[*member].name) } }, &[*member])),
                );
            }
        }
        let ticks = Axis::cycles(self.cycles()).ticks();
        html! {
            (legend(&[("busy", "busy"), ("empty", "waits for an item"), ("full", "waits for room"), ("idle", "not running")]))
            (folded(&rows, |rows| html! { div.timeline {
                (rows)
                span.note { "cycle" }
                div.ticks { @for (place, label) in &ticks { span style={ "left:" (short(100.0 * place)) "%" } { (label) } } }
                span.note.number { "busy" }
            } }))
        }
    }

    /// The mean of some instances. Which kind of wait came when is not recorded, so each is spread evenly.
    fn row(&self, name: Markup, members: &[usize]) -> Markup {
        let (kernels, columns) =
            (&self.diagnosis.actual.profile.kernels, COLUMNS.min(self.cycles().max(1)) as usize);
        let width = self.cycles().max(1) as f64 / columns as f64;
        // Each lies over the next: busy, then with the waits for items, then with those for room.
        let mut layers = [(); 3].map(|()| vec![0.0; columns]);
        for &member in members {
            let (kernel, [for_item, for_room]) = (&kernels[member], self.waits(member));
            // Between its runs, an instance neither works nor waits.
            let waiting =
                share(for_item + for_room, (kernel.finish - kernel.start).saturating_sub(kernel.busy));
            for column in 0..columns {
                let [from, to] = [column, column + 1].map(|edge| edge as f64 * width);
                let busy = busy_before(kernel, to) - busy_before(kernel, from);
                let running = busy
                    + waiting
                        * (to.min(kernel.finish as f64) - from.max(kernel.start as f64) - busy).max(0.0);
                for (layer, cycles) in layers.iter_mut().zip([
                    busy,
                    busy + (running - busy) * share(for_item, for_item + for_room),
                    running,
                ]) {
                    layer[column] += cycles / width / members.len() as f64;
                }
            }
        }
        let busy = members.iter().map(|member| share(kernels[*member].busy, self.cycles())).sum::<f64>();
        let mut paths: Vec<_> =
            layers.iter().map(|layer| skyline(layer)).zip(["busy", "empty", "full"]).collect();
        paths.dedup_by(|next, kept| next.0 == kept.0);
        html! {
            div.name { (name) @if !self.diagnosis.actual.launches[members[0]].is_empty() { span.note { " with its kernels" } } }
            svg viewBox={ "0 0 " (columns) " " (LEVELS) } preserveAspectRatio="none" {
                @for (path, class) in paths.iter().rev() { path class=(class) d=(path) {} }
            }
            span.number { (percent(busy / members.len() as f64)) }
        }
    }
}
