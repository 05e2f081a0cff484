//! What each operation does.

use alluvion_dataflow::{Networks, is_region};
use alluvion_ir::math::{Instance, Spelling};
use alluvion_ir::{
    Affine, BigInt, Environment, Fault, FaultKind, Function, Kind, Loop, Module, Operation, Scalar, Value,
    fill_template,
};
use alluvion_numeric::fused_multiply_add;
use cranelift_entity::SecondaryMap;
use num_traits::{ToPrimitive, Zero};
use rustc_hash::FxHashMap;

use crate::memory::Array;

/// Blocks run between two polls of the environment.
const POLL_INTERVAL: u32 = 1024;

#[derive(Clone, Default)]
pub enum Datum {
    #[default]
    Undefined,
    Scalar(BigInt),
    Array(Array),
    /// A stream or an array of streams, by the number of its first channel.
    Channels(usize),
}

/// How a block ended.
pub enum Flow {
    Next,
    Break,
    Continue,
    Return(Vec<Datum>),
}

pub struct Machine<'run> {
    pub module: &'run Module,
    pub networks: &'run Networks,
    pub globals: &'run mut FxHashMap<String, Array>,
    pub environment: &'run mut dyn Environment,
    blocks_run: u32,
}

pub struct Frame<'run> {
    pub function: &'run Function,
    pub data: SecondaryMap<Value, Datum>,
}

impl<'run> Frame<'run> {
    pub fn new(function: &'run Function, arguments: Vec<Datum>) -> Self {
        let mut data = SecondaryMap::with_capacity(function.values.count());
        function
            .parameters
            .iter()
            .zip(arguments)
            .for_each(|(parameter, argument)| data[*parameter] = argument);
        Self { function, data }
    }

    pub fn range(&self, counted: &Loop) -> std::ops::Range<i64> {
        let lower = counted.lower.iter().map(|bound| self.index(bound)).max().unwrap_or(0);
        lower..counted.upper.iter().map(|bound| self.index(bound)).min().unwrap_or(0)
    }

    fn raw(&self, value: Value) -> &BigInt {
        if let Datum::Scalar(raw) = &self.data[value] {
            raw
        } else {
            unreachable!("verified IR reads {value} as a scalar")
        }
    }

    fn array(&self, value: Value) -> &Array {
        if let Datum::Array(array) = &self.data[value] {
            array
        } else {
            unreachable!("verified IR reads {value} as an array")
        }
    }

    fn scalar(&self, value: Value) -> Scalar {
        self.function.values.scalar(value)
    }

    pub fn holds(&self, condition: Value) -> bool {
        !self.raw(condition).is_zero()
    }

    pub fn index(&self, expression: &Affine) -> i64 {
        expression.evaluate(&mut |value| self.raw(value).to_i64().expect("an index has 64 bits"))
    }

    fn slot(
        &self,
        array: Value,
        indices: &[Affine],
        operation: &Operation,
    ) -> Result<std::ops::Range<usize>, Fault> {
        self.array(array).slot(
            indices.iter().map(|index| self.index(index)),
            self.function.values.name(array),
            &operation.span,
        )
    }

    pub fn gather(&self, values: &[Value]) -> Vec<Datum> {
        values.iter().map(|value| self.data[*value].clone()).collect()
    }

    fn text(&self, pieces: &[String], values: &[Value]) -> String {
        fill_template(pieces, values.iter().map(|value| (self.scalar(*value), self.raw(*value).clone())))
    }

    /// The raw result of an operation that gives one scalar and changes nothing.
    fn evaluate(&self, operation: &Operation) -> Result<BigInt, Fault> {
        let result = self.scalar(operation.result());
        Ok(match &operation.kind {
            Kind::Constant(raw) => raw.clone(),
            Kind::Unary(operator, operand) => operator.evaluate(result, self.raw(*operand)),
            Kind::Binary(operator, left, right) => operator
                .evaluate(
                    result,
                    (self.scalar(*left), self.raw(*left)),
                    (self.scalar(*right), self.raw(*right)),
                )
                .ok_or_else(|| {
                    Fault::new(FaultKind::ZeroDivision, Fault::DIVISION_BY_ZERO, &operation.span)
                })?,
            Kind::Compare(predicate, left, right) => {
                predicate.evaluate(self.scalar(*left), self.raw(*left), self.raw(*right)).into()
            }
            Kind::Select(condition, chosen, otherwise) => {
                self.raw(if self.holds(*condition) { *chosen } else { *otherwise }).clone()
            }
            Kind::Cast(operand) => result.convert(self.scalar(*operand), self.raw(*operand)),
            Kind::Bitcast(operand) => result.wrap(self.raw(*operand).clone()),
            Kind::FusedMultiplyAdd(left, right, addend) => {
                let Scalar::Float(format) = result else { unreachable!("verified IR fuses only floats") };
                fused_multiply_add(format, self.raw(*left), self.raw(*right), self.raw(*addend))
            }
            Kind::Apply(expression) => self.index(expression).into(),
            Kind::Length(array) => self.array(*array).shape()[0].into(),
            Kind::Load { array, indices } => self.array(*array).read(self.slot(*array, indices, operation)?),
            other => unreachable!("{other:?} is a statement"),
        })
    }
}

impl<'run> Machine<'run> {
    pub fn new(
        module: &'run Module,
        networks: &'run Networks,
        globals: &'run mut FxHashMap<String, Array>,
        environment: &'run mut dyn Environment,
    ) -> Self {
        Self { module, networks, globals, environment, blocks_run: 0 }
    }

    pub fn call(&mut self, function: &Function, arguments: Vec<Datum>) -> Result<Vec<Datum>, Fault> {
        let mut frame = Frame::new(function, arguments);
        match if is_region(function) {
            self.region(&mut frame)?
        } else {
            self.block(&mut frame, &function.body)?
        } {
            Flow::Return(results) => Ok(results),
            _ => unreachable!("a verified function ends by returning"),
        }
    }

    pub fn count_block(&mut self) -> Result<(), Fault> {
        self.blocks_run = self.blocks_run.wrapping_add(1);
        if self.blocks_run.is_multiple_of(POLL_INTERVAL) && !self.environment.poll() {
            return Err(Fault::interrupted());
        }
        Ok(())
    }

    pub fn block(&mut self, frame: &mut Frame, block: &[Operation]) -> Result<Flow, Fault> {
        self.count_block()?;
        for operation in block {
            match self.operation(frame, operation)? {
                Flow::Next => {}
                jump => return Ok(jump),
            }
        }
        Ok(Flow::Next)
    }

    pub fn operation(&mut self, frame: &mut Frame, operation: &Operation) -> Result<Flow, Fault> {
        let span = &operation.span;
        match &operation.kind {
            Kind::For(counted) => return self.counted_loop(frame, counted),
            Kind::While { test, condition, body } => loop {
                if let Flow::Return(results) = self.block(frame, test)? {
                    return Ok(Flow::Return(results));
                }
                if !frame.holds(*condition) {
                    break;
                }
                match self.block(frame, body)? {
                    Flow::Next | Flow::Continue => {}
                    Flow::Break => break,
                    exit => return Ok(exit),
                }
            },
            Kind::If { condition, then, otherwise } => {
                return self.block(frame, if frame.holds(*condition) { then } else { otherwise });
            }
            Kind::Break => return Ok(Flow::Break),
            Kind::Continue => return Ok(Flow::Continue),
            Kind::Return(results) => {
                let copy = |datum| {
                    if let Datum::Array(array) = datum {
                        array.copied(span).map(Datum::Array)
                    } else {
                        Ok(datum)
                    }
                };
                return frame
                    .gather(results)
                    .into_iter()
                    .map(copy)
                    .collect::<Result<_, _>>()
                    .map(Flow::Return);
            }
            Kind::Call { callee, arguments } => {
                let results = self.call(&self.module.functions[callee], frame.gather(arguments))?;
                for (result, datum) in operation.results.iter().zip(results) {
                    frame.data[*result] = datum;
                }
            }
            Kind::Math(_, arguments) => {
                let instance =
                    Instance::of(operation, &frame.function.values).expect("it is a math function");
                let (definition, mut tables) =
                    (instance.definition(Spelling::Integers), FxHashMap::default());
                let mut machine = Machine::new(&definition, self.networks, &mut tables, self.environment);
                frame.data[operation.result()] =
                    machine.call(definition.top(), frame.gather(arguments))?.remove(0);
            }
            Kind::Allocate { .. } => {
                frame.data[operation.result()] =
                    Datum::Array(Array::zeros(frame.function.values.array(operation.result()), span)?);
            }
            Kind::Global(name) => {
                if !self.globals.contains_key(name) {
                    let global = &self.module.globals[name];
                    let array = match &global.initial {
                        Some(bytes) => Array::holding(&global.array, bytes, span)?,
                        None => Array::zeros(&global.array, span)?,
                    };
                    self.globals.insert(name.clone(), array);
                }
                frame.data[operation.result()] = Datum::Array(self.globals[name].clone());
            }
            Kind::Store { value, array, indices } => {
                frame.array(*array).write(frame.slot(*array, indices, operation)?, frame.raw(*value))
            }
            Kind::Directive { .. } | Kind::Step(_) | Kind::Signal(_) => {}
            Kind::Assert { condition, fault, message, details } => {
                if !frame.holds(*condition) {
                    return Err(Fault::new(*fault, frame.text(message, details), span));
                }
            }
            Kind::Print { pieces, values } => {
                if !self.environment.print(&frame.text(pieces, values)) {
                    return Err(Fault::interrupted());
                }
            }
            Kind::StreamConstruct | Kind::Stream { .. } => {
                return Err(Fault::new(FaultKind::Value, "streams need a dataflow region", span));
            }
            _ => frame.data[operation.result()] = Datum::Scalar(frame.evaluate(operation)?),
        }
        Ok(Flow::Next)
    }

    fn counted_loop(&mut self, frame: &mut Frame, counted: &Loop) -> Result<Flow, Fault> {
        for counter in frame.range(counted).step_by(counted.step as usize) {
            frame.data[counted.counter] = Datum::Scalar(counter.into());
            match self.block(frame, &counted.body)? {
                Flow::Next | Flow::Continue => {}
                Flow::Break => break,
                exit => return Ok(exit),
            }
        }
        Ok(Flow::Next)
    }
}
