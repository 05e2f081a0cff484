//! The instances of a region's kernels: giving each its own function, and merging those that are alike.

mod expand;
mod merge;
mod specialize;
mod template;

use alluvion_dataflow::{is_region, launches};
use alluvion_ir::{Function, Key, Kind, Module, Operation};
pub use expand::{expand_instances, share_instances};
pub use merge::{Family, Lifted, SourceLines, fingerprint, merge_families};
pub use specialize::resolve_elements;
pub use template::common_offsets;

/// Gives the instance of this name, if it shares its function, a copy under its own name.
pub fn detach_instance(module: &mut Module, instance: &str) -> bool {
    let is_it = |operation: &Operation| operation.attributes.get(Key::INSTANCE) == Some(instance);
    let found = module.functions.values().filter(|function| is_region(function)).find_map(|region| {
        launches(region)
            .find(|(call, ..)| is_it(call))
            .map(|(_, callee, _)| (region.name.clone(), callee.to_owned()))
    });
    let Some((region, shared)) = found.filter(|_| !module.functions.contains_key(instance)) else {
        return false;
    };
    module.add_callee(Function { name: instance.to_owned(), ..module.functions[&shared].clone() });
    if let Some(Operation { kind: Kind::Call { callee, .. }, .. }) =
        module.functions[&region].body.iter_mut().find(|call| is_it(call))
    {
        *callee = instance.to_owned();
    }
    module.remove_unreachable();
    true
}
