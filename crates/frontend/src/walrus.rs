//! Takes `:=` out of the conditions of `if` and `while`, so that the rest sees only plain assignments.

use std::mem;

use crate::Term;
use crate::syntax::{Expression, ExpressionKind, Statement, StatementKind, UnaryOperator};

/// The statements that do what this one does. Only a `:=` that is evaluated first can move ahead.
pub fn without_walrus(Statement { mut kind, span }: Statement) -> Vec<Statement> {
    let statement = |kind| Statement { kind, span: span.clone() };
    let expression = |kind| Expression { kind, span: span.clone() };
    match &mut kind {
        StatementKind::If { test, .. } => {
            let assignment = take_assignment(test);
            return assignment.into_iter().chain([statement(kind)]).collect();
        }
        StatementKind::While { test, body, otherwise } if otherwise.is_empty() => {
            if let Some(assignment) = take_assignment(test) {
                let holds = mem::replace(test, expression(ExpressionKind::Literal(Term::Bool(true))));
                let leave = StatementKind::If {
                    test: expression(ExpressionKind::Unary(UnaryOperator::Not, Box::new(holds))),
                    then: vec![statement(StatementKind::Break)],
                    otherwise: Vec::new(),
                };
                body.splice(0..0, [assignment, statement(leave)]);
            }
        }
        _ => {}
    }
    vec![statement(kind)]
}

/// Leaves the name in the place of a leading `name := value`.
fn take_assignment(mut test: &mut Expression) -> Option<Statement> {
    use ExpressionKind::*;
    loop {
        if let Named(target, value) = &test.kind {
            let (target, value) = (Expression::clone(target), Expression::clone(value));
            let span = mem::replace(test, target.clone()).span;
            return Some(Statement { kind: StatementKind::Assign { targets: vec![target], value }, span });
        }
        test = match &mut test.kind {
            Attribute(first, _) | Subscript(first, _) | Unary(_, first) | Binary(_, first, _) => first,
            Compare(first, _) | Conditional { test: first, .. } => first,
            Logical { operands, .. } => &mut operands[0],
            _ => return None,
        };
    }
}
