//! What cannot be reached from Python: the estimator, other parts, and the verifiers' refusals.

use std::sync::Arc;

use alluvion_ir::{Module, text};

use crate::circuit::Operator;
use crate::netlist::{self, Body, Direction, Expression, ModuleBuilder, Signal};
use crate::part::Part;
use crate::{Design, Estimator, Facts, Nest, Options, ScheduledCircuit, schedule};

/// `B[i] = A[i] * A[i + 1]`
const PRODUCTS: &str = r#"
func.func @products(%A: memref<65xi16>, %B: memref<64xi16>) {
  affine.for %i = 0 to 64 {
    %0 = affine.load %A[%i] : memref<65xi16>
    %1 = affine.load %A[%i + 1] : memref<65xi16>
    %2 = arith.muli %0, %1 : i16
    affine.store %2, %B[%i] : memref<64xi16>
  }
  return
}"#;

fn products() -> Module {
    text::parse(PRODUCTS, "products.mlir").unwrap()
}

fn design_for(change: impl FnOnce(&mut Part)) -> Design {
    let mut part = Part::clone(&Part::usual());
    change(&mut part);
    Design::new(&products(), &Options { part: Arc::new(part), ..Options::default() }).unwrap()
}

fn interval(design: &Design) -> usize {
    design.steps("products").find_map(|step| step.pipeline.as_ref()).unwrap().interval
}

#[test]
fn the_estimate_of_a_whole_body_is_that_of_the_design() {
    let (module, design) = (products(), design_for(|_| {}));
    let (function, mut estimator) = (module.top(), Estimator::new(&Options::default()));
    let (block, facts) = (function.body.clone(), &Facts::new(function, false));
    let estimate =
        estimator.estimate(Nest { block, values: &function.values, facts, globals: &module.globals });
    let depths: usize = design.steps("products").map(|step| step.depth).sum();
    assert_eq!((estimate.cycles, estimate.is_limited), ((depths + 63) as f64, false));
    assert_eq!(estimator.resources(&estimate), design.resources().total());
}

#[test]
fn the_part_decides_ports_multipliers_and_depth() {
    let usual = design_for(|_| {});
    assert_eq!((interval(&usual), usual.resources().total().multipliers), (1, 1));
    assert_eq!(interval(&design_for(|part| part.bank_ports.reads = 1)), 2);
    assert_eq!(design_for(|part| part.multiplier.factor_bits = [9, 9]).resources().total().multipliers, 3);
    let slow = design_for(|part| part.delays.scale(2.0));
    assert!(slow.circuits()[0].estimated_cycles() > usual.circuits()[0].estimated_cycles());
}

#[test]
fn the_circuit_verifier_finds_a_broken_schedule() {
    let sound = design_for(|_| {}).circuits()[0].clone();
    assert_eq!(schedule::verify(&sound), Ok(()));
    let (step, logic) = sound.circuit.steps.last().unwrap();
    let last = |wanted: fn(Operator) -> bool| {
        logic.graph.built().filter(|(_, node)| wanted(node.operator)).last().unwrap().0
    };
    let load = last(|operator| matches!(operator, Operator::Load(_)));
    let store = last(|operator| matches!(operator, Operator::Store(_)));
    let count = last(|operator| matches!(operator, Operator::Write(_)));
    let refuses = |words: &str, damage: &dyn Fn(&mut ScheduledCircuit)| {
        let mut broken = sound.clone();
        damage(&mut broken);
        let problem = schedule::verify(&broken).unwrap_err();
        assert!(problem.contains(words), "{problem}");
    };
    refuses("before its operand", &|broken| broken.schedules[step].slots[store].stage = 0);
    refuses("need one port", &|broken| broken.schedules[step].slots[load].copy = 0);
    refuses("overtakes", &|broken| broken.schedules[step].slots[count].stage = 1);
    refuses("not well formed", &|broken| broken.circuit.steps[step].graph.nodes[store].operands.truncate(2));
}

#[test]
fn the_netlist_verifier_counts_drivers_and_bits() {
    let verify = |drive: &dyn Fn(&mut ModuleBuilder, Signal, Signal)| {
        let mut builder = ModuleBuilder::default();
        let (input, output) =
            (builder.signal("x", 4, Direction::Input), builder.signal("y", 4, Direction::Output));
        builder.heading("One wire");
        drive(&mut builder, input, output);
        netlist::verify(&builder.finish("one", Vec::new(), |items| Body::Logic(items, None)))
    };
    assert_eq!(verify(&|builder, x, y| builder.assign(y, !x)), Ok(()));
    assert!(verify(&|_, _, _| {}).unwrap_err().contains("`y` has 0 drivers"));
    assert!(
        verify(&|builder, x, y| builder.assign(y, x & Expression::constant(1, 3)))
            .unwrap_err()
            .contains("widths")
    );
    let twice = |builder: &mut ModuleBuilder, x: Signal, y| {
        builder.assign(y, x);
        builder.register(y, [(Expression::always(), x.into())]);
    };
    assert!(verify(&twice).unwrap_err().contains("`y` has 2 drivers"));
}
