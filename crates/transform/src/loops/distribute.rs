//! Distribution: one loop becomes several, each over some of its statements.
//!
//! ```text
//! for i in range(N):            for i in range(N): B[i] = A[i] + 1
//!     B[i] = A[i] + 1     ->    for i in range(N): C[i] = B[i] * 2
//!     C[i] = B[i] * 2
//! ```

use std::slice;

use alluvion_ir::analysis::Access;
use alluvion_ir::{Kind, Loop, Operation, Value, walk};
use fixedbitset::FixedBitSet;
use indexmap::{IndexMap, IndexSet};
use petgraph::Direction::Incoming;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Solver, conflicts, element_of, only_computes, written_in};

/// An edge from each statement to those that may not run in an earlier loop than it does.
pub type Dependences = DiGraphMap<usize, ()>;

/// A loop's statements, numbered in order: its stores, conditions and inner loops. Each takes along a
/// copy of the loads, arithmetic and declarations that it needs.
///
/// The loop must have no jumps, calls or other operations whose order shows outside its arrays.
pub struct Statements<'body> {
    counted: &'body Loop,
    /// For each operation of the body, the statements that need it.
    owners: Vec<FixedBitSet>,
    count: usize,
}

impl<'body> Statements<'body> {
    pub fn is_statement(operation: &Operation) -> bool {
        !only_computes(operation) && !matches!(operation.kind, Kind::Global(_) | Kind::Directive { .. })
    }

    pub fn new(counted: &'body Loop) -> Self {
        let count = counted.body.iter().filter(|operation| Self::is_statement(operation)).count();
        let mut owners = vec![FixedBitSet::with_capacity(count); counted.body.len()];
        let mut users = FxHashMap::<Value, FixedBitSet>::default();
        let mut statement = count;
        for (operation, owners) in counted.body.iter().zip(&mut owners).rev() {
            if Self::is_statement(operation) {
                statement -= 1;
                owners.insert(statement);
            } else {
                let subject = if let Kind::Directive { array, .. } = operation.kind {
                    array
                } else {
                    operation.result()
                };
                owners.union_with(users.entry(subject).or_default());
            }
            walk(slice::from_ref(operation), &mut |inner| {
                for operand in inner.operands() {
                    users.entry(operand).or_default().union_with(owners);
                }
            });
        }
        Self { counted, owners, count }
    }

    /// `accesses` are those of the body, and `level` is the loop's.
    pub fn dependences(&self, accesses: &[Access], level: usize, solver: Solver) -> Dependences {
        let edges = |from: usize, to: usize| {
            let sinks = &self.owners[to];
            self.owners[from].ones().flat_map(move |source| sinks.ones().map(move |sink| (source, sink)))
        };
        let mut graph = DiGraphMap::from_edges((0..self.count).map(|statement| (statement, statement)));
        // The users of a local array stay together.
        for (position, operation) in self.counted.body.iter().enumerate() {
            if matches!(operation.kind, Kind::Allocate { .. }) {
                graph.extend(edges(position, position));
            }
        }
        for conflict in conflicts(accesses, accesses) {
            let [from, to] = conflict.map(|access| access.statement);
            let is_known = edges(from, to).all(|(source, sink)| graph.contains_edge(source, sink));
            if !is_known
                && (from < to && solver.may_meet(conflict, level + 1)
                    || solver.carried(conflict, level).is_some())
            {
                graph.extend(edges(from, to));
            }
        }
        graph
    }

    /// The finest legal distribution: the strongly connected components of the dependences. Their order
    /// is that of the program, where the dependences allow.
    pub fn components(dependences: &Dependences) -> Vec<Vec<usize>> {
        let mut pending = kosaraju_scc(dependences);
        pending.sort_by_key(|component| component.iter().min().copied());
        let mut ordered = Vec::<Vec<usize>>::new();
        let mut placed = FxHashSet::default();
        while let Some(next) = pending.iter().position(|component| {
            let mut sources =
                component.iter().flat_map(|sink| dependences.neighbors_directed(*sink, Incoming));
            sources.all(|source| placed.contains(&source) || component.contains(&source))
        }) {
            placed.extend(pending[next].iter().copied());
            ordered.push(pending.remove(next));
        }
        ordered
    }

    /// Groups that share no array which the loop writes, and so may run in any order. They come in the
    /// order in which they first touch such an array.
    pub fn independent_groups(&self) -> Vec<Vec<usize>> {
        let written = written_in(&self.counted.body);
        let mut groups = UnionFind::new(self.count);
        let mut first_users = IndexMap::<Value, usize>::new();
        for (operation, owners) in self.counted.body.chunks(1).zip(&self.owners) {
            walk(operation, &mut |inner| {
                let Some((array, _)) = element_of(inner).filter(|(array, _)| written.contains(array)) else {
                    return;
                };
                for owner in owners.ones() {
                    groups.union(*first_users.entry(array).or_insert(owner), owner);
                }
            });
        }
        let roots: IndexSet<_> = first_users.values().map(|user| groups.find(*user)).collect();
        let members = |root| (0..self.count).filter(|statement| groups.find(*statement) == root).collect();
        roots.into_iter().map(members).collect()
    }

    /// The loop with only some statements. It shares its values with the original, so it needs copying.
    pub fn part(&self, statements: &[usize]) -> Loop {
        let Loop { counter, lower, upper, step, body } = self.counted;
        let is_needed = |owners: &FixedBitSet| statements.iter().any(|statement| owners.contains(*statement));
        let kept = body.iter().zip(&self.owners).filter(|(_, owners)| is_needed(owners));
        let body = kept.map(|(operation, _)| operation.clone()).collect();
        Loop { counter: *counter, lower: lower.clone(), upper: upper.clone(), step: *step, body }
    }
}
