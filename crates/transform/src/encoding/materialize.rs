//! `materialize-encodings`: each array with a layout becomes a plain array of words, and each
//! access to it the subscripts, shifts and masks of its map.
//!
//! ```text
//! A: int8[64]    # in words of 32 bits    =>    A: uint32[16]
//! x = A[i]                                      x = int8(A[i // 4] >> 8 * (i % 4))
//! ```

use alluvion_ir::analysis::Ranges;
use alluvion_ir::encoding::{Choices, Encoding, ImageType, LayoutMap, Location};
use alluvion_ir::{
    Affine, ArrayType, BigInt, Binary, Builder, Diagnostic, DirectiveKind, Function, Global, Key, Kind,
    Module, Scalar, Span,
};
use alluvion_ir::{Type, Value, walk, walk_mut};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{bursts, describe, encoded_arrays, image_type, problem, read_encoding, subject};
use crate::loops::simplify;

/// How wide the words of generated code are. The bytes are the same either way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Words {
    /// As the layout says, for hardware.
    Wide,
    /// Bytes or single elements where that is possible, for a processor.
    Narrow,
}

type Images = FxHashMap<Value, ImageType>;

/// The encodings must be resolved. The top function keeps an [`ImageType`] for each encoded port.
pub fn materialize(module: &mut Module, words: Words) -> Result<(), Diagnostic> {
    let map_of =
        |image: &ImageType| if words == Words::Wide { image.map.clone() } else { image.map.narrowed() };
    let mut arrays = module.functions.values().map(images).collect::<Result<Vec<_>, _>>()?;
    encode_globals(module, &arrays, &map_of)?;
    let top = module.top().name.clone();
    for (function, images) in module.functions.values_mut().zip(&mut arrays) {
        let mut ports: Vec<_> =
            function.parameters.iter().map(|parameter| images.get(parameter).cloned()).collect();
        for (position, result) in function.results.iter_mut().enumerate() {
            let (name, span) = (format!("result{position}"), &function.span);
            let image =
                match (function.attributes.remove(Key::RESULT_ENCODING.at(position)), &result.value_type) {
                    (Some(attribute), Type::Array(array)) => {
                        Some(resolved(&name, array, &read_encoding(Some(&attribute), span)?, span)?)
                    }
                    _ => None,
                };
            for image in image.iter() {
                result.value_type = map_of(image).words().into();
            }
            ports.push(image);
        }
        for (position, image) in ports.iter().enumerate().filter(|_| function.name == top) {
            if let Some(image) = image {
                function.attributes.set(Key::PORT_IMAGE.at(position), image.to_attribute());
            }
        }
        if !images.is_empty() {
            let maps = images.iter().map(|(array, image)| (*array, map_of(image))).collect();
            address_words(function, images, &maps, words);
        }
    }
    module.remove_unreachable();
    Ok(())
}

fn resolved(
    name: &str,
    array: &ArrayType,
    encoding: &Encoding,
    span: &Span,
) -> Result<ImageType, Diagnostic> {
    if let Encoding::Requested(_) = encoding {
        return Err(problem(format!("the encoding of {} is not resolved", describe(name, array)), span)
            .help("run `specialize-encodings` first"));
    }
    image_type(name, array, encoding.layouts(), span)
}

fn images(function: &Function) -> Result<Images, Diagnostic> {
    let image = |(array, encoding, span): (Value, Encoding, Span)| {
        Ok((array, resolved(function.values.name(array), function.values.array(array), &encoding, &span)?))
    };
    encoded_arrays(function)?.into_iter().map(image).collect()
}

/// Points each use of a global at a copy in its layout. State has one copy, so it has one layout.
fn encode_globals(
    module: &mut Module,
    arrays: &[Images],
    map_of: &impl Fn(&ImageType) -> LayoutMap,
) -> Result<(), Diagnostic> {
    let mut uses = IndexMap::<String, Vec<(Option<&ImageType>, Span)>>::new();
    for (function, images) in module.functions.values().zip(arrays) {
        walk(&function.body, &mut |operation| {
            let Kind::Global(name) = &operation.kind else { return };
            let (known, image) = (uses.entry(name.clone()).or_default(), images.get(&operation.result()));
            if known.iter().all(|(other, _)| *other != image) {
                known.push((image, operation.span.clone()));
            }
        });
    }
    let mut copies = FxHashMap::default();
    for (name, uses) in uses {
        let global = module.globals[&name].clone();
        if let (false, [(first, span), (second, _), ..]) = (global.constant, &uses[..]) {
            let [first, second] =
                [first, second].map(|image| Choices(image.map_or(&[], |image| &image.layouts)));
            return Err(problem(format!("this state is needed both as {first} and as {second}"), span)
                .help("a function with encoded state must run on devices that agree on its layout"));
        }
        for image in uses.into_iter().filter_map(|(image, _)| image) {
            let initial = global.initial.as_ref().map(|slots| {
                let mut bytes = vec![0; image.map.bytes()];
                assert!(image.encode(slots, &mut bytes, 1), "a global's elements are in range");
                bytes.into()
            });
            let copy =
                if global.constant { module.unused_name(&format!("{name}_encoded")) } else { name.clone() };
            module.globals.insert(copy.clone(), Global { array: map_of(image).words(), initial, ..global });
            copies.insert((name.clone(), &image.layouts), copy);
        }
    }
    for (function, images) in module.functions.values_mut().zip(arrays) {
        walk_mut(&mut function.body, &mut |operation| {
            if let Kind::Global(name) = &mut operation.kind
                && let Some(image) = images.get(&operation.results[0])
            {
                *name = copies[&(name.clone(), &image.layouts)].clone();
            }
        });
    }
    Ok(())
}

fn address_words(function: &mut Function, images: &Images, maps: &FxHashMap<Value, LayoutMap>, words: Words) {
    // A subscript that is out of range might otherwise land in the padding, or on a neighbour.
    crate::safety::check_subscripts(function, maps.keys().copied().collect());
    let filled =
        if words == Words::Wide { bursts::split_by_words(function, maps) } else { Default::default() };
    let ranges = Ranges::new(function);
    for (array, map) in maps.iter() {
        function.values[*array].value_type = map.words().into();
    }
    let locate = |map: &LayoutMap, indices: &[Affine]| {
        let Location { bank, word, bit } = map.locate(indices);
        let [bank, word, bit] = [bank, word, bit].map(|part| simplify(&part, &ranges));
        (if map.banks > 1 { vec![bank, word] } else { vec![word] }, bit)
    };
    function.rewrite(|builder, mut operation| match &mut operation.kind {
        Kind::Load { array, indices } if let Some(map) = maps.get(array) => {
            let (address, bit) = locate(map, indices);
            let word = builder.load(*array, address);
            let element = extract(builder, map, word, bit);
            builder.replace(operation.result(), element);
        }
        Kind::Store { value, array, indices } if let Some(map) = maps.get(array) => {
            let (address, bit) = locate(map, indices);
            let old = (map.lanes > 1).then(|| builder.load(*array, address.clone()));
            let word = insert(builder, map, old, *value, bit);
            builder.store(word, *array, address);
        }
        Kind::Length(array) if let Some(image) = images.get(array) => {
            let length = builder.constant(Scalar::Index, image.array.shape[0]);
            builder.replace(operation.result(), length);
        }
        // Padding is zero, and so are the neighbours that a packed store reads.
        Kind::Allocate { zeroed } if maps.contains_key(&operation.results[0]) => {
            *zeroed = true;
            builder.push(operation);
        }
        &mut Kind::Directive { array, .. } if let Some(map) = maps.get(&array) => {
            if subject(&operation, DirectiveKind::Encoding).is_some() && map.banks > 1 {
                let banks =
                    &mut builder.effect(Kind::Directive { kind: DirectiveKind::Partition, array }).attributes;
                banks.set(Key::PARTITION_KIND, "complete");
                banks.set(Key::PARTITION_DIMENSION, 1);
            } else if subject(&operation, DirectiveKind::Encoding)
                .or(subject(&operation, DirectiveKind::Partition))
                .is_none()
            {
                builder.push(operation);
            }
        }
        _ => builder.push(operation),
    });
    bursts::hold_words(function, maps, &filled);
}

fn shift(builder: &mut Builder, direction: Binary, word: Value, bit: &Affine) -> Value {
    let count = builder.apply(bit.clone());
    let count = builder.cast(count, builder.scalar(word));
    builder.binary(direction, word, count)
}

fn extract(builder: &mut Builder, map: &LayoutMap, word: Value, bit: Affine) -> Value {
    if map.word == map.element {
        return word;
    }
    let lowest = shift(builder, Binary::ShiftRight, word, &bit);
    let bits = builder.cast(lowest, Scalar::unsigned(map.element.width()));
    builder.bitcast(bits, map.element)
}

/// The word with the element in it. `old` has the other lanes, if there are any.
fn insert(builder: &mut Builder, map: &LayoutMap, old: Option<Value>, element: Value, bit: Affine) -> Value {
    if map.word == map.element {
        return element;
    }
    let bits = builder.bitcast(element, Scalar::unsigned(map.element.width()));
    let bits = builder.cast(bits, map.word);
    let Some(old) = old else { return bits };
    let ones = builder.constant(map.word, (BigInt::from(1) << map.element.width()) - 1);
    let [lane, bits] = [ones, bits].map(|field| shift(builder, Binary::ShiftLeft, field, &bit));
    let others = builder.not(lane);
    let kept = builder.binary(Binary::And, old, others);
    builder.binary(Binary::Or, kept, bits)
}
