//! CPython's `ast` nodes as the front end's syntax tree.

use std::rc::Rc;
use std::sync::Arc;

use alluvion_frontend::syntax::{
    Comparison, Definition, Expression, ExpressionKind, Operator, Parameter, Statement, StatementKind,
    UnaryOperator,
};
use alluvion_frontend::{Term, with_room};
use alluvion_ir::limits::MAX_NESTING;
use alluvion_ir::{Predicate, Source, Span};
use pyo3::exceptions::PyRecursionError;
use pyo3::intern;
use pyo3::prelude::*;

use crate::host::PythonHost;

type Node<'python> = Bound<'python, PyAny>;

macro_rules! get {
    ($node:expr, $name:literal) => {
        $node.getattr(intern!($node.py(), $name))?
    };
}

fn class_of(node: &Node) -> PyResult<String> {
    Ok(node.get_type().name()?.to_string())
}

pub struct Converter<'host, 'python> {
    host: &'host mut PythonHost<'python>,
    source: Arc<Source>,
    /// Where each line of the parsed text starts in `source`.
    line_starts: Vec<usize>,
    /// Inside an annotation written as a string, the place of that string.
    quoted: Option<Span>,
    depth: usize,
}

impl<'host, 'python> Converter<'host, 'python> {
    /// The parsed text had `extra_lines` before the source's first.
    pub fn new(host: &'host mut PythonHost<'python>, source: Source, extra_lines: usize) -> Self {
        let starts = source.text.match_indices('\n').map(|(end, _)| end + 1);
        let line_starts = std::iter::repeat_n(0, extra_lines + 1).chain(starts).collect();
        Self { host, source: Arc::new(source), line_starts, quoted: None, depth: 0 }
    }

    fn span(&self, node: &Node) -> PyResult<Span> {
        let offset = |line: Node, column: Node| -> PyResult<usize> {
            Ok(self.line_starts.get(line.extract::<usize>()? - 1).copied().unwrap_or(0)
                + column.extract::<usize>()?)
        };
        let range = offset(get!(node, "lineno"), get!(node, "col_offset"))?
            ..offset(get!(node, "end_lineno"), get!(node, "end_col_offset"))?;
        Ok(self.quoted.clone().unwrap_or_else(|| Span::new(&self.source, range)))
    }

    fn each<T>(
        &mut self,
        nodes: Node<'python>,
        mut convert: impl FnMut(&mut Self, Node<'python>) -> PyResult<T>,
    ) -> PyResult<Vec<T>> {
        nodes.try_iter()?.map(|node| convert(self, node?)).collect()
    }

    fn optional<T>(
        &mut self,
        node: Node<'python>,
        convert: fn(&mut Self, Node<'python>) -> PyResult<T>,
    ) -> PyResult<Option<T>> {
        if node.is_none() { Ok(None) } else { convert(self, node).map(Some) }
    }

    fn deeper<T>(&mut self, convert: impl FnOnce(&mut Self) -> PyResult<T>) -> PyResult<T> {
        // A little beyond the front end's limit, which shows the line.
        if self.depth > 2 * MAX_NESTING {
            return Err(PyRecursionError::new_err(format!(
                "expressions and blocks nest more than {MAX_NESTING} deep"
            )));
        }
        self.depth += 1;
        let converted = with_room(|| convert(self));
        self.depth -= 1;
        converted
    }

    pub fn definition(&mut self, node: Node<'python>) -> PyResult<Definition> {
        let arguments = get!(node, "args");
        let mut parameters =
            self.each(get!(arguments, "posonlyargs").add(get!(arguments, "args"))?, Self::parameter)?;
        let defaults = self.each(get!(arguments, "defaults"), Self::expression)?;
        parameters
            .iter_mut()
            .rev()
            .zip(defaults.into_iter().rev())
            .for_each(|(parameter, default)| parameter.default = Some(default));
        let defaults = self.each(get!(arguments, "kw_defaults"), |converter, default| {
            converter.optional(default, Self::expression)
        })?;
        let keyword_only = self.each(get!(arguments, "kwonlyargs"), Self::parameter)?;
        parameters.extend(
            keyword_only
                .into_iter()
                .zip(defaults)
                .map(|(parameter, default)| Parameter { default, ..parameter }),
        );
        for variadic in [get!(arguments, "vararg"), get!(arguments, "kwarg")] {
            parameters.extend(
                self.optional(variadic, Self::parameter)?
                    .map(|parameter| Parameter { variadic: true, ..parameter }),
            );
        }
        // Python 3.11 has no templates.
        let type_parameters = match node.getattr_opt("type_params")? {
            Some(nodes) => self.each(nodes, |converter, parameter| {
                let bound = parameter
                    .getattr_opt("bound")?
                    .map(|bound| converter.optional(bound, Self::expression))
                    .transpose()?;
                Ok((get!(parameter, "name").extract()?, bound.flatten()))
            })?,
            None => Vec::new(),
        };
        Ok(Definition {
            name: get!(node, "name").extract()?,
            type_parameters,
            parameters,
            returns: self.optional(get!(node, "returns"), Self::annotation)?,
            decorators: self.each(get!(node, "decorator_list"), Self::expression)?,
            body: self.block(get!(node, "body"))?,
            span: self.span(&node)?.first_line(),
        })
    }

    fn parameter(&mut self, node: Node<'python>) -> PyResult<Parameter> {
        let annotation = self.optional(get!(node, "annotation"), Self::annotation)?;
        Ok(Parameter {
            name: get!(node, "arg").extract()?,
            annotation,
            default: None,
            variadic: false,
            span: self.span(&node)?,
        })
    }

    fn annotation(&mut self, node: Node<'python>) -> PyResult<Expression> {
        let mut annotation = self.expression(node.clone())?;
        match &mut annotation.kind {
            ExpressionKind::Tuple(items) => *items = self.each(get!(node, "elts"), Self::annotation)?,
            ExpressionKind::Literal(Term::Text(text)) => {
                // Text that is no expression stays text, which the front end refuses on its line.
                if let Ok(parsed) =
                    node.py().import("ast")?.call_method1("parse", (text.trim(), "<annotation>", "eval"))
                {
                    let outer = self.quoted.replace(annotation.span.clone());
                    annotation = self.annotation(get!(parsed, "body"))?;
                    self.quoted = outer;
                }
            }
            _ => {}
        }
        Ok(annotation)
    }

    fn block(&mut self, nodes: Node<'python>) -> PyResult<Vec<Statement>> {
        let statements = self.each(nodes, |converter, node| {
            Ok(Statement {
                span: converter.span(&node)?,
                kind: converter.deeper(|converter| converter.statement(node))?,
            })
        })?;
        Ok(statements.into_iter().flat_map(alluvion_frontend::without_walrus).collect())
    }

    fn statement(&mut self, node: Node<'python>) -> PyResult<StatementKind> {
        use StatementKind::*;
        let class = class_of(&node)?;
        Ok(match class.as_str() {
            "Expr" => Expression(self.expression(get!(node, "value"))?),
            "Assign" => Assign {
                targets: self.each(get!(node, "targets"), Self::expression)?,
                value: self.expression(get!(node, "value"))?,
            },
            "AnnAssign" => Declare {
                target: self.expression(get!(node, "target"))?,
                annotation: self.annotation(get!(node, "annotation"))?,
                value: self.optional(get!(node, "value"), Self::expression)?,
            },
            "AugAssign" => Update {
                target: self.expression(get!(node, "target"))?,
                operator: operator(&get!(node, "op"))?,
                value: self.expression(get!(node, "value"))?,
            },
            "For" => For {
                target: self.expression(get!(node, "target"))?,
                iterable: self.expression(get!(node, "iter"))?,
                body: self.block(get!(node, "body"))?,
                otherwise: self.block(get!(node, "orelse"))?,
            },
            "While" => While {
                test: self.expression(get!(node, "test"))?,
                body: self.block(get!(node, "body"))?,
                otherwise: self.block(get!(node, "orelse"))?,
            },
            "If" => If {
                test: self.expression(get!(node, "test"))?,
                then: self.block(get!(node, "body"))?,
                otherwise: self.block(get!(node, "orelse"))?,
            },
            "With" if get!(node, "items").len()? == 1 => {
                let item = get!(node, "items").get_item(0)?;
                let target = self.optional(get!(item, "optional_vars"), Self::expression)?;
                With {
                    context: self.expression(get!(item, "context_expr"))?,
                    target,
                    body: self.block(get!(node, "body"))?,
                }
            }
            "Assert" => Assert {
                test: self.expression(get!(node, "test"))?,
                message: self.optional(get!(node, "msg"), Self::expression)?,
            },
            "Return" => Return(self.optional(get!(node, "value"), Self::expression)?),
            "FunctionDef" => Define(Rc::new(self.definition(node)?)),
            "Break" => Break,
            "Continue" => Continue,
            "Pass" => Pass,
            _ => Other(class),
        })
    }

    fn expression(&mut self, node: Node<'python>) -> PyResult<Expression> {
        Ok(Expression {
            span: self.span(&node)?,
            kind: self.deeper(|converter| converter.expression_kind(node))?,
        })
    }

    fn boxed(&mut self, node: Node<'python>) -> PyResult<Box<Expression>> {
        self.expression(node).map(Box::new)
    }

    fn expression_kind(&mut self, node: Node<'python>) -> PyResult<ExpressionKind> {
        use ExpressionKind::*;
        let class = class_of(&node)?;
        let all = |nodes: Node<'python>, test: fn(&Node<'python>) -> PyResult<bool>| {
            nodes.try_iter()?.try_fold(true, |all, node| PyResult::Ok(all && test(&node?)?))
        };
        let is_plain_piece = |piece: &Node| {
            Ok(class_of(piece)? == "Constant"
                || get!(piece, "conversion").eq(-1)? && get!(piece, "format_spec").is_none())
        };
        Ok(match class.as_str() {
            "Name" => Name(get!(node, "id").extract()?),
            "Constant" => Literal(self.host.term(&get!(node, "value"))?),
            "Attribute" => Attribute(self.boxed(get!(node, "value"))?, get!(node, "attr").extract()?),
            "Subscript" => Subscript(self.boxed(get!(node, "value"))?, self.boxed(get!(node, "slice"))?),
            "Slice" => Slice([
                self.optional(get!(node, "lower"), Self::boxed)?,
                self.optional(get!(node, "upper"), Self::boxed)?,
                self.optional(get!(node, "step"), Self::boxed)?,
            ]),
            "Tuple" => Tuple(self.each(get!(node, "elts"), Self::expression)?),
            "List" => List(self.each(get!(node, "elts"), Self::expression)?),
            "Dict" if all(get!(node, "keys"), |key| Ok(!key.is_none()))? => {
                let keys = self.each(get!(node, "keys"), Self::expression)?;
                Dictionary(keys.into_iter().zip(self.each(get!(node, "values"), Self::expression)?).collect())
            }
            "NamedExpr" => Named(self.boxed(get!(node, "target"))?, self.boxed(get!(node, "value"))?),
            "Starred" => Starred(self.boxed(get!(node, "value"))?),
            "UnaryOp" => {
                let operator = match class_of(&get!(node, "op"))?.as_str() {
                    "UAdd" => UnaryOperator::Plus,
                    "USub" => UnaryOperator::Minus,
                    "Invert" => UnaryOperator::Invert,
                    _ => UnaryOperator::Not,
                };
                Unary(operator, self.boxed(get!(node, "operand"))?)
            }
            "BinOp" => Binary(
                operator(&get!(node, "op"))?,
                self.boxed(get!(node, "left"))?,
                self.boxed(get!(node, "right"))?,
            ),
            "BoolOp" => Logical {
                all: class_of(&get!(node, "op"))? == "And",
                operands: self.each(get!(node, "values"), Self::expression)?,
            },
            "Compare" => {
                let comparisons = self.each(get!(node, "ops"), |_, node| comparison(&node))?;
                Compare(
                    self.boxed(get!(node, "left"))?,
                    comparisons
                        .into_iter()
                        .zip(self.each(get!(node, "comparators"), Self::expression)?)
                        .collect(),
                )
            }
            "IfExp" => Conditional {
                test: self.boxed(get!(node, "test"))?,
                then: self.boxed(get!(node, "body"))?,
                otherwise: self.boxed(get!(node, "orelse"))?,
            },
            "Call" if all(get!(node, "keywords"), |keyword| Ok(!get!(keyword, "arg").is_none()))? => Call {
                callee: self.boxed(get!(node, "func"))?,
                arguments: self.each(get!(node, "args"), Self::expression)?,
                keywords: self.each(get!(node, "keywords"), |converter, keyword| {
                    Ok((get!(keyword, "arg").extract()?, converter.expression(get!(keyword, "value"))?))
                })?,
            },
            "JoinedStr" if all(get!(node, "values"), is_plain_piece)? => {
                Format(self.each(get!(node, "values"), Self::expression)?)
            }
            "FormattedValue" => self.expression(get!(node, "value"))?.kind,
            _ => {
                let (source, names) = node
                    .py()
                    .import("alluvion._source")?
                    .call_method1("source_and_free_names", (node,))?
                    .extract()?;
                Other { class, source, names }
            }
        })
    }
}

fn operator(node: &Node) -> PyResult<Operator> {
    let class = class_of(node)?;
    Ok(Operator::ALL
        .iter()
        .find(|(_, known, ..)| *known == class)
        .expect("Python has no other binary operator")
        .0)
}

fn comparison(node: &Node) -> PyResult<Comparison> {
    Ok(match class_of(node)?.as_str() {
        "Eq" => Comparison::Order(Predicate::Equal),
        "NotEq" => Comparison::Order(Predicate::NotEqual),
        "Lt" => Comparison::Order(Predicate::Less),
        "LtE" => Comparison::Order(Predicate::LessEqual),
        "Gt" => Comparison::Order(Predicate::Greater),
        "GtE" => Comparison::Order(Predicate::GreaterEqual),
        class @ ("Is" | "IsNot") => Comparison::Is { negated: class == "IsNot" },
        class => Comparison::In { negated: class == "NotIn" },
    })
}
