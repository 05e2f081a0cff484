//! What a port and the memory behind it do for one client, as a kernel. No hardware is built from it. It keeps the
//! program one that runs, and gives the timed simulator its values.

use alluvion_ir::{Affine, Binary, Builder, Predicate, Scalar, Value};

use super::code::Code;
use super::network::{ClientEnds, Network};
use crate::bus::LENGTH_BITS;

/// One part of an element. It is the whole, unless that is wider than a word or does not divide one.
struct Piece {
    indices: Vec<Affine>,
    /// Its lowest bit within the element's slot.
    shift: Value,
    exists: Value,
}

/// The bytes of each piece of an array's elements.
pub fn piece_bytes(builder: &Builder, array: Value, word_bytes: i64) -> i64 {
    num_integer::gcd(builder.scalar(array).storage_bytes() as i64, word_bytes)
}

/// By its number from the start of the array.
fn piece(builder: &mut Builder, array: Value, number: Affine, bytes: i64) -> Piece {
    let array_type = builder.values.array(array).clone();
    let slot = array_type.element.storage_bytes() as i64;
    let element = number.clone().floor_divide(slot / bytes);
    let along = |(axis, stride): (usize, usize)| match element.clone().floor_divide(stride as i64) {
        whole if axis == 0 => whole,
        whole => whole.modulo(array_type.shape[axis] as i64),
    };
    let indices: Vec<_> = array_type.strides().into_iter().enumerate().map(along).collect();
    let rows = builder.extent(array, 0);
    let exists = builder.compare_affine(Predicate::Less, indices[0].clone(), rows);
    Piece {
        indices,
        shift: builder.low_bits(number.modulo(slot / bytes) * (8 * bytes), 8 * slot as u32),
        exists,
    }
}

fn read_word(builder: &mut Builder, array: Value, word: Affine, beats: Value, word_bytes: i64) {
    let (bytes, word_type) = (piece_bytes(builder, array, word_bytes), builder.scalar(beats));
    let gathered = builder.variable(word_type, None);
    builder.for_range(None, 0.into(), (word_bytes / bytes).into(), |builder, lane| {
        let Piece { indices, shift, exists } =
            piece(builder, array, word * (word_bytes / bytes) + lane, bytes);
        let bits = builder.variable(Scalar::unsigned(8 * bytes as u32), None);
        builder.if_then(exists, |builder| {
            let element = builder.load(array, indices);
            let slot = builder.slot_of(element);
            let shifted = builder.binary(Binary::ShiftRight, slot, shift);
            builder.write(bits, shifted);
        });
        let fields = [gathered, bits].map(|variable| builder.read(variable));
        let joined = builder.join(&fields);
        let later = builder.field(joined, 8 * bytes as u32, word_type.width());
        builder.write(gathered, later);
    });
    let word = builder.read(gathered);
    builder.put(beats, &[word]);
}

fn write_word(builder: &mut Builder, array: Value, word: Affine, beats: Value, word_bytes: i64) {
    let (bytes, element) = (piece_bytes(builder, array, word_bytes), builder.scalar(array));
    let beat = builder.get(beats);
    let [data, strobes] = builder.split(beat, [8 * word_bytes as u32, word_bytes as u32]).map(|field| {
        let variable = builder.variable(builder.scalar(field), None);
        builder.write(variable, field);
        variable
    });
    builder.for_range(None, 0.into(), (word_bytes / bytes).into(), |builder, lane| {
        let [bits, strobes] = [(data, 8 * bytes as u32), (strobes, bytes as u32)].map(|(variable, width)| {
            let all = builder.read(variable);
            if bytes < word_bytes {
                let rest = builder.binary_with(Binary::ShiftRight, all, width);
                builder.write(variable, rest);
            }
            builder.field(all, 0, width)
        });
        let Piece { indices, shift, .. } = piece(builder, array, word * (word_bytes / bytes) + lane, bytes);
        let is_written = builder.field(strobes, 0, 1);
        builder.if_then(is_written, |builder| {
            let mut slot = builder.cast(bits, builder.scalar(shift));
            if bytes < element.storage_bytes() as i64 {
                let old = builder.load(array, indices.clone());
                let old = builder.slot_of(old);
                let old_bits = builder.binary(Binary::ShiftRight, old, shift);
                let old_bits = builder.field(old_bits, 0, 8 * bytes as u32);
                let change = builder.binary(Binary::Xor, old_bits, bits);
                let change = builder.cast(change, builder.scalar(old));
                let change = builder.binary(Binary::ShiftLeft, change, shift);
                slot = builder.binary(Binary::Xor, old, change);
            }
            let value = builder.element_of(slot, element);
            builder.store(value, array, indices);
        });
    });
}

impl Network<'_> {
    /// `arrays` are those that the client may name. One that writes has `answers`.
    pub fn add_memory(
        &mut self,
        builder: &mut Builder,
        ends: &ClientEnds,
        arrays: &[Value],
        answers: Option<Value>,
    ) {
        let (word_bytes, port) = (self.word_bytes(), &ends.port);
        self.bus.clients[ends.number].arrays = arrays.iter().map(|array| self.externals[array]).collect();
        let mut numbers = Vec::new();
        let constants = builder
            .nested(|builder| numbers.extend(arrays.iter().map(|array| self.array_number(builder, *array))));
        self.kernel(builder, "memory".into(), Some(ends.number), |builder| {
            builder.block.extend(constants);
            builder.forever(|builder| {
                let request = builder.get(ends.requests);
                let [first, named, length, wants_answer, stops] =
                    builder.split(request, [port.word_bits, port.array_bits(), LENGTH_BITS, 1, 1]);
                builder.break_if(stops);
                let [first, length] = [first, length].map(|field| builder.index(field));
                for (array, number) in arrays.iter().zip(&numbers) {
                    let is_named = builder.compare(Predicate::Equal, named, *number);
                    let move_word = if answers.is_some() { write_word } else { read_word };
                    builder.if_then(is_named, |builder| {
                        builder.for_range(None, 0.into(), length.clone() + 1, |builder, beat| {
                            move_word(builder, *array, first.clone() + beat, ends.beats, word_bytes)
                        });
                    });
                }
                if let Some(answers) = answers {
                    builder.if_then(wants_answer, |builder| builder.put(answers, &[]));
                }
            });
        });
    }
}
