//! Checks the rules that every pass and back end relies on.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Effects;
use crate::limits::MAX_NESTING;
use crate::{
    Affine, Diagnostic, Function, Kind, Module, Operation, Scalar, Span, StreamAction, Type, Value, walk,
};

type Verdict = Result<(), String>;

fn require(holds: bool, rule: &str) -> Verdict {
    if holds { Ok(()) } else { Err(rule.to_owned()) }
}

fn invalid(rule: String, span: &Span) -> Diagnostic {
    Diagnostic::new("invalid-ir", rule, &span.first_line())
}

pub fn verify(module: &Module) -> Result<(), Diagnostic> {
    require(!module.functions.is_empty(), "the module has no function")
        .map_err(|rule| invalid(rule, &Span::default()))?;
    for (name, global) in &module.globals {
        let sized = !global.array.is_dynamic()
            && global.initial.as_ref().is_none_or(|bytes| bytes.len() == global.array.bytes());
        global
            .array
            .validate()
            .and(require(sized, "its data does not match its type"))
            .map_err(|rule| invalid(format!("global `{name}`: {rule}"), &Span::default()))?;
    }
    for function in module.functions.values() {
        let mut verifier = Verifier {
            module,
            function,
            visible: SecondaryMap::new(),
            defined: SecondaryMap::new(),
            loops: 0,
        };
        verifier.function()?;
    }
    let mut depths = FxHashMap::default();
    module
        .functions
        .values()
        .try_for_each(|function| call_depth(module, function, &mut depths, 0).map(drop))?;
    let effects = Effects::new(module);
    module.functions.values().try_for_each(|function| check_sharing(module, function, &effects))
}

/// The longest chain of calls from `function`. One that is being visited maps to `None`.
fn call_depth<'module>(
    module: &'module Module,
    function: &'module Function,
    depths: &mut FxHashMap<&'module str, Option<usize>>,
    level: usize,
) -> Result<usize, Diagnostic> {
    let too_deep = || invalid(format!("calls nest more than {MAX_NESTING} deep"), &function.span);
    match depths.get(function.name.as_str()) {
        Some(Some(depth)) => return Ok(*depth),
        Some(None) => return Err(invalid(format!("`{}` calls itself", function.name), &function.span)),
        None if level > MAX_NESTING => return Err(too_deep()),
        None => depths.insert(&function.name, None),
    };
    let mut depth = 0;
    for callee in function.callees() {
        depth = depth.max(1 + call_depth(module, &module.functions[callee], depths, level + 1)?);
    }
    depths.insert(&function.name, Some(depth));
    if depth > MAX_NESTING { Err(too_deep()) } else { Ok(depth) }
}

/// Nothing writes a constant, and nothing that is written goes by two names.
fn check_sharing(module: &Module, function: &Function, effects: &Effects) -> Result<(), Diagnostic> {
    let (mut constants, mut states) = (FxHashSet::default(), FxHashSet::default());
    let mut verdict = Ok(());
    walk(&function.body, &mut |operation| {
        let mut broken = None;
        match &operation.kind {
            Kind::Global(name) if module.globals[name].constant => _ = constants.insert(operation.result()),
            Kind::Global(name) if !states.insert(name) => {
                broken = Some("a function may name a mutable global only once")
            }
            Kind::Call { callee, .. }
                if effects.of(callee).states.iter().any(|state| states.contains(state)) =>
            {
                broken = Some("a function and its callee may not name the same mutable global");
            }
            _ => {}
        }
        effects.for_each_array(operation, &function.values, &mut |array, usage| {
            if usage.written && constants.contains(&array) {
                broken = Some("a constant global is written");
            }
            if usage.written && operation.operands().iter().filter(|operand| **operand == array).count() > 1 {
                broken = Some("an array is passed twice to a function that writes it");
            }
        });
        if let (Some(rule), Ok(())) = (broken, &verdict) {
            verdict = Err(invalid(rule.to_owned(), &operation.span));
        }
    });
    verdict
}

struct Verifier<'module> {
    module: &'module Module,
    function: &'module Function,
    visible: SecondaryMap<Value, bool>,
    defined: SecondaryMap<Value, bool>,
    loops: usize,
}

impl<'module> Verifier<'module> {
    fn function(&mut self) -> Result<(), Diagnostic> {
        let function = self.function;
        let returns = matches!(function.body.last(), Some(Operation { kind: Kind::Return(_), .. }));
        let returnable = |result: &Type| match result {
            Type::Array(array) => !array.is_dynamic(),
            other => matches!(other, Type::Scalar(_)),
        };
        require(returns, "a function must end with a return")
            .and(require(
                function.results.iter().all(|result| returnable(&result.value_type)),
                "a result must be a scalar or an array of known size",
            ))
            .and_then(|()| function.parameters.iter().try_for_each(|parameter| self.define(*parameter)))
            .map_err(|rule| invalid(rule, &function.span))?;
        self.block(&function.body)
    }

    fn define(&mut self, value: Value) -> Verdict {
        require(!std::mem::replace(&mut self.defined[value], true), "a value is defined twice")?;
        self.visible[value] = true;
        self.type_of(value).element().validate()?;
        match self.type_of(value) {
            Type::Array(array) => array.validate(),
            Type::Stream(stream) => stream.validate(),
            Type::Scalar(_) => Ok(()),
        }
    }

    fn block(&mut self, block: &[Operation]) -> Result<(), Diagnostic> {
        self.operations(block)?;
        self.close(block);
        Ok(())
    }

    fn close(&mut self, block: &[Operation]) {
        block
            .iter()
            .flat_map(|operation| &operation.results)
            .for_each(|result| self.visible[*result] = false);
    }

    fn operations(&mut self, block: &[Operation]) -> Result<(), Diagnostic> {
        for (position, operation) in block.iter().enumerate() {
            let located = |rule| invalid(rule, &operation.span);
            if let Kind::While { test, .. } = &operation.kind {
                let loops = std::mem::take(&mut self.loops);
                self.operations(test)?;
                self.loops = loops;
            }
            require(
                operation.operands().iter().all(|operand| self.visible[*operand]),
                "a value is used where it is not defined",
            )
            .and(require(!operation.is_jump() || position + 1 == block.len(), "a jump must end its block"))
            .and_then(|()| self.check_types(operation))
            .map_err(located)?;
            match &operation.kind {
                Kind::For(counted) => {
                    self.define(counted.counter).map_err(located)?;
                    self.loop_body(&counted.body)?;
                    self.visible[counted.counter] = false;
                }
                Kind::While { test, body, .. } => {
                    self.close(test);
                    self.loop_body(body)?;
                }
                _ => operation.blocks().try_for_each(|inner| self.block(inner))?,
            }
            operation.results.iter().try_for_each(|result| self.define(*result)).map_err(located)?;
        }
        Ok(())
    }

    fn loop_body(&mut self, body: &[Operation]) -> Result<(), Diagnostic> {
        self.loops += 1;
        self.block(body)?;
        self.loops -= 1;
        Ok(())
    }

    fn type_of(&self, value: Value) -> &'module Type {
        &self.function.values[value].value_type
    }

    fn scalar(&self, value: Value) -> Result<Scalar, String> {
        match self.type_of(value) {
            Type::Scalar(scalar) => Ok(*scalar),
            other => Err(format!("expected a scalar, found {other}")),
        }
    }

    fn expect<'types>(&self, values: &[Value], wanted: impl IntoIterator<Item = &'types Type>) -> Verdict {
        let wanted: Vec<_> = wanted.into_iter().collect();
        if values.len() != wanted.len() {
            return Err(format!("expected {} values, found {}", wanted.len(), values.len()));
        }
        values.iter().zip(wanted).try_for_each(|(value, wanted)| match self.type_of(*value) {
            found if found == wanted => Ok(()),
            found => Err(format!("expected {wanted}, found {found}")),
        })
    }

    fn all_are(&self, values: &[Value], scalar: Scalar) -> Verdict {
        self.expect(values, vec![&Type::Scalar(scalar); values.len()])
    }

    fn element(&self, array: Value, indices: &[Affine]) -> Result<Scalar, String> {
        require(self.function.values.is_array(array), "expected an array")?;
        require(
            self.type_of(array).shape().len() == indices.len(),
            "there must be one subscript for each dimension",
        )?;
        Ok(self.type_of(array).element())
    }

    fn check_types(&self, operation: &Operation) -> Verdict {
        let mut indices = Vec::new();
        operation.for_each_input(&mut |_| {}, &mut |expression| {
            expression.for_each_value(&mut |value| indices.push(value))
        });
        self.all_are(&indices, Scalar::Index)?;
        let results = &operation.results[..];
        let gives = |scalar: Scalar| self.expect(results, [&Type::Scalar(scalar)]);
        let only_result =
            || if let [result] = results { Ok(*result) } else { Err("expected one result".to_owned()) };
        let result = || self.scalar(only_result()?);
        let unsuited = "the operation does not suit its operands' type";
        match &operation.kind {
            Kind::Constant(raw) => require(result()?.holds_raw(raw), "a constant is out of its type's range"),
            Kind::Unary(operator, operand) => {
                require(operator.accepts(result()?), unsuited).and(self.all_are(&[*operand], result()?))
            }
            Kind::Binary(operator, left, right) => {
                require(operator.accepts(result()?), unsuited)?;
                let all_fixed = [result()?, self.scalar(*left)?, self.scalar(*right)?]
                    .iter()
                    .all(|scalar| scalar.is_fixed());
                if all_fixed { Ok(()) } else { self.all_are(&[*left, *right], result()?) }
            }
            Kind::Compare(_, left, right) => {
                self.all_are(&[*right], self.scalar(*left)?).and(gives(Scalar::BOOL))
            }
            Kind::Select(condition, chosen, otherwise) => {
                self.all_are(&[*condition], Scalar::BOOL).and(self.all_are(&[*chosen, *otherwise], result()?))
            }
            Kind::Cast(operand) => {
                let pair = [self.scalar(*operand)?, result()?];
                require(
                    !pair.contains(&Scalar::Index) || pair.iter().all(|scalar| scalar.is_integer()),
                    "index converts only to and from integers",
                )
            }
            Kind::Bitcast(operand) => {
                let pair = [self.scalar(*operand)?, result()?];
                require(
                    pair[0].width() == pair[1].width() && !pair.contains(&Scalar::Index),
                    "a bit cast needs two types of one width",
                )
            }
            Kind::FusedMultiplyAdd(..) => {
                require(result()?.is_float(), unsuited).and(self.all_are(&operation.operands(), result()?))
            }
            Kind::Math(function, operands) => {
                let operand = operands.first().map_or(result(), |first| self.scalar(*first))?;
                function.validate(operand, result()?)?;
                self.expect(operands, vec![&Type::Scalar(operand); function.arity()])
            }
            Kind::Apply(_) => gives(Scalar::Index),
            Kind::Allocate { .. } => require(
                matches!(self.type_of(only_result()?), Type::Array(array) if !array.is_dynamic()),
                "a local array needs a known size",
            ),
            Kind::Global(name) => {
                let global =
                    self.module.globals.get(name).ok_or_else(|| format!("there is no global `{name}`"))?;
                self.expect(results, [&global.array.clone().into()])
            }
            Kind::Length(array) => self
                .element(*array, &vec![0.into(); self.type_of(*array).shape().len().max(1)])
                .and(gives(Scalar::Index)),
            Kind::Load { array, indices } => gives(self.element(*array, indices)?),
            Kind::Call { callee, arguments } => {
                let callee = self
                    .module
                    .functions
                    .get(callee)
                    .ok_or_else(|| format!("there is no function `{callee}`"))?;
                require(
                    arguments.len() == callee.parameters.len(),
                    "the call has the wrong number of arguments",
                )?;
                for (argument, parameter) in arguments.iter().zip(&callee.parameters) {
                    let mut wanted = callee.values[*parameter].value_type.clone();
                    if let (Type::Array(open), Some(extent)) =
                        (&mut wanted, self.type_of(*argument).shape().first())
                        && open.is_dynamic()
                    {
                        open.shape[0] = *extent;
                    }
                    self.expect(&[*argument], [&wanted])?;
                }
                self.expect(results, callee.results.iter().map(|result| &result.value_type))
            }
            Kind::StreamConstruct => {
                require(matches!(self.type_of(only_result()?), Type::Stream(_)), "expected a stream")
            }
            Kind::Stream { action, stream, indices, item } => {
                let Type::Stream(stream) = self.type_of(*stream) else {
                    return Err("expected a stream".into());
                };
                require(
                    stream.shape.len() == indices.len(),
                    "there must be one subscript for each dimension",
                )?;
                let (carried, flag) = (&*stream.item, &Type::Scalar(Scalar::BOOL));
                let single = Type::Stream(crate::StreamType { shape: Vec::new(), ..stream.clone() });
                let window = crate::ArrayType::new(carried.element(), [crate::DYNAMIC]).into();
                let (taken, given) = match action {
                    StreamAction::Element => (None, vec![&single]),
                    StreamAction::AwaitItems | StreamAction::AwaitRoom => (None, vec![&window]),
                    StreamAction::Release | StreamAction::Publish => {
                        (Some(&Type::Scalar(Scalar::Index)), vec![])
                    }
                    StreamAction::Get => (None, vec![carried]),
                    StreamAction::TryGet => (None, vec![carried, flag]),
                    StreamAction::Put => (Some(carried), vec![]),
                    StreamAction::TryPut => (Some(carried), vec![flag]),
                    StreamAction::Empty | StreamAction::Full | StreamAction::Roomy => (None, vec![flag]),
                };
                self.expect(item.as_slice(), taken).and(self.expect(results, given))
            }
            _ => self.expect(results, []).and_then(|()| self.check_statement(&operation.kind)),
        }
    }

    fn check_statement(&self, kind: &Kind) -> Verdict {
        let template = |pieces: &[String], values: &[Value]| {
            values.iter().try_for_each(|value| self.scalar(*value).map(drop))?;
            require(pieces.len() == values.len() + 1, "there must be one more piece of text than values")
        };
        match kind {
            Kind::Store { value, array, indices } => self.all_are(&[*value], self.element(*array, indices)?),
            Kind::Directive { array, .. } => {
                require(self.function.values.is_array(*array), "expected an array")
            }
            Kind::For(counted) => require(
                counted.step > 0 && !counted.lower.is_empty() && !counted.upper.is_empty(),
                "a loop needs two bounds and a positive step",
            )
            .and(self.all_are(&[counted.counter], Scalar::Index)),
            Kind::While { condition, .. } | Kind::If { condition, .. } => {
                self.all_are(&[*condition], Scalar::BOOL)
            }
            Kind::Break | Kind::Continue => require(self.loops > 0, "there is no loop to leave"),
            Kind::Return(values) => {
                self.expect(values, self.function.results.iter().map(|result| &result.value_type))
            }
            Kind::Assert { condition, message, details, .. } => {
                self.all_are(&[*condition], Scalar::BOOL).and(template(message, details))
            }
            Kind::Signal(values) => values
                .iter()
                .try_for_each(|value| require(self.scalar(*value)?.is_integer(), "expected an integer")),
            Kind::Print { pieces, values } => template(pieces, values),
            _ => Ok(()),
        }
    }
}
