//! Builds many XORs of the same bits, which is a matrix over GF(2) times a vector, with few and shallow gates.
//!
//! Bits that go into the same rows are combined first, as a CRC's state is with its data. What is left is cut into
//! groups that fit a lookup table, and the rows share each group's partial sums (the "four Russians" method).

use alluvion_ir::{Binary, Scalar};
use indexmap::IndexMap;

use super::forms::{Form, Source};
use crate::circuit::{Graph, NodeId};
use crate::lower::operators::trees::{Timed, tree};

/// A node of one bit for each row. `arrival` says how late each source's node comes.
pub fn build(
    graph: &mut Graph,
    rows: &[&Form],
    arrival: impl Fn(NodeId) -> u64,
    table_inputs: u32,
) -> Vec<NodeId> {
    let mut users = IndexMap::<Source, Vec<usize>>::new();
    for (row, form) in rows.iter().enumerate() {
        for source in form.sources.iter() {
            users.entry(*source).or_default().push(row);
        }
    }
    users.sort_keys();
    let mut alike = IndexMap::<Vec<usize>, Vec<Timed>>::new();
    for ((node, place), rows) in users {
        alike.entry(rows).or_default().push((arrival(node), graph.field(node, place, Scalar::BOOL)));
    }
    let mut columns: Vec<_> =
        alike.into_iter().map(|(rows, bits)| (tree(graph, Binary::Xor, bits), rows)).collect();
    columns.sort_by_key(|((arrival, _), _)| *arrival);

    let mut terms = vec![Vec::<Timed>::new(); rows.len()];
    for group in columns.chunks(table_inputs as usize) {
        let mut subsets = IndexMap::<usize, Vec<Timed>>::new();
        for (column, rows) in group {
            for row in rows.iter() {
                subsets.entry(*row).or_default().push(*column);
            }
        }
        for (row, subset) in subsets {
            terms[row].push(tree(graph, Binary::Xor, subset));
        }
    }
    let total = |(form, terms): (&&Form, Vec<Timed>)| {
        let sum = if terms.is_empty() { graph.constant(0) } else { tree(graph, Binary::Xor, terms).1 };
        if form.is_inverted { graph.not(sum) } else { sum }
    };
    rows.iter().zip(terms).map(total).collect()
}
