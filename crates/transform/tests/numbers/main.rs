//! Lowered arithmetic against exact arithmetic, both run by the interpreter, on random formats.
//! `ALLUVION_TEST_SCALE` multiplies the number of formats.

mod generate;

use alluvion_interpreter::Interpreter;
use alluvion_ir::math::{MathFunction, Spelling};
use alluvion_ir::{
    Argument, BigInt, Binary, Builder, Environment, Executable, Function, Kind, Module, Predicate, Scalar,
    Unary, Value, verify, walk,
};
use alluvion_numeric::{Exact, FloatFormat, VariantArray, bulk};
use alluvion_transform::lower::{lower_bfloat, lower_fixed, lower_floats_to_integers, lower_math};
use fastrand::Rng;

const CASES: usize = 40;

struct Transcript(String);

impl Environment for Transcript {
    fn poll(&mut self) -> bool {
        true
    }

    fn print(&mut self, text: &str) -> bool {
        self.0 += text;
        true
    }
}

fn module(types: &[Scalar], body: impl FnOnce(&mut Builder, &[Value]) -> Value) -> Module {
    let mut builder = Builder::default();
    let parameters: Vec<_> = types.iter().map(|scalar| builder.values.add(*scalar)).collect();
    let result = body(&mut builder, &parameters);
    builder.effect(Kind::Return(vec![result]));
    let results = vec![builder.values[result].clone()];
    let Builder { block: body, values, .. } = builder;
    let function = Function { name: "top".into(), parameters, results, body, values, ..Function::default() };
    Module { functions: [("top".into(), function)].into_iter().collect(), ..Module::default() }
}

/// The result and what was printed, or `None` after a fault.
fn run(
    program: &Interpreter,
    types: &[Scalar],
    inputs: &[BigInt],
    result: Scalar,
) -> Option<(BigInt, String)> {
    let slots: Vec<_> = types.iter().zip(inputs).map(|(scalar, raw)| scalar.pack([raw.clone()])).collect();
    let (mut output, mut transcript) = (result.pack([BigInt::ZERO]), Transcript(String::new()));
    let mut arguments: Vec<_> = slots.iter().map(|slot| Argument::Read(slot)).collect();
    arguments.push(Argument::Write(&mut output));
    program.run(&mut arguments, &mut transcript).ok()?;
    Some((canonical(result, result.read(&output)), transcript.0))
}

/// NaN payloads are not promised.
fn canonical(scalar: Scalar, raw: BigInt) -> BigInt {
    if matches!(scalar.decode(&raw), Exact::NotANumber) { scalar.encode(&Exact::NotANumber) } else { raw }
}

fn lowered(mut module: Module, to_integers: bool) -> Interpreter {
    lower_math(&mut module, if to_integers { Spelling::Integers } else { Spelling::Floats }, &|_| false);
    lower_fixed(&mut module);
    (if to_integers { lower_floats_to_integers } else { lower_bfloat })(&mut module, &|_| false);
    verify(&module).unwrap();
    walk(&module.top().body, &mut |operation| {
        for scalar in operation.results.iter().map(|value| module.top().values.scalar(*value)) {
            let is_shown = scalar.is_float() && matches!(operation.kind, Kind::Bitcast(_));
            let is_native = !to_integers && matches!(scalar, Scalar::FLOAT32 | Scalar::FLOAT64);
            assert!(scalar.is_integer() || is_native || is_shown, "{scalar} is left in {operation:?}");
        }
    });
    Interpreter::new(module).unwrap()
}

fn check(random: &mut Rng, types: &[Scalar], body: impl FnOnce(&mut Builder, &[Value]) -> Value) {
    let original = module(types, body);
    let result = original.top().results[0].value_type.element();
    let kinds: Vec<_> = original.top().body.iter().map(|operation| operation.kind.clone()).collect();
    let routes = [false, true].map(|to_integers| lowered(original.clone(), to_integers));
    let reference = Interpreter::new(original).unwrap();
    for _ in 0..CASES {
        let inputs = generate::operands(random, types, result);
        let expected = run(&reference, types, &inputs, result);
        for (route, program) in routes.iter().enumerate() {
            let found = run(program, types, &inputs, result);
            assert_eq!(found, expected, "route {route}: {kinds:?} of {inputs:?} in {types:?} to {result:?}");
        }
    }
}

fn rounds(count: u64, test: impl Fn(&mut Rng)) {
    let scale = std::env::var("ALLUVION_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap());
    for seed in 0..count * scale {
        test(&mut Rng::with_seed(seed));
    }
}

const ARITHMETIC: [Binary; 6] =
    [Binary::Add, Binary::Subtract, Binary::Multiply, Binary::Divide, Binary::Minimum, Binary::Maximum];

#[test]
fn float_operations() {
    use {Predicate::*, Unary::*};
    rounds(25, |random| {
        let float = generate::float(random);
        for operator in ARITHMETIC {
            check(random, &[float; 2], |builder, x| builder.binary(operator, x[0], x[1]));
        }
        for operator in [Negate, Absolute, SquareRoot, Floor, Ceiling, Truncate, RoundEven] {
            check(random, &[float], |builder, x| builder.unary(operator, x[0]));
        }
        let predicate = random.choice([Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual]).unwrap();
        check(random, &[float; 2], |builder, x| builder.compare(predicate, x[0], x[1]));
        check(random, &[float; 3], |builder, x| builder.fused_multiply_add(x[0], x[1], x[2]));
    });
}

/// The adder and the multiplier that hardware has, on these pairs.
fn check_circuits(float: Scalar, pairs: &[Vec<BigInt>]) {
    for operator in [Binary::Add, Binary::Multiply] {
        let original = module(&[float; 2], |builder, x| builder.binary(operator, x[0], x[1]));
        let (circuit, reference) = (lowered(original.clone(), true), Interpreter::new(original).unwrap());
        for pair in pairs {
            let [found, expected] =
                [&circuit, &reference].map(|program| run(program, &[float; 2], pair, float));
            assert_eq!(found, expected, "{operator:?} of {pair:?} in {float}");
        }
    }
}

#[test]
fn circuits_on_every_pair_of_a_small_format() {
    rounds(24, |random| {
        let (exponent_bits, mantissa_bits) = random.choice([(2, 1), (2, 2), (3, 1), (3, 2), (2, 3)]).unwrap();
        let Scalar::Float(mut format) = generate::float_of_size(random, exponent_bits, mantissa_bits) else {
            unreachable!("it is a float")
        };
        format.flush_subnormals = random.bool();
        let count = 1u32 << format.width();
        let pairs: Vec<_> =
            (0..count * count).map(|n| vec![(n / count).into(), (n % count).into()]).collect();
        check_circuits(Scalar::Float(format), &pairs);
    });
}

#[test]
fn circuits_on_float32() {
    rounds(1, |random| {
        for flush_subnormals in [false, true] {
            let float = Scalar::Float(FloatFormat { flush_subnormals, ..FloatFormat::SINGLE });
            let pairs: Vec<_> = (0..3000).map(|_| generate::operands(random, &[float; 2], float)).collect();
            check_circuits(float, &pairs);
        }
    });
}

#[test]
fn chains_through_variables() {
    rounds(25, |random| {
        let float = generate::float(random);
        let operators = [(); 3].map(|()| random.choice(ARITHMETIC).unwrap());
        check(random, &[float; 2], |builder, x| {
            let variable = builder.variable(float, None);
            let constant = builder.number(float, 1.25);
            builder.for_range(None, 0.into(), 2.into(), |builder, _| {
                let before = builder.load(variable, Vec::new());
                let first = builder.binary(operators[0], x[0], constant);
                let negated = builder.unary(Unary::Negate, first);
                let smaller = builder.compare(Predicate::Less, before, x[1]);
                let chosen = builder.select(smaller, negated, x[1]);
                let second = builder.binary(operators[1], chosen, before);
                let after = builder.binary(operators[2], second, x[0]);
                builder.store(after, variable, Vec::new());
                builder.effect(Kind::Print { pieces: vec![String::new(), " ".into()], values: vec![second] });
            });
            builder.load(variable, Vec::new())
        });
    });
}

#[test]
fn fixed_point_operations() {
    rounds(100, |random| {
        let [left, right, result] = [(); 3].map(|()| generate::fixed(random));
        let right = if random.bool() { left } else { right };
        for operator in ARITHMETIC {
            check(random, &[left, right], |builder, x| builder.binary_to(result, operator, x[0], x[1]));
        }
        check(random, &[left; 2], |builder, x| {
            builder.effect(Kind::Print { pieces: vec![String::new(); 2], values: vec![x[0]] });
            builder.compare(Predicate::Less, x[0], x[1])
        });
    });
}

#[test]
fn conversions() {
    rounds(500, |random| {
        let [source, target] = [(); 2].map(|()| generate::scalar(random));
        check(random, &[source], |builder, x| builder.cast(x[0], target));
    });
}

#[test]
fn math_functions() {
    rounds(1, |random| {
        for function in MathFunction::VARIANTS.iter().filter(|function| function.takes_floats()) {
            let float = random.choice([Scalar::FLOAT16, Scalar::FLOAT32, Scalar::FLOAT64]).unwrap();
            check(random, &vec![float; function.arity()], |builder, x| builder.math(*function, x));
        }
    });
}

/// A rough check against the platform's library, which errs too. The Python tests are strict.
#[test]
fn math_functions_are_near_the_platforms() {
    use MathFunction::*;
    type Peer = fn(f64, f64) -> f64;
    let peers: [(MathFunction, Peer); 19] = [
        (Exp, |x, _| x.exp()),
        (Exp2, |x, _| x.exp2()),
        (Expm1, |x, _| x.exp_m1()),
        (Sinh, |x, _| x.sinh()),
        (Cosh, |x, _| x.cosh()),
        (Tanh, |x, _| x.tanh()),
        (Log, |x, _| x.ln()),
        (Log2, |x, _| x.log2()),
        (Log10, |x, _| x.log10()),
        (Log1p, |x, _| x.ln_1p()),
        (Sin, |x, _| x.sin()),
        (Cos, |x, _| x.cos()),
        (Tan, |x, _| x.tan()),
        (Asin, |x, _| x.asin()),
        (Acos, |x, _| x.acos()),
        (Atan, |x, _| x.atan()),
        (Atan2, f64::atan2),
        (Power, f64::powf),
        (Modulo, |x, y| match x % y {
            0.0 => 0f64.copysign(y),
            rest if (rest < 0.0) != (y < 0.0) => rest + y,
            rest => rest,
        }),
    ];
    rounds(1, |random| {
        for ((function, peer), float) in
            peers.iter().flat_map(|peer| [(peer, Scalar::FLOAT32), (peer, Scalar::FLOAT64)])
        {
            let program = Interpreter::new(module(&[float; 2], |builder, x| {
                builder.math(*function, &x[..function.arity()])
            }))
            .unwrap();
            for _ in 0..CASES {
                let inputs = generate::operands(random, &[float; 2], float);
                let (x, y) = (float.to_f64(&inputs[0]), float.to_f64(&inputs[1]));
                let (found, _) = run(&program, &[float; 2], &inputs, float).unwrap();
                let distance = (&found - float.encode(&Scalar::FLOAT64.decode(&peer(x, y).to_bits().into())))
                    .magnitude()
                    .clone();
                assert!(
                    distance <= 2u32.into(),
                    "{function:?}({x:e}, {y:e}) gave {:e} in {float}",
                    float.to_f64(&found)
                );
            }
        }
    });
}

#[test]
fn array_conversions() {
    rounds(1000, |random| {
        let [source, target] = [(); 2].map(|()| generate::scalar(random));
        let mut slot = target.pack([BigInt::ZERO]);
        // One value at a time, because an unusual one sends its whole run down the exact path.
        for _ in 0..CASES {
            let raw = generate::operands(random, &[source], target).remove(0);
            let (input, context) = (source.pack([raw.clone()]), format!("{raw} from {source} to {target}"));
            bulk::cast(source, &input, target, &mut slot);
            let expected = canonical(target, target.convert(source, &raw));
            assert_eq!(canonical(target, target.read(&slot)), expected, "{context}");
            let found = bulk::convert(source, &input, target, &mut slot).ok();
            let found = found.map(|()| canonical(target, target.read(&slot)));
            if source != target {
                assert_eq!(found, bulk::admit(target, &source.decode(&raw)), "{context}");
            }
        }
    });
}
