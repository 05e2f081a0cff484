//! Proves that a new order of execution keeps every dependence, or explains the one that it breaks.

use alluvion_ir::analysis::{Access, Direction};
use alluvion_ir::{Diagnostic, Kind, Operation, Value};
use indexmap::IndexMap;

use super::edit::Editor;
use super::listing::access_text;
use super::study::Study;
use super::{Result, refusal};

/// The ordered pairs of accesses that might touch one element, at least one of them writing.
pub fn conflicts<'found>(
    firsts: &'found [Access],
    seconds: &'found [Access],
) -> impl Iterator<Item = (&'found Access, &'found Access)> {
    let mut by_array = IndexMap::<Value, Vec<&Access>>::new();
    seconds.iter().for_each(|access| by_array.entry(access.array).or_default().push(access));
    firsts.iter().flat_map(move |first| {
        let others = by_array.get(&first.array).into_iter().flatten();
        others
            .filter(|second| first.conflicts_with(second) && !plainly_apart(first, second))
            .map(|second| (first, *second))
            .collect::<Vec<_>>()
    })
}

/// The quick answer for the copies that `unfold` makes, which differ in a constant subscript.
fn plainly_apart(first: &Access, second: &Access) -> bool {
    let mut pairs = first.indices.iter().flatten().zip(second.indices.iter().flatten());
    pairs.any(|(left, right)| {
        left.as_constant().zip(right.as_constant()).is_some_and(|(left, right)| left != right)
    })
}

/// `Same` for each of `depth` outer loops, and then `inner`.
pub fn directions(depth: usize, inner: &[Direction]) -> Vec<Direction> {
    [&vec![Direction::Same; depth], inner].concat()
}

/// "`A[i]` writes an element that `A[i - 1]` reads", for an access and one that follows it.
pub fn describe(study: &Study, first: &Access, second: &Access) -> String {
    let verb = |access: &Access| if access.writes { "writes" } else { "reads" };
    let text = |access| access_text(access, &study.values);
    let later = if second.writes { "overwrites" } else { "reads" };
    format!("`{}` {} an element that `{}` {later}", text(first), verb(first), text(second))
}

/// The refusal of `action`, which would run `second` before `first`. `when` places the second.
pub fn broken(study: &Study, action: &str, first: &Access, second: &Access, when: &str) -> Diagnostic {
    let kind = match (first.writes, second.writes) {
        (true, false) => "read after write",
        (false, _) => "write after read",
        (true, true) => "write after write",
    };
    let label = |access: &Access| if access.writes { "write" } else { "read" };
    let message =
        format!("{action} could change the result: {} {when} ({kind})", describe(study, first, second));
    Diagnostic::new("dependence", message, &first.span.first_line()).note(
        &second.span.first_line(),
        format!("this {} would come before the {}", label(second), label(first)),
    )
}

/// The refusal of `action`, which would move an operation that the outside world sees.
pub fn visible(action: &str, operation: &Operation) -> Diagnostic {
    let what = match &operation.kind {
        Kind::Print { .. } => "what is printed".to_owned(),
        Kind::Call { callee, .. } => format!("what `{callee}` prints, streams or keeps as state"),
        Kind::Global(_) => "updates to state".to_owned(),
        _ => "the items of a stream".to_owned(),
    };
    Diagnostic::new("dependence", format!("{action} would change the order of {what}"), &operation.span)
}

/// The refusal of `action` because of a `break`, `continue` or `return`.
pub fn jumps(action: &str, operation: &Operation) -> Diagnostic {
    refusal(format!("{action} is not possible, because the loop can be left early"), &operation.span)
}

impl Editor<'_> {
    /// Whether two accesses that do touch one element may swap all the same.
    pub fn may_swap(&mut self, study: &Study, first: &Access, second: &Access) -> bool {
        let commute = study.reductions.commute(first, second);
        self.schedule.reassociated |= commute && study.values.scalar(first.array).is_float();
        commute || self.schedule.unchecked
    }

    /// Whether two accesses can meet in these directions, and must then keep their order.
    fn pins(&mut self, study: &Study, first: &Access, second: &Access, directions: &[Direction]) -> bool {
        // The solver is the costly part, and has nothing to add about an exact reduction.
        let is_exact = self.schedule.reassociated || !study.values.scalar(first.array).is_float();
        !(is_exact && study.reductions.commute(first, second))
            && first.may_depend(second, directions, &study.ranges)
            && !self.may_swap(study, first, second)
    }

    /// Checks that the perfect nest with counters `old` may run in the order `new`.
    pub fn check_permutation(&mut self, study: &Study, old: &[Value], new: &[Value], action: &str) -> Result {
        let (body, context) = study.inside(old[old.len() - 1]);
        if let Some(operation) = study.ordered(body) {
            return Err(visible(action, operation));
        }
        let accesses = study.accesses(body, &context);
        let depth = context.loops.len() - old.len();
        // Two iterations swap when the first loop that tells them apart says one thing in the old
        // order (`carrier`) and the opposite in the new (`reverser`).
        for (level, carrier) in old.iter().enumerate() {
            let ahead = &new[..new.iter().position(|counter| counter == carrier).expect("a permutation")];
            for (rank, reverser) in
                ahead.iter().enumerate().filter(|(_, counter)| !old[..level].contains(counter))
            {
                let direction = |counter: &Value| match counter {
                    _ if counter == carrier => Direction::Earlier,
                    _ if counter == reverser => Direction::Later,
                    _ if old[..level].contains(counter) || ahead[..rank].contains(counter) => Direction::Same,
                    _ => Direction::Any,
                };
                let directions = directions(depth, &old.iter().map(direction).collect::<Vec<_>>());
                for (first, second) in conflicts(&accesses, &accesses) {
                    if self.pins(study, first, second, &directions) {
                        let [carrier, reverser] =
                            [carrier, reverser].map(|counter| study.values.name(*counter));
                        let when = format!("at a later `{carrier}` and an earlier `{reverser}`");
                        return Err(broken(study, action, first, second, &when));
                    }
                }
            }
        }
        Ok(())
    }

    /// Checks that a loop may become three: over what precedes statement `middle`, over that
    /// statement, and over what follows.
    pub fn check_distribution(
        &mut self,
        study: &Study,
        counter: Value,
        middle: usize,
        action: &str,
    ) -> Result {
        let (body, context) = study.inside(counter);
        let parts = [&body[..middle], &body[middle..=middle], &body[middle + 1..]];
        if let Some(operation) = parts.iter().filter_map(|part| study.ordered(part)).nth(1) {
            return Err(visible(action, operation));
        }
        let accesses = study.accesses(body, &context);
        let directions = directions(context.loops.len() - 1, &[Direction::Earlier]);
        for (first, second) in conflicts(&accesses, &accesses) {
            if first.statement.cmp(&middle) > second.statement.cmp(&middle)
                && self.pins(study, first, second, &directions)
            {
                let when = format!("at a later `{}`", study.values.name(counter));
                return Err(broken(study, action, first, second, &when));
            }
        }
        Ok(())
    }
}
