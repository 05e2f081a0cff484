//! Carries out `dataflow` for hardware: the loop nests of a function, or of a loop's body, become kernels that
//! run at once. Each nest is a *stage*, and the stages that must take turns share a *process*.
//!
//! ```text
//! for t in range(T):  # dataflow          def first(A, B):                 def second(B, C):
//!     B: int32[N]                             for t in range(T):               for t in range(T):
//!     for i in range(N):            =>            for i in range(N):               for j in range(N):
//!         B[i] = A[t, i]                              B.put(A[t, i])                   C[t, j] = B.get()
//!     for j in range(N):
//!         C[t, j] = B[j]
//! ```
//!
//! `scope` finds the statements, `processes` groups them, `links` chooses how data and order pass between the
//! groups, and `region` builds the kernels. Within a trip every link leads to a later process, and has room for all
//! that the trip sends unless it is the only way between its ends. So the kernels cannot deadlock.

mod cost;
mod links;
mod processes;
mod region;
mod rows;
mod scope;
mod verdict;

use std::mem;

use alluvion_dataflow::is_region;
use alluvion_ir::{Diagnostic, Function, Key, Module, Operation, Scalar, Span, Value, walk_mut};

use self::processes::Processes;
use self::region::RegionPlan;
use self::scope::Scope;
use crate::inline::inline_all;
use crate::loops::{Analysis, Path, counting, loop_mut, loop_of};
use crate::safety::drop_needless_fills;
use crate::scalar::{Variables, simplify};

/// On a loop whose stages are to overlap: the position of its [`Overlap`].
const REQUEST: Key<i64> = Key::internal("rtl.overlap_request");
/// On such a loop: it runs once, and only holds the body of a function.
const WHOLE_FUNCTION: Key<()> = Key::internal("rtl.whole_function");

/// What is achieved, or else what is in the way.
pub type Verdict = Result<String, String>;

/// What became of one `dataflow`.
pub struct Overlap {
    pub function: String,
    /// `None` if it is about the function.
    pub loop_name: Option<String>,
    pub span: Span,
    /// `None` for code that never runs.
    pub verdict: Option<Verdict>,
}

/// Results must be parameters already. If anything asks for `dataflow`, all calls are inlined.
pub fn overlap_stages(module: &mut Module) -> Result<Vec<Overlap>, Diagnostic> {
    let mut overlaps = Vec::new();
    for function in module.functions.values_mut() {
        number_requests(function, &mut overlaps);
    }
    if overlaps.is_empty() {
        return Ok(overlaps);
    }
    inline_all(module)?;
    simplify(module, Variables::Forward);
    drop_needless_fills(module);
    let is_request = |operation: &Operation| operation.attributes.has(REQUEST);
    // A new kernel may hold further requests.
    while let Some((name, path)) = (module.functions.values())
        .find_map(|function| Some((function.name.clone(), Path::find(&function.body, &is_request)?)))
    {
        let mut function = mem::take(&mut module.functions[&name]);
        let requests = scope::take_requests(path.operation_mut(&mut function.body));
        let verdict = overlap(module, &mut function, path, &overlaps[requests[0]].function);
        module.functions[&name] = function;
        for request in requests {
            // A function that is called in several places answers for the worst.
            if !matches!(overlaps[request].verdict, Some(Err(_))) {
                overlaps[request].verdict = Some(verdict.clone());
            }
        }
    }
    module.remove_unreachable();
    Ok(overlaps)
}

/// Makes every request one about a loop, which outlives inlining.
fn number_requests(function: &mut Function, overlaps: &mut Vec<Overlap>) {
    let mut add = |loop_name, span: &Span, verdict| {
        overlaps.push(Overlap { function: function.name.clone(), loop_name, span: span.clone(), verdict });
        overlaps.len() as i64 - 1
    };
    walk_mut(&mut function.body, &mut |operation| {
        if operation.attributes.remove(Key::DATAFLOW).is_some() && operation.as_loop().is_some() {
            let name = function.values.name(loop_of(operation).counter).to_owned();
            operation.attributes.set(REQUEST, add(Some(name), &operation.span, None));
        }
    });
    if is_region(function) || function.attributes.remove(Key::DATAFLOW).is_none() {
        return;
    }
    if function.returns().len() > 1 {
        add(None, &function.span, Some(Err(verdict::in_turn("the function can return early"))));
        return;
    }
    let statements = function.body.drain(..function.body.len() - 1).collect();
    let mut once = counting(function.values.add(Scalar::Index), 1, statements, &function.span);
    once.attributes.set(REQUEST, add(None, &function.span, None));
    once.attributes.set(WHOLE_FUNCTION, ());
    function.body.insert(0, once);
}

/// Replaces the loop at `path` with the call of a region, if any of its stages can overlap.
fn overlap(module: &mut Module, function: &mut Function, path: Path, stem: &str) -> Verdict {
    let counter = loop_of(path.operation(&function.body)).counter;
    if let Some(obstacle) = scope::obstacle(module, function, &path) {
        leave_in_turn(function, counter);
        return Err(verdict::in_turn(obstacle));
    }
    scope::arrange_declarations(function, counter);
    scope::drop_overwritten_copies(function, counter);
    let analysis = Analysis::through_calls(module, &function.values, &function.body);
    let scope = Scope::new(module, function, &analysis, counter);
    let processes = Processes::new(&scope);
    let links = links::choose(&scope, &processes);
    let (overlaps, verdict) = verdict::judge(&scope, &processes, &links);
    if overlaps {
        RegionPlan::new(&scope, processes, links).carry_out(module, function, stem);
    } else {
        leave_in_turn(function, counter);
    }
    verdict
}

/// Undoes what [`number_requests`] did to a function's body.
fn leave_in_turn(function: &mut Function, counter: Value) {
    let path = Path::to_loop(&function.body, counter);
    let marked = path.operation_mut(&mut function.body);
    if marked.attributes.has(WHOLE_FUNCTION) {
        let statements = mem::take(&mut loop_mut(marked).body);
        path.block_mut(&mut function.body).splice(path.position..=path.position, statements);
    }
}
