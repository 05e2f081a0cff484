//! Finds the partitions that give a loop the ports that it lacks.

use alluvion_ir::storage::{BankLayout, BankPorts, Partition, PartitionKind, Split, placements};
use alluvion_ir::{Affine, Function, Kind, Operation, Value, walk};
use alluvion_transform::loops::element_of;
use alluvion_transform::schedule::Primitive;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::Advisor;
use super::source::array_handle;

/// An array with no more elements may as well be registers, if nothing else helps.
const MAX_REGISTERS: usize = 64;

/// Whether it is a store, and its subscripts.
type Access = (bool, Vec<Affine>);

/// One array's part in a trip.
pub struct Traffic<'body> {
    pub example: &'body Operation,
    pub accesses: IndexSet<Access>,
}

pub fn traffic(body: &[Operation]) -> IndexMap<Value, Traffic<'_>> {
    let mut arrays = IndexMap::new();
    walk(body, &mut |example| {
        let Some((array, indices)) = element_of(example) else { return };
        let own = arrays.entry(array).or_insert(Traffic { example, accesses: IndexSet::new() });
        own.accesses.insert((matches!(example.kind, Kind::Store { .. }), indices.clone()));
    });
    arrays
}

impl Traffic<'_> {
    /// The constants by which the subscripts of an axis differ, unless they differ by more than that.
    fn offsets(&self, axis: usize) -> Option<IndexSet<i64>> {
        let (_, first) = &self.accesses[0];
        let offset =
            |(_, own): &Access| (own[axis].terms() == first[axis].terms()).then_some(own[axis].constant);
        self.accesses.iter().map(offset).collect()
    }

    /// The cycles that a trip needs at the busiest bank. What may be one bank is taken to be.
    fn turns(&self, layout: &BankLayout, ports: BankPorts) -> usize {
        if layout.is_registers() {
            return 0;
        }
        let are_apart: Vec<_> = (0..layout.shape.len()).map(|axis| self.offsets(axis).is_some()).collect();
        let mut banks = FxHashMap::<Vec<i64>, [usize; 2]>::default();
        for (writes, indices) in &self.accesses {
            let along = |(axis, index): (usize, &Affine)| match layout.splits[axis] {
                Split::Cyclic(banks) if are_apart[axis] => index.constant.rem_euclid(banks as i64),
                Split::Block(size) if size == 1 && are_apart[axis] || index.terms().is_empty() => {
                    index.constant / size as i64
                }
                _ => 0,
            };
            banks.entry(indices.iter().enumerate().map(along).collect()).or_default()
                [usize::from(*writes)] += 1;
        }
        let turns = |[reads, writes]: [usize; 2]| match ports.reads_beside_write {
            _ if writes == 0 => reads.div_ceil(ports.reads),
            0 => reads + writes,
            beside => writes.max(reads.div_ceil(beside)),
        };
        banks.into_values().map(turns).max().unwrap_or(0)
    }

    /// The fewest cyclic banks along an axis that keep its subscripts apart.
    fn separating(&self, axis: usize, extent: usize) -> Option<Split> {
        let offsets = self.offsets(axis).filter(|offsets| offsets.len() > 1)?;
        let separates = |banks: &usize| {
            IndexSet::<_>::from_iter(offsets.iter().map(|each| each.rem_euclid(*banks as i64))).len()
                == offsets.len()
        };
        Some((offsets.len()..extent).find(separates).map_or(Split::Block(1), Split::Cyclic))
    }

    /// Divides one more axis at a time, while that helps and the interval needs it.
    fn plan(&self, mut layout: BankLayout, ports: BankPorts, interval: usize) -> Option<Vec<Partition>> {
        let mut partitions = Vec::new();
        let is_small = layout.shape.iter().product::<usize>() <= MAX_REGISTERS && layout.banks() == 1;
        while self.turns(&layout, ports) > interval {
            let divided = |axis: usize| {
                let mut divided = layout.clone();
                divided.splits[axis] = self.separating(axis, layout.shape[axis])?;
                Some((self.turns(&divided, ports), divided.banks(), axis, divided))
            };
            let whole = (0..layout.shape.len()).filter(|axis| layout.splits[*axis] == Split::Whole);
            let Some((.., axis, best)) =
                whole.filter_map(divided).min_by_key(|(turns, banks, ..)| (*turns, *banks))
            else {
                return is_small
                    .then(|| vec![Partition { kind: PartitionKind::Complete, dimension: 0, factor: 0 }]);
            };
            let (kind, factor) = match best.splits[axis] {
                Split::Cyclic(banks) => (PartitionKind::Cyclic, banks as i64),
                _ => (PartitionKind::Complete, 0),
            };
            partitions.push(Partition { kind, dimension: axis as i64 + 1, factor });
            layout = best;
        }
        Some(partitions)
    }
}

impl Advisor<'_> {
    /// The calls of `partition` that let these accesses share `interval` cycles. `None` if some array has none.
    pub(super) fn partitions(
        &self,
        function: &Function,
        arrays: &IndexMap<Value, Traffic>,
        interval: usize,
    ) -> Option<Vec<String>> {
        let (placements, storages) =
            (placements(function), &self.design.circuits()[&function.name].circuit.storages);
        let (mut calls, mut primitives) = (Vec::new(), Vec::new());
        for (array, traffic) in arrays {
            let (name, shape) = (function.values.name(*array), &function.values.array(*array).shape);
            let layout =
                placements.get(array).map_or_else(|| BankLayout::whole(shape), |own| own.layout.clone());
            let storage = storages
                .values()
                .find(|storage| storage.layout == layout && (name.is_empty() || storage.name == name))?;
            // A short table is logic, and a longer one has copies.
            let is_logic = storage.is_constant()
                && layout.bank_size() <= self.design.options.part.constant_tables.max_logic_words;
            let ports = BankPorts { reads: storage.most_reads(), ..storage.ports };
            if is_logic || traffic.turns(&layout, ports) <= interval {
                continue;
            }
            let plan = Some(layout)
                .filter(|layout| !layout.is_dynamic())
                .and_then(|layout| traffic.plan(layout, ports, interval))?;
            let (owner, own) = self.source.find_array(function, traffic.example)?;
            let target = array_handle(owner, own);
            for partition in plan {
                let rest = match partition {
                    Partition { kind: PartitionKind::Complete, dimension: 0, .. } => String::new(),
                    Partition { kind: PartitionKind::Complete, dimension, .. } => {
                        format!(", dim={dimension}")
                    }
                    Partition { dimension, factor, .. } => {
                        format!(", allo.Partition.Cyclic, dim={dimension}, factor={factor}")
                    }
                };
                calls.push(format!("s.partition({:?}{rest})", self.source.qualified(owner, &target.name)));
                primitives.push(Primitive::Partition { target: target.clone(), partition });
            }
        }
        (primitives.is_empty() || self.source.after(primitives).is_some()).then_some(calls)
    }
}
