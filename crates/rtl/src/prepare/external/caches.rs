//! A cache serves loads that cannot be fetched ahead, one at a time and in the program's order. It is direct-mapped,
//! and writes through. The kernel waits for each load.

use alluvion_ir::{Affine, ArrayType, Binary, Builder, Kind, Predicate, Scalar, Value};

use super::code::Code;
use super::memory::piece_bytes;
use super::network::{ClientEnds, Network, SHORT_QUEUE};
use super::writers::{Supply, Writer};

const SHORTEST_LINE: i64 = 64;

#[derive(Clone, Copy)]
enum Command {
    Load,
    Store,
    /// Answers once memory has all that was stored, and forgets all lines.
    Flush,
    Stop,
}

#[derive(Clone)]
pub struct Cache {
    array: Value,
    /// Each item has a piece of an element, its number in the array, and a [`Command`].
    commands: Value,
    replies: Value,
    piece: i64,
    number_bits: u32,
    pub line_bytes: i64,
    pub lines: i64,
}

/// The cache's own side.
struct Server<'cache> {
    cache: &'cache Cache,
    ends: ClientEnds,
    writer: Option<Writer>,
    array_number: Value,
    word_bytes: i64,
    /// For each line, the upper bits of its number in the array, under a set bit.
    tags: Value,
    pieces: Value,
}

impl Network<'_> {
    pub fn cache(&mut self, builder: &mut Builder, array: Value, is_written: bool, bytes: i64) -> Cache {
        let (name, word_bytes, port) =
            (builder.values.name(array).to_owned(), self.word_bytes(), self.port_of(array));
        let (piece, line_bytes) = (piece_bytes(builder, array, word_bytes), word_bytes.max(SHORTEST_LINE));
        let number_bits = self.bus.ports[port].word_bits + (word_bytes / piece).ilog2();
        let lines = (bytes.min(piece << (number_bits - 1)) / line_bytes).max(2);
        let commands = self.stream(
            builder,
            &format!("{name}_commands"),
            8 * piece as u32 + number_bits + 2,
            SHORT_QUEUE,
        );
        let replies = self.stream(builder, &format!("{name}_replies"), 8 * piece as u32, 2);
        let cache = Cache { array, commands, replies, piece, number_bits, line_bytes, lines };
        let ends = self.client(builder, &name, port, false, (line_bytes / word_bytes) as usize);
        self.add_memory(builder, &ends, &[array], None);
        let body = builder.nested(|builder| {
            let supply = Supply { arrays: vec![array], item: piece, piece, rate: 0.0 };
            let writer = is_written.then(|| self.writer(builder, &supply));
            let tag = Scalar::unsigned(number_bits - cache.offset_bits() - lines.ilog2() + 1);
            let tags = builder.allocate(ArrayType::new(tag, [lines as usize]), Some("tags"));
            let shape = ArrayType::new(builder.scalar(replies), [(lines * line_bytes / piece) as usize]);
            let pieces = builder.value(Kind::Allocate { zeroed: false }, shape);
            builder.values[pieces].name = Some(format!("{name}_lines"));
            let array_number = self.array_number(builder, array);
            Server { cache: &cache, ends, writer, array_number, word_bytes, tags, pieces }.serve(builder);
        });
        self.kernel(builder, format!("{name}_cache"), None, |builder| builder.block = body);
        cache
    }
}

impl Cache {
    /// The bits that number a piece within a line.
    fn offset_bits(&self) -> u32 {
        (self.line_bytes / self.piece).ilog2()
    }

    fn send(&self, builder: &mut Builder, command: Command, start: Affine, data: Option<Value>) {
        let data = data.unwrap_or_else(|| builder.unsigned(8 * self.piece as u32, 0));
        let number = builder.low_bits(start.floor_divide(self.piece), self.number_bits);
        let command = builder.unsigned(2, command as usize);
        builder.put(self.commands, &[data, number, command]);
    }

    /// The slot of the element at a byte of the array.
    pub fn load(&self, builder: &mut Builder, start: &Affine, slot: i64) -> Value {
        let pieces = Vec::from_iter((0..slot).step_by(self.piece as usize).map(|offset| {
            self.send(builder, Command::Load, start.clone() + offset, None);
            builder.get(self.replies)
        }));
        builder.join(&pieces)
    }

    pub fn store(&self, builder: &mut Builder, start: &Affine, slot: Value) {
        for offset in (0..builder.scalar(slot).width() / 8).step_by(self.piece as usize) {
            let piece = builder.field(slot, 8 * offset, 8 * self.piece as u32);
            self.send(builder, Command::Store, start.clone() + i64::from(offset), Some(piece));
        }
    }

    pub fn flush(&self, builder: &mut Builder) {
        self.send(builder, Command::Flush, 0.into(), None);
        builder.get(self.replies);
    }

    pub fn stop(&self, builder: &mut Builder) {
        self.send(builder, Command::Stop, 0.into(), None);
    }
}

/// A command, taken apart.
struct Fields {
    data: Value,
    number: Affine,
    line: Affine,
    tag: Value,
    /// Its place among the cache's pieces.
    place: Affine,
    command: Value,
}

impl Server<'_> {
    fn fields(&self, builder: &mut Builder, item: Value) -> Fields {
        let Cache { piece, number_bits, lines, .. } = *self.cache;
        let [data, number, command] = builder.split(item, [8 * piece as u32, number_bits, 2]);
        let (offset_bits, place_bits) = (self.cache.offset_bits(), self.cache.offset_bits() + lines.ilog2());
        let tag = [builder.field(number, place_bits, number_bits - place_bits), builder.unsigned(1, 1)];
        let [line, place] =
            [builder.field(number, offset_bits, lines.ilog2()), builder.field(number, 0, place_bits)];
        let [number, line, place] = [number, line, place].map(|field| builder.index(field));
        Fields { data, number, line, tag: builder.join(&tag), place, command }
    }

    fn reply(&self, builder: &mut Builder, place: Affine) {
        let piece = builder.load(self.pieces, vec![place]);
        builder.put(self.cache.replies, &[piece]);
    }

    fn serve(&self, builder: &mut Builder) {
        let slow = builder.variable(builder.scalar(self.cache.commands), Some("slow"));
        builder.forever(|builder| {
            builder.forever(|builder| self.serve_hit(builder, slow));
            let item = builder.read(slow);
            let fields = self.fields(builder, item);
            let [loads, flushes, stops] = [Command::Load, Command::Flush, Command::Stop]
                .map(|command| builder.compare_with(Predicate::Equal, fields.command, command as i64));
            builder.break_if(stops);
            // A line that was dropped may still have stores on their way.
            for writer in self.writer.iter() {
                writer.fence(builder);
            }
            builder.if_then(loads, |builder| self.fill(builder, &fields));
            builder.if_then(flushes, |builder| {
                builder.put(self.cache.replies, &[]);
                let invalid = builder.constant(builder.scalar(self.tags), 0);
                builder.fill(self.tags, invalid);
            });
        });
        for writer in self.writer.iter() {
            writer.stop(builder);
        }
        self.ends.stop(builder);
    }

    /// Leaves its loop at any other command than a store, or a load of what it holds.
    fn serve_hit(&self, builder: &mut Builder, slow: Value) {
        let item = builder.get(self.cache.commands);
        builder.write(slow, item);
        let Fields { data, number, line, tag, place, command } = self.fields(builder, item);
        let held = builder.load(self.tags, vec![line]);
        let [hits, stores, is_slow] = builder.formula(|formula| {
            let (hits, command) = (formula.term(held).eq(formula.term(tag)), formula.term(command));
            let stores = command.eq(Command::Store as i64);
            [hits, stores, !(stores | command.eq(Command::Load as i64) & hits)].map(|term| term.value)
        });
        builder.break_if(is_slow);
        let then = builder.nested(|builder| {
            let Some(writer) = &self.writer else { return };
            builder.if_then(hits, |builder| builder.store(data, self.pieces, vec![place.clone()]));
            let enable = builder.unsigned(1, 1);
            writer.store(builder, self.array_number, number * self.cache.piece, data, enable);
        });
        let otherwise = builder.nested(|builder| self.reply(builder, place));
        builder.effect(Kind::If { condition: stores, then, otherwise });
    }

    /// Reads a line, as far as the array goes, and answers the load that missed.
    fn fill(&self, builder: &mut Builder, Fields { number, line, tag, place, .. }: &Fields) {
        let Cache { array, piece, line_bytes, .. } = *self.cache;
        let (lanes, line_words) = (self.word_bytes / piece, line_bytes / self.word_bytes);
        let first = number.clone().floor_divide(line_bytes / piece) * line_words;
        let words = [line_words.into(), last_word(builder, array, self.word_bytes) - first.clone() + 1];
        let words = Affine::from(builder.extreme(Binary::Minimum, &words));
        let [first, length] =
            [first, words.clone() - 1].map(|each| builder.low_bits(each, self.ends.port.word_bits));
        let address = builder.join(&[first, self.array_number]);
        self.ends.request(builder, address, length, None);
        builder.for_range(None, 0.into(), words, |builder, word| {
            let beat = builder.get(self.ends.beats);
            builder.for_range(None, 0.into(), lanes.into(), |builder, lane| {
                let own = builder.pick(beat, &(Affine::from(lane) * piece), 0, piece, piece, self.word_bytes);
                builder.store(own, self.pieces, vec![(line.clone() * line_words + word) * lanes + lane]);
            });
        });
        builder.store(*tag, self.tags, vec![line.clone()]);
        self.reply(builder, place.clone());
    }
}

/// The number of the word that holds an array's last byte.
pub fn last_word(builder: &mut Builder, array: Value, word_bytes: i64) -> Affine {
    let array_type = builder.values.array(array);
    let row_bytes = array_type.strides()[0] * array_type.element.storage_bytes();
    (builder.extent(array, 0) * row_bytes as i64 - 1).floor_divide(word_bytes)
}
