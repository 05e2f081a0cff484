//! Tiling for hardware (unroll and jam): a nest becomes one pipeline over tiles, and the trips of a tile run side by
//! side as *lanes*.
//!
//! ```text
//! for i in range(M):                      for i.outer in range(M // 4):
//!     total = 0                               total: T[4]
//!     for k in range(K):        i: 4          for k in range(K):  # pipeline
//!         total += A[i, k]      k: 1              if k == 0: total[:] = 0
//!     B[i] = total               ->               for i.inner in range(4):  # unroll
//!                                                     total[i.inner] += A[4 * i.outer + i.inner, k]
//!                                                 if k == K - 1: B[4 * i.outer :][:4] = total
//! ```

use std::mem;

use alluvion_ir::analysis::defined_values;
use alluvion_ir::storage::{Partition, PartitionKind};
use alluvion_ir::{Key, Kind, Unroll, Value, walk, walk_blocks_mut};
use rustc_hash::{FxHashMap, FxHashSet};

use super::perfect::nested_chain;
use super::reassociate::{add_as_tree, sums_floats};
use super::sink::clear_variables_by_stores;
use super::strip_mine::split_aligned;
use super::{Checker, Nest, Result, element_of, name_values_directly, permute, sink, split};

pub struct Tiling {
    /// Each loop, in the order wanted, with its lanes.
    pub factors: Vec<(Value, i64)>,
    pub interval: i64,
    /// Whether lanes that add to one float do so as a tree.
    pub reassociates: bool,
}

pub fn tile(nest: &mut Nest, tiling: &Tiling, checker: &mut Checker) -> Result {
    let chosen = Vec::from_iter(tiling.factors.iter().map(|(counter, _)| *counter));
    let mut chain = nested_chain(nest, &chosen)?;
    chain.drain(..chain.iter().position(|counter| chosen.contains(counter)).unwrap_or(0));
    let known = defined_values(&nest.body);
    for &counter in &chain[..chain.len() - 1] {
        name_values_directly(nest, counter);
        let mut body = mem::take(&mut nest.counted_mut(counter).body);
        let count = body.iter().rposition(|each| each.as_loop().is_some()).unwrap_or(0);
        clear_variables_by_stores(&mut body, count, &mut nest.values);
        nest.counted_mut(counter).body = body;
    }

    // Each loop over tiles moves outside the lanes of the loops around it.
    let (mut tiles, mut lanes, mut tile_of) = (Vec::new(), Vec::new(), FxHashMap::default());
    for &counter in &chain {
        let factor = tiling.factors.iter().find(|(own, _)| *own == counter).map_or(1, |(_, factor)| *factor);
        let [outer, inner] = divide(nest, counter, factor)?;
        if let Some(outer) = outer {
            raise(nest, outer, &lanes, checker)?;
            tiles.push(outer);
            tile_of.insert(counter, outer);
        }
        if let Some(inner) = inner {
            let attributes = &mut nest.statement_mut(inner).attributes;
            attributes.set(Key::UNROLL, Unroll::Completely);
            attributes.remove(Key::PIPELINE);
            lanes.push(inner);
        }
    }
    if tiling.reassociates {
        let (sums, mut others): (Vec<_>, Vec<_>) =
            lanes.iter().partition(|lane| sums_floats(nest, &lanes, **lane, checker));
        others.extend(&sums);
        if !sums.is_empty() {
            permute(nest, &others, checker)?;
        }
        for lane in sums.into_iter().rev() {
            add_as_tree(nest, lane, checker)?;
        }
    }
    // What cannot be sunk stays beside its loop, or gets a loop of its own if the order needs that.
    for level in (1..tiles.len()).rev() {
        if sink(nest, tiles[level - 1], &tiles[level..], checker.module).is_err() {
            break;
        }
    }

    let listed = Vec::from_iter(chosen.iter().filter_map(|counter| tile_of.get(counter).copied()));
    let (mut order, mut next) = (tiles.clone(), listed.iter());
    for place in order.iter_mut().filter(|place| listed.contains(place)) {
        *place = *next.next().expect("it has a place");
    }
    // One loop rises at a time, so that a variable gets elements only for the loops that it must.
    for (level, counter) in order.iter().enumerate() {
        let from = tiles.iter().position(|own| own == counter).expect("it is a loop of the nest");
        raise(nest, *counter, &tiles[level..from], checker)?;
        tiles[level..=from].rotate_right(1);
    }
    for counter in &order {
        nest.statement_mut(*counter).attributes.remove(Key::PIPELINE);
    }
    if let Some(innermost) = order.last() {
        nest.statement_mut(*innermost).attributes.set(Key::PIPELINE, tiling.interval);
    }
    bank_new_arrays(nest, &known);
    Ok(())
}

/// The loop over its tiles and the loop over its lanes, as far as it needs them.
fn divide(nest: &mut Nest, counter: Value, factor: i64) -> Result<[Option<Value>; 2]> {
    let counted = nest.counted(counter);
    let has_fixed_start = matches!(&counted.lower[..], [start] if start.as_constant().is_some());
    Ok(match counted.trip_count() {
        _ if factor == 1 => {
            if counted.step > 1 {
                nest.normalize(counter);
            }
            [Some(counter), None]
        }
        Some(trips) if trips <= factor as u64 => {
            nest.normalize(counter);
            [None, Some(counter)]
        }
        // Tiles that start on a multiple of the factor keep each lane with one bank.
        _ if counted.step == 1 && !has_fixed_start => split_aligned(nest, counter, factor)?.map(Some),
        _ => split(nest, counter, factor)?.map(Some),
    })
}

fn raise(nest: &mut Nest, counter: Value, above: &[Value], checker: &mut Checker) -> Result {
    if above.is_empty() { Ok(()) } else { permute(nest, &[&[counter], above].concat(), checker) }
}

/// Gives each lane its own bank of the arrays that variables have become.
fn bank_new_arrays(nest: &mut Nest, known: &FxHashSet<Value>) {
    let (mut lanes, mut axes) = (FxHashSet::default(), FxHashMap::default());
    walk(&nest.body, &mut |operation| {
        if operation.attributes.get(Key::UNROLL) == Some(Unroll::Completely) {
            lanes.extend(operation.as_loop().map(|counted| counted.counter));
        }
        if let Some((array, indices)) = element_of(operation).filter(|(array, _)| !known.contains(array)) {
            let is_lane = |axis: &usize| indices[*axis].uses_any(|value| lanes.contains(&value));
            axes.entry(array).or_insert_with(|| Vec::from_iter((0..indices.len()).filter(is_lane)));
        }
    });
    walk_blocks_mut(&mut nest.body, &mut |block| {
        for operation in mem::take(block) {
            let array = matches!(operation.kind, Kind::Allocate { .. }).then(|| operation.result());
            let span = operation.span.clone();
            block.push(operation);
            let Some((array, axes)) = array.and_then(|array| Some((array, axes.get(&array)?))) else {
                continue;
            };
            for axis in axes {
                let partition =
                    Partition { kind: PartitionKind::Complete, dimension: *axis as i64 + 1, factor: 0 };
                block.push(partition.directive(array, &nest.values.array(array).shape, &span));
            }
        }
    });
}
