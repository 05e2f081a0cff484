//! What a search needs of the loop library and of schedules, and Python cannot ask for.

use alluvion_ir::{Affine, ArrayType, Binary, Builder, Function, Kind, Module, Scalar, verify};
use alluvion_transform::loops::{Checker, Floats, Nest, loop_of, permute};
use alluvion_transform::schedule::{LoopName, Primitive, Schedule};

/// `for i, j in grid(4, 4): sums[j if by_column else 0] += A[i, j]`.
fn summing(element: Scalar, by_column: bool) -> Module {
    let mut builder = Builder::default();
    let terms = builder.values.add_named(ArrayType::new(element, [4, 4]), "A");
    let sums = builder.values.add_named(ArrayType::new(element, [4]), "sums");
    builder.for_range(Some("i"), 0.into(), 4.into(), |builder, i| {
        builder.for_range(Some("j"), 0.into(), 4.into(), |builder, j| {
            let place = vec![if by_column { j.into() } else { Affine::from(0) }];
            let sum = builder.load(sums, place.clone());
            let term = builder.load(terms, vec![i.into(), j.into()]);
            let sum = builder.binary(Binary::Add, sum, term);
            builder.store(sum, sums, place);
        });
    });
    builder.effect(Kind::Return(Vec::new()));
    let mut module = Module::default();
    module.add_callee(Function {
        name: "top".into(),
        parameters: vec![terms, sums],
        body: builder.block,
        values: builder.values,
        ..Function::default()
    });
    module
}

/// Whether exchanging the two loops reordered floats, if it was allowed.
fn exchange(module: &Module, floats: Floats) -> Option<bool> {
    let mut nest = Nest::new(&module.top().body[..1], &module.top().values);
    let outer = loop_of(&nest.body[0]);
    let order = [loop_of(&outer.body[0]).counter, outer.counter];
    let mut checker = Checker::new(module, floats);
    permute(&mut nest, &order, &mut checker).ok()?;
    assert!(loop_of(&nest.body[0]).counter == order[0]);
    Some(checker.has_reordered_floats)
}

fn named(name: &str) -> LoopName {
    LoopName { function: "top".into(), band: None, name: name.into() }
}

#[test]
fn only_a_float_sum_that_would_be_reordered_needs_leave() {
    assert_eq!(exchange(&summing(Scalar::FLOAT32, false), Floats::KeepOrder), None);
    assert_eq!(exchange(&summing(Scalar::FLOAT32, false), Floats::MayReorder), Some(true));
    for floats in [Floats::KeepOrder, Floats::MayReorder] {
        assert_eq!(exchange(&summing(Scalar::FLOAT32, true), floats), Some(false));
        assert_eq!(exchange(&summing(Scalar::signed(32), false), floats), Some(false));
    }
}

#[test]
fn a_schedule_can_be_told_to_keep_every_bit() {
    let mut module = summing(Scalar::FLOAT32, false);
    let reorder = Primitive::Reorder(vec![named("j"), named("i")]);
    let refusal = Schedule::new(Floats::KeepOrder).apply(&mut module, reorder.clone()).unwrap_err();
    assert_eq!(refusal.code(), "dependence");
    let mut schedule = Schedule::default();
    schedule.apply(&mut module, reorder).unwrap();
    assert!(schedule.reorders_float_reduction());
}

#[test]
fn a_clone_goes_its_own_way() {
    let (mut module, mut schedule) = (summing(Scalar::FLOAT32, true), Schedule::default());
    let split = |name| Primitive::Split { axis: named(name), factor: 2 };
    schedule.apply(&mut module, split("i")).unwrap();
    let (mut other_module, mut other) = (module.clone(), schedule.clone());
    schedule.apply(&mut module, split("j")).unwrap();
    assert!(other.apply(&mut other_module, split("j.inner")).is_err());
    other.apply(&mut other_module, split("j")).unwrap();
    verify(&other_module).unwrap();
    assert_eq!(other_module.to_string(), module.to_string());
}

#[test]
fn a_schedule_sees_a_loop_renamed_behind_its_back() {
    let (mut module, mut schedule) = (summing(Scalar::FLOAT32, true), Schedule::default());
    schedule.apply(&mut module, Primitive::Parallel(named("i"))).unwrap();
    let counter = loop_of(&module.top().body[0]).counter;
    module.top_mut().values[counter].name = Some("row".into());
    schedule.apply(&mut module, Primitive::Parallel(named("row"))).unwrap();
}
