//! Groups the statements into processes, so that every dependence leads from one to the same or a later one.

use alluvion_ir::Value;
use alluvion_ir::analysis::{Access, free_values};
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashMap;

use super::scope::{Role, Scope};
use super::verdict::quoted;
use crate::loops::conflicts;
use crate::loops::text::describe;

/// Why two statements cannot run at once.
pub struct Tie {
    pub statements: [usize; 2],
    pub cause: String,
}

pub struct Processes {
    /// The statements of each, in program order.
    pub members: Vec<Vec<usize>>,
    /// For each statement that does any work.
    pub process_of: FxHashMap<usize, usize>,
    pub ties: Vec<Tie>,
}

/// An edge leads from a statement to one that it waits for.
struct Dependences {
    graph: DiGraphMap<usize, ()>,
    ties: Vec<Tie>,
}

impl Dependences {
    fn order(&mut self, earlier: usize, later: usize) {
        self.graph.add_edge(later, earlier, ());
    }

    fn tie(&mut self, earlier: usize, later: usize, cause: impl FnOnce() -> String) {
        if earlier != later {
            self.order(earlier, later);
            if self.graph.add_edge(earlier, later, ()).is_none() {
                self.ties.push(Tie { statements: [earlier, later], cause: cause() });
            }
        }
    }

    fn add_array(&mut self, scope: &Scope, array: Value, accesses: &[Access]) {
        let name = quoted(&scope.analysis.values, array);
        let writer = last_writer(accesses);
        // Only one process writes an array, because a memory takes one write a cycle.
        for access in accesses.iter().filter(|access| access.writes) {
            self.tie(access.statement, writer, || format!("both write {name}"));
        }
        if scope.memory(array).ports.is_limited() && !scope.is_handed_over(array) {
            for pair in accesses.windows(2) {
                let cause = || format!("both use {name}, whose `Memory` fixes its ports");
                self.tie(pair[0].statement, pair[1].statement, cause);
            }
        }
        if scope.locals.contains(&array) {
            for access in accesses {
                if access.statement < writer {
                    self.tie(access.statement, writer, || {
                        format!("one reads {name} before the other writes it")
                    });
                } else {
                    self.order(writer, access.statement);
                }
            }
            return;
        }
        let solver = scope.analysis.solver();
        for conflict @ [first, second] in conflicts(accesses, accesses) {
            let is_carried = |level| solver.carried(conflict, level).is_some();
            if self.graph.contains_edge(second.statement, first.statement) {
                continue;
            }
            if first.statement < second.statement && solver.may_meet(conflict, scope.depth) {
                self.order(first.statement, second.statement);
            } else if first.statement > second.statement && (scope.depth..scope.inner_depth()).any(is_carried)
            {
                let cause = || format!("{} in a later trip", describe(conflict, &scope.analysis.values));
                self.tie(second.statement, first.statement, cause);
            }
        }
    }
}

/// The statement after which an array is complete. One that is never written belongs to its first reader.
pub fn last_writer(accesses: &[Access]) -> usize {
    accesses.iter().rfind(|access| access.writes).unwrap_or(&accesses[0]).statement
}

/// Each use of a number that a light statement computes: the number, that statement, and the user.
pub fn uses_of_numbers(scope: &Scope) -> Vec<(Value, usize, usize)> {
    let (mut definitions, mut uses) = (FxHashMap::default(), Vec::new());
    for (position, statement) in scope.statements.chunks(1).enumerate() {
        let free = free_values(statement).into_iter();
        uses.extend(free.filter_map(|value| Some((value, *definitions.get(&value)?, position))));
        if scope.roles[position] == Role::Light {
            definitions.extend(statement[0].results.iter().map(|result| (*result, position)));
        }
    }
    uses
}

impl Processes {
    pub fn new(scope: &Scope) -> Self {
        let mut dependences = Dependences { graph: DiGraphMap::new(), ties: Vec::new() };
        let works = |position: &usize| matches!(scope.roles[*position], Role::Light | Role::Stage);
        for position in (0..scope.statements.len()).filter(works) {
            dependences.graph.add_node(position);
        }
        for (_, definition, user) in uses_of_numbers(scope) {
            dependences.order(definition, user);
        }
        for (array, accesses) in &scope.accesses {
            dependences.add_array(scope, *array, accesses);
        }

        // Each component comes after those that it waits for.
        let (graph, mut process_of, mut count) = (&dependences.graph, FxHashMap::default(), 0);
        let (heavy, light): (Vec<_>, Vec<_>) = (tarjan_scc(graph).into_iter())
            .partition(|component| component.iter().any(|statement| scope.roles[*statement] == Role::Stage));
        for component in heavy {
            process_of.extend(component.into_iter().map(|statement| (statement, count)));
            count += 1;
        }
        let neighbours = |component: &[usize], direction, process_of: &FxHashMap<usize, usize>| {
            let all = component.iter().flat_map(|statement| graph.neighbors_directed(*statement, direction));
            Vec::from_iter(all.filter_map(|other| process_of.get(&other).copied()))
        };
        // Light code joins the first process that needs it, or else the last that it needs.
        for component in light.iter().rev() {
            if let Some(first) = neighbours(component, Incoming, &process_of).into_iter().min() {
                process_of.extend(component.iter().map(|statement| (*statement, first)));
            }
        }
        for component in &light {
            if !process_of.contains_key(&component[0]) {
                let last = neighbours(component, Outgoing, &process_of).into_iter().max().unwrap_or(0);
                process_of.extend(component.iter().map(|statement| (*statement, last)));
            }
        }
        let mut members = vec![Vec::new(); count.max(1)];
        for position in (0..scope.statements.len()).filter(works) {
            members[process_of[&position]].push(position);
        }
        Self { members, process_of, ties: dependences.ties }
    }

    /// Those of a process's statements that are stages.
    pub fn stages(&self, scope: &Scope, process: usize) -> Vec<usize> {
        self.members[process].iter().copied().filter(|member| scope.roles[*member] == Role::Stage).collect()
    }
}
