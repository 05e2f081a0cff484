//! The two ends of a group of loads: the stage that asks for its words, and the kernel that picks its bytes from them.
//! Both follow the same addresses, so they agree on which words pass between them.

use alluvion_ir::{Affine, Binary, Builder, Predicate, Scalar, Value};

use super::caches::last_word;
use super::code::Code;
use super::groups::{Group, alignment};
use super::readers::{Reader, is_latest};
use super::runs::Run;
use super::tree::Tree;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Each time it is new whole words.
    Whole,
    /// It lies within one word, which serves for as long as the address stays there.
    Held,
    /// It lies in the last few words.
    Sliding,
}

pub struct Load<'pass> {
    pub tree: &'pass Tree<'pass>,
    pub group: &'pass Group,
    pub run: Option<&'pass Run>,
    pub word_bytes: i64,
}

/// The variables of the kernel that picks.
#[derive(Clone, Copy)]
pub struct Picker {
    words: Value,
    /// The word that is held, under a set bit, or for a sliding group the next one to come.
    pub position: Value,
}

impl Load<'_> {
    fn form(&self) -> Form {
        let bytes = self.group.bytes;
        let is_always_new = self.run.is_none_or(|run| run.least_step == bytes && run.most_step == bytes);
        match self.words() {
            _ if self.group.is_whole(self.word_bytes) && is_always_new => Form::Whole,
            1 => Form::Held,
            _ => Form::Sliding,
        }
    }

    fn words(&self) -> i64 {
        self.group.words(self.word_bytes)
    }

    /// Whether a request may be for several words.
    pub fn has_runs(&self) -> bool {
        self.run.is_some() || self.words() > 1
    }

    /// Whether the kernel that picks needs the bounds of its run.
    pub fn is_primed(&self) -> bool {
        self.run.is_some() && self.form() == Form::Sliding
    }

    /// The words that it uses in a cycle, if it happens in each.
    pub fn rate(&self) -> f64 {
        let bytes = |run: &Run| if run.step > 0 { run.step } else { run.most_step.max(self.group.slot) };
        self.run.map_or(1.0, |run| (bytes(run) as f64 / self.word_bytes as f64).min(1.0))
    }

    /// The words in which the group starts and ends, given where it starts.
    fn ends(&self, start: &Affine) -> [Affine; 2] {
        let first = start.clone().floor_divide(self.word_bytes);
        let last = (start.clone() + (self.group.bytes - 1)).floor_divide(self.word_bytes);
        [first.clone(), if self.words() == 1 { first } else { last }]
    }

    fn overruns(&self) -> bool {
        self.group.may_overrun && self.words() > 1
    }

    /// The variable that [`Self::ask`] needs.
    pub fn declare_asker(&self, builder: &mut Builder, reader: &Reader) -> Value {
        builder.variable(Scalar::unsigned(reader.word_bits() + 1), Some("latest"))
    }

    /// Before the run's loops, or where the group happens if it has none.
    pub fn ask(&self, builder: &mut Builder, reader: &Reader, array: Value, latest: Value) {
        let (has_trips, [from, to]) = match self.run {
            Some(run) => run.ends(builder, self.tree, self.group),
            None => (builder.unsigned(1, 1), [self.group.start.clone(), self.group.start.clone()]),
        };
        builder.if_then(has_trips, |builder| {
            let ([first, _], [_, mut last]) = (self.ends(&from), self.ends(&to));
            if self.overruns() {
                let ends = [last, last_word(builder, self.group.array, self.word_bytes)];
                last = builder.extreme(Binary::Minimum, &ends).into();
            }
            let is_single = first == last;
            let first = builder.low_bits(first, reader.word_bits());
            let last = if is_single { first } else { builder.low_bits(last, reader.word_bits()) };
            match self.form() {
                Form::Held => reader.ask_unless_held(builder, array, [first, last], latest),
                _ => reader.ask(builder, array, first, last),
            }
        });
    }

    pub fn declare_picker(&self, builder: &mut Builder, reader: &Reader) -> Picker {
        let name = format!("{}_word", builder.values.name(self.group.array));
        let position = match self.form() {
            Form::Sliding => Scalar::signed(reader.word_bits() + 2),
            _ => Scalar::unsigned(reader.word_bits() + 1),
        };
        Picker {
            words: builder
                .variable(Scalar::unsigned(8 * (self.words() * self.word_bytes) as u32), Some(&name)),
            position: builder.variable(position, Some(&format!("{name}_number"))),
        }
    }

    /// The most words that one trip of a sliding group takes.
    fn takes(&self) -> i64 {
        self.run.map_or(self.words(), |run| (run.most_step + self.word_bytes - 1) / self.word_bytes)
    }

    /// Before the run's loops: takes the words that its first trip has no time for.
    pub fn prime(&self, builder: &mut Builder, reader: &Reader, picker: Picker) {
        let Some(run) = self.run.filter(|_| self.is_primed()) else { return };
        let (has_trips, [start, _]) = run.ends(builder, self.tree, self.group);
        let [first, last] = self.ends(&start);
        let first = builder.apply(first);
        builder.write(picker.position, first);
        builder.if_then(has_trips, |builder| {
            self.slide(builder, reader, picker, last - self.takes(), self.words() - self.takes())
        });
    }

    /// Takes up to `count` words, to reach the word `last`.
    fn slide(
        &self,
        builder: &mut Builder,
        reader: &Reader,
        Picker { words, position }: Picker,
        last: Affine,
        count: i64,
    ) {
        let (last, word_bits) = (builder.apply(last), 8 * self.word_bytes as u32);
        let last = builder.cast(last, builder.scalar(position));
        for _ in 0..count {
            let next = builder.read(position);
            let is_behind = builder.compare(Predicate::LessEqual, next, last);
            builder.if_then(is_behind, |builder| {
                let (word, mut exists) =
                    (builder.variable(Scalar::unsigned(word_bits), None), builder.unsigned(1, 1));
                if self.overruns() {
                    let (next, end) =
                        (builder.index(next), last_word(builder, self.group.array, self.word_bytes));
                    exists = builder.compare_affine(Predicate::LessEqual, next, end);
                }
                builder.if_then(exists, |builder| {
                    let taken = reader.take(builder);
                    builder.write(word, taken);
                });
                let fields = [words, word].map(|variable| builder.read(variable));
                let joined = builder.join(&fields);
                let later = builder.binary_with(Binary::ShiftRight, joined, word_bits);
                builder.write(words, later);
                let next = builder.binary_with(Binary::Add, next, 1);
                builder.write(position, next);
            });
        }
    }

    /// Where the group happens: its bytes.
    pub fn pick(&self, builder: &mut Builder, reader: &Reader, picker: Picker) -> Value {
        let (Group { start, bytes, .. }, [first, last]) = (self.group, self.ends(&self.group.start));
        match self.form() {
            Form::Whole => {
                let words = Vec::from_iter((0..self.words()).map(|_| reader.take(builder)));
                return builder.join(&words);
            }
            Form::Held => {
                let word = builder.low_bits(first, reader.word_bits());
                let is_held = is_latest(builder, picker.position, word, word);
                let is_new = builder.not(is_held);
                builder.if_then(is_new, |builder| {
                    let taken = reader.take(builder);
                    builder.write(picker.words, taken);
                });
            }
            Form::Sliding => {
                if self.run.is_none() {
                    let first = builder.apply(first);
                    builder.write(picker.position, first);
                }
                self.slide(builder, reader, picker, last, self.takes());
            }
        }
        // Its last byte is in the newest word.
        let (end, step) = (start.clone() + (bytes - 1), alignment(start, self.word_bytes));
        let base = (self.words() - 1) * self.word_bytes + end.constant.rem_euclid(step) - (bytes - 1);
        let words = builder.read(picker.words);
        builder.pick(words, &end, base, *bytes, step, self.word_bytes)
    }
}
