//! Merges neighbouring nests of one shape, so that they take one pass.

use std::slice;

use alluvion_ir::{Function, Kind, Operation, Value, contains};
use alluvion_transform::loops::Statements;
use alluvion_transform::schedule::Primitive;

use crate::trial::{Trial, is_free};

/// A function with more nests is left as it is.
const MAX_NESTS: usize = 64;

pub fn fused(given: &Trial) -> Trial {
    let mut form = given.clone();
    for name in given.module.bottom_up() {
        let reshaped = given.reshaped_by_user(&given.module.functions[&name]);
        let mut position = 0;
        while let Some([first, second]) = neighbours(&form.module.functions[&name], position) {
            let is_merged = merge(&mut form, &name, &first, &second, &reshaped).is_some();
            position += usize::from(!is_merged);
        }
    }
    form
}

/// The counter and the trips of each loop, from the outermost for as long as there is only one.
type Chain = Vec<Level>;
type Level = (Value, Option<u64>);

fn neighbours(function: &Function, position: usize) -> Option<[Chain; 2]> {
    let statements = Vec::from_iter(function.body.iter().filter(|each| Statements::is_statement(each)));
    let pair = statements.get(position..position + 2).filter(|_| statements.len() <= MAX_NESTS)?;
    Some([pair[0], pair[1]].map(chain))
}

fn chain(statement: &Operation) -> Chain {
    let own = slice::from_ref(statement);
    let is_ordered = |each: &Operation| matches!(each.kind, Kind::Call { .. } | Kind::Stream { .. });
    let (mut chain, mut next) =
        (Chain::new(), statement.as_loop().filter(|_| is_free(own) && !contains(own, is_ordered)));
    while let Some(counted) = next {
        chain.push((counted.counter, counted.trip_count()));
        match Vec::from_iter(counted.body.iter().filter_map(Operation::as_loop))[..] {
            [] => next = None,
            [only] => next = Some(only),
            _ => return Chain::new(),
        }
    }
    chain
}

/// All the loops of the shallower nest must match, so that one nest is left.
fn merge(form: &mut Trial, function: &str, first: &Chain, second: &Chain, reshaped: &[Value]) -> Option<()> {
    let pairs = Vec::from_iter(first.iter().zip(second));
    let matches = |(left, right): &(&Level, &Level)| {
        left.1.is_some() && left.1 == right.1 && !reshaped.contains(&left.0) && !reshaped.contains(&right.0)
    };
    let (from, target) = pairs.last().filter(|_| pairs.iter().all(matches))?;
    let [from, target] = form.names(function, [from.0, target.0])?.try_into().ok()?;
    form.apply_in_order(Primitive::ComputeAt { from, target })
}
