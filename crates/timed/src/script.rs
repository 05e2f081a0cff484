//! What an instance does, as a list of words. A word names a site, and says how many cycles lie
//! between the start of its iteration and that of the word before, if nothing stalls.
//!
//! Native code writes such words as it runs. Where no data decides them they come from a survey
//! or a rehearsal, with loops: a `REPEAT`, a plain count, the body and an `END`.

use alluvion_dataflow::{ScriptStep, script_of};
use alluvion_ir::{BigInt, Operation, Value};
use alluvion_rtl::bus::LENGTH_BITS;
use alluvion_rtl::timing::Step;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use crate::model::{END, FINISH, FunctionModel, REPEAT, TimingModel, site_of};
use crate::rehearsal::{Rehearsal, rehearse};

pub type Word = i64;

pub const SITE_BITS: u32 = 20;
pub const MAX_SITES: usize = 1 << SITE_BITS;
/// So that no count of cycles or items can overflow.
const MAX_CYCLES: i64 = 1 << 56;

pub fn word(gap: i64, site: usize) -> Option<Word> {
    Some(gap.checked_mul(MAX_SITES as i64)? | site as i64)
}

/// The gap and the site.
#[inline]
pub fn parts(word: Word) -> (i64, usize) {
    (word >> SITE_BITS, word as usize % MAX_SITES)
}

/// What a client asks of its port.
#[derive(Clone, Copy)]
pub struct BurstRequest {
    pub beats: u8,
    pub answers: bool,
    /// It is only the end of the client's requests, which stays in its queue.
    pub stops: bool,
}

impl BurstRequest {
    /// From the bits of an item above its address.
    pub fn from_bits(bits: i64) -> Self {
        let flags = bits >> LENGTH_BITS;
        Self { beats: (bits % (1 << LENGTH_BITS)) as u8 + 1, answers: flags & 1 != 0, stops: flags & 2 != 0 }
    }
}

/// A client's requests have loops, as words do.
#[derive(Clone, Copy)]
pub enum RequestStep {
    Burst(BurstRequest),
    Repeat(u64),
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Every run of an instance follows its whole list. The other kinds have its runs in turn.
    Survey,
    Rehearsal,
    /// They have no loops.
    Run,
}

#[derive(Clone)]
pub struct Scripts {
    /// For each client of a port.
    pub requests: Vec<Vec<RequestStep>>,
    pub lists: Vec<Vec<Word>>,
    /// Which list each instance follows.
    choices: Vec<usize>,
    pub origin: Origin,
}

impl Scripts {
    pub fn empty(model: &TimingModel) -> Self {
        let count = model.instances.len();
        Self {
            requests: vec![Vec::new(); model.clients.len()],
            lists: vec![Vec::new(); count],
            choices: (0..count).collect(),
            origin: Origin::Run,
        }
    }

    /// `None` if data decides some control.
    pub fn surveyed(model: &TimingModel) -> Option<Self> {
        if model.polls() || model.codes.iter().any(|code| !code.interlocks.is_empty()) {
            return None;
        } else if !model.clients.is_empty() {
            return Self::rehearsed(model);
        }
        let (mut lists, mut surveyed) = (IndexSet::new(), FxHashMap::default());
        let mut survey = |function: usize, constants| {
            *surveyed.entry((function, constants)).or_insert_with(|| {
                let words = words_of(&model.codes[function], &surveyed_events(model, function, constants)?)?;
                Some(lists.insert_full(words).0)
            })
        };
        // Most instances of a function need no survey of their own.
        let choices = model
            .instances
            .iter()
            .map(|each| survey(each.function, &[][..]).or_else(|| survey(each.function, &each.constants)));
        let choices = choices.collect::<Option<_>>()?;
        Some(Self {
            requests: Vec::new(),
            lists: lists.into_iter().collect(),
            choices,
            origin: Origin::Survey,
        })
    }

    fn rehearsed(model: &TimingModel) -> Option<Self> {
        let Rehearsal { events, requests } = rehearse(model)?;
        let mut scripts = Self { origin: Origin::Rehearsal, ..Self::empty(model) };
        for (instance, runs) in events.iter().enumerate() {
            for run in runs {
                scripts.lists[instance].extend(words_of(model.code(instance), run)?);
            }
        }
        for (list, events) in scripts.requests.iter_mut().zip(&requests) {
            list_requests(events, list);
        }
        Some(scripts)
    }

    #[inline]
    pub fn of(&self, instance: usize) -> &[Word] {
        &self.lists[self.choices[instance]]
    }
}

/// Of one run. `None` if it has too many cycles.
fn words_of(code: &FunctionModel, events: &[Event]) -> Option<Vec<Word>> {
    let mut writer = Writer { code, words: Vec::new(), gap: 0, step: None };
    writer.write(events)?;
    writer.pass(None)?;
    writer.push(FINISH).map(|()| writer.words)
}

fn list_requests(events: &[Event], list: &mut Vec<RequestStep>) {
    for event in events {
        match event {
            Event::Site(bits) => list.push(RequestStep::Burst(BurstRequest::from_bits(*bits as i64))),
            Event::Mark(_) => unreachable!("requests have no marks"),
            Event::Loop(count, body) => {
                list.push(RequestStep::Repeat(*count));
                list_requests(body, list);
                list.push(RequestStep::End);
            }
        }
    }
}

/// `None` if data, or a parameter that is not among the constants, decides some control.
pub fn surveyed_events(
    model: &TimingModel,
    function: usize,
    constants: &[(Value, BigInt)],
) -> Option<Vec<Event>> {
    let steps = script_of(&model.program, &model.program.functions[function], constants, label)?;
    Some(events(&mut steps.into_iter(), &|site| model.codes[function].step_of_launch(site)))
}

/// Odd for a site, and even for the mark of a step that has none.
pub fn label(operation: &Operation) -> Option<u32> {
    site_of(operation)
        .map(|site| 2 * site + 1)
        .or_else(|| Some(2 * Step::begun_by(operation)?))
        .map(|label| label as u32)
}

#[derive(PartialEq)]
pub enum Event {
    Mark(usize),
    Site(usize),
    Loop(u64, Vec<Event>),
}

/// The survey halves a loop until its parts are alike inside. Neighbours that are alike join again here.
pub fn events(
    steps: &mut impl Iterator<Item = ScriptStep>,
    step_of_launch: &dyn Fn(usize) -> Option<usize>,
) -> Vec<Event> {
    let (mut list, mut last_loop) = (Vec::new(), None::<usize>);
    while let Some(step) = steps.next() {
        match step {
            ScriptStep::Labelled(label) if label % 2 == 0 => list.push(Event::Mark(label as usize / 2)),
            ScriptStep::Labelled(label) => {
                let site = label as usize / 2;
                list.extend(step_of_launch(site).map(Event::Mark));
                list.push(Event::Site(site));
            }
            ScriptStep::Repeat(mut count) => {
                let mut body = events(steps, step_of_launch);
                if let [Event::Loop(inner, _)] = body[..]
                    && let Some(product) = count.checked_mul(inner)
                    && let Some(Event::Loop(_, inner)) = body.pop()
                {
                    (count, body) = (product, inner);
                }
                while list.ends_with(&body) {
                    list.truncate(list.len() - body.len());
                    count = count.saturating_add(1);
                }
                match list.last_mut() {
                    Some(Event::Loop(earlier, same)) if *same == body => {
                        *earlier = earlier.saturating_add(count)
                    }
                    _ => list.push(Event::Loop(count, body)),
                }
                last_loop = Some(list.len());
            }
            _ => break,
        }
        if let Some(end) = last_loop
            && let ([.., Event::Loop(count, body)], rest) = list.split_at_mut(end)
            && body == rest
        {
            *count = count.saturating_add(1);
            list.truncate(end);
        }
    }
    list
}

struct Writer<'model> {
    code: &'model FunctionModel,
    words: Vec<Word>,
    /// Cycles that no word has told of yet.
    gap: i64,
    step: Option<usize>,
}

impl Writer<'_> {
    /// From the start of an iteration of the open step to that of the next.
    fn distance(&self, next: Option<usize>) -> i64 {
        let Some(timing) = self.step.map(|step| self.code.timings[step]) else { return 0 };
        timing.interval.filter(|_| self.step == next).unwrap_or(timing.depth)
    }

    fn pass(&mut self, next: Option<usize>) -> Option<()> {
        self.gap = self.gap.checked_add(self.distance(next))?;
        self.step = next;
        Some(())
    }

    fn push(&mut self, site: usize) -> Option<()> {
        self.words.push(word(std::mem::take(&mut self.gap), site)?);
        Some(())
    }

    /// Gives the cycles that the events take. `None` if there are too many.
    fn write(&mut self, events: &[Event]) -> Option<i64> {
        events.iter().try_fold(0, |total: i64, event| {
            let cycles = match event {
                Event::Mark(step) => {
                    let distance = self.distance(Some(*step));
                    self.pass(Some(*step)).map(|()| distance)
                }
                Event::Site(site) => self.push(*site).map(|()| 0),
                Event::Loop(count, body) => self.write_loop(i64::try_from(*count).ok()?, body),
            };
            Some(total + cycles?).filter(|total| *total < MAX_CYCLES)
        })
    }

    /// Every trip is written as if another had come before it, and the `REPEAT` corrects for the first.
    fn write_loop(&mut self, count: i64, body: &[Event]) -> Option<i64> {
        let (first, last) = (mark_at_end(body, false), mark_at_end(body, true));
        let (before, start, entry) = (self.gap, self.words.len(), self.distance(first));
        self.step = last;
        let correction = entry - self.distance(first);
        self.gap += correction;
        self.push(REPEAT)?;
        self.words.push(count);
        let cycles = self.write(body)?.checked_mul(count).filter(|cycles| *cycles < MAX_CYCLES)? + correction;
        if self.words.len() == start + 2 {
            self.words.truncate(start);
            self.gap = before + cycles;
        } else {
            self.push(END)?;
        }
        Some(cycles)
    }
}

pub fn mark_at_end(events: &[Event], last: bool) -> Option<usize> {
    let mark = |event: &Event| match event {
        Event::Mark(step) => Some(*step),
        Event::Site(_) => None,
        Event::Loop(_, body) => mark_at_end(body, last),
    };
    if last { events.iter().rev().find_map(mark) } else { events.iter().find_map(mark) }
}
