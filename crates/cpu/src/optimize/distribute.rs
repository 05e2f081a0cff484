//! Distributes a loop as finely as its dependences allow, so that each part can take its own form.
//!
//! ```text
//! for i in range(N):                 for i in range(N): B[i] = A[i] * 2      # in lanes
//!     B[i] = A[i] * 2          ->    for i in range(N): C[i + 1] = C[i] + B[i]
//!     C[i + 1] = C[i] + B[i]
//! ```

use alluvion_ir::analysis::Context;
use alluvion_ir::{Block, Loop, Operation, Span};
use alluvion_transform::loops::{Dependences, Statements, loop_of, operation_of};

use super::optimizer::Optimizer;

/// Each part is searched afresh, so a loop with more statements is left whole.
const MAX_STATEMENTS: usize = 63;

impl Optimizer<'_> {
    /// `None` for a loop with one statement, or with too many.
    pub fn statements<'body>(
        &self,
        counted: &'body Loop,
        context: &Context,
    ) -> Option<(Statements<'body>, Dependences)> {
        let count = counted.body.iter().filter(|operation| Statements::is_statement(operation)).count();
        if !(2..=MAX_STATEMENTS).contains(&count) {
            return None;
        }
        let statements = Statements::new(counted);
        let accesses = self.accesses(&counted.body, &self.inside(counted, context));
        let dependences = statements.dependences(&accesses, context.loops.len(), self.solver());
        Some((statements, dependences))
    }

    /// A copy of a loop with only some of its statements. The analyses know it.
    pub fn part(&mut self, statements: &Statements, chosen: &[usize], span: &Span) -> Operation {
        self.analysed_copy(&operation_of(statements.part(chosen), span))
    }

    /// As many loops as the dependences allow, inner ones split first.
    pub fn distribute(&mut self, mut operation: Operation, context: &mut Context) -> Block {
        if operation.as_loop().is_none() {
            context.define(&operation, self.values());
            return vec![operation];
        }
        self.descend(&mut operation, context, |this, body, context| {
            *body = body.drain(..).flat_map(|inner| this.distribute(inner, context)).collect();
        });
        let Some((statements, dependences)) = self.statements(loop_of(&operation), context) else {
            return vec![operation];
        };
        let components = Statements::components(&dependences);
        if components.len() == 1 {
            return vec![operation];
        }
        components.iter().map(|chosen| self.part(&statements, chosen, &operation.span)).collect()
    }
}
