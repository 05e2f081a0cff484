//! A writer gathers stores into words, and words that follow each other into bursts. A burst's request comes after
//! all its beats, so a writer whose kernel waits never holds up the others on its port.

use alluvion_ir::{Affine, ArrayType, Binary, Builder, Predicate, Scalar, Value};
use alluvion_transform::windows::spread;

use super::code::Code;
use super::couriers::{Courier, Permit};
use super::network::{ClientEnds, Network, SHORT_QUEUE};
use crate::bus::{LENGTH_BITS, Link};

/// A writer at this rate or more gets the longest bursts. A slower one needs only to hide what each burst costs.
const HIGH_RATE: f64 = 0.6;
const BURST_CYCLES: f64 = 32.0;
const SHORTEST_BURST: usize = 4;

/// What the stores that share a writer need of it.
#[derive(Clone, Default)]
pub struct Supply {
    pub arrays: Vec<Value>,
    /// The bytes of an item, and of each piece that it may write or leave alone. Both are powers of two.
    pub item: i64,
    pub piece: i64,
    /// The most words that are filled in a cycle.
    pub rate: f64,
}

#[derive(Clone)]
pub struct Writer {
    ends: ClientEnds,
    /// Each item has data, a bit for each piece to write, its place with its array above it, and two flags: to
    /// answer once all before it is in memory, and to end.
    stores: Value,
    answers: Value,
    /// A variable of the kernel that stores: whether it has, since the last fence.
    is_dirty: Value,
    /// For a writer whose stores are logged.
    courier: Option<Courier>,
    pub supply: Supply,
    pub burst: usize,
    word_bytes: i64,
}

impl Network<'_> {
    /// It declares [`Writer::is_dirty`] here.
    pub fn writer(&mut self, builder: &mut Builder, supply: &Supply) -> Writer {
        let name = format!("{}_write", builder.values.name(supply.arrays[0]));
        let wanted =
            if supply.rate < HIGH_RATE { (supply.rate * BURST_CYCLES) as usize } else { 1 << LENGTH_BITS };
        let burst = wanted.next_power_of_two().max(SHORTEST_BURST).min(self.bus.longest_burst());
        let ends = self.client(builder, &name, self.port_of(supply.arrays[0]), true, (2 * burst).max(16));
        let answers = self.link(builder, &format!("{name}_answers"), 1, 2, Link::Answers(ends.number));
        self.add_memory(builder, &ends, &supply.arrays, Some(answers));
        let (is_dirty, word_bytes) = (builder.variable(Scalar::BOOL, Some("is_dirty")), self.word_bytes());
        let mut writer = Writer {
            ends,
            stores: answers,
            answers,
            is_dirty,
            courier: None,
            supply: supply.clone(),
            burst,
            word_bytes,
        };
        writer.stores =
            self.stream(builder, &format!("{name}_stores"), writer.widths().iter().sum(), SHORT_QUEUE);
        self.kernel(builder, format!("{name}_bursts"), None, |builder| writer.gather(builder));
        writer
    }

    pub fn add_courier(&mut self, builder: &mut Builder, writer: &mut Writer, permits: Vec<Value>) {
        writer.courier = Some(self.courier(builder, writer.answers, permits));
    }
}

impl Writer {
    fn pieces(&self) -> u32 {
        (self.supply.item / self.supply.piece) as u32
    }

    /// The bits that number an item within a word.
    fn lane_bits(&self) -> u32 {
        (self.word_bytes / self.supply.item).ilog2()
    }

    fn widths(&self) -> [u32; 5] {
        [8 * self.supply.item as u32, self.pieces(), self.lane_bits() + self.ends.port.address_bits(), 1, 1]
    }

    /// Stores `data` at a byte of an array that is a multiple of its size. `enables` has a bit for each piece.
    pub fn store(
        &self,
        builder: &mut Builder,
        array: Value,
        start: Affine,
        mut data: Value,
        mut enables: Value,
    ) {
        let (Supply { item, .. }, mut bytes) = (&self.supply, i64::from(builder.scalar(data).width() / 8));
        let address = builder.low_bits(start, self.ends.port.word_bits + self.word_bytes.ilog2());
        // A smaller item is repeated, and only its own pieces are enabled.
        while bytes < *item {
            let (is_high, none) =
                (builder.field(address, bytes.ilog2(), 1), builder.constant(builder.scalar(enables), 0));
            let halves = [builder.select(is_high, none, enables), builder.select(is_high, enables, none)];
            (data, enables, bytes) = (builder.join(&[data, data]), builder.join(&halves), 2 * bytes);
        }
        let place = builder.field(address, item.ilog2(), self.lane_bits() + self.ends.port.word_bits);
        builder.put(self.stores, &[data, enables, place, array]);
        builder.set(self.is_dirty, 1);
    }

    fn command(&self, builder: &mut Builder, flags: usize) {
        let fields = [builder.unsigned(self.widths()[..3].iter().sum(), 0), builder.unsigned(2, flags)];
        builder.put(self.stores, &fields);
    }

    /// Waits until memory has all that was stored.
    pub fn fence(&self, builder: &mut Builder) {
        if self.courier.is_some() {
            let waits = builder.unsigned(1, 1);
            return self.settle(builder, waits, None);
        }
        let is_dirty = builder.read(self.is_dirty);
        builder.if_then(is_dirty, |builder| {
            self.command(builder, 1);
            builder.get(self.answers);
            builder.set(self.is_dirty, 0);
        });
    }

    /// See [`Courier::settle`].
    pub fn settle(&self, builder: &mut Builder, waits: Value, permit: Option<Permit>) {
        let courier = self.courier.as_ref().expect("its stores are logged");
        courier.settle(builder, self.is_dirty, waits, permit, |builder| self.command(builder, 1));
    }

    pub fn stop(&self, builder: &mut Builder) {
        self.fence(builder);
        if let Some(courier) = &self.courier {
            courier.stop(builder);
        }
        self.command(builder, 2);
    }

    fn gather(&self, builder: &mut Builder) {
        let (lanes, pieces, piece_bits) =
            (1 << self.lane_bits(), self.pieces(), 8 * self.supply.piece as u32);
        let address_bits = self.ends.port.address_bits();
        let held = builder
            .allocate(ArrayType::new(Scalar::unsigned(piece_bits), [lanes, pieces as usize]), Some("word"));
        spread(builder, held, None);
        let [filled, open, length, is_open] = [
            ("filled", lanes as u32 * pieces),
            ("open", address_bits),
            ("length", LENGTH_BITS),
            ("is_open", 1),
        ]
        .map(|(name, width)| builder.variable(Scalar::unsigned(width), Some(name)));
        builder.forever(|builder| {
            let item = builder.get(self.stores);
            let [data, enables, place, fences, stops] = builder.split(item, self.widths());
            builder.break_if(stops);
            let word = builder.field(place, self.lane_bits(), address_bits);
            let [last, beats, was_open] = [open, length, is_open].map(|variable| builder.read(variable));
            let [leaves, goes_on, first, next_length] = builder.formula(|formula| {
                let [word, last, beats, was_open, fences] =
                    [word, last, beats, was_open, fences].map(|each| formula.term(each));
                let goes_on = !fences & word.eq(last + 1) & (word & (self.burst as i64 - 1)).ne(0);
                let first = last - beats.cast(last.scalar());
                [was_open & (fences | word.ne(last)), goes_on, first, goes_on.select(beats + 1, 0)]
                    .map(|term| term.value)
            });
            builder.if_then(leaves, |builder| {
                self.send_word(builder, held, filled);
                let ends_burst = builder.not(goes_on);
                builder.if_then(ends_burst, |builder| self.ends.request(builder, first, beats, Some(fences)));
                builder.write(length, next_length);
            });
            let stays_open = builder.not(fences);
            builder.write(is_open, stays_open);
            builder.write(open, word);

            let lane = builder.index(place).modulo(lanes as i64);
            for piece in 0..pieces {
                let (is_enabled, bits) =
                    (builder.field(enables, piece, 1), builder.field(data, piece * piece_bits, piece_bits));
                // A fence comes after the word has left, so a lone piece needs no enable.
                let is_enabled = if pieces == 1 { builder.unsigned(1, 1) } else { is_enabled };
                builder.if_then(is_enabled, |builder| {
                    builder.store(bits, held, vec![lane.clone(), i64::from(piece).into()])
                });
            }
            let none = builder.unsigned(pieces, 0);
            let enabled = Vec::from_iter((0..lanes as i64).map(|each| {
                let is_own = builder.compare_affine(Predicate::Equal, lane.clone(), each.into());
                builder.select(is_own, enables, none)
            }));
            let (enabled, before) = (builder.join(&enabled), builder.read(filled));
            let all = builder.binary(Binary::Or, before, enabled);
            builder.write(filled, all);
        });
        self.ends.stop(builder);
    }

    /// Puts the word, with a strobe for each byte of the pieces that are filled, and empties it.
    fn send_word(&self, builder: &mut Builder, held: Value, filled: Value) {
        let (pieces, all) = (i64::from(self.pieces()), builder.read(filled));
        let (mut data, mut strobes) = (Vec::new(), Vec::new());
        for piece in 0..self.word_bytes / self.supply.piece {
            data.push(builder.load(held, vec![(piece / pieces).into(), (piece % pieces).into()]));
            strobes.extend(vec![builder.field(all, piece as u32, 1); self.supply.piece as usize]);
        }
        let fields = [builder.join(&data), builder.join(&strobes)];
        builder.put(self.ends.beats, &fields);
        builder.set(filled, 0);
    }
}
