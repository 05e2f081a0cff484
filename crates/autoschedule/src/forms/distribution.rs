//! The ways in which a program's loops are distributed, so that each nest can have a tile and an order of its own.

use std::slice;

use alluvion_ir::analysis::defined_values;
use alluvion_ir::{Binary, Function, Kind, Operation, Value, Values, contains};
use alluvion_transform::loops::{Path, Statements, has_loops, loop_of};
use alluvion_transform::schedule::Primitive;

use crate::trial::{Trial, counters, is_free};

/// A loop of more statements is left whole.
const MAX_STATEMENTS: usize = 32;

/// Each style cuts wherever those before it do.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Style {
    /// Between inner loops, and around the statements beside them whose units would idle in most trips.
    Nests,
    /// Between the sums of an innermost loop, which may run different ways.
    Sums,
    /// Around every statement beside an inner loop.
    Statements,
}

/// One for each style. The loop `kept` stays whole.
pub fn distributions(given: &Trial, kept: Option<Value>) -> Vec<Trial> {
    let mut forms = Vec::new();
    for style in [Style::Nests, Style::Sums, Style::Statements] {
        let mut form = given.clone();
        for name in given.module.bottom_up() {
            let function = &given.module.functions[&name];
            let reshaped = given.reshaped_by_user(function);
            let is_kept = |counter: &Value| name == given.module.top().name && kept == Some(*counter);
            let loops = Vec::from_iter(
                function.body.chunks(1).filter(|statement| is_free(statement)).flat_map(counters),
            );
            // Inner loops come first, since their parts are their parent's statements.
            for counter in
                loops.into_iter().rev().filter(|counter| !reshaped.contains(counter) && !is_kept(counter))
            {
                distribute(&mut form, &name, counter, style);
            }
        }
        forms.push(form);
    }
    forms
}

/// Makes all the style's cuts, or else those that the dependences allow.
fn distribute(trial: &mut Trial, function: &str, counter: Value, style: Style) {
    let mut end = usize::MAX;
    loop {
        let mut wanted = cuts(&trial.module.functions[function], counter, style);
        wanted.retain(|first| *first < end);
        let Some(&last) = wanted.last() else { return };
        let Some(axis) = trial.name(function, counter) else { return };
        let mut attempt = |cuts| trial.apply(Primitive::Distribute { axis: axis.clone(), cuts }).is_ok();
        if attempt(wanted.clone()) || wanted.len() == 1 {
            return;
        }
        attempt(vec![last]);
        end = last;
    }
}

/// The statements of a loop that should begin new loops.
fn cuts(function: &Function, counter: Value, style: Style) -> Vec<usize> {
    let body = &loop_of(Path::to_loop(&function.body, counter).operation(&function.body)).body;
    let statements = Vec::from_iter(
        body.split_inclusive(Statements::is_statement)
            .filter(|part| part.iter().any(Statements::is_statement)),
    );
    let own = defined_values(body);
    // A variable's value is left to the statement that uses it.
    let sets_variable = |statement: &[Operation]| matches!(statement[statement.len() - 1].kind, Kind::Store { array, .. } if own.contains(&array));
    let is_cut = |first: &usize| {
        let (before, next) = (statements[first - 1], statements[*first]);
        if !has_loops(body) {
            return style >= Style::Sums && !sets_variable(before) && updates_floats(body, &function.values);
        }
        let is_apart = |beside: &[&[Operation]]| {
            style == Style::Statements || beside.iter().any(|each| takes_units(each, &function.values))
        };
        let is_loose = |statement: &&&[Operation]| !has_loops(statement);
        match (has_loops(before), has_loops(next)) {
            (false, false) => false,
            (false, true) => {
                let loose = Vec::from_iter(statements[..*first].iter().rev().take_while(is_loose).copied());
                is_apart(&loose)
                    && (style == Style::Statements || !loose.iter().all(|each| sets_variable(each)))
            }
            (true, _) => {
                statements[*first..].iter().any(|each| has_loops(each)) || is_apart(&statements[*first..])
            }
        }
    };
    (1..statements.len()).filter(|_| statements.len() <= MAX_STATEMENTS).filter(is_cut).collect()
}

fn takes_units(block: &[Operation], values: &Values) -> bool {
    contains(block, |operation| match operation.kind {
        Kind::Binary(Binary::Add | Binary::Subtract, left, _) => values.scalar(left).is_float(),
        Kind::Binary(operator, ..) => operator == Binary::Multiply || operator.divides(),
        Kind::Math(..) | Kind::FusedMultiplyAdd(..) => true,
        _ => false,
    })
}

/// Whether it loads and stores one float, which takes a recurrence through the adder.
fn updates_floats(body: &[Operation], values: &Values) -> bool {
    body.iter().any(|store| {
        let Kind::Store { array, indices, .. } = &store.kind else { return false };
        let loads_it = |load: &Operation| {
            matches!(&load.kind, Kind::Load { array: own, indices: at } if own == array && at == indices)
        };
        values.scalar(*array).is_float() && body.iter().any(|each| contains(slice::from_ref(each), loads_it))
    })
}
