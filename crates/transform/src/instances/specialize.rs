//! One instance's own copy of its kernel: its position is filled in, and each stream call names one port.

use alluvion_ir::{
    Affine, Binary, Builder, Function, Kind, Operation, Predicate, Scalar, StreamAction, Value,
};
use rustc_hash::FxHashMap;

use crate::inline::{holder, put_in, take_from};

/// Makes each stream call name its channel in the whole array, and checks the subscripts if asked.
pub fn resolve_elements(function: &mut Function, checked: bool) {
    let mut elements = FxHashMap::<Value, (Value, Vec<Affine>)>::default();
    function.rewrite(|builder, mut operation| {
        if let Kind::Stream { action, stream, indices, .. } = &mut operation.kind {
            if checked {
                for (axis, index) in indices.iter().enumerate() {
                    builder.check_subscript(*stream, axis, index);
                }
            }
            if let Some(element) = elements.get(stream) {
                (*stream, *indices) = element.clone();
            }
            if *action == StreamAction::Element {
                elements.insert(operation.results[0], (*stream, indices.clone()));
                return;
            }
        }
        builder.push(operation);
    });
}

/// For each old parameter that held streams, the position and new parameter of each that is used.
pub(super) type Ports = FxHashMap<Value, Vec<(Vec<usize>, Value)>>;

/// `known` has the operation that takes the place of each parameter that is gone.
pub(super) fn specialize(function: &mut Function, known: Vec<(Value, Kind)>, ports: &Ports) {
    function.rebuild(|builder, body| {
        for (parameter, kind) in known {
            builder.push(Operation::new(kind, &[parameter], &builder.span.clone()));
        }
        builder.rewrite(body, &mut |builder, mut operation| {
            operation.for_each_input_mut(&mut |_| {}, &mut |index| {
                let constant = |value| builder.known(value).and_then(|raw| i64::try_from(raw).ok());
                *index = index.map(&mut |value| constant(value).map_or(value.into(), Affine::from));
            });
            let scalar = operation.results.first().map(|result| builder.scalar(*result));
            let folded = match (&operation.kind, scalar) {
                (Kind::Stream { .. }, _) => return route(builder, operation, ports),
                (Kind::Apply(expression), _) => builder.apply(expression.clone()),
                (Kind::Cast(operand), Some(scalar)) => builder.cast(*operand, scalar),
                (Kind::Compare(predicate, left, right), _) => builder.compare(*predicate, *left, *right),
                (Kind::Binary(operator, left, right), Some(scalar)) => {
                    builder.binary_to(scalar, *operator, *left, *right)
                }
                _ => return builder.push(operation),
            };
            builder.replace(operation.result(), folded);
        });
    });
}

/// Makes a stream call on the one port that its subscripts name, or a choice among those they may.
fn route(builder: &mut Builder, mut operation: Operation, ports: &Ports) {
    let Kind::Stream { action, stream, indices, item } = operation.kind.clone() else {
        unreachable!("a stream call")
    };
    debug_assert_ne!(action, StreamAction::Element);
    let may_be = |position: &[usize]| {
        indices
            .iter()
            .zip(position)
            .all(|(index, at)| index.as_constant().is_none_or(|index| index == *at as i64))
    };
    let candidates: Vec<_> = ports[&stream].iter().filter(|(position, _)| may_be(position)).collect();
    let on = |stream| action.on(stream, item);
    if let [(_, only)] = candidates[..] {
        operation.kind = on(*only);
        return builder.push(operation);
    }
    let types: Vec<_> =
        operation.results.iter().map(|result| builder.values[*result].value_type.clone()).collect();
    let holders: Vec<_> = types.iter().map(|held| holder(builder, held)).collect();
    for (position, port) in candidates {
        let mut chosen = builder.constant(Scalar::BOOL, 1);
        for (index, at) in indices.iter().zip(position) {
            let matches = builder.compare_affine(Predicate::Equal, index.clone(), (*at as i64).into());
            chosen = builder.binary(Binary::And, chosen, matches);
        }
        builder.if_then(chosen, |builder| {
            let results: Vec<_> = types.iter().map(|held| builder.values.add(held.clone())).collect();
            builder.push(Operation::new(on(*port), &results, &operation.span));
            for (result, holder) in results.iter().zip(&holders) {
                put_in(builder, *result, *holder);
            }
        });
    }
    for ((result, holder), held) in operation.results.iter().zip(holders).zip(&types) {
        let value = take_from(builder, holder, held);
        builder.replace(*result, value);
    }
}
