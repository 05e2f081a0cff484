//! The part of Python's syntax tree that kernels use. The host converts CPython's tree to this.

use std::rc::Rc;

use alluvion_ir::{Predicate, Span};
use rustc_hash::FxHashSet;

use crate::Term;

#[derive(Debug)]
pub struct Definition {
    pub name: String,
    /// Template parameters, each with its bound.
    pub type_parameters: Vec<(String, Option<Expression>)>,
    pub parameters: Vec<Parameter>,
    pub returns: Option<Expression>,
    pub decorators: Vec<Expression>,
    pub body: Vec<Statement>,
    /// The `def` line.
    pub span: Span,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub annotation: Option<Expression>,
    pub default: Option<Expression>,
    /// `*args` or `**kwargs`.
    pub variadic: bool,
    pub span: Span,
}

#[derive(Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum StatementKind {
    Expression(Expression),
    Assign {
        targets: Vec<Expression>,
        value: Expression,
    },
    Declare {
        target: Expression,
        annotation: Expression,
        value: Option<Expression>,
    },
    Update {
        target: Expression,
        operator: Operator,
        value: Expression,
    },
    For {
        target: Expression,
        iterable: Expression,
        body: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    While {
        test: Expression,
        body: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    If {
        test: Expression,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    With {
        context: Expression,
        target: Option<Expression>,
        body: Vec<Statement>,
    },
    Assert {
        test: Expression,
        message: Option<Expression>,
    },
    Return(Option<Expression>),
    Define(Rc<Definition>),
    Break,
    Continue,
    Pass,
    /// Any other statement, by the name of its class in `ast`.
    Other(String),
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub kind: ExpressionKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExpressionKind {
    Literal(Term),
    Name(String),
    Attribute(Box<Expression>, String),
    Subscript(Box<Expression>, Box<Expression>),
    Slice([Option<Box<Expression>>; 3]),
    Tuple(Vec<Expression>),
    List(Vec<Expression>),
    Dictionary(Vec<(Expression, Expression)>),
    Starred(Box<Expression>),
    /// `name := value`
    Named(Box<Expression>, Box<Expression>),
    Unary(UnaryOperator, Box<Expression>),
    Binary(Operator, Box<Expression>, Box<Expression>),
    /// `and` if `all`, else `or`.
    Logical {
        all: bool,
        operands: Vec<Expression>,
    },
    Compare(Box<Expression>, Vec<(Comparison, Expression)>),
    Conditional {
        test: Box<Expression>,
        then: Box<Expression>,
        otherwise: Box<Expression>,
    },
    Call {
        callee: Box<Expression>,
        arguments: Vec<Expression>,
        keywords: Vec<(String, Expression)>,
    },
    /// An f-string without conversions or format specifications.
    Format(Vec<Expression>),
    /// Any other expression. Python evaluates its `source`, if `names` are all known by then.
    Other {
        class: String,
        source: String,
        names: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOperator {
    Plus,
    Minus,
    Invert,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
    MatrixMultiply,
}

impl Operator {
    /// Each operator's class in `ast`, its function in `operator`, and its symbol.
    pub const ALL: [(Self, &str, &str, &str); 13] = [
        (Self::Add, "Add", "add", "+"),
        (Self::Subtract, "Sub", "sub", "-"),
        (Self::Multiply, "Mult", "mul", "*"),
        (Self::Divide, "Div", "truediv", "/"),
        (Self::FloorDivide, "FloorDiv", "floordiv", "//"),
        (Self::Modulo, "Mod", "mod", "%"),
        (Self::Power, "Pow", "pow", "**"),
        (Self::ShiftLeft, "LShift", "lshift", "<<"),
        (Self::ShiftRight, "RShift", "rshift", ">>"),
        (Self::And, "BitAnd", "and_", "&"),
        (Self::Or, "BitOr", "or_", "|"),
        (Self::Xor, "BitXor", "xor", "^"),
        (Self::MatrixMultiply, "MatMult", "matmul", "@"),
    ];

    pub fn function(self) -> &'static str {
        Self::ALL[self as usize].2
    }

    pub fn symbol(self) -> &'static str {
        Self::ALL[self as usize].3
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Order(Predicate),
    Is { negated: bool },
    In { negated: bool },
}

impl Expression {
    pub fn as_name(&self) -> Option<&str> {
        if let ExpressionKind::Name(name) = &self.kind { Some(name) } else { None }
    }

    pub fn for_each_name<'syntax>(&'syntax self, visit: &mut impl FnMut(&'syntax str)) {
        use ExpressionKind::*;
        let children: Vec<&Expression> = match &self.kind {
            Literal(_) => return,
            Name(name) => return visit(name),
            Other { names, .. } => return names.iter().for_each(|name| visit(name)),
            Attribute(inner, _) | Starred(inner) | Unary(_, inner) => vec![inner],
            Subscript(left, right) | Named(left, right) | Binary(_, left, right) => vec![left, right],
            Slice(parts) => parts.iter().flatten().map(|part| &**part).collect(),
            Tuple(items) | List(items) | Format(items) | Logical { operands: items, .. } => {
                items.iter().collect()
            }
            Dictionary(entries) => entries.iter().flat_map(|(key, value)| [key, value]).collect(),
            Compare(first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|(_, operand)| operand)).collect()
            }
            Conditional { test, then, otherwise } => vec![test, then, otherwise],
            Call { callee, arguments, keywords } => [&**callee]
                .into_iter()
                .chain(arguments)
                .chain(keywords.iter().map(|(_, value)| value))
                .collect(),
        };
        crate::with_room(|| children.into_iter().for_each(|child| child.for_each_name(visit)));
    }
}

impl Statement {
    /// The statement's own expressions, and the lists of statements inside it.
    pub fn parts(&self) -> (Vec<&Expression>, [&[Statement]; 2]) {
        use StatementKind::*;
        match &self.kind {
            Expression(value) => (vec![value], [&[], &[]]),
            Assign { targets, value } => (targets.iter().chain([value]).collect(), [&[], &[]]),
            Declare { target, annotation, value } => {
                ([target, annotation].into_iter().chain(value).collect(), [&[], &[]])
            }
            Update { target, value, .. } => (vec![target, value], [&[], &[]]),
            For { target, iterable, body, otherwise } => (vec![target, iterable], [body, otherwise]),
            While { test, body: first, otherwise } | If { test, then: first, otherwise } => {
                (vec![test], [first, otherwise])
            }
            With { context, target, body } => ([context].into_iter().chain(target).collect(), [body, &[]]),
            Assert { test, message } => ([test].into_iter().chain(message).collect(), [&[], &[]]),
            Return(value) => (value.iter().collect(), [&[], &[]]),
            Define(definition) => (definition.header().collect(), [&definition.body, &[]]),
            Break | Continue | Pass | Other(_) => (Vec::new(), [&[], &[]]),
        }
    }

    /// What the statement assigns to.
    pub fn targets(&self) -> &[Expression] {
        use StatementKind::*;
        match &self.kind {
            Assign { targets, .. } => targets,
            Declare { target, .. } | Update { target, .. } | For { target, .. } => {
                std::slice::from_ref(target)
            }
            With { target, .. } => target.as_slice(),
            _ => &[],
        }
    }
}

impl Definition {
    /// The expressions outside the body.
    pub fn header(&self) -> impl Iterator<Item = &Expression> {
        let parameters = self
            .parameters
            .iter()
            .flat_map(|parameter| parameter.annotation.iter().chain(&parameter.default));
        parameters.chain(&self.returns).chain(&self.decorators)
    }
}

/// Visits every statement at any depth, those of inner functions included.
pub fn walk<'syntax>(statements: &'syntax [Statement], visit: &mut impl FnMut(&'syntax Statement)) {
    for statement in statements {
        visit(statement);
        crate::with_room(|| statement.parts().1.into_iter().for_each(|inner| walk(inner, visit)));
    }
}

/// The names that a plain `=` gives a value to when they have had one.
pub fn rebound_names(definition: &Definition) -> FxHashSet<String> {
    let mut seen: FxHashSet<_> = definition.parameters.iter().map(|parameter| &parameter.name).collect();
    let mut rebound = FxHashSet::default();
    walk(&definition.body, &mut |statement| {
        let items = statement.targets().iter().flat_map(|target| match &target.kind {
            ExpressionKind::Tuple(items) | ExpressionKind::List(items) => items,
            _ => std::slice::from_ref(target),
        });
        for item in items {
            if let ExpressionKind::Name(name) = &item.kind
                && !seen.insert(name)
                && matches!(statement.kind, StatementKind::Assign { .. })
            {
                rebound.insert(name.clone());
            }
        }
    });
    rebound
}

/// Whether a `break` in a loop's body belongs to that loop.
pub fn breaks(body: &[Statement]) -> bool {
    body.iter().any(|statement| match &statement.kind {
        StatementKind::Break => true,
        StatementKind::For { otherwise, .. } | StatementKind::While { otherwise, .. } => breaks(otherwise),
        _ => crate::with_room(|| statement.parts().1.into_iter().any(breaks)),
    })
}

/// Whether any of the statements can keep later ones, or later iterations, from running.
pub fn may_stop_early(statements: &[Statement]) -> bool {
    use StatementKind::*;
    statements.iter().any(|statement| match statement.kind {
        Break | Continue | Return(_) | Assert { .. } => true,
        Define(_) => false,
        _ => crate::with_room(|| statement.parts().1.into_iter().any(may_stop_early)),
    })
}
