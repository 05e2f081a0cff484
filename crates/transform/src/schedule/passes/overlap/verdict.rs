//! Whether a division into processes gains anything, and that in words.

use alluvion_ir::{Key, Value, Values};
use indexmap::IndexSet;

use super::Verdict;
use super::cost::{saves_cycles, stage_to_exchange};
use super::links::{Carrier, Link, levels};
use super::processes::Processes;
use super::scope::{Role, Scope};
use crate::schedule::primitives::to::statement_names;

const MOST_LISTED: usize = 8;

pub fn in_turn(cause: &str) -> String {
    format!("the stages take turns, because {cause}")
}

pub fn quoted(values: &Values, value: Value) -> String {
    values[value].name.as_ref().map_or("a temporary".into(), |name| format!("`{name}`"))
}

/// That of its band. A nest without one copies an array.
pub fn stage_name(scope: &Scope, statement: usize) -> String {
    let statement = &scope.statements[statement];
    let name = statement_names(statement, &scope.function.values).into_iter().next();
    match name {
        Some(name) if statement.attributes.has(Key::NEST_NAME) || statement.as_loop().is_none() => name,
        Some(array) => format!("copy_{array}"),
        None => "copy".into(),
    }
}

/// Also says whether anything overlaps.
pub fn judge(scope: &Scope, processes: &Processes, links: &[Link]) -> (bool, Verdict) {
    let count = scope.roles.iter().filter(|role| **role == Role::Stage).count();
    if count < 2 {
        return (false, Err("there is only one stage".into()));
    }
    if let Some(stage) = stage_to_exchange(scope) {
        let name = stage_name(scope, stage);
        return (
            false,
            Err(in_turn(&format!("exchanging this loop with the float sum in `{name}` gains more"))),
        );
    }
    let obstacle = tie(scope, processes).or_else(|| wait(scope, processes, links));
    let last = processes.members.len() - 1;
    let is_serial = last == 0 || !scope.repeats && levels(scope, processes, links).contains(&last);
    match obstacle {
        Some(obstacle) if is_serial => {
            (false, Err(format!("none of the {count} stages overlap: {obstacle}")))
        }
        _ if !saves_cycles(scope, processes, links) => {
            (false, Err(in_turn("handing over their data would take more cycles than it saves")))
        }
        Some(obstacle) => (true, Err(format!("the {count} stages overlap in part: {obstacle}"))),
        None => (true, Ok(format!("{count} stages run at once{}", carriers(scope, links)))),
    }
}

/// Two stages that share a process.
fn tie(scope: &Scope, processes: &Processes) -> Option<String> {
    let process = (0..processes.members.len()).find(|process| processes.stages(scope, *process).len() > 1)?;
    let ties = Vec::from_iter(
        processes.ties.iter().filter(|tie| processes.process_of[&tie.statements[0]] == process),
    );
    let direct = ties.iter().find(|tie| tie.statements.iter().all(|each| scope.roles[*each] == Role::Stage));
    let (stages, cause) = match direct {
        Some(tie) => (tie.statements.to_vec(), &tie.cause),
        None => (processes.stages(scope, process), &ties.last()?.cause),
    };
    let [first, second] = [stages[0], stages[stages.len() - 1]].map(|stage| stage_name(scope, stage));
    Some(format!("`{first}` and `{second}` take turns, because {cause}"))
}

/// A stage that waits for another, with no later trip to do meanwhile.
fn wait(scope: &Scope, processes: &Processes, links: &[Link]) -> Option<String> {
    let link = links.iter().find(|link| !scope.repeats && link.is_barrier(scope, processes))?;
    let writer = processes.stages(scope, link.writer).into_iter().rfind(|stage| *stage <= link.after)?;
    let readers = processes.stages(scope, link.reader);
    let reader = readers.iter().find(|stage| **stage >= link.before).or(readers.last())?;
    let [writer, reader] = [writer, *reader].map(|stage| stage_name(scope, stage));
    let (values, mut cause) = (&scope.function.values, String::new());
    if let Carrier::Token(reason) = link.carrier
        && !values.array(link.value).shape.is_empty()
    {
        cause = format!(", because {reason}");
    }
    Some(format!("`{reader}` waits for `{writer}` to finish with {}{cause}", quoted(values, link.value)))
}

/// What became of the user's arrays.
fn carriers(scope: &Scope, links: &[Link]) -> String {
    let values = &scope.function.values;
    let describe = |link: &Link| {
        let what = match link.carrier {
            Carrier::Elements(_) => format!("is a stream of depth {}", link.depth),
            Carrier::Whole if scope.is_small(link.value) => return None,
            Carrier::Whole if link.depth == 2 => "is a double buffer".into(),
            Carrier::Whole => format!("has {} buffers", link.depth),
            Carrier::Rows(_) => "passes row by row".into(),
            Carrier::Number | Carrier::Token(_) => return None,
        };
        Some(format!("; `{}` {what}", values[link.value].name.as_ref()?))
    };
    let all: IndexSet<_> = links.iter().filter_map(describe).collect();
    let rest = (all.len() > MOST_LISTED).then(|| format!("; and {} more", all.len() - MOST_LISTED));
    all.into_iter().take(MOST_LISTED).chain(rest).collect()
}
