//! Permutation: the chosen loops trade places, and those between them stay where they are.
//!
//! ```text
//! for i in range(8):              for j in range(8):
//!     for j in range(i + 1):  ->      for i in range(j, 8):
//!         f(i, j)                         f(i, j)
//! ```

use alluvion_ir::{Key, Value};

use super::perfect::{make_perfect, nested_chain, take_apart};
use super::{
    Analysis, Checker, Nest, Obstacle, Result, build, constraints, loop_mut, loop_of, push_guarded, scan,
    tidy,
};

/// Nests the loops with these counters in this order, outermost first.
pub fn permute(nest: &mut Nest, chosen: &[Value], checker: &mut Checker) -> Result {
    let chain = nested_chain(nest, chosen)?;
    let mut order = chain.clone();
    for (place, counter) in order.iter_mut().filter(|counter| chosen.contains(counter)).zip(chosen) {
        *place = *counter;
    }
    let moved: Vec<_> =
        chain.iter().zip(&order).filter(|(old, new)| old != new).map(|(old, _)| *old).collect();
    if moved.is_empty() {
        return Ok(());
    }
    let old = make_perfect(nest, &moved, checker)?;
    order.retain(|counter| old.contains(counter));
    let follows_another =
        |counter: &Value| nest.statement(*counter).operands().iter().any(|used| old.contains(used));
    let is_rectangular = !old.iter().any(follows_another);
    for &counter in &old {
        if !is_rectangular && nest.counted(counter).step > 1 {
            nest.normalize(counter);
        }
    }
    check(nest, &old, &order, checker)?;

    let ranges = Analysis::new(checker.module, nest).ranges;
    let (path, whole) = nest.remove(old[0]);
    let (mut shells, mut body) = take_apart(whole, old.len());
    let (band, span) = (shells[0].attributes.remove(Key::NEST_NAME), shells[0].span.clone());
    shells.sort_by_key(|shell| order.iter().position(|counter| *counter == loop_of(shell).counter));
    if !is_rectangular {
        let mut headers: Vec<_> = shells.iter_mut().map(loop_mut).collect();
        let domain = headers.iter().flat_map(|counted| constraints(counted)).collect();
        let guards = scan(domain, &mut headers, &ranges).map_err(|counter| {
            Obstacle::because(&format!("`{}` would have no affine bounds", nest.values.name(counter)), &span)
        })?;
        body = build(&mut nest.values, &span, |builder| push_guarded(builder, &guards, body));
    }
    if let Some(band) = band {
        shells[0].attributes.set(Key::NEST_NAME, band);
    }
    for mut shell in shells.into_iter().rev() {
        loop_mut(&mut shell).body = body;
        body = vec![shell];
    }
    nest.insert(&path, body);
    tidy(nest);
    Ok(())
}

/// Checks that the perfect nest with counters `old` may run in the order `new`.
fn check(nest: &Nest, old: &[Value], new: &[Value], checker: &mut Checker) -> Result {
    let analysis = Analysis::through_calls(checker.module, &nest.values, &nest.body);
    let (body, context) = analysis.inside(old[old.len() - 1]);
    if let Some(operation) = analysis.ordered(body) {
        return Err(Obstacle::observed(operation));
    }
    let accesses = analysis.accesses(body, &context);
    checker.keep_dependences(&analysis, |matters| {
        let found =
            analysis.solver().reversal(&accesses, context.loops.len() - old.len(), [old, new], matters)?;
        let [carrier, reverser] = [found.carrier, found.reverser].map(|counter| nest.values.name(counter));
        let when = format!("at a later `{carrier}` and an earlier `{reverser}`");
        Some(Obstacle::reversed(found.conflict, &analysis.values, &when))
    })
}
