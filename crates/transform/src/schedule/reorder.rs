//! `reorder`: the named loops trade places, and those between them stay where they are.

use alluvion_ir::{Span, Value};

use super::bounds::{scan, tidy};
use super::edit::{Editor, build};
use super::nest::{Path, counts_with, loop_of, loop_of_mut, normalize, push_guarded, statement};
use super::perfect::{constraints, nested_chain, take_apart};
use super::study::Study;
use super::{LoopName, Result, refusal};

/// "`reorder(j, i)`", for messages.
pub fn action_text(primitive: &str, axes: &[LoopName]) -> Result<String> {
    if axes.len() < 2 {
        return Err(refusal(format!("`{primitive}` needs at least two loops"), &Span::default()));
    }
    let names: Vec<_> = axes.iter().map(|axis| axis.name.as_str()).collect();
    Ok(format!("`{primitive}({})`", names.join(", ")))
}

impl Editor<'_> {
    pub fn reorder(&mut self, axes: &[LoopName]) -> Result {
        let action = action_text("reorder", axes)?;
        let (mut draft, sites) = self.draft_loops(axes)?;
        let named: Vec<_> = sites.iter().map(|site| site.counter).collect();
        let chain = nested_chain(&draft, &named, &action)?;
        let mut next = named.iter();
        let place =
            |counter: &Value| *if named.contains(counter) { next.next().unwrap_or(counter) } else { counter };
        let order: Vec<_> = chain.iter().map(place).collect();
        let moved: Vec<_> =
            chain.iter().zip(&order).filter(|(old, new)| old != new).map(|(old, _)| *old).collect();
        if moved.is_empty() {
            return Ok(());
        }
        let old = self.make_perfect(&mut draft, &moved, &action)?;
        let new: Vec<_> = order.into_iter().filter(|counter| old.contains(counter)).collect();

        let follows_another = |counter: &Value| {
            statement(&draft.body, *counter).operands().iter().any(|used| old.contains(used))
        };
        let rectangular = !old.iter().any(follows_another);
        for counter in old.iter().filter(|_| !rectangular) {
            if loop_of(&draft.body, *counter).step > 1 {
                normalize(loop_of_mut(&mut draft.body, *counter), &mut draft.values);
            }
        }
        self.check_permutation(&Study::deep(self.module, &draft.values, &draft.body), &old, &new, &action)?;

        let ranges = Study::plain(self.module, &draft.values, &draft.body).ranges;
        let path = Path::to_loop(&draft.body, old[0]);
        let block = path.block_mut(&mut draft.body);
        let (mut shells, mut body) = take_apart(block.remove(path.position), old.len());
        let (band, span) = (shells[0].attributes.remove("op_name"), shells[0].span.clone());
        shells.sort_by_key(|shell| new.iter().position(|counter| counts_with(shell, *counter)));
        if !rectangular {
            let loops = || shells.iter().filter_map(|shell| shell.as_loop());
            let stepped = loops().find(|counted| counted.step > 1).map(|counted| counted.counter);
            let scanned =
                stepped.map_or_else(|| scan(loops().flat_map(constraints).collect(), &new, &ranges), Err);
            let scanned = scanned.map_err(|counter| {
                let name = draft.values.name(counter);
                refusal(
                    format!("{action} is not possible, because `{name}` would have no affine bounds"),
                    &span,
                )
            })?;
            for (counted, bounds) in
                shells.iter_mut().filter_map(|shell| shell.as_loop_mut()).zip(scanned.bounds)
            {
                (counted.lower, counted.upper) = bounds;
            }
            body = build(&mut draft.values, &span, |builder| push_guarded(builder, &scanned.guards, body));
        }
        if let Some(band) = band {
            shells[0].attributes.set("op_name", band);
        }
        for mut shell in shells.into_iter().rev() {
            shell.as_loop_mut().expect("a shell is a loop").body = body;
            body = vec![shell];
        }
        block.splice(path.position..path.position, body);
        tidy(&mut draft.body, &draft.values);
        self.commit(draft);
        Ok(())
    }
}
