//! `unfold`: loops become copies of their bodies, each with its own copy of the functions that it calls.

use std::mem;

use alluvion_ir::analysis::{jumps_out, operation_count};
use alluvion_ir::limits::MAX_OPERATIONS;
use alluvion_ir::{Block, Function, Key, Kind, Operation, Value, Values};

use crate::loops::{Nest, Obstacle, copy_iteration, hoist_globals, loop_of, tidy};
use crate::schedule::edit::{Draft, Editor};
use crate::schedule::{Result, refusal};

impl Editor<'_> {
    /// `axes` count the band's loops from the outermost.
    pub fn unfold(&mut self, function: &str, band: &str, axes: &[usize]) -> Result {
        let site = self.find_band(function, band)?;
        let mut draft = Draft::new(&self.module.functions[function], site.position..site.position + 1);
        let nest = &mut draft.nest;
        let mut chain = vec![nest.local(site.counter).expect("the loop is in the draft")];
        while let Some(inner) = first_own_loop(&nest.counted(chain[chain.len() - 1]).body, &nest.values) {
            chain.push(inner);
        }
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        if axes.is_empty()
            || axes.windows(2).any(|pair| pair[0] == pair[1])
            || axes[axes.len() - 1] >= chain.len()
        {
            let names: Vec<_> = chain
                .iter()
                .enumerate()
                .map(|(axis, counter)| format!("{axis} (`{}`)", nest.values.name(*counter)))
                .collect();
            let message =
                format!("`unfold` needs different axes of `{band}`, which has {}", names.join(", "));
            return Err(refusal(message, &nest.statement(chain[0]).span));
        }
        // A function may name its state only once, so the copies share one mention.
        hoist_globals(&mut nest.body);
        self.edit_module();
        for axis in axes.into_iter().rev() {
            self.unfold_loop(nest, chain[axis], band)?;
        }
        tidy(nest);
        self.commit(draft);
        self.module.remove_unreachable();
        Ok(())
    }

    fn unfold_loop(&mut self, nest: &mut Nest, counter: Value, band: &str) -> Result {
        let (path, whole) = nest.remove(counter);
        let counted = loop_of(&whole);
        let action = format!("unfolding `{}`", nest.values.name(counter));
        let Some(count) = counted.trip_count() else {
            return Err(refusal(format!("{action} needs a constant number of iterations"), &whole.span));
        };
        if jumps_out(&counted.body) {
            return Err(Obstacle::jump(&whole).refusing(&action));
        }
        let callees = counted.body.iter().filter_map(|operation| match &operation.kind {
            Kind::Call { callee, .. } => Some(operation_count(&self.module.functions[callee].body)),
            _ => None,
        });
        if count.saturating_mul((1 + operation_count(&counted.body) + callees.sum::<usize>()) as u64)
            > MAX_OPERATIONS as u64
        {
            return Err(refusal(
                format!("{action} would make more than {MAX_OPERATIONS} operations"),
                &whole.span,
            )
            .help("`unroll` asks for the same hardware without copying the code"));
        }
        let mut copies = Block::new();
        for iteration in 0..count as i64 {
            let position = counted.lower[0].clone() + iteration * counted.step;
            let mut copy = copy_iteration(counted, &position, &mut nest.values);
            for operation in &mut copy {
                match &mut operation.kind {
                    Kind::For(inner) if nest.values[inner.counter].name.is_some() => {
                        let own = if operation.attributes.has(Key::BUFFER) {
                            format!("{band}_{}", nest.values.name(inner.counter))
                        } else {
                            band.to_owned()
                        };
                        let name = format!(
                            "{}_{iteration}",
                            operation.attributes.get(Key::NEST_NAME).unwrap_or(&own)
                        );
                        operation.attributes.set(Key::NEST_NAME, name.as_str());
                    }
                    Kind::Call { callee, .. } => {
                        let name = self.module.unused_name(&format!("{callee}_{iteration}"));
                        let original = mem::replace(callee, name.clone());
                        self.module.add_callee(Function { name, ..self.module.functions[&original].clone() });
                    }
                    _ => {}
                }
            }
            copies.extend(copy);
        }
        nest.insert(&path, copies);
        Ok(())
    }
}

/// The first loop in a block that is the user's, and does not just move data for a buffer.
fn first_own_loop(block: &[Operation], values: &Values) -> Option<Value> {
    block.iter().find_map(|operation| match &operation.kind {
        Kind::For(counted) => {
            let is_own = values[counted.counter].name.is_some() && !operation.attributes.has(Key::BUFFER);
            is_own.then_some(counted.counter)
        }
        _ => operation.blocks().find_map(|inner| first_own_loop(inner, values)),
    })
}
