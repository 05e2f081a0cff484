//! `partition`: an array becomes several banks, in every function that sees it.

use alluvion_ir::storage::{Partition, PartitionKind};
use alluvion_ir::{DirectiveKind, Value};

use crate::links::Member;
use crate::schedule::edit::Editor;
use crate::schedule::{ArrayName, Primitive, Result, refusal, within};

impl Editor<'_> {
    pub fn partition(&mut self, target: &ArrayName, mut partition: Partition) -> Result {
        let arrays = self.find_arrays(target)?;
        let function = &self.module.functions[&target.function];
        let (name, span) = (&target.name, function.span.clone());
        within("the dimension of `partition`", partition.dimension, 0)?;
        if partition.kind == PartitionKind::Complete {
            within("the factor of `partition`", std::mem::take(&mut partition.factor), 0)?;
        } else {
            within(&format!("the factor of a {} partition", partition.kind.name()), partition.factor, 1)?;
        }
        for array in &arrays {
            let array = function.values.array(*array);
            if partition.dimension as usize > array.shape.len() {
                let message = format!("`{name}: {array}` has no dimension {}", partition.dimension);
                return Err(
                    refusal(message, &span).help("dimensions count from 1, and 0 stands for all of them")
                );
            }
            if array.is_dynamic() && partition.covers(0) && partition.kind != PartitionKind::Cyclic {
                let message =
                    format!("the first size of `{name}` is open, so only a cyclic partition can divide it");
                return Err(refusal(message, &span));
            }
        }
        for member in self.linked(&target.function, &arrays) {
            let Member::Value(function, array) = member else { continue };
            let values = &self.module.functions[&function].values;
            if values[array].value_type.shape().is_empty()
                || !self.still_needs(&function, array, target, partition)?
            {
                continue;
            }
            let directive = partition.directive(array, &values.array(array).shape, &span);
            self.add_directive(&function, array, directive);
        }
        Ok(())
    }

    /// False if the array is so partitioned already, and an error if it is partitioned otherwise.
    fn still_needs(
        &self,
        function: &str,
        array: Value,
        target: &ArrayName,
        wanted: Partition,
    ) -> Result<bool> {
        let owner = &self.module.functions[function];
        let name = format!("{function}:{}", owner.values.name(array));
        for directive in self.directives(function, array, DirectiveKind::Partition) {
            let Some(known) = Partition::of(&directive.attributes) else { continue };
            // The same partition may well arrive again through a call, or with a composed schedule.
            let repeats = || {
                let names_target = |step: &Primitive| matches!(step, Primitive::Partition { target: earlier, partition } if earlier == target && partition.dimension == known.dimension);
                !self.schedule.composed.is_replaying && self.schedule.history.iter().any(names_target)
            };
            let message = match (known.dimension, wanted.dimension) {
                (0, _) if known.kind == PartitionKind::Complete => return Ok(false),
                _ if known == wanted && !repeats() => return Ok(false),
                (0, _) | (_, 0) => {
                    format!("Cannot mix all-dim partitioning (dim=0) with another partition of `{name}`")
                }
                (old, new) if old == new => {
                    format!("Cannot partition the same array on dimension {new} twice: `{name}`")
                }
                _ => continue,
            };
            let help = format!(
                "it has a {} partition with dim={}; partitions follow an array through calls",
                known.kind.name(),
                known.dimension
            );
            return Err(refusal(message, &owner.span).help(help));
        }
        Ok(true)
    }
}
