//! Runs that the depths of their streams slow down or stop.

use alluvion_timed::{Deadlock, Diagnosis};
use indexmap::{IndexMap, IndexSet};

use super::{Bottleneck, Cause};
use crate::families::Families;
use crate::words::{at_line, continued, counted, grouped, listed, percent, sentence, share};

/// Lines of a deadlock's message that are kept.
const WAITS_SHOWN: usize = 8;

/// For each declaration that is too shallow, its channel that needs the most and how much, the neediest first.
fn needs(diagnosis: &Diagnosis, families: &Families) -> Vec<(usize, usize)> {
    let mut needs = IndexMap::<usize, (usize, usize)>::new();
    for &(stream, depth) in &diagnosis.needs {
        let known = needs.entry(families.of_stream[stream]).or_insert((stream, depth));
        if depth > known.1 {
            *known = (stream, depth);
        }
    }
    let mut needs: Vec<_> = needs.into_values().collect();
    needs.sort_by_key(|(stream, depth)| {
        std::cmp::Reverse(depth - diagnosis.actual.profile.streams[*stream].depth)
    });
    needs
}

fn remedy(needs: &[(usize, usize)], families: &Families) -> String {
    let change = |(stream, depth): &(usize, usize)| {
        format!(
            "`{}` a depth of {}",
            families.streams[families.of_stream[*stream]].name,
            grouped(*depth as u64)
        )
    };
    format!(
        "give {}; `size_streams` finds the least depth for every stream",
        listed(needs.iter().map(change))
    )
}

/// `next` is what limits the run of `best` cycles that deep streams give.
pub fn shallow(diagnosis: &Diagnosis, best: u64, families: &Families, next: &Bottleneck) -> Bottleneck {
    let (profile, needs) = (&diagnosis.actual.profile, needs(diagnosis, families));
    let name =
        |(stream, _): &(usize, usize)| format!("`{}`", families.streams[families.of_stream[*stream]].name);
    let subject = match needs[..] {
        [only] => {
            format!("The stream {} is too shallow at depth {}", name(&only), profile.streams[only.0].depth)
        }
        _ => format!("The streams {} are too shallow", listed(needs.iter().map(name))),
    };
    let stream = &profile.streams[needs[0].0];
    let held_up = stream.writer.and_then(|writer| {
        let writer = &profile.kernels[writer];
        let stall = writer.stalls.iter().find(|stall| stall.stream == needs[0].0 && stall.writes)?;
        let waits = counted(stall.cycles, "cycle");
        Some(format!(
            "`{}` waits {waits} for room in `{}`{}.",
            writer.name,
            stream.name,
            at_line(&stall.span)
        ))
    });
    let saved = percent(share(profile.cycles - best, profile.cycles));
    Bottleneck {
        cause: Cause::ShallowStream,
        headline: format!(
            "{subject}: with more depth the run takes {}, {saved} fewer.",
            counted(best, "cycle")
        ),
        details: held_up
            .into_iter()
            .chain([format!("The next limit would be this: {}", continued(&next.headline))])
            .collect(),
        advice: Some(remedy(&needs, families)),
        span: stream.span.clone(),
        kernels: Vec::new(),
        streams: diagnosis.needs.iter().map(|(stream, _)| *stream).collect(),
    }
}

pub fn deadlock(deadlock: &Deadlock, diagnosis: &Diagnosis, families: &Families) -> Bottleneck {
    let (diagnostic, needs) = (&deadlock.diagnostic, needs(diagnosis, families));
    let mut lines = diagnostic.message().lines().map(sentence);
    let headline = lines.next().unwrap_or_default().replace(" -> ", " → ");
    let mut details: Vec<_> = lines.by_ref().take(WAITS_SHOWN).collect();
    details.extend(lines.next().map(|_| "More kernels wait behind these.".into()));
    // Room for items that a finished reader will never take would only hide the mistake.
    let stuck: IndexSet<_> = deadlock.waits.iter().map(|(kernel, _)| *kernel).collect();
    let mut readers =
        deadlock.waits.iter().map(|(_, stream)| diagnosis.actual.profile.streams[*stream].reader);
    let are_read = readers.all(|reader| reader.is_some_and(|reader| stuck.contains(&reader)));
    let advice = match &diagnosis.deep_run {
        Some(deep_run) if are_read && !needs.is_empty() => {
            details.push(format!(
                "With more depth the run finishes in {}.",
                counted(deep_run.profile.cycles, "cycle")
            ));
            Some(remedy(&needs, families))
        }
        _ => diagnostic.advice().map(Into::into),
    };
    Bottleneck {
        cause: Cause::Deadlock,
        headline,
        details,
        advice,
        span: diagnostic.span().clone(),
        kernels: stuck.into_iter().collect(),
        streams: deadlock.waits.iter().map(|(_, stream)| *stream).collect(),
    }
}
