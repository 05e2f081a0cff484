//! Proves that two modules compute the same bits, where that can be done.
//!
//! Either both come from one kernel by checked primitives, or running both on symbols in place of
//! data leaves the same expression in every output element.

use alluvion_ir::math::MathFunction;
use alluvion_ir::{
    Affine, BigInt, Binary, Function, Global, Kind, Module, Operation, Predicate, Scalar, Type, Unary, Value,
    ValueData,
};
use cranelift_entity::SecondaryMap;
use indexmap::IndexSet;
use num_traits::{ToPrimitive, Zero};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::schedule::Schedule;
use crate::schedule::control::KnownIntegers;

/// The operations that one symbolic run may take.
const MAX_STEPS: usize = 4_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    CheckedPrimitives,
    SymbolicExecution,
}

/// `None` says only that no proof was found. Arrays are compared in row-major order, whatever their shapes.
pub fn prove_equal(designs: [(&Module, &Schedule); 2]) -> Option<Proof> {
    let [first, second] = designs.map(|(module, schedule)| schedule.checked_origin(module));
    if first.is_some() && first == second {
        return Some(Proof::CheckedPrimitives);
    }
    let mut terms = IndexSet::default();
    let first = outputs(designs[0].0, &mut terms)?;
    (first == outputs(designs[1].0, &mut terms)?).then_some(Proof::SymbolicExecution)
}

impl Schedule {
    /// The text of the kernel that `module` provably equals. The history is replayed, because
    /// other code may have changed the module too.
    fn checked_origin(&self, module: &Module) -> Option<String> {
        let Some(original) = &self.original else { return Some(module.to_string()) };
        let (mut replayed, mut schedule) = (Module::clone(original), Schedule::new(self.floats));
        schedule.composed.is_replaying = true;
        self.history
            .iter()
            .try_for_each(|step| schedule.apply(&mut replayed, step.clone()).map(drop))
            .ok()?;
        (!schedule.reassociated && replayed.to_string() == module.to_string()).then(|| original.to_string())
    }
}

/// A position in the table of terms. Equal terms share one.
type Symbol = usize;

#[derive(PartialEq, Eq, Hash)]
enum Symbolic {
    Constant(Scalar, BigInt),
    /// A parameter's position, and an element's.
    Input(usize, usize),
    Applied(Operator, Scalar, Vec<Symbol>),
}

#[derive(PartialEq, Eq, Hash)]
enum Operator {
    Unary(Unary),
    Binary(Binary),
    Compare(Predicate),
    Math(MathFunction),
    Select,
    Cast,
    Bitcast,
    FusedMultiplyAdd,
}

#[derive(Clone, Copy, Default)]
enum Datum {
    #[default]
    Undefined,
    /// Kept out of the table, because most values are counters.
    Index(i64),
    Scalar(Symbol),
    Array(usize),
}

#[derive(Clone)]
struct Array<'module> {
    element: Scalar,
    origin: Origin<'module>,
    written: FxHashMap<usize, Symbol>,
}

#[derive(Clone, Copy)]
enum Origin<'module> {
    Zeros,
    Input(usize),
    Table(&'module Global),
}

type Frame = SecondaryMap<Value, Datum>;

struct SymbolicRun<'run> {
    module: &'run Module,
    terms: &'run mut IndexSet<Symbolic, FxBuildHasher>,
    arrays: Vec<Array<'run>>,
    /// The conditions on data under which the current operation runs, each with the outcome taken.
    conditions: Vec<(Symbol, bool)>,
    steps: usize,
}

struct Scope<'run> {
    run: &'run SymbolicRun<'run>,
    frame: &'run Frame,
}

impl KnownIntegers for Scope<'_> {
    fn integer(&self, value: Value) -> Option<i64> {
        match self.frame[value] {
            Datum::Index(index) => Some(index),
            Datum::Scalar(symbol) => self.run.constant(symbol)?.1.to_i64(),
            _ => None,
        }
    }
}

/// Every element of every parameter and result after a run.
fn outputs(module: &Module, terms: &mut IndexSet<Symbolic, FxBuildHasher>) -> Option<Vec<Vec<Symbol>>> {
    let top = module.top();
    let mut run = SymbolicRun { module, terms, arrays: Vec::new(), conditions: Vec::new(), steps: 0 };
    let mut arguments = Vec::new();
    for (position, parameter) in top.parameters.iter().enumerate() {
        arguments.push(match &top.values[*parameter].value_type {
            Type::Scalar(_) => Datum::Scalar(run.intern(Symbolic::Input(position, 0))),
            Type::Array(array) if !array.is_dynamic() => run.allocate(array.element, Origin::Input(position)),
            _ => return None,
        });
    }
    let results = run.call(top, &arguments)?;
    let types = top.parameters.iter().map(|parameter| &top.values[*parameter]).chain(&top.results);
    let elements = |(datum, data): (Datum, &ValueData)| match datum {
        Datum::Array(array) => {
            let count = Some(data.value_type.shape().iter().product()).filter(|count| *count <= MAX_STEPS)?;
            Some((0..count).map(|position| run.read(array, position)).collect())
        }
        _ => Some(vec![run.symbol(datum)?]),
    };
    arguments.into_iter().chain(results).zip(types).map(elements).collect()
}

impl<'run> SymbolicRun<'run> {
    fn intern(&mut self, term: Symbolic) -> Symbol {
        self.terms.insert_full(term).0
    }

    fn symbol(&mut self, datum: Datum) -> Option<Symbol> {
        match datum {
            Datum::Index(index) => Some(self.intern(Symbolic::Constant(Scalar::Index, index.into()))),
            Datum::Scalar(symbol) => Some(symbol),
            _ => None,
        }
    }

    fn constant(&self, symbol: Symbol) -> Option<(Scalar, &BigInt)> {
        if let Symbolic::Constant(scalar, raw) = &self.terms[symbol] { Some((*scalar, raw)) } else { None }
    }

    fn allocate(&mut self, element: Scalar, origin: Origin<'run>) -> Datum {
        self.arrays.push(Array { element, origin, written: FxHashMap::default() });
        Datum::Array(self.arrays.len() - 1)
    }

    fn read(&mut self, array: usize, position: usize) -> Symbol {
        let Array { element, origin, written } = &self.arrays[array];
        if let Some(symbol) = written.get(&position) {
            return *symbol;
        }
        let size = element.storage_bytes();
        self.intern(match origin {
            Origin::Input(parameter) => Symbolic::Input(*parameter, position),
            Origin::Table(Global { initial: Some(bytes), .. }) => {
                Symbolic::Constant(*element, element.read(&bytes[position * size..][..size]))
            }
            _ => Symbolic::Constant(*element, BigInt::zero()),
        })
    }

    fn scope<'scope>(&'scope self, frame: &'scope Frame) -> Scope<'scope> {
        Scope { run: self, frame }
    }

    /// The array's number, and the element's position in it.
    fn element(
        &self,
        function: &Function,
        array: Value,
        indices: &[Affine],
        frame: &Frame,
    ) -> Option<(usize, usize)> {
        let Datum::Array(stored) = frame[array] else { return None };
        Some((stored, self.scope(frame).position(function.values.array(array), indices)?))
    }

    fn call(&mut self, function: &Function, arguments: &[Datum]) -> Option<Vec<Datum>> {
        let mut frame = Frame::new();
        for (parameter, argument) in function.parameters.iter().zip(arguments) {
            frame[*parameter] = *argument;
        }
        let (exit, body) = function.body.split_last()?;
        self.run(function, body, &mut frame)?;
        let copy = |result: Value| match frame[result] {
            Datum::Array(array) => {
                self.steps += self.arrays[array].written.len();
                self.arrays.push(self.arrays[array].clone());
                Datum::Array(self.arrays.len() - 1)
            }
            scalar => scalar,
        };
        Some(exit.operands().into_iter().map(copy).collect())
    }

    /// Gives up on jumps, state, streams and printing, and on subscripts and bounds that depend on data.
    fn run(&mut self, function: &Function, block: &[Operation], frame: &mut Frame) -> Option<()> {
        self.steps += 1 + block.len();
        if self.steps > MAX_STEPS {
            return None;
        }
        for operation in block {
            let scalar = || function.values.scalar(operation.result());
            match &operation.kind {
                Kind::Directive { .. } => {}
                Kind::Apply(expression) => {
                    frame[operation.result()] = Datum::Index(self.scope(frame).affine(expression)?)
                }
                Kind::Allocate { .. } => frame[operation.result()] = self.allocate(scalar(), Origin::Zeros),
                Kind::Global(name) => {
                    let table = Some(&self.module.globals[name]).filter(|global| global.constant)?;
                    frame[operation.result()] = self.allocate(scalar(), Origin::Table(table));
                }
                Kind::Load { array, indices } => {
                    let (array, position) = self.element(function, *array, indices, frame)?;
                    frame[operation.result()] = Datum::Scalar(self.read(array, position));
                }
                Kind::Store { value, array, indices } => {
                    let (array, position) = self.element(function, *array, indices, frame)?;
                    let mut stored = self.symbol(frame[*value])?;
                    for (condition, taken) in self.conditions.clone().into_iter().rev() {
                        let old = self.read(array, position);
                        let operands =
                            if taken { vec![condition, stored, old] } else { vec![condition, old, stored] };
                        stored = self.apply(Operator::Select, self.arrays[array].element, operands)?;
                    }
                    self.arrays[array].written.insert(position, stored);
                }
                Kind::For(counted) => {
                    for iteration in self.scope(frame).iterations(counted)? {
                        frame[counted.counter] = Datum::Index(iteration);
                        self.run(function, &counted.body, frame)?;
                    }
                }
                Kind::If { condition, then, otherwise } => {
                    let condition = self.symbol(frame[*condition])?;
                    if let Some((_, raw)) = self.constant(condition) {
                        self.run(function, if raw.is_zero() { otherwise } else { then }, frame)?;
                        continue;
                    }
                    for (taken, branch) in [(true, then), (false, otherwise)] {
                        self.conditions.push((condition, taken));
                        self.run(function, branch, frame)?;
                        self.conditions.pop();
                    }
                }
                Kind::Assert { condition, .. } => {
                    let condition = self.symbol(frame[*condition])?;
                    self.constant(condition).filter(|(_, raw)| !raw.is_zero())?;
                }
                Kind::Call { callee, arguments } => {
                    let arguments: Vec<_> = arguments.iter().map(|argument| frame[*argument]).collect();
                    let results = self.call(&self.module.functions[callee], &arguments)?;
                    for (result, datum) in operation.results.iter().zip(results) {
                        frame[*result] = datum;
                    }
                }
                Kind::Constant(raw) => {
                    frame[operation.result()] =
                        Datum::Scalar(self.intern(Symbolic::Constant(scalar(), raw.clone())))
                }
                kind => {
                    let operator = match kind {
                        Kind::Unary(operator, _) => Operator::Unary(*operator),
                        Kind::Binary(operator, ..) => Operator::Binary(*operator),
                        Kind::Compare(predicate, ..) => Operator::Compare(*predicate),
                        Kind::Math(function, _) => Operator::Math(*function),
                        Kind::Select(..) => Operator::Select,
                        Kind::Cast(_) => Operator::Cast,
                        Kind::Bitcast(_) => Operator::Bitcast,
                        Kind::FusedMultiplyAdd(..) => Operator::FusedMultiplyAdd,
                        _ => return None,
                    };
                    let operands = operation
                        .operands()
                        .into_iter()
                        .map(|operand| self.symbol(frame[operand]))
                        .collect::<Option<_>>()?;
                    frame[operation.result()] = Datum::Scalar(self.apply(operator, scalar(), operands)?);
                }
            }
        }
        Some(())
    }

    fn apply(&mut self, operator: Operator, scalar: Scalar, mut operands: Vec<Symbol>) -> Option<Symbol> {
        let known = |position: usize| self.constant(*operands.get(position)?);
        let folded = match (&operator, known(0), known(1)) {
            (Operator::Select, Some((_, raw)), _) => {
                return Some(operands[if raw.is_zero() { 2 } else { 1 }]);
            }
            (Operator::Cast, Some((source, raw)), _) => scalar.convert(source, raw),
            (Operator::Binary(operator), Some(left), Some(right)) => {
                operator.evaluate(scalar, left, right)?
            }
            (Operator::Compare(predicate), Some((source, left)), Some((_, right))) => {
                predicate.evaluate(source, left, right).into()
            }
            _ => {
                if let Operator::Binary(
                    Binary::Add | Binary::Multiply | Binary::And | Binary::Or | Binary::Xor,
                ) = operator
                {
                    operands.sort_unstable();
                }
                return Some(self.intern(Symbolic::Applied(operator, scalar, operands)));
            }
        };
        Some(self.intern(Symbolic::Constant(scalar, folded)))
    }
}
