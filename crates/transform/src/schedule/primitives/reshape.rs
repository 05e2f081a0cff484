//! `reshape`: the same elements in the same order, under another shape, in every function that sees them.

use alluvion_ir::analysis::{Context, Guards, Ranges};
use alluvion_ir::{Affine, ArrayType, DirectiveKind, Function, Kind, Operation, Value};

use crate::links::Member;
use crate::loops::{Redirection, find, retarget, simplify};
use crate::schedule::edit::Editor;
use crate::schedule::{ArrayName, Result, refusal, within};

impl Editor<'_> {
    pub fn reshape(&mut self, target: &ArrayName, shape: &[i64]) -> Result {
        let arrays = self.find_arrays(target)?;
        let shape =
            shape.iter().map(|size| Ok(within("a size", *size, 1)? as usize)).collect::<Result<Vec<_>>>()?;
        let function = &self.module.functions[&target.function];
        let reshaped = ArrayType::new(function.values.scalar(arrays[0]), shape);
        reshaped.validate().map_err(|reason| refusal(reason, &function.span))?;
        let class = self.linked(&target.function, &arrays);
        for member in &class {
            let Member::Value(name, array) = member else { continue };
            let function = &self.module.functions[name];
            let blocked = |reason: &str| {
                let (name, old) = (function.values.name(*array), &function.values[*array].value_type);
                Err(refusal(
                    format!("`{name}: {old}` cannot become `{reshaped}`, because {reason}"),
                    &function.span,
                ))
            };
            let shape = function.values[*array].value_type.shape();
            if shape.is_empty() || reshaped.shape.is_empty() {
                return blocked("only an array can be reshaped, and only to an array");
            }
            let old = function.values.array(*array);
            if old.is_dynamic() || old.count() != reshaped.count() || old.element != reshaped.element {
                return blocked("the elements would not be the same");
            }
            if !self.directives(name, *array, DirectiveKind::Partition).is_empty()
                || !self.directives(name, *array, DirectiveKind::Stream).is_empty()
            {
                return blocked("it is partitioned or streamed already; reshape it first");
            }
            let needs_shape = |operation: &Operation| {
                matches!(operation.kind, Kind::Stream { .. } | Kind::Length(_))
                    && (operation.operands().contains(array) || operation.results.contains(array))
            };
            if find(&function.body, needs_shape).is_some() {
                return blocked("it is an item of a stream");
            }
        }
        // The host must not find another of its arguments reshaped, just because they share a callee.
        let top = self.module.top();
        let is_linked = |value: &Value| class.contains(&Member::Value(top.name.clone(), *value));
        let mut arguments = top.parameters.iter().filter(|parameter| is_linked(parameter));
        let bystander = if target.function == top.name {
            arguments.find(|argument| !arrays.contains(argument))
        } else {
            arguments.nth(1)
        };
        if let Some(bystander) = bystander {
            let (name, other) = (&target.name, top.values.name(*bystander));
            let message = format!(
                "reshaping `{name}` would reshape the argument `{other}` too, because one function takes both"
            );
            return Err(refusal(message, &top.span)
                .help("give each call its own instance, as in `f[\"first\"](...)`"));
        }
        let module = self.edit_module();
        for member in class {
            match member {
                Member::Value(function, array) => reindex(&mut module.functions[&function], array, &reshaped),
                Member::Result(function, position) => {
                    module.functions[&function].results[position].value_type = reshaped.clone().into()
                }
                Member::Global(name) => module.globals[&name].array = reshaped.clone(),
            }
        }
        Ok(())
    }
}

fn reindex(function: &mut Function, array: Value, reshaped: &ArrayType) {
    let (guards, ranges) = (Guards::new(function), Ranges::new(function));
    let strides = function.values.array(array).strides();
    function.rebuild(|builder, body| {
        let mut redirection =
            Redirection { array, context: Context::default(), guards: &guards, ranges: &ranges };
        redirection.run(builder, body, &mut |builder, access, indices| {
            let terms = indices.iter().zip(&strides).map(|(index, stride)| index.clone() * *stride as i64);
            let mut offset = terms.fold(Affine::default(), |sum, term| sum + term);
            // Peeling from the last dimension keeps whole multiples out of the divisions.
            let mut place = Vec::new();
            for size in reshaped.shape[1..].iter().rev().map(|size| *size as i64) {
                place.push(simplify(&offset.clone().modulo(size), &ranges));
                offset = simplify(&offset.floor_divide(size), &ranges);
            }
            place.push(offset);
            place.reverse();
            builder.push(retarget(access, array, place));
        });
    });
    function.values[array].value_type = reshaped.clone().into();
}
