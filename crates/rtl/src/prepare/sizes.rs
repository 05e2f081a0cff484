//! A kernel that takes an array of open size, and is passed one of known size, gets a copy for that size.
//! Both ends of a call then have the same banks and addresses, and `len` is a constant.
//!
//! ```text
//! def f(A: int32[...]), called with an int32[8]     ->     def f_1(A: int32[8])
//! ```

use std::mem;

use alluvion_dataflow::redirect_call;
use alluvion_ir::{Function, Kind, Module, Type, walk_mut};
use rustc_hash::FxHashMap;

/// By the function and the types of its parameters.
type Copies = FxHashMap<(String, Vec<Type>), String>;

pub fn close_open_sizes(module: &mut Module) {
    let mut copies = Copies::default();
    for name in module.bottom_up() {
        let mut function = mem::take(&mut module.functions[&name]);
        pass_sizes(module, &mut function, &mut copies);
        module.functions[&name] = function;
    }
    module.remove_unreachable();
}

fn pass_sizes(module: &mut Module, caller: &mut Function, copies: &mut Copies) {
    walk_mut(&mut caller.body, &mut |call| {
        let Kind::Call { callee, arguments } = &mut call.kind else { return };
        let (original, mut types, mut closes) = (&module.functions[&*callee], Vec::new(), false);
        for (parameter, argument) in original.parameters.iter().zip(arguments) {
            let (own, passed) =
                (&original.values[*parameter].value_type, &caller.values[*argument].value_type);
            let differs = matches!(own, Type::Array(_)) && own != passed;
            types.push(if differs { passed } else { own }.clone());
            closes |= differs;
        }
        if closes {
            let copy = copy_for(module, (callee.clone(), types), copies);
            redirect_call(call, copy);
        }
    });
}

fn copy_for(module: &mut Module, wanted: (String, Vec<Type>), copies: &mut Copies) -> String {
    if let Some(known) = copies.get(&wanted) {
        return known.clone();
    }
    let mut copy = module.functions[&wanted.0].clone();
    for (parameter, value_type) in copy.parameters.iter().zip(&wanted.1) {
        copy.values[*parameter].value_type = value_type.clone();
    }
    pass_sizes(module, &mut copy, copies);
    copy.name = module.unused_name(&copy.name);
    copies.insert(wanted, copy.name.clone());
    let name = copy.name.clone();
    module.add_callee(copy);
    name
}
