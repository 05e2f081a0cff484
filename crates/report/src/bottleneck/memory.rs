//! Whether external memory sets the pace: by its bandwidth, or by making a kernel wait for each answer.

use alluvion_rtl::Design;
use alluvion_rtl::bus::Way;
use alluvion_timed::{KernelProfile, Profile, Stall};

use super::{Bottleneck, Cause, DOMINANT};
use crate::ports::PortUse;
use crate::words::{at_line, counted, percent, sentence, share};

/// A kernel that waits for memory for this share of the time is held up by it. With a port that is nearly always busy,
/// the second is enough.
const LONG_WAITS: f64 = 0.4;
const SOME_WAITS: f64 = 0.05;

pub fn find(design: &Design, profile: &Profile) -> Option<Bottleneck> {
    let waits =
        |kernel: &KernelProfile| -> u64 { memory_stalls(profile, kernel).map(|stall| stall.cycles).sum() };
    let written = profile.kernels.iter().enumerate().filter(|(_, kernel)| !kernel.is_generated);
    let (number, kernel) = written.max_by_key(|(_, kernel)| waits(kernel))?;
    let (longest, waiting) = (memory_stalls(profile, kernel).next()?, share(waits(kernel), profile.cycles));
    let busiest = PortUse::all(design, profile).max_by(|first, second| first.busy.total_cmp(&second.busy))?;
    let wait = format!("`{}` waits for memory for {} of the time", kernel.name, percent(waiting));
    let (headline, advice) = if busiest.busy >= DOMINANT && waiting >= SOME_WAITS {
        let headline = format!(
            "Memory's bandwidth sets the pace: the {} keep it busy for {} of the time.",
            busiest.subject,
            percent(busiest.busy)
        );
        (
            headline,
            "use a wider `bus_width`, give arrays ports of their own with `ports`, or keep what is used again on the chip with `buffer_at`",
        )
    } else if waiting >= LONG_WAITS {
        (
            format!("Memory's latency sets the pace: {wait}."),
            "let addresses be known earlier, give each call more work, or keep the array on the chip with `arrays`",
        )
    } else {
        return None;
    };
    let mut details = vec![format!(
        "{wait}, the longest being {}{}.",
        counted(longest.cycles, "cycle"),
        at_line(&longest.span)
    )];
    let line = |span: &alluvion_ir::Span| span.position().map(|(_, line, _)| line);
    let choices = design
        .bus
        .choices
        .iter()
        .filter(|choice| choice.way != Way::Copy && line(&choice.span) == line(&longest.span));
    details.extend(
        choices.map(|choice| {
            sentence(&format!("`{}` is {}", design.bus.arrays[choice.array].name, choice.reason))
        }),
    );
    Some(Bottleneck {
        cause: Cause::Memory,
        headline,
        details,
        advice: Some(advice.into()),
        span: longest.span.clone(),
        kernels: vec![number],
        streams: Vec::new(),
    })
}

/// The longest first.
fn memory_stalls<'run>(
    profile: &'run Profile,
    kernel: &'run KernelProfile,
) -> impl Iterator<Item = &'run Stall> {
    kernel.stalls.iter().filter(|stall| profile.streams[stall.stream].is_generated)
}
