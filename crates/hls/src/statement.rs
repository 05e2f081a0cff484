//! Declarations, assignments, calls and control flow.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{
    Affine, BigInt, Binary, DYNAMIC, Diagnostic, Key, Kind, Loop, Operation, Scalar, Type, Value,
};

use crate::dialect::Model;
use crate::expression::{Expression, Precedence};
use crate::function::Writer;
use crate::pragmas;
use crate::support::Need;
use crate::types::string_literal;

type Written = Result<(), Diagnostic>;

impl<'module> Writer<'_, 'module> {
    /// Writes what stands between a pair of braces.
    pub fn block(&mut self, block: &'module [Operation], pragmas: Vec<String>) -> Written {
        self.scoped(|writer| {
            writer.pragmas(pragmas);
            writer.operations(block)
        })
    }

    fn scoped(&mut self, write: impl FnOnce(&mut Self) -> Written) -> Written {
        let mark = self.unit.names.mark();
        self.depth += 1;
        write(self)?;
        self.depth -= 1;
        self.unit.names.release(mark);
        Ok(())
    }

    fn operations(&mut self, block: &'module [Operation]) -> Written {
        for (position, operation) in block.iter().enumerate() {
            if operation.is_pure() || matches!(operation.kind, Kind::Load { .. }) {
                let expression = self.expression(operation);
                self.define(operation.result(), expression);
            } else if !self.read_in_place(operation, &block[position + 1..]) {
                self.statement(operation)?;
            }
        }
        self.declare_waiting();
        self.forget(block);
        Ok(())
    }

    fn declare_waiting(&mut self) {
        if let Some(variable) = self.undeclared.take() {
            let declaration = self.declarator(variable);
            self.line(&format!("{declaration};"));
        }
    }

    /// Writes one line for an operation whose operands have been taken.
    fn effect(&mut self, operation: &Operation, text: &str) {
        self.save_before(operation);
        self.line(text);
    }

    fn statement(&mut self, operation: &'module Operation) -> Written {
        if !matches!(operation.kind, Kind::Store { array, .. } if self.undeclared == Some(array)) {
            self.declare_waiting();
        }
        match &operation.kind {
            Kind::Allocate { zeroed } => {
                let array = operation.result();
                self.arrays[array] = self.name_for(array);
                if *zeroed {
                    let line = format!(
                        "{} = {};",
                        self.declarator(array),
                        self.unit.support.constant(self.function.values.scalar(array), &BigInt::ZERO)
                    );
                    self.line(&line);
                } else {
                    self.undeclared = Some(array);
                    if !self.function.values.array(array).shape.is_empty() {
                        self.declare_waiting();
                    }
                }
                if self.undeclared.is_none() {
                    self.excuse_if_unread(array);
                }
            }
            Kind::Global(name) => {
                self.global(operation.result(), name);
                self.excuse_if_unread(operation.result());
            }
            Kind::Store { value, array, indices } => self.store(operation, *value, *array, indices),
            Kind::Directive { kind, array } => self.pragmas(pragmas::for_directive(
                *kind,
                operation,
                self.arrays[*array].trim_start_matches('*'),
                self.function.values[*array].value_type.shape(),
                self.unit.options,
            )),
            Kind::For(counted) => self.counted_loop(operation, counted)?,
            Kind::While { test, condition, body } => self.while_loop(operation, test, *condition, body)?,
            Kind::If { condition, then, otherwise } => {
                let condition = self.condition(*condition);
                self.effect(operation, &format!("if ({}) {{", condition.text));
                self.branches(then, otherwise)?;
            }
            Kind::Break => self.line("break;"),
            Kind::Continue => self.line("continue;"),
            Kind::Return(_) => self.line("return;"),
            Kind::Call { callee, arguments } => self.call(operation, callee, arguments),
            // These have no way to stop, and C simulation has already run the checks.
            Kind::Assert { .. } if !self.dialect().has_assertions => {}
            Kind::Assert { condition, message, .. } => {
                let (assert, condition) = (self.unit.support.need(Need::Assert), self.condition(*condition));
                // The parentheses keep a template's commas from splitting the macro's argument.
                self.line(&format!(
                    "{assert}(({}) && {});",
                    condition.text,
                    string_literal(&message.join("..."))
                ));
            }
            Kind::Print { pieces, values } => self.print(pieces, values),
            Kind::StreamConstruct => self.declare_stream(operation),
            Kind::Stream { .. } => self.stream_call(operation),
            other => unreachable!("{other:?} is an expression"),
        }
        Ok(())
    }

    fn condition(&mut self, condition: Value) -> Expression {
        let condition = self.take(condition);
        self.exact(condition)
    }

    fn global(&mut self, array: Value, name: &str) {
        let global = &self.unit.module.globals[name];
        let own_name = self.function.values[array].name.as_deref().unwrap_or("table");
        // Vendors' reports list state by its name alone, so that says whose it is.
        let is_callee_state = !global.constant && self.function.name != self.unit.module.top().name;
        let wanted =
            if is_callee_state { format!("{}_{own_name}", self.function.name) } else { own_name.to_owned() };
        self.arrays[array] = self.unit.names.claim(&wanted);
        let (element, is_sycl) = (global.array.element, self.dialect().model == Model::Sycl);
        let is_zero = global.initial.as_ref().is_none_or(|bytes| bytes.iter().all(|byte| *byte == 0));
        if is_sycl && !global.constant && is_zero {
            return self.device_global(array, name, None);
        }
        // A SYCL kernel's statics cannot have constructors.
        let is_static = !is_sycl || crate::types::is_native(element);
        let mut items: Vec<_> = match &global.initial {
            Some(bytes) => {
                element.unpack(bytes).map(|raw| self.unit.support.constant(element, &raw)).collect()
            }
            None => {
                let count = if is_static { 1 } else { global.array.count() };
                vec![self.unit.support.constant(element, &BigInt::ZERO); count]
            }
        };
        // Static storage starts as zeros, so one zero stands for all.
        for extent in self.function.values.array(array).shape.iter().rev() {
            let row = |row: &[String]| {
                format!(
                    "{{{}}}",
                    row.chunks(12).map(|line| line.join(", ")).collect::<Vec<_>>().join(",\n      ")
                )
            };
            items = items.chunks(*extent).map(row).collect();
        }
        if is_sycl && !global.constant {
            return self.device_global(array, name, Some(&items[0]));
        }
        let line = format!(
            "{}{}{} = {};",
            if is_static { "static " } else { "" },
            if global.constant { "const " } else { "" },
            self.declarator(array),
            items[0]
        );
        self.line(&line);
    }

    fn store(&mut self, operation: &Operation, value: Value, array: Value, indices: &[Affine]) {
        let (target, value) = (self.element(array, indices).text, self.take(value));
        let value = self.assigned(value);
        let line = match &value.update {
            _ if self.undeclared.take().is_some() => format!("{} = {};", self.declarator(array), value.text),
            Some((left, update)) if *left == target && !self.unit.options.has_memories() => {
                format!("{target} {update};")
            }
            _ => format!("{target} = {};", value.text),
        };
        self.effect(operation, &line);
    }

    fn call(&mut self, operation: &Operation, callee: &str, arguments: &[Value]) {
        let values = &self.function.values;
        let mut texts = Vec::new();
        for (&argument, &parameter) in arguments.iter().zip(&self.unit.module.functions[callee].parameters) {
            if let Type::Stream(_) = values[argument].value_type {
                texts.push(self.arrays[argument].clone());
                continue;
            }
            if !values.is_array(argument) {
                let scalar = self.take(argument);
                texts.push(self.assigned(scalar).text);
                continue;
            }
            let (name, shape) = (&self.arrays[argument], &values.array(argument).shape);
            texts.push(if shape.is_empty() && self.dialect().model != Model::Block {
                name.strip_prefix('*').map_or(format!("&{name}"), str::to_owned)
            } else {
                name.clone()
            });
            if self.unit.measured.contains(&(callee, parameter)) {
                texts.push(if shape[0] == DYNAMIC {
                    self.lengths[&argument].clone()
                } else {
                    shape[0].to_string()
                });
            }
        }
        let name = self.unit.function_names[callee].clone();
        if self.dialect().has_tasks() && alluvion_dataflow::is_region(self.function) {
            return self.start_task(operation, &name, &texts);
        }
        let call = format!("{name}({});", texts.join(", "));
        self.save_before(operation);
        self.spawn(operation, callee, &call).unwrap_or_else(|| self.line(&call));
    }

    fn print(&mut self, pieces: &[String], values: &[Value]) {
        let mut text = self.unit.support.need(Need::Output).to_owned();
        for (position, piece) in pieces.iter().enumerate() {
            if !piece.is_empty() {
                text += &format!(" << {}", string_literal(piece));
            }
            if let Some(value) = values.get(position) {
                let value = self.take(*value);
                let value = self.typed(value);
                // A stream shows one byte as a character, and does not know `half`.
                let promotion = if value.scalar == Scalar::FLOAT16 {
                    "(float)"
                } else if value.scalar.width() == 8 && value.is_native() {
                    "+"
                } else {
                    ""
                };
                text += &format!(" << {promotion}{}", value.operand(Precedence::Prefix));
            }
        }
        self.text += &format!("#ifndef {}\n", self.dialect().synthesis);
        self.line(&format!("{text};"));
        self.text += "#endif\n";
    }

    /// The text that `write` produces, without adding it to the function's.
    fn captured<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (String, T) {
        let outer = std::mem::take(&mut self.text);
        let result = write(self);
        (std::mem::replace(&mut self.text, outer), result)
    }

    /// Everything after the first `if (...) {`.
    fn branches(&mut self, then: &'module [Operation], otherwise: &'module [Operation]) -> Written {
        self.block(then, Vec::new())?;
        if otherwise.is_empty() {
            self.line("}");
            return Ok(());
        }
        let (text, written) = self.captured(|writer| writer.block(otherwise, Vec::new()));
        // A branch that is one `if` statement, with no line before it, joins the chain.
        let indent = "  ".repeat(self.depth + 1);
        let statements = otherwise
            .iter()
            .filter(|operation| !operation.is_pure() && !matches!(operation.kind, Kind::Load { .. }));
        let is_chain = statements.count() == 1 && text.ends_with("}\n");
        match text.strip_prefix(&format!("{indent}if (")).filter(|_| is_chain) {
            Some(rest) => {
                let rest = rest.replace("\n  ", "\n");
                self.line(&format!("}} else if ({}", rest.trim_end()));
            }
            None => {
                self.line("} else {");
                self.text += &text;
                self.line("}");
            }
        }
        written
    }

    fn while_loop(
        &mut self,
        operation: &Operation,
        test: &'module [Operation],
        condition: Value,
        body: &'module [Operation],
    ) -> Written {
        self.save_before(operation);
        self.before_loop(&operation.attributes);
        self.line("while (true) {");
        self.scoped(|writer| {
            writer.pragmas(pragmas::for_body(&operation.attributes));
            writer.operations(test)?;
            let condition = writer.condition(condition);
            if condition.text != "true" {
                writer.line(&format!("if (!{}) break;", condition.operand(Precedence::Prefix)));
            }
            writer.operations(body)
        })?;
        self.line("}");
        Ok(())
    }

    fn bound(&mut self, expressions: &[Affine], operator: Binary, declared: Scalar) -> String {
        let texts: Vec<_> =
            expressions.iter().map(|expression| self.affine(expression).operand(Precedence::Shift)).collect();
        let combined = texts.into_iter().reduce(|left, right| {
            let function = if operator == Binary::Minimum { "min" } else { "max" };
            format!(
                "{}::{function}<{}>({left}, {right})",
                self.unit.support.need(Need::Algorithm),
                self.type_name(declared)
            )
        });
        combined.expect("a loop has bounds")
    }

    fn counted_loop(&mut self, operation: &Operation, counted: &'module Loop) -> Written {
        self.save_before(operation);
        let reach = counted
            .lower
            .iter()
            .chain(&counted.upper)
            .map(|bound| self.ranges.of_affine(bound))
            .reduce(|left, right| left.union(&right));
        let reach = reach.expect("a loop has bounds");
        let narrow = Interval::new(reach.low, reach.high + (counted.step - 1)).fits(Scalar::INT32);
        let declared = if narrow { Scalar::INT32 } else { Scalar::INT64 };
        let (lower, upper) = (
            self.bound(&counted.lower, Binary::Maximum, declared),
            self.bound(&counted.upper, Binary::Minimum, declared),
        );
        let (mark, own_name) =
            (self.unit.names.mark(), self.function.values[counted.counter].name.as_deref());
        let name = self.unit.names.claim(own_name.unwrap_or(&format!("n{}", self.depth)));
        self.bind_name(counted.counter, name.clone(), declared);
        let label = own_name.filter(|_| self.dialect().has_labels).map_or(String::new(), |own_name| {
            let nest =
                operation.attributes.get(Key::NEST_NAME).map_or(String::new(), |nest| format!("{nest}_"));
            format!("{}: ", self.labels.claim(&format!("l_{nest}{own_name}")))
        });
        self.before_loop(&operation.attributes);
        let step = if counted.step == 1 { "++".to_owned() } else { format!(" += {}", counted.step) };
        self.line(&format!(
            "{label}for ({} {name} = {lower}; {name} < {upper}; {name}{step}) {{",
            if narrow { "int" } else { "int64_t" }
        ));
        self.block(&counted.body, pragmas::for_body(&operation.attributes))?;
        self.line("}");
        self.unit.names.release(mark);
        Ok(())
    }
}
