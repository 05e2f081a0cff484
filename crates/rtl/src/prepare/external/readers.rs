//! A reader turns requests for words into a stream of them. It asks memory only for what its queue has room for, so
//! one that is not being read never holds up the others on its port.

use alluvion_ir::{Binary, Builder, Predicate, Value};

use super::code::Code;
use super::network::{ClientEnds, DEEPEST, Network, SHORT_QUEUE};

/// A burst covers about this many cycles of the loop that uses it.
const BURST_CYCLES: f64 = 16.0;
const SHORTEST_BURST: usize = 4;

/// What the groups that share a reader need of it.
#[derive(Clone, Default)]
pub struct Demand {
    pub arrays: Vec<Value>,
    /// The most words that are used in a cycle.
    pub rate: f64,
    /// How many times memory's latency a word may wait for its use.
    pub waits: usize,
    pub has_runs: bool,
}

#[derive(Clone)]
pub struct Reader {
    ends: ClientEnds,
    /// It has an item for each word that was asked for and not yet taken.
    claims: Value,
    /// Each item has a first word, a last word, their array, and whether it is only the end.
    runs: Option<Value>,
    pub burst: usize,
    pub depth: usize,
}

impl Network<'_> {
    pub fn reader(&mut self, builder: &mut Builder, demand: &Demand) -> Reader {
        let name = builder.values.name(demand.arrays[0]).to_owned();
        let wanted = ((demand.rate * BURST_CYCLES) as usize).next_power_of_two().max(SHORTEST_BURST);
        let burst = if demand.has_runs { wanted.min(self.bus.longest_burst()) } else { 1 };
        let under_way = (demand.rate * (self.latency() * demand.waits) as f64).ceil() as usize;
        let depth = (under_way + 2 * burst).next_power_of_two().min(DEEPEST);
        let ends = self.client(builder, &name, self.port_of(demand.arrays[0]), false, depth);
        let claims = self.stream(builder, &format!("{name}_claims"), 1, depth);
        let width = ends.port.word_bits + ends.port.address_bits() + 1;
        let runs = demand.has_runs.then(|| self.stream(builder, &format!("{name}_runs"), width, SHORT_QUEUE));
        self.add_memory(builder, &ends, &demand.arrays, None);
        let reader = Reader { ends, claims, runs, burst, depth };
        if let Some(runs) = runs {
            self.kernel(builder, format!("{name}_bursts"), None, |builder| reader.cut_runs(builder, runs));
        }
        reader
    }
}

impl Reader {
    pub fn word_bits(&self) -> u32 {
        self.ends.port.word_bits
    }

    /// Bursts end at the multiples of their length, so those of an array that starts on a page stay within one.
    fn cut_runs(&self, builder: &mut Builder, runs: Value) {
        let bits = self.word_bits();
        builder.forever(|builder| {
            let run = builder.get(runs);
            let [first, last, array, stops] =
                builder.split(run, [bits, bits, self.ends.port.array_bits(), 1]);
            builder.break_if(stops);
            let [from, to] = [first, last].map(|word| builder.index(word));
            builder.for_range(None, from, to + 1, |builder, word| {
                builder.put(self.claims, &[]);
                let word = builder.low_bits(word.into(), bits);
                let (ends_burst, address, length) = builder.formula(|formula| {
                    let ([word, first, last], mask) =
                        ([word, first, last].map(|each| formula.term(each)), self.burst as i64 - 1);
                    let start = (word & !mask).max(first);
                    (((word & mask).eq(mask) | word.eq(last)).value, start.value, (word - start).value)
                });
                builder.if_then(ends_burst, |builder| {
                    let address = builder.join(&[address, array]);
                    self.ends.request(builder, address, length, None);
                });
            });
        });
        self.ends.stop(builder);
    }

    /// Asks for the words from `first` to `last`. Without runs, they are the same.
    pub fn ask(&self, builder: &mut Builder, array: Value, first: Value, last: Value) {
        match self.runs {
            Some(runs) => builder.put(runs, &[first, last, array]),
            None => {
                builder.put(self.claims, &[]);
                let (address, length) = (builder.join(&[first, array]), builder.unsigned(1, 0));
                self.ends.request(builder, address, length, None);
            }
        }
    }

    /// The same, leaving out the first if it is the last that was asked for. `latest` holds that, under a set bit.
    pub fn ask_unless_held(
        &self,
        builder: &mut Builder,
        array: Value,
        [first, last]: [Value; 2],
        latest: Value,
    ) {
        let is_held = is_latest(builder, latest, first, last);
        let (is_single, is_new) = (builder.compare(Predicate::Equal, first, last), builder.not(is_held));
        let has_more = if first == last { builder.unsigned(1, 0) } else { builder.not(is_single) };
        let asks = builder.binary(Binary::Or, is_new, has_more);
        builder.if_then(asks, |builder| {
            let skipped = if first == last { builder.unsigned(1, 0) } else { is_held };
            let skipped = builder.cast(skipped, builder.scalar(first));
            let first = builder.binary(Binary::Add, first, skipped);
            self.ask(builder, array, first, last);
        });
    }

    pub fn take(&self, builder: &mut Builder) -> Value {
        let word = builder.get(self.ends.beats);
        builder.get(self.claims);
        word
    }

    /// For the kernel that asks, when it ends.
    pub fn stop(&self, builder: &mut Builder) {
        let Some(runs) = self.runs else { return self.ends.stop(builder) };
        let fields = [builder.unsigned(builder.scalar(runs).width() - 1, 0), builder.unsigned(1, 1)];
        builder.put(runs, &fields);
    }
}

/// Whether a variable holds `word` under a set bit. It then holds `next`.
pub fn is_latest(builder: &mut Builder, latest: Value, word: Value, next: Value) -> Value {
    let (one, before) = (builder.unsigned(1, 1), builder.read(latest));
    let [word, next] = [word, next].map(|each| builder.join(&[each, one]));
    builder.write(latest, next);
    builder.compare(Predicate::Equal, before, word)
}
