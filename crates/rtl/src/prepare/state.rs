//! Leaves all `Stateful` variables to the top function, which passes them down.
//!
//! ```text
//! def tick(): count += 1       =>      def tick(count): count += 1
//! def top(): tick()                    def top(): tick(count)
//! ```

use alluvion_dataflow::{redirect_call, taking_state};
use alluvion_ir::analysis::Effects;
use alluvion_ir::{Function, Kind, Module};
use rustc_hash::FxHashMap;

pub fn state_to_parameters(module: &mut Module) {
    let (mut effects, mut copies) = (Effects::new(module), FxHashMap::default());
    let (name, mut top) = module.functions.pop().expect("a module has a function");
    // Its name must stay taken while the copies get theirs.
    module.functions.insert(name.clone(), Function::default());
    top.rewrite(|builder, mut operation| {
        if let Kind::Call { callee, arguments } = &mut operation.kind
            && !effects.of(callee).states.is_empty()
        {
            for state in &effects.of(callee).states {
                arguments
                    .push(builder.value(Kind::Global(state.clone()), module.globals[state].array.clone()));
            }
            let copy = taking_state(module, &mut effects, callee, &mut copies);
            redirect_call(&mut operation, copy);
        }
        builder.push(operation)
    });
    top.name_globals_once();
    module.functions.shift_remove(&name);
    module.functions.insert(name, top);
    module.remove_unreachable();
    // Reports show these names, so a copy takes over that of an original which is no longer called.
    copies.retain(|original, _| !module.defines(original));
    let originals: FxHashMap<_, _> = copies.into_iter().map(|(original, copy)| (copy, original)).collect();
    module.rename_functions(&originals);
}
