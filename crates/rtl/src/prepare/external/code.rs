//! Shorthand for the IR that these passes write. Items of generated streams are unsigned integers of fields.

use alluvion_ir::{Affine, Binary, Builder, Kind, Scalar, StreamAction, Value};

pub trait Code {
    fn get(&mut self, stream: Value) -> Value;
    /// The item is filled up with zeros.
    fn put(&mut self, stream: Value, fields: &[Value]);
    /// The first is lowest.
    fn join(&mut self, fields: &[Value]) -> Value;
    fn field(&mut self, bits: Value, low: u32, width: u32) -> Value;
    fn split<const COUNT: usize>(&mut self, bits: Value, widths: [u32; COUNT]) -> [Value; COUNT];
    /// `bytes` bytes from the byte `base` plus an offset. That is `offset` modulo `period`, rounded down to a multiple
    /// of `step`. Both are powers of two.
    fn pick(&mut self, bits: Value, offset: &Affine, base: i64, bytes: i64, step: i64, period: i64) -> Value;
    fn unsigned(&mut self, width: u32, number: usize) -> Value;
    /// The low bits of an index.
    fn low_bits(&mut self, index: Affine, width: u32) -> Value;
    fn read(&mut self, variable: Value) -> Value;
    fn write(&mut self, variable: Value, value: Value);
    /// An element as it lies in memory, and back.
    fn slot_of(&mut self, element: Value) -> Value;
    fn element_of(&mut self, slot: Value, element: Scalar) -> Value;
    /// Gives a value that another function defines its definition here.
    fn define(&mut self, value: Value, bits: Value);
    fn forever(&mut self, body: impl FnOnce(&mut Self));
}

impl Code for Builder {
    fn get(&mut self, stream: Value) -> Value {
        let kind = Kind::Stream { action: StreamAction::Get, stream, indices: Vec::new(), item: None };
        self.value(kind, self.scalar(stream))
    }

    fn put(&mut self, stream: Value, fields: &[Value]) {
        let joined = self.join(fields);
        let item = Some(self.cast(joined, self.scalar(stream)));
        self.effect(Kind::Stream { action: StreamAction::Put, stream, indices: Vec::new(), item });
    }

    fn join(&mut self, fields: &[Value]) -> Value {
        match fields {
            [] => self.unsigned(1, 0),
            [only] => *only,
            _ => {
                let (low, high) = fields.split_at(fields.len() / 2);
                let [low, high] = [low, high].map(|half| self.join(half));
                let [low_width, high_width] = [low, high].map(|half| self.scalar(half).width());
                let [low, high] =
                    [low, high].map(|half| self.cast(half, Scalar::unsigned(low_width + high_width)));
                let high = self.binary_with(Binary::ShiftLeft, high, low_width);
                self.binary(Binary::Or, high, low)
            }
        }
    }

    fn field(&mut self, bits: Value, low: u32, width: u32) -> Value {
        let shifted = self.binary_with(Binary::ShiftRight, bits, low);
        self.cast(shifted, Scalar::unsigned(width))
    }

    fn split<const COUNT: usize>(&mut self, bits: Value, widths: [u32; COUNT]) -> [Value; COUNT] {
        let mut end = 0;
        widths.map(|width| {
            end += width;
            self.field(bits, end - width, width)
        })
    }

    fn pick(&mut self, bits: Value, offset: &Affine, base: i64, bytes: i64, step: i64, period: i64) -> Value {
        let offset = self.low_bits(offset.clone(), period.ilog2().max(1));
        let mut left = self.field(bits, 8 * base as u32, 8 * (bytes + period - step) as u32);
        for bit in (step.ilog2()..period.ilog2()).rev() {
            let (is_high, width) = (self.field(offset, bit, 1), 8 * (bytes + (1 << bit) - step) as u32);
            let [high, low] = [8 << bit, 0].map(|low| self.field(left, low, width));
            left = self.select(is_high, high, low);
        }
        left
    }

    fn unsigned(&mut self, width: u32, number: usize) -> Value {
        self.constant(Scalar::unsigned(width), number)
    }

    fn low_bits(&mut self, index: Affine, width: u32) -> Value {
        let index = self.apply(index);
        self.cast(index, Scalar::unsigned(width))
    }

    fn read(&mut self, variable: Value) -> Value {
        self.load(variable, Vec::new())
    }

    fn write(&mut self, variable: Value, value: Value) {
        let value = self.cast(value, self.scalar(variable));
        self.store(value, variable, Vec::new());
    }

    fn slot_of(&mut self, element: Value) -> Value {
        let scalar = self.scalar(element);
        let raw = self.bitcast(element, scalar.raw());
        self.cast(raw, Scalar::unsigned(8 * scalar.storage_bytes() as u32))
    }

    fn element_of(&mut self, slot: Value, element: Scalar) -> Value {
        let raw = self.cast(slot, element.raw());
        self.bitcast(raw, element)
    }

    fn define(&mut self, value: Value, bits: Value) {
        let scalar = self.scalar(value);
        let kind = match scalar.is_integer() {
            true => Kind::Cast(bits),
            false => Kind::Bitcast(self.cast(bits, scalar.raw())),
        };
        self.effect(kind).results.push(value);
    }

    fn forever(&mut self, body: impl FnOnce(&mut Self)) {
        let mut condition = None;
        let test = self.nested(|builder| condition = Some(builder.constant(Scalar::BOOL, 1)));
        let body = self.nested(body);
        self.effect(Kind::While { test, condition: condition.expect("just made"), body });
    }
}
