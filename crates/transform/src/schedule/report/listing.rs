//! A module as Python-like text, for people: the loops as they stand, with their annotations.

use std::fmt::Write;

use alluvion_ir::{
    Affine, Attribute, Binary, Function, Key, Kind, Module, Operation, Predicate, Scalar, StreamAction, Type,
    Unary, Unroll, Value, fill_template,
};
use alluvion_numeric::Named;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::requests::{RequestReport, requests};
use crate::loops::text::{ATOM, CHOICE, COMPARISON, Expression, PRODUCT, SUM, affine, bound, subscripted};
use crate::loops::{loop_of, use_counts};
use crate::schedule::spellings::{LoopSpelling, label, loop_spellings};

pub fn listing(module: &Module) -> String {
    let mut by_function = FxHashMap::<String, Vec<RequestReport>>::default();
    for request in requests(module) {
        by_function.entry(request.function.clone()).or_default().push(request);
    }
    let functions = module.functions.values().map(|function| {
        let uses = use_counts(&function.body);
        let requests = by_function.remove(&function.name).unwrap_or_default();
        let mut printer = Printer {
            function,
            requests,
            spellings: loop_spellings(function),
            uses,
            text: String::new(),
            depth: 0,
            pending: IndexMap::new(),
            fixed: FxHashMap::default(),
            last_infix: Default::default(),
            declares: false,
        };
        printer.function();
        printer.text
    });
    functions.collect::<Vec<_>>().join("\n\n")
}

struct Printer<'function> {
    function: &'function Function,
    requests: Vec<RequestReport>,
    spellings: IndexMap<Value, LoopSpelling>,
    uses: FxHashMap<Value, usize>,
    text: String,
    depth: usize,
    /// Expressions that wait to be written where they are used.
    pending: IndexMap<Value, Expression>,
    /// Constants and affine expressions, which are written at every use.
    fixed: FxHashMap<Value, Expression>,
    /// The latest arithmetic, whole and in its three parts, from which a store learns that it is `+=`.
    last_infix: [String; 4],
    /// Whether the next store also declares its variable.
    declares: bool,
}

impl Printer<'_> {
    fn name(&self, value: Value) -> String {
        label(value, &self.function.values)
    }

    fn take(&mut self, value: Value) -> Expression {
        let known = self.pending.shift_remove(&value).or_else(|| self.fixed.get(&value).cloned());
        known.unwrap_or_else(|| (self.name(value), ATOM))
    }

    fn list(&mut self, values: &[Value]) -> String {
        values.iter().map(|value| self.take(*value).0).collect::<Vec<_>>().join(", ")
    }

    fn element(&mut self, array: Value, indices: &[Affine]) -> String {
        subscripted(self.name(array), indices, &mut |value| self.take(value))
    }

    /// Writes a statement, after the expressions that were computed before it and are used later.
    fn line(&mut self, line: &str) {
        let waiting = std::mem::take(&mut self.pending).into_iter();
        let lines: Vec<_> =
            waiting.map(|(value, (text, _))| format!("{} = {text}", self.name(value))).collect();
        for line in lines.iter().map(String::as_str).chain([line]) {
            writeln!(self.text, "{:indent$}{line}", "", indent = 4 * self.depth)
                .expect("a string accepts writes");
        }
    }

    fn function(&mut self) {
        let function = self.function;
        let parameters: Vec<_> = function
            .parameters
            .iter()
            .map(|value| format!("{}: {}", self.name(*value), function.values[*value].value_type))
            .collect();
        let results: Vec<_> = function.results.iter().map(|result| result.value_type.to_string()).collect();
        let results = match &results[..] {
            [] => String::new(),
            [only] => format!(" -> {only}"),
            _ => format!(" -> ({})", results.join(", ")),
        };
        let marks: Vec<_> = [Key::DATAFLOW, Key::INLINE]
            .into_iter()
            .filter(|mark| function.attributes.has(*mark))
            .map(|mark| mark.name().into_owned())
            .collect();
        self.line(&format!("def {}({}){results}:{}", function.name, parameters.join(", "), comment(&marks)));
        let trivial_return = usize::from(function.results.is_empty());
        self.suite(&function.body[..function.body.len() - trivial_return], None, true);
    }

    /// An indented block. The requests about `counter` that are not met come first.
    fn suite(&mut self, block: &[Operation], counter: Option<Value>, has_requests: bool) {
        self.depth += 1;
        let unmet = self
            .requests
            .iter()
            .filter(|request| has_requests && request.counter == counter && !request.achieved);
        let notes: Vec<_> = unmet
            .map(|request| format!("# {}({}): {}", request.primitive, request.subject, request.detail))
            .collect();
        for note in notes {
            self.line(&note);
        }
        let length = self.text.len();
        for (position, operation) in block.iter().enumerate() {
            let sets_it = |next: &Operation| matches!(&next.kind, Kind::Store { array, indices, .. } if indices.is_empty() && *array == operation.result());
            if matches!(operation.kind, Kind::Allocate { .. })
                && block[position + 1..].iter().find(|next| !next.is_pure()).is_some_and(sets_it)
            {
                self.declares = true;
            } else {
                self.operation(operation);
            }
        }
        self.pending.clear();
        if self.text.len() == length {
            self.line("pass");
        }
        self.depth -= 1;
    }

    fn operation(&mut self, operation: &Operation) {
        if let Some(expression) = self.expression(operation) {
            let result = operation.result();
            let is_free =
                |value: &Value| self.fixed.contains_key(value) || self.function.values[*value].name.is_some();
            let is_fixed =
                operation.is_pure() && expression.0.len() < 60 && operation.operands().iter().all(is_free);
            if is_fixed {
                self.fixed.insert(result, expression);
            } else if self.uses.get(&result) == Some(&1) && expression.0.len() < 400 {
                self.pending.insert(result, expression);
            } else {
                self.line(&format!("{} = {}", self.name(result), expression.0));
            }
            return;
        }
        let values = &self.function.values;
        let line = match &operation.kind {
            Kind::For(counted) => {
                let [lower, upper] =
                    [("max", &counted.lower), ("min", &counted.upper)].map(|(choose, bounds)| {
                        let bounds: Vec<_> = bounds
                            .iter()
                            .map(|bound| affine(bound, &mut |value| self.take(value)).0)
                            .collect();
                        if let [only] = &bounds[..] {
                            only.clone()
                        } else {
                            format!("{choose}({})", bounds.join(", "))
                        }
                    });
                let range = match counted.step {
                    1 if lower == "0" => upper,
                    1 => format!("{lower}, {upper}"),
                    step => format!("{lower}, {upper}, {step}"),
                };
                self.line(&format!(
                    "for {} in range({range}):{}",
                    self.name(counted.counter),
                    comment(&self.annotations(operation))
                ));
                return self.suite(&counted.body, Some(counted.counter), true);
            }
            Kind::While { test, condition, body } => {
                let length = self.text.len();
                self.line("while True:");
                self.depth += 1;
                for operation in test {
                    self.operation(operation);
                }
                let condition = self.take(*condition);
                if self.text[length..].trim() == "while True:" {
                    self.text.truncate(self.text.len() - "True:\n".len());
                    self.text += &format!("{}:\n", condition.0);
                } else {
                    self.line(&format!("if not {}: break", bound(condition, COMPARISON)));
                }
                self.depth -= 1;
                return self.suite(body, None, false);
            }
            Kind::If { condition, then, otherwise } => {
                let condition = self.take(*condition).0;
                self.line(&format!("if {condition}:"));
                self.suite(then, None, false);
                if !otherwise.is_empty() {
                    self.line("else:");
                    self.suite(otherwise, None, false);
                }
                return;
            }
            Kind::Allocate { .. } | Kind::StreamConstruct => {
                format!("{}: {}", self.name(operation.result()), values[operation.result()].value_type)
            }
            Kind::Global(name) => format!(
                "{}: {} = {name}  # global",
                self.name(operation.result()),
                values[operation.result()].value_type
            ),
            Kind::Store { value, array, indices } => {
                let stored = self.take(*value).0;
                // A store converts by itself.
                let conversion = format!("{}(", values.scalar(*array));
                let bare = stored
                    .strip_prefix(&conversion)
                    .and_then(|rest| rest.strip_suffix(')'))
                    .filter(|rest| is_balanced(rest));
                let (element, stored) = (self.element(*array, indices), bare.unwrap_or(&stored));
                match std::mem::take(&mut self.last_infix) {
                    _ if std::mem::take(&mut self.declares) => {
                        format!("{element}: {} = {stored}", values.scalar(*array))
                    }
                    [whole, left, symbol, right] if whole == stored && left == element => {
                        format!("{element} {symbol}= {right}")
                    }
                    _ => format!("{element} = {stored}"),
                }
            }
            Kind::Directive { kind, array } => {
                let shown = operation.attributes.iter().filter(|(key, _)| !["layout", "type"].contains(key));
                let settings: String =
                    shown.map(|(key, attribute)| format!(", {key}={}", attribute_text(attribute))).collect();
                format!("# {}({}{settings})", kind.name(), self.name(*array))
            }
            Kind::Call { callee, arguments } => {
                self.assignment(operation, |printer| format!("{callee}({})", printer.list(arguments)))
            }
            Kind::Stream { action, stream, indices, item } => self.assignment(operation, |printer| {
                let method = match action {
                    StreamAction::Get => "get",
                    StreamAction::Put => "put",
                    StreamAction::TryGet => "try_get",
                    StreamAction::TryPut => "try_put",
                    StreamAction::Empty => "empty",
                    StreamAction::Full => "full",
                    StreamAction::Element => return printer.element(*stream, indices),
                    _ => "burst",
                };
                format!("{}.{method}({})", printer.element(*stream, indices), printer.list(item.as_slice()))
            }),
            Kind::Return(results) => format!("return {}", self.list(results)).trim_end().to_owned(),
            Kind::Assert { condition, details, .. } => {
                self.list(details);
                format!("assert {}", self.take(*condition).0)
            }
            Kind::Print { pieces, values } => {
                let mut parts = Vec::new();
                for (position, piece) in pieces.iter().enumerate() {
                    parts.extend((!piece.trim().is_empty()).then(|| format!("{:?}", piece.trim())));
                    parts.extend(values.get(position).map(|value| self.take(*value).0));
                }
                format!("print({})", parts.join(", "))
            }
            Kind::Break => "break".into(),
            Kind::Continue => "continue".into(),
            _ => self.assignment(operation, |printer| {
                format!("operation({})", printer.list(&operation.operands()))
            }),
        };
        self.line(&line);
    }

    fn assignment(&mut self, operation: &Operation, source: impl FnOnce(&mut Self) -> String) -> String {
        let targets: Vec<_> = operation.results.iter().map(|result| self.name(*result)).collect();
        if targets.is_empty() { source(self) } else { format!("{} = {}", targets.join(", "), source(self)) }
    }

    fn annotations(&self, operation: &Operation) -> Vec<String> {
        let attributes = &operation.attributes;
        let (counter, nest) = (loop_of(operation).counter, attributes.get(Key::NEST_NAME));
        let LoopSpelling { band, name, in_operation, .. } = &self.spellings[&counter];
        let band = nest.filter(|nest| nest == band || in_operation.is_some()).map(str::to_owned);
        let renamed = (in_operation.is_none() && *name != self.name(counter)).then(|| name.clone());
        let pipeline = attributes.get(Key::PIPELINE).map(|interval| format!("pipeline II={interval}"));
        let unroll = attributes.get(Key::UNROLL).map(|unroll| match unroll {
            Unroll::Completely => "unroll".into(),
            Unroll::By(factor) => format!("unroll {factor}"),
        });
        let marks = [Key::REWIND, Key::PARALLEL, Key::DATAFLOW, Key::REDUCTION];
        let marks =
            marks.into_iter().filter(|mark| attributes.has(*mark)).map(|mark| mark.name().into_owned());
        [band, renamed, pipeline, unroll].into_iter().flatten().chain(marks).collect()
    }

    fn expression(&mut self, operation: &Operation) -> Option<Expression> {
        let values = &self.function.values;
        let call = |printer: &mut Self, name: &str| {
            (format!("{name}({})", printer.list(&operation.operands())), ATOM)
        };
        let infix = |printer: &mut Self, left: &Value, (symbol, strength): (&str, u8), right: &Value| {
            let (left, right) = (bound(printer.take(*left), strength), printer.take(*right));
            let whole = format!("{left} {symbol} {}", bound(right.clone(), strength + 1));
            if strength > COMPARISON {
                printer.last_infix = [whole.clone(), left, symbol.to_owned(), right.0];
            }
            (whole, strength)
        };
        Some(match &operation.kind {
            Kind::Constant(raw) => {
                (fill_template(&[String::new()], [(values.scalar(operation.result()), raw.clone())]), ATOM)
            }
            Kind::Apply(expression) => affine(expression, &mut |value| self.take(value)),
            Kind::Load { array, indices } => (self.element(*array, indices), ATOM),
            Kind::Unary(Unary::Negate, operand) => {
                (format!("-{}", bound(self.take(*operand), ATOM)), PRODUCT)
            }
            Kind::Unary(operator, _) => call(
                self,
                match operator {
                    Unary::Absolute => "abs",
                    Unary::SquareRoot => "sqrt",
                    Unary::Floor => "floor",
                    Unary::Ceiling => "ceil",
                    Unary::Truncate => "trunc",
                    Unary::RoundEven => "round",
                    _ => "reverse_bits",
                },
            ),
            Kind::Binary(operator, left, right) => match symbol(*operator, values.scalar(*left)) {
                Some(symbol) => infix(self, left, symbol, right),
                None => call(
                    self,
                    if *operator == Binary::Minimum {
                        "min"
                    } else if *operator == Binary::Maximum {
                        "max"
                    } else {
                        "remainder"
                    },
                ),
            },
            Kind::Compare(predicate, left, right) => {
                let symbol = match predicate {
                    Predicate::Equal => "==",
                    Predicate::NotEqual => "!=",
                    Predicate::Less => "<",
                    Predicate::LessEqual => "<=",
                    Predicate::Greater => ">",
                    Predicate::GreaterEqual => ">=",
                };
                infix(self, left, (symbol, COMPARISON), right)
            }
            Kind::Select(condition, chosen, otherwise) => {
                let [chosen, condition, otherwise] =
                    [chosen, condition, otherwise].map(|value| bound(self.take(*value), CHOICE + 1));
                (format!("{chosen} if {condition} else {otherwise}"), CHOICE)
            }
            Kind::Cast(operand) => {
                let (from, to) = (values.scalar(*operand), values.scalar(operation.result()));
                let widens = to == Scalar::Index
                    || to.is_float() && !from.is_float()
                    || to.width() > from.width() && from.is_float() == to.is_float();
                if widens || from == Scalar::Index {
                    self.take(*operand)
                } else {
                    call(self, &to.to_string())
                }
            }
            Kind::Bitcast(operand) => {
                let target: Type = values.scalar(operation.result()).into();
                (format!("{}.bitcast({target})", bound(self.take(*operand), ATOM)), ATOM)
            }
            Kind::FusedMultiplyAdd(..) => call(self, "fma"),
            Kind::Math(function, _) => call(self, function.name()),
            Kind::Length(_) => call(self, "len"),
            _ => return None,
        })
    }
}

fn symbol(operator: Binary, scalar: Scalar) -> Option<(&'static str, u8)> {
    Some(match operator {
        Binary::Or if scalar == Scalar::BOOL => ("or", 0),
        Binary::And if scalar == Scalar::BOOL => ("and", 1),
        Binary::Or => ("|", 3),
        Binary::Xor => ("^", 4),
        Binary::And => ("&", 5),
        Binary::ShiftLeft => ("<<", 6),
        Binary::ShiftRight => (">>", 6),
        Binary::Add => ("+", SUM),
        Binary::Subtract => ("-", SUM),
        Binary::Multiply => ("*", PRODUCT),
        Binary::Divide => ("/", PRODUCT),
        Binary::FloorDivide => ("//", PRODUCT),
        Binary::Modulo => ("%", PRODUCT),
        Binary::Remainder | Binary::Minimum | Binary::Maximum => return None,
    })
}

fn is_balanced(text: &str) -> bool {
    let step = |depth: usize, character| match character {
        '(' => Some(depth + 1),
        ')' => depth.checked_sub(1),
        _ => Some(depth),
    };
    text.chars().try_fold(0, step) == Some(0)
}

fn comment(parts: &[String]) -> String {
    if parts.is_empty() { String::new() } else { format!("  # {}", parts.join(", ")) }
}

fn attribute_text(attribute: &Attribute) -> String {
    match attribute {
        Attribute::Placement(placement) => placement.to_string(),
        Attribute::Unit => "True".into(),
        Attribute::Integer(integer) => integer.to_string(),
        Attribute::Text(text) => text.clone(),
        Attribute::List(items) => {
            format!("[{}]", items.iter().map(attribute_text).collect::<Vec<_>>().join(", "))
        }
    }
}
