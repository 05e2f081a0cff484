//! The operations of one function.

use std::collections::VecDeque;

use alluvion_numeric::Named;
use cranelift_entity::EntityRef;
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use super::{attributes, malformed, marked_sign, set_sign, text};
use crate::text::lexer::Parsed;
use crate::text::node::{Literal, Node, Region, Typed};
use crate::text::spelling::{self, Arithmetic};
use crate::{
    Affine, Block, Builder, DirectiveKind, FaultKind, Function, Key, Kind, Loop, Module, Operation, Scalar,
    Span, StreamAction, Type, Value, ValueData, Values,
};

/// The function's values, its parameters among them, and its body.
pub fn import(module: &Module, function: &Function, body: Region) -> Parsed<(Values, Block)> {
    let names = body.arguments.into_iter().map(|argument| argument.name).zip(function.parameters.clone());
    let builder = Builder::new(function.values.clone());
    let mut importer = Importer { module, function, builder, names: names.collect() };
    let block = importer.block(body.nodes)?;
    Ok((importer.builder.values, block))
}

struct Importer<'module> {
    module: &'module Module,
    function: &'module Function,
    builder: Builder,
    names: FxHashMap<String, Value>,
}

/// A node whose operands are being taken from the front.
struct Pending {
    node: Node,
    operands: VecDeque<Value>,
}

impl Pending {
    fn next(&mut self) -> Parsed<Value> {
        self.operands
            .pop_front()
            .ok_or_else(|| malformed(format!("`{}` has too few operands", self.node.name), &self.node.span))
    }

    fn rest(&mut self) -> Vec<Value> {
        self.operands.drain(..).collect()
    }

    /// The results of a map property. Without one, `otherwise` operands stand for themselves.
    fn map(&mut self, property: &str, otherwise: usize) -> Parsed<Vec<Affine>> {
        let Some(Literal::Map(map)) = self.node.take(property) else {
            return (0..otherwise).map(|_| self.next().map(Affine::from)).collect();
        };
        let operands = (0..map.dimensions + map.symbols).map(|_| self.next()).collect::<Parsed<Vec<_>>>()?;
        Ok(map
            .results
            .iter()
            .map(|result| result.map(&mut |position| operands[position.index()].into()))
            .collect())
    }

    fn subscripts(&mut self) -> Parsed<Vec<Affine>> {
        self.map("map", self.operands.len())
    }

    fn pieces(&mut self) -> Parsed<Vec<String>> {
        Ok(
            required!(self.node, "pieces", Literal::List(pieces) => pieces.into_iter().filter_map(|piece| text(Some(piece))).collect()),
        )
    }

    fn regions<const COUNT: usize>(&mut self) -> Parsed<[Region; COUNT]> {
        std::mem::take(&mut self.node.regions)
            .try_into()
            .map_err(|_| malformed(format!("`{}` needs {COUNT} regions", self.node.name), &self.node.span))
    }

    fn sign_result(&mut self, position: usize, sign: Option<bool>) {
        self.node
            .results
            .get_mut(position)
            .into_iter()
            .for_each(|result| set_sign(&mut result.value_type, sign));
    }
}

impl Importer<'_> {
    fn block(&mut self, nodes: Vec<Node>) -> Parsed<Block> {
        let outer = std::mem::take(&mut self.builder.block);
        nodes
            .into_iter()
            .filter(|node| !(node.name.ends_with(".yield") && node.operands.is_empty()))
            .try_for_each(|node| self.node(node))?;
        Ok(std::mem::replace(&mut self.builder.block, outer))
    }

    fn value(&self, operand: &Typed, span: &Span) -> Parsed<Value> {
        self.names
            .get(&operand.name)
            .copied()
            .ok_or_else(|| malformed(format!("`{}` is not defined", operand.name), span))
    }

    fn define(&mut self, typed: Typed, name: Option<String>) -> Value {
        let value =
            self.builder.values.add_like(ValueData { value_type: typed.value_type, name, record: None });
        self.names.insert(typed.name, value);
        value
    }

    fn sign_of(&self, value: Value) -> Option<bool> {
        Some(self.builder.scalar(value).is_signed())
    }

    /// The integer read with another sign, as text from other tools may ask for.
    fn signed_as(&mut self, value: Value, sign: Option<bool>) -> Value {
        match (&self.builder.values[value].value_type, sign) {
            (&Type::Scalar(Scalar::Integer { width, .. }), Some(signed)) => {
                self.builder.cast(value, Scalar::integer(width, signed))
            }
            _ => value,
        }
    }

    fn node(&mut self, mut node: Node) -> Parsed<()> {
        let span = node.span.clone();
        self.builder.span = span.clone();
        let operands =
            node.operands.iter().map(|operand| self.value(operand, &span)).collect::<Parsed<_>>()?;
        let sign = marked_sign(&mut node);
        let mut pending = Pending { node, operands };
        pending.sign_result(0, sign);
        let kind = match self.scalar_operation(&mut pending)? {
            Some(kind) => kind,
            None => self.statement(&mut pending)?,
        };
        let Pending { mut node, operands } = pending;
        if !operands.is_empty() || !node.regions.is_empty() {
            return Err(malformed(format!("`{}` has too many operands or regions", node.name), &span));
        }
        let first = if node.results.is_empty() {
            None
        } else {
            text(node.take("variable").or_else(|| node.take("name")))
        };
        let later =
            if let Some(Literal::List(names)) = node.take("other_names") { names } else { Vec::new() };
        let later = later.into_iter().map(|name| text(Some(name)).filter(|name| !name.is_empty()));
        let mut names = std::iter::once(first).chain(later);
        let fields = node.take("struct");
        let is_users_loop = node.take(spelling::USER_LOOP).is_some();
        let results =
            node.results.into_iter().map(|result| self.define(result, names.next().flatten())).collect();
        let mut operation =
            Operation { kind, results, attributes: attributes(node.attributes, &span)?, span };
        if let Kind::For(counted) = &operation.kind
            && !is_users_loop
            && let Some(state) = spelling::tensor_loop(self.builder.values.name(counted.counter))
        {
            operation.attributes.set(Key::TENSOR_LOOP, state);
        }
        if let (Some(fields), Some(&result)) = (fields, operation.results.first()) {
            self.builder.values[result].record =
                crate::text::record::import(&fields, self.builder.scalar(result));
        }
        self.builder.push(operation);
        Ok(())
    }

    fn scalar_operation(&mut self, pending: &mut Pending) -> Parsed<Option<Kind>> {
        let Some(result) = pending.node.results.first().map(|result| result.value_type.element()) else {
            return Ok(None);
        };
        if let Some((operand_sign, result_sign)) = spelling::cast_named(&pending.node.name) {
            pending.sign_result(0, result_sign);
            return Ok(Some(Kind::Cast(self.signed_as(pending.next()?, operand_sign))));
        }
        let Some((arithmetic, named_sign)) = spelling::arithmetic_named(&pending.node.name) else {
            return Ok(Some(match pending.node.name.as_str() {
                "arith.constant" | "allo.constant" => {
                    Kind::Constant(result.wrap(required!(pending.node, "value", Literal::Raw(raw, _) => raw)))
                }
                "arith.bitcast" | "allo.bitcast" => {
                    let operand = pending.next()?;
                    let source = self.builder.scalar(operand);
                    let changes_sign =
                        source.is_integer() && result.is_integer() && source.width() == result.width();
                    if changes_sign { Kind::Cast(operand) } else { Kind::Bitcast(operand) }
                }
                "arith.select" => {
                    let sign = Some(result.is_signed());
                    Kind::Select(
                        pending.next()?,
                        self.signed_as(pending.next()?, sign),
                        self.signed_as(pending.next()?, sign),
                    )
                }
                _ => return Ok(None),
            }));
        };
        if named_sign == Some(false) && result == Scalar::Index {
            return Err(malformed("an index is signed", &pending.node.span));
        }
        pending.sign_result(0, named_sign);
        let sign = named_sign.or(Some(result.is_signed()));
        Ok(Some(match arithmetic {
            Arithmetic::Unary(operator) => Kind::Unary(operator, self.signed_as(pending.next()?, sign)),
            Arithmetic::Binary(operator) => Kind::Binary(
                operator,
                self.signed_as(pending.next()?, sign),
                self.signed_as(pending.next()?, sign),
            ),
            Arithmetic::Math(function) => Kind::Math(function, pending.rest()),
            Arithmetic::FusedMultiplyAdd => {
                Kind::FusedMultiplyAdd(pending.next()?, pending.next()?, pending.next()?)
            }
            Arithmetic::Compare => {
                let number =
                    required!(pending.node, "predicate", Literal::Raw(number, _) => number.to_usize());
                let Some(&(name, Some(predicate))) =
                    number.and_then(|number| spelling::predicates(&pending.node.name).get(number))
                else {
                    return Err(malformed("this comparison is not supported", &pending.node.span));
                };
                let (mut left, mut right) = (pending.next()?, pending.next()?);
                if name.starts_with('u') && self.builder.scalar(left) == Scalar::Index {
                    [left, right] = [left, right]
                        .map(|index| self.builder.value(Kind::Cast(index), Scalar::unsigned(64)));
                }
                let sign = if name.len() == 3 { Some(name.starts_with('s')) } else { self.sign_of(left) };
                Kind::Compare(predicate, self.signed_as(left, sign), self.signed_as(right, sign))
            }
        }))
    }

    fn statement(&mut self, pending: &mut Pending) -> Parsed<Kind> {
        let (name, span) = (pending.node.name.clone(), pending.node.span.clone());
        if spelling::INTERNAL_OPERATIONS.contains(&name.as_str()) {
            let problem = format!("`{name}` is internal to the compiler, and cannot be read from text");
            return Err(malformed(problem, &span));
        }
        if let Some(&(_, action)) = spelling::STREAM_ACTIONS.iter().find(|(known, _)| *known == name) {
            let stream = pending.next()?;
            let puts = matches!(action, StreamAction::Put | StreamAction::TryPut);
            let item = if puts { Some(self.signed_as(pending.next()?, self.sign_of(stream))) } else { None };
            if matches!(action, StreamAction::Get | StreamAction::TryGet | StreamAction::Element) {
                pending.sign_result(0, self.sign_of(stream));
            }
            return Ok(Kind::Stream { action, stream, indices: pending.subscripts()?, item });
        }
        let (dialect, operation) = name.split_once('.').unwrap_or_default();
        Ok(match (dialect, operation) {
            ("affine" | "allo", "apply") => match <[Affine; 1]>::try_from(pending.map("map", 0)?) {
                Ok([expression]) => Kind::Apply(expression),
                Err(_) => return Err(malformed("the map must have one result", &span)),
            },
            ("memref" | "allo", "alloc" | "alloca") => {
                Kind::Allocate { zeroed: pending.node.take("unfilled").is_none() }
            }
            ("memref" | "allo", "get_global") => {
                let global = required!(pending.node, "name", Literal::Symbol(global) => global);
                pending.sign_result(
                    0,
                    self.module.globals.get(&global).map(|global| global.array.element.is_signed()),
                );
                Kind::Global(global)
            }
            ("allo", "length") => Kind::Length(pending.next()?),
            ("affine" | "memref" | "allo", "load") => {
                let array = pending.next()?;
                pending.node.take("from");
                pending.sign_result(0, self.sign_of(array));
                Kind::Load { array, indices: pending.subscripts()? }
            }
            ("affine" | "memref" | "allo", "store") => {
                let (value, array) = (pending.next()?, pending.next()?);
                pending.node.take("to");
                Kind::Store {
                    value: self.signed_as(value, self.sign_of(array)),
                    array,
                    indices: pending.subscripts()?,
                }
            }
            ("affine" | "scf" | "allo", "for") => Kind::For(self.counted_loop(pending)?),
            ("scf", "if") => {
                let [then, otherwise] = pending.regions()?;
                Kind::If {
                    condition: pending.next()?,
                    then: self.block(then.nodes)?,
                    otherwise: self.block(otherwise.nodes)?,
                }
            }
            ("scf", "while") => {
                let [mut test, body] = pending.regions()?;
                let last =
                    test.nodes.pop().filter(|last| last.name == "scf.condition" && last.operands.len() == 1);
                let last = last.ok_or_else(|| {
                    malformed("the first region must end with `scf.condition` of one value", &span)
                })?;
                Kind::While {
                    test: self.block(test.nodes)?,
                    condition: self.value(&last.operands[0], &last.span)?,
                    body: self.block(body.nodes)?,
                }
            }
            ("allo", "break") => Kind::Break,
            ("allo", "continue") => Kind::Continue,
            ("func" | "allo", "return") => {
                let mut signs =
                    self.function.results.iter().map(|result| result.value_type.element().is_signed());
                Kind::Return(
                    pending.rest().into_iter().map(|value| self.signed_as(value, signs.next())).collect(),
                )
            }
            ("func", "call") => {
                let name = required!(pending.node, "callee", Literal::Symbol(callee) => callee);
                let callee = self
                    .module
                    .functions
                    .get(&name)
                    .ok_or_else(|| malformed(format!("there is no function `{name}`"), &span))?;
                for (position, result) in callee.results.iter().enumerate() {
                    pending.sign_result(position, Some(result.value_type.element().is_signed()));
                }
                let mut signs =
                    callee.parameters.iter().map(|parameter| callee.values.scalar(*parameter).is_signed());
                Kind::Call {
                    callee: name,
                    arguments: pending
                        .rest()
                        .into_iter()
                        .map(|value| self.signed_as(value, signs.next()))
                        .collect(),
                }
            }
            ("allo", "assert") => {
                let fault = text(pending.node.take("fault"))
                    .and_then(|name| FaultKind::from_name(&name))
                    .filter(|fault| *fault != FaultKind::Interrupted);
                Kind::Assert {
                    condition: pending.next()?,
                    fault: fault.unwrap_or(FaultKind::Assertion),
                    message: pending.pieces()?,
                    details: pending.rest(),
                }
            }
            ("allo", "print") => Kind::Print { pieces: pending.pieces()?, values: pending.rest() },
            ("allo", "stream_construct") => Kind::StreamConstruct,
            ("allo", _) if let Some(kind) = DirectiveKind::from_name(operation) => {
                Kind::Directive { kind, array: pending.next()? }
            }
            _ => return Err(malformed(format!("unknown operation `{name}`"), &span)),
        })
    }

    fn counted_loop(&mut self, pending: &mut Pending) -> Parsed<Loop> {
        let (lower, upper) = (pending.map("lowerBoundMap", 1)?, pending.map("upperBoundMap", 1)?);
        let step = match pending.node.take("step") {
            Some(Literal::Raw(step, _)) => step.to_i64(),
            _ => self.builder.known(pending.next()?).and_then(|step| step.to_i64()),
        };
        let [body] = pending.regions()?;
        let (Some(step), Ok([counter])) = (step, <[Typed; 1]>::try_from(body.arguments)) else {
            return Err(malformed("a loop needs a constant step and one counter", &pending.node.span));
        };
        pending.node.take("operandSegmentSizes");
        let counter = self.define(counter, text(pending.node.take("loop_name")));
        Ok(Loop { counter, lower, upper, step, body: self.block(body.nodes)? })
    }
}
