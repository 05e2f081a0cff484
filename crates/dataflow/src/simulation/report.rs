//! Explains a run that cannot finish, or that leaves items behind.

use alluvion_ir::{Diagnostic, Fault, FaultKind, Span};
use serde::{Deserialize, Serialize};

use crate::Network;

/// Kernels or streams listed by name before the rest are only counted.
const LISTED: usize = 40;
/// Lines of source shown.
const SHOWN: usize = 6;

/// Why a process cannot go on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Wait {
    pub channel: usize,
    /// It waits for room, and not for an item.
    pub writes: bool,
    /// It keeps asking with a call that does not block.
    pub polls: bool,
    pub span: Span,
}

/// Notices when a sequence of states, of which each decides the next, has come back to one.
#[derive(Default)]
pub struct Repetition {
    seen: Option<u64>,
    count: u64,
}

impl Repetition {
    pub fn repeats(&mut self, fingerprint: u64) -> bool {
        let repeats = self.seen == Some(fingerprint);
        self.count += 1;
        if self.count.is_power_of_two() {
            self.seen = Some(fingerprint);
        }
        repeats
    }
}

impl Network {
    /// The process that could end a wait.
    pub(crate) fn partner(&self, wait: &Wait) -> Option<usize> {
        let channel = self.channels[wait.channel];
        if wait.writes { channel.reader } else { channel.writer }
    }

    /// The processes that hold up the others: each cycle, and each one whose partner is gone.
    fn causes(&self, waits: &[Option<Wait>]) -> Vec<Vec<usize>> {
        let (mut walked_from, mut causes) = (vec![None; waits.len()], Vec::new());
        for start in (0..waits.len()).filter(|process| waits[*process].is_some()) {
            let (mut path, mut next) = (Vec::new(), Some(start));
            while let Some(process) = next.filter(|process| walked_from[*process].is_none()) {
                walked_from[process] = Some(start);
                path.push(process);
                next = waits[process]
                    .as_ref()
                    .and_then(|wait| self.partner(wait))
                    .filter(|partner| waits[*partner].is_some());
            }
            let from = next
                .map_or(path.len().checked_sub(1), |again| path.iter().position(|process| *process == again));
            causes.extend(from.map(|from| path.split_off(from)));
        }
        causes
    }

    pub(crate) fn describe(&self, process: usize, waits: &[Option<Wait>]) -> String {
        let wait = waits[process].as_ref().expect("it is blocked");
        let (name, depth) = (self.channel_name(wait.channel), self.depth(wait.channel));
        let place = wait.span.position().map_or(String::new(), |(_, line, _)| format!(" at line {line}"));
        let (action, role) = match (wait.polls, wait.writes) {
            (true, writes) => (format!("keeps polling `{name}`"), if writes { "reader" } else { "writer" }),
            (_, true) => (format!("waits to put into `{name}`, which is full at depth {depth}"), "reader"),
            (_, false) => (format!("waits to get from `{name}`, which is empty"), "writer"),
        };
        let partner = match self.partner(wait) {
            Some(partner) if waits[partner].is_some() => {
                format!("its {role} is `{}`", self.processes[partner])
            }
            Some(partner) => format!("its {role} `{}` has finished", self.processes[partner]),
            None if self.is_host_pipe(wait.channel) => format!("its {role} is the host"),
            None => format!("it has no {role}"),
        };
        format!("`{}`{place} {action}; {partner}", self.processes[process])
    }

    fn advice(&self, causes: &[Vec<&Wait>], waits: &[Option<Wait>]) -> String {
        let is_cycle =
            |cause: &[&Wait]| self.partner(cause[0]).is_some_and(|partner| waits[partner].is_some());
        if causes.iter().flatten().any(|wait| wait.polls) {
            return "the kernels repeat the same steps forever, and no item moves".into();
        }
        if let Some(cause) = causes.iter().find(|cause| cause.iter().all(|wait| !wait.writes)) {
            return match is_cycle(cause) {
                true => "more depth would not help: each kernel in the cycle waits for an item, so one must put first".into(),
                false => format!("more depth would not help: more items are read from `{}` than are written", self.channel_name(cause[0].channel)),
            };
        }
        let Some(cycle) = causes.iter().find(|cause| is_cycle(cause)) else {
            let name = self.channel_name(causes[0][0].channel);
            return format!(
                "more depth would only hide the mistake: more items are written to `{name}` than are read"
            );
        };
        match self.sufficient_depths() {
            Some(depths) if depths.is_empty() => {
                "more depth would not help: a kernel would then wait for an item that never comes".into()
            }
            Some(depths) => {
                let change = |(stream, depth): (usize, u32)| {
                    format!("`{}` at depth {depth}", self.streams[stream].name)
                };
                format!(
                    "more depth would help: the run finishes with {}",
                    depths.into_iter().map(change).collect::<Vec<_>>().join(" and ")
                )
            }
            None => {
                let full = cycle
                    .iter()
                    .find(|wait| wait.writes)
                    .expect("a cycle without a full stream is dealt with above");
                format!(
                    "more depth would help: a deeper `{}` lets the run get past this point",
                    self.channel_name(full.channel)
                )
            }
        }
    }

    /// `waits` has an entry for each process, which is `None` if it has finished.
    pub fn deadlock(&self, waits: &[Option<Wait>]) -> Fault {
        let causes = self.causes(waits);
        let mut is_cause = vec![false; waits.len()];
        for process in causes.iter().flatten() {
            is_cause[*process] = true;
        }
        let others = (0..waits.len()).filter(|process| waits[*process].is_some() && !is_cause[*process]);
        let blocked: Vec<_> = causes.iter().flatten().copied().chain(others).collect();
        let wait_of = |process: &usize| waits[*process].as_ref().expect("it is blocked");

        let mut message = format!("deadlock in `{}`", self.name);
        let cycle =
            causes.iter().find(|cause| self.partner(wait_of(&cause[cause.len() - 1])) == Some(cause[0]));
        if let Some(cycle) = cycle {
            let mut names: Vec<_> =
                cycle.iter().take(LISTED).map(|process| self.processes[*process].as_str()).collect();
            names.extend((cycle.len() > LISTED).then_some("..."));
            message += &format!(", in the cycle {} -> {}", names.join(" -> "), names[0]);
        }
        message.extend(
            blocked.iter().take(LISTED).map(|process| format!("\n{}", self.describe(*process, waits))),
        );
        message.extend(
            (blocked.len() > LISTED)
                .then(|| format!("\n{} more kernels are blocked", blocked.len() - LISTED)),
        );

        let causes: Vec<Vec<_>> = causes.iter().map(|cause| cause.iter().map(wait_of).collect()).collect();
        let mut diagnostic =
            Diagnostic::new("deadlock", message, &causes[0][0].span).help(self.advice(&causes, waits));
        let mut shown = vec![causes[0][0].span.position()];
        for process in blocked.iter().take(LISTED).filter(|process| is_cause[**process]) {
            let span = &wait_of(process).span;
            if shown.len() < SHOWN && !shown.contains(&span.position()) {
                shown.push(span.position());
                diagnostic = diagnostic.note(span, format!("`{}` waits here", self.processes[*process]));
            }
        }
        Fault { kind: FaultKind::Deadlock, diagnostic }
    }

    /// A warning about the items that a finished run has left, given the count in each channel.
    pub fn leftovers(&self, counts: impl Iterator<Item = usize>) -> Option<String> {
        let left: Vec<_> = counts
            .enumerate()
            .filter(|(channel, count)| *count > 0 && !self.is_host_pipe(*channel))
            .collect();
        let mut listed: Vec<_> = left
            .iter()
            .take(LISTED)
            .map(|(channel, count)| format!("{count} in `{}`", self.channel_name(*channel)))
            .collect();
        listed.extend((left.len() > LISTED).then(|| format!("some in {} more streams", left.len() - LISTED)));
        (!left.is_empty()).then(|| {
            format!("`{}` finished with items that were never read: {}", self.name, listed.join(", "))
        })
    }
}
