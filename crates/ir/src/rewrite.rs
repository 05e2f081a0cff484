//! Rebuilding, copying and substituting in blocks: the tools that passes share.

use std::mem;

use rustc_hash::FxHashMap;

use crate::analysis::free_values;
use crate::{
    Affine, Block, Builder, Function, Kind, Module, Operation, Scalar, Span, Value, Values, walk_blocks_mut,
    walk_mut,
};

/// Values to use in place of others.
pub type Substitution = FxHashMap<Value, Value>;

impl Operation {
    /// Applies a substitution to this operation's own operands.
    pub fn substitute(&mut self, substitution: &Substitution) {
        if substitution.is_empty() {
            return;
        }
        let replace = |value: Value| substitution.get(&value).copied().unwrap_or(value);
        self.for_each_input_mut(&mut |value| *value = replace(*value), &mut |expression| {
            if expression.uses_any(|value| replace(value) != value) {
                *expression = expression.map(&mut |value| replace(value).into());
            }
        });
    }
}

impl Function {
    /// Rebuilds the body. `visit` gets each operation, after those inside it and with replaced
    /// operands already updated. It pushes the operation back or builds something in its place.
    pub fn rewrite(&mut self, mut visit: impl FnMut(&mut Builder, Operation)) {
        self.rebuild(|builder, body| builder.rewrite(body, &mut visit));
    }

    /// Hands the body to `build`, and takes what it appends as the new body.
    pub fn rebuild(&mut self, build: impl FnOnce(&mut Builder, Block)) {
        let mut builder = Builder::new(mem::take(&mut self.values));
        builder.span = self.span.clone();
        build(&mut builder, mem::take(&mut self.body));
        (self.values, self.body) = (builder.values, builder.block);
    }

    /// A function may name a mutable global only once, which inlining does not respect.
    pub fn name_globals_once(&mut self) {
        let (mut first, mut renamed, mut kept) =
            (FxHashMap::default(), Substitution::default(), Block::new());
        walk_blocks_mut(&mut self.body, &mut |block| {
            for operation in block.extract_if(.., |operation| matches!(operation.kind, Kind::Global(_))) {
                let Kind::Global(name) = &operation.kind else { continue };
                match *first.entry(name.clone()).or_insert(operation.result()) {
                    known if known == operation.result() => kept.push(operation),
                    known => _ = renamed.insert(operation.result(), known),
                }
            }
        });
        walk_mut(&mut self.body, &mut |operation| operation.substitute(&renamed));
        self.body.splice(0..0, kept);
    }

    /// A copy whose values are numbered in order of definition, with none left unused.
    pub fn renumbered(&self) -> Self {
        let mut values = Values::default();
        let parameters: Vec<_> =
            self.parameters.iter().map(|old| values.add_like(self.values[*old].clone())).collect();
        let mut renamed = self.parameters.iter().copied().zip(parameters.iter().copied()).collect();
        let body = clone_block(&self.body, Some(&self.values), &mut values, &mut renamed);
        let (name, results) = (self.name.clone(), self.results.clone());
        Self {
            name,
            parameters,
            results,
            body,
            values,
            attributes: self.attributes.clone(),
            span: self.span.clone(),
        }
    }
}

impl Module {
    /// Adds a function that runs `body` and returns `results`, and gives the call to it. `outer`
    /// describes the body's values. Those that it uses and does not define become the parameters.
    pub fn outline(
        &mut self,
        name: &str,
        outer: &Values,
        mut body: Block,
        results: &[Value],
        span: &Span,
    ) -> Operation {
        body.push(Operation::new(Kind::Return(results.to_vec()), &[], span));
        let arguments = Vec::from_iter(free_values(&body));
        let mut values = Values::default();
        let parameters: Vec<_> =
            arguments.iter().map(|argument| values.add_like(outer[*argument].clone())).collect();
        let mut renamed = arguments.iter().copied().zip(parameters.iter().copied()).collect();
        let name = self.unused_name(name);
        self.add_callee(Function {
            name: name.clone(),
            parameters,
            results: results.iter().map(|result| outer[*result].clone()).collect(),
            body: clone_block(&body, Some(outer), &mut values, &mut renamed),
            values,
            span: span.clone(),
            ..Function::default()
        });
        Operation::new(Kind::Call { callee: name, arguments }, results, span)
    }
}

impl Builder {
    /// Makes the operations that [`Builder::rewrite`] has yet to visit use `new` for `old`.
    pub fn replace(&mut self, old: Value, new: Value) {
        if old != new {
            self.values.pass_name(old, new);
            self.replaced.insert(old, new);
        }
    }

    /// What stands in for a value, which may be the value itself.
    pub fn replacement(&self, value: Value) -> Value {
        self.replaced.get(&value).copied().unwrap_or(value)
    }

    /// Applies the replacements made so far to an operation's own operands.
    pub fn update(&self, operation: &mut Operation) {
        operation.substitute(&self.replaced);
    }

    /// Appends `block` as [`Function::rewrite`] describes.
    pub fn rewrite(&mut self, block: Block, visit: &mut impl FnMut(&mut Builder, Operation)) {
        for mut operation in block {
            for inner in operation.blocks_mut() {
                *inner = self.nested(|builder| builder.rewrite(mem::take(inner), visit));
            }
            self.update(&mut operation);
            self.span = operation.span.clone();
            visit(self, operation);
        }
    }

    /// Appends a copy of a function's body, whose only `Return` is its last operation, and gives
    /// what it returns.
    pub fn inline(&mut self, function: &Function, arguments: &[Value]) -> Vec<Value> {
        let mut renamed = function.parameters.iter().copied().zip(arguments.iter().copied()).collect();
        let mut body = clone_block(&function.body, Some(&function.values), &mut self.values, &mut renamed);
        let Some(Operation { kind: Kind::Return(results), .. }) = body.pop() else {
            unreachable!("a body ends by returning")
        };
        walk_mut(&mut body, &mut |operation| {
            if operation.span.source().is_none() {
                operation.span = self.span.clone();
            }
        });
        for operation in body {
            self.push(operation);
        }
        results
    }
}

/// Copies a block, defining new values in `target`. `source` describes the block's values if they
/// are another function's. `renamed` gives stand-ins for outer values, and gains the new ones.
pub fn clone_block(
    block: &[Operation],
    source: Option<&Values>,
    target: &mut Values,
    renamed: &mut Substitution,
) -> Block {
    fn refresh(block: &mut Block, source: Option<&Values>, target: &mut Values, renamed: &mut Substitution) {
        for operation in block {
            let counter =
                if let Kind::For(counted) = &mut operation.kind { Some(&mut counted.counter) } else { None };
            for value in operation.results.iter_mut().chain(counter) {
                let fresh = target.add_like(source.unwrap_or(target)[*value].clone());
                renamed.insert(mem::replace(value, fresh), fresh);
            }
            // Blocks come first, because a `While` reads a value that its test defines.
            for inner in operation.blocks_mut() {
                refresh(inner, source, target, renamed);
            }
            operation.substitute(renamed);
        }
    }
    let mut copy = block.to_vec();
    refresh(&mut copy, source, target, renamed);
    copy
}

/// Makes a loop's body use `replacement` wherever it used `counter`. Subscripts and bounds stay
/// affine; other uses read a new `Apply` at the top of the block.
pub fn substitute_counter(body: &mut Block, values: &mut Values, counter: Value, replacement: &Affine) {
    let mut applied = replacement.as_value();
    let mut definition = None;
    walk_mut(body, &mut |operation| {
        let span = operation.span.clone();
        operation.for_each_input_mut(
            &mut |value| {
                if *value == counter {
                    *value = *applied.get_or_insert_with(|| {
                        let result = values.add(Scalar::Index);
                        definition = Some(Operation::new(Kind::Apply(replacement.clone()), &[result], &span));
                        result
                    });
                }
            },
            &mut |expression| {
                if expression.uses(counter) {
                    *expression = expression.substitute(counter, replacement);
                }
            },
        );
    });
    body.splice(0..0, definition);
}
