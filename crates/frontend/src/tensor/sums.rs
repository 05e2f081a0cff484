//! The order in which tensor operations add floats. It depends on the number of terms alone.
//!
//! One running sum loses a bit of each term whenever the total doubles. So a long sum is a tree:
//!
//! 1. The terms, in row-major order, are cut into blocks of 256.
//! 2. A block's terms are dealt in turn to the fewest running sums that get at most 16 each.
//! 3. Those are added pairwise, and so are the blocks' sums.
//!
//! A block's running sums fill a vector on the CPU, and hide one adder's latency in hardware.

use alluvion_ir::{Affine, ArrayType};

use crate::function::Lowering;
use crate::syntax::Operator;
use crate::view::View;
use crate::{Compiled, Term};

const LONGEST_RUN: usize = 16;
const BLOCK: usize = 256;

/// Gives the term for a result's position and a position among the axes that are summed.
pub type Terms<'terms> = &'terms dyn Fn(&mut Lowering, &[Affine], &[Affine]) -> Compiled<Term>;

/// All the sums of one operation, which proceed side by side.
struct Tree<'tree> {
    terms: Terms<'tree>,
    summed: &'tree [usize],
    along_rows: bool,
}

impl Lowering<'_, '_> {
    /// Fills `result`, which is all zeros, with sums over the shape `summed`. `along_rows` says
    /// that a sum's terms are neighbours in memory.
    pub(super) fn add_up(
        &mut self,
        name: &str,
        result: &View,
        summed: &[usize],
        along_rows: bool,
        terms: Terms,
    ) -> Compiled<()> {
        let count: usize = summed.iter().product();
        if !result.element.scalar.is_float() || count <= LONGEST_RUN {
            return self.accumulate(name, result, summed, |lowering, position, within, total| {
                let term = terms(lowering, position, within)?;
                lowering.scalar_binary(Operator::Add, total, term)
            });
        }
        let tree = Tree { terms, summed, along_rows };
        if count <= BLOCK {
            return tree.add_block(self, Some(name), 0.into(), count, result);
        }
        let (whole_blocks, rest) = (count / BLOCK, count % BLOCK);
        tree.add_pairwise(self, Some(name), count.div_ceil(BLOCK), result, |lowering, sums| {
            lowering.nest_called(name, |lowering| {
                lowering.for_each_position(&[whole_blocks], |lowering, block| {
                    let first = block[0].clone() * BLOCK as i64;
                    tree.add_block(lowering, None, first, BLOCK, &sums.clone().at(block[0].clone()))
                })
            })?;
            if rest > 0 {
                let (first, sum) = ((count - rest) as i64, sums.clone().at((whole_blocks as i64).into()));
                tree.add_block(lowering, Some(&format!("{name}_last")), first.into(), rest, &sum)?;
            }
            Ok(())
        })
    }

    /// Loops over every position of a shape. Only a nest that lies in no other has a name.
    fn nest_over(
        &mut self,
        name: Option<String>,
        shape: &[&[usize]],
        body: impl FnOnce(&mut Self, &[Affine]) -> Compiled<()>,
    ) -> Compiled<()> {
        let nest = |lowering: &mut Self| lowering.for_each_position(&shape.concat(), body);
        match name {
            Some(name) => self.nest_called(&name, nest),
            None => nest(self),
        }
    }
}

impl Tree<'_> {
    /// Sums `count` terms, from the one numbered `first`.
    fn add_block(
        &self,
        lowering: &mut Lowering,
        name: Option<&str>,
        first: Affine,
        count: usize,
        totals: &View,
    ) -> Compiled<()> {
        let (lanes, shape) = (count.div_ceil(LONGEST_RUN), totals.shape());
        let strides = ArrayType::new(totals.element.scalar, self.summed).strides();
        let add_term =
            |lowering: &mut Lowering, sums: &View, position: &[Affine], row: Affine, lane: &Affine| {
                let within = lowering.unravel(first.clone() + row * lanes as i64 + lane.clone(), &strides);
                let term = (self.terms)(lowering, position, &within)?;
                let sum = sums.clone().at(lane.clone()).broadcast_at(position);
                let so_far = lowering.read_view(sum.clone());
                let next = lowering.scalar_binary(Operator::Add, so_far, term)?;
                lowering.write_view(&sum, next)
            };
        let (rows, rest) = (count / lanes, count % lanes);
        self.add_pairwise(lowering, name, lanes, totals, |lowering, sums| {
            // With the rows outermost, an addition in hardware never waits for the one before.
            lowering.nest_over(
                name.map(str::to_owned),
                &[&[rows], &shape, &[lanes]],
                |lowering, counters| {
                    let [row, position @ .., lane] = counters else { unreachable!("it has both loops") };
                    add_term(lowering, sums, position, row.clone(), lane)
                },
            )?;
            if rest == 0 {
                return Ok(());
            }
            lowering.nest_over(
                name.map(|name| format!("{name}_rest")),
                &[&shape, &[rest]],
                |lowering, position| {
                    let (position, within) = position.split_at(shape.len());
                    add_term(lowering, sums, position, (rows as i64).into(), &within[0])
                },
            )
        })
    }

    /// Lets `fill` write a list of `count` items. Then the first two items are taken off the list
    /// and their sum joins its end, until one is left for `totals`.
    fn add_pairwise(
        &self,
        lowering: &mut Lowering,
        name: Option<&str>,
        count: usize,
        totals: &View,
        fill: impl FnOnce(&mut Lowering, &View) -> Compiled<()>,
    ) -> Compiled<()> {
        if count == 1 {
            let only = lowering.reshaped(totals, &[&[1], &totals.shape()[..]].concat());
            return fill(lowering, &only.expect("an axis of one fits anywhere"));
        }
        let (shape, length) = (totals.shape(), 2 * count - 2);
        // The list lies in memory as its terms do, so that a vector of them is added at once.
        let list = if self.along_rows && count >= 8 {
            let order = std::iter::once(shape.len()).chain(0..shape.len());
            lowering.zeros(totals.element.clone(), [&shape[..], &[length]].concat())?.permuted(order)
        } else {
            lowering.zeros(totals.element.clone(), [&[length], &shape[..]].concat())?
        };
        fill(lowering, &list)?;
        let add_pair = |lowering: &mut Lowering, pair: Affine, position: &[Affine], sums: &View| {
            let [left, right] =
                [0, 1].map(|side| lowering.element_at(&list.clone().at(pair.clone() * 2 + side), position));
            let sum = lowering.scalar_binary(Operator::Add, left, right)?;
            lowering.write_view(&sums.broadcast_at(position), sum)
        };
        if count > 2 {
            lowering.nest_over(
                name.map(|name| format!("{name}_pairs")),
                &[&[count - 2], &shape],
                |lowering, position| {
                    let end = list.clone().at(position[0].clone() + count as i64);
                    add_pair(lowering, position[0].clone(), &position[1..], &end)
                },
            )?;
        }
        lowering.nest_over(name.map(|name| format!("{name}_total")), &[&shape], |lowering, position| {
            add_pair(lowering, (count as i64 - 2).into(), position, totals)
        })
    }
}
