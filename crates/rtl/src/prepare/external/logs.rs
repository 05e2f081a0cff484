//! Lets loads be fetched ahead although stores on the way may change them, as in `count[key[i]] += 1`.
//!
//! The kernel keeps its latest stores in a direct-mapped *log* on the chip, and a load that finds its element there
//! takes that value. The loads come in *rounds*. Once memory has all the stores from before a round, the stage is
//! permitted to ask for the round after it. So only the stores of this round and the last can be missing from what
//! arrives. Where one of those has been pushed out of the log, the load is made again.

use alluvion_ir::{Affine, ArrayType, Binary, Builder, Kind, Predicate, Scalar, Value};

use super::code::Code;
use super::network::Network;
use super::readers::{Demand, Reader};
use super::writers::Writer;

/// With more, rounds are longer and fences rarer, but more stores push each other out.
const ENTRIES_PER_LOAD: usize = 16;
/// An old entry whose round has come round again only costs a needless load.
const ROUND_BITS: u32 = 8;

#[derive(Clone)]
pub struct Log {
    /// Each has an element's slot, the upper bits of its number under a set bit, the round of its store, and whether
    /// a recent store of another element was lost from here.
    entries: Value,
    round: Value,
    /// For the loads that are made again.
    pub reader: Reader,
    slot: i64,
    word_bytes: i64,
    pub size: usize,
    tag_bits: u32,
}

/// How far the kernel or the stage is: its loads in this round, and whether it has made any.
#[derive(Clone, Copy)]
pub struct Pace {
    count: Value,
    has_begun: Value,
    /// From the kernel to the stage.
    permits: Value,
}

/// What the log says about an element.
struct Entry {
    place: Vec<Affine>,
    tag: Value,
    slot: Value,
    is_own: Value,
    is_recent: Value,
    has_lost: Value,
}

impl Network<'_> {
    /// It declares the kernel's variables here.
    pub fn log(&mut self, builder: &mut Builder, array: Value, bytes: i64) -> Log {
        let (name, slot) =
            (builder.values.name(array).to_owned(), builder.scalar(array).storage_bytes() as i64);
        let reader =
            self.reader(builder, &Demand { arrays: vec![array], has_runs: true, ..Demand::default() });
        let number_bits = reader.word_bits() + (self.word_bytes() / slot).ilog2();
        let size =
            (bytes as usize / (slot as usize).max(4)).max(2 * ENTRIES_PER_LOAD).min(1 << (number_bits - 1));
        let tag_bits = number_bits - size.ilog2();
        let entry = Scalar::unsigned(8 * slot as u32 + tag_bits + 1 + ROUND_BITS + 1);
        let entries = builder.value(Kind::Allocate { zeroed: false }, ArrayType::new(entry, [size]));
        builder.values[entries].name = Some(format!("{name}_log"));
        Log {
            entries,
            round: builder.variable(Scalar::unsigned(ROUND_BITS), Some("round")),
            reader,
            slot,
            word_bytes: self.word_bytes(),
            size,
            tag_bits,
        }
    }
}

impl Log {
    pub fn clear(&self, builder: &mut Builder) {
        let empty = builder.constant(builder.scalar(self.entries), 0);
        builder.fill(self.entries, empty);
    }

    pub fn declare_pace(&self, builder: &mut Builder, permits: Value) -> Pace {
        let count = builder.variable(Scalar::unsigned((self.size / ENTRIES_PER_LOAD).ilog2()), Some("loads"));
        Pace { count, has_begun: builder.variable(Scalar::BOOL, None), permits }
    }

    /// Counts a load, and gives whether it begins a round. No word is held from one round into the next, so it then
    /// clears `held`.
    pub fn count(&self, builder: &mut Builder, pace: Pace, held: &[Value]) -> Value {
        let count = builder.read(pace.count);
        let (begins, next) =
            (builder.compare_with(Predicate::Equal, count, 0), builder.binary_with(Binary::Add, count, 1));
        builder.write(pace.count, next);
        builder.if_then(begins, |builder| held.iter().for_each(|variable| builder.set(*variable, 0)));
        begins
    }

    /// For the stage, before each round and at its end. The first round needs no permit.
    pub fn await_permit(&self, builder: &mut Builder, pace: Pace) {
        let has_begun = builder.read(pace.has_begun);
        builder.if_then(has_begun, |builder| _ = builder.get(pace.permits));
        builder.set(pace.has_begun, 1);
    }

    fn entry(&self, builder: &mut Builder, start: &Affine) -> Entry {
        let number =
            builder.low_bits(start.clone().floor_divide(self.slot), self.size.ilog2() + self.tag_bits);
        let [place, tag] = builder.split(number, [self.size.ilog2(), self.tag_bits]);
        let (place, is_valid) = (vec![builder.index(place)], builder.unsigned(1, 1));
        let (tag, entry) = (builder.join(&[tag, is_valid]), builder.load(self.entries, place.clone()));
        let [slot, held, round, has_lost] =
            builder.split(entry, [8 * self.slot as u32, self.tag_bits + 1, ROUND_BITS, 1]);
        let now = builder.read(self.round);
        let [is_own, is_recent] = builder.formula(|formula| {
            let [held, tag, round, now] = [held, tag, round, now].map(|each| formula.term(each));
            [held.eq(tag), (now.eq(round) | (now - 1).eq(round)) & (held >> self.tag_bits).ne(0)]
                .map(|term| term.value)
        });
        Entry { place, tag, slot, is_own, is_recent, has_lost }
    }

    pub fn store(&self, builder: &mut Builder, start: &Affine, slot: Value) {
        let Entry { place, tag, is_own, is_recent, has_lost, .. } = self.entry(builder, start);
        let loses = builder.formula(|formula| {
            (formula.term(is_recent) & (formula.term(has_lost) | !formula.term(is_own))).value
        });
        let round = builder.read(self.round);
        let entry = builder.join(&[slot, tag, round, loses]);
        builder.store(entry, self.entries, place);
    }

    /// The element's present slot, given the one that was `fetched`.
    pub fn correct(
        &self,
        builder: &mut Builder,
        writer: &Writer,
        (array, start): (Value, &Affine),
        fetched: Value,
        (pace, begins): (Pace, Value),
    ) -> Value {
        let (round, step) = (builder.read(self.round), builder.cast(begins, Scalar::unsigned(ROUND_BITS)));
        let round = builder.binary(Binary::Add, round, step);
        builder.write(self.round, round);
        let Entry { slot, is_own, is_recent, has_lost, .. } = self.entry(builder, start);
        let is_doubtful = builder.formula(|formula| {
            (formula.term(is_recent) & formula.term(has_lost) & !formula.term(is_own)).value
        });
        writer.settle(builder, is_doubtful, Some((pace.permits, begins)));
        let (present, known) =
            (builder.variable(builder.scalar(slot), None), builder.select(is_own, slot, fetched));
        builder.write(present, known);
        builder.if_then(is_doubtful, |builder| {
            let word = builder.low_bits(start.clone().floor_divide(self.word_bytes), self.reader.word_bits());
            self.reader.ask(builder, array, word, word);
            let word = self.reader.take(builder);
            let slot = builder.pick(word, start, 0, self.slot, self.slot, self.word_bytes);
            builder.write(present, slot);
        });
        builder.read(present)
    }
}
