//! Leaves each stream's depth only on its declaration, so that one function can take streams of any depth.
//!
//! ```text
//! s: Stream[int32, 8]    =>    s: Stream[int32, 1]  {depths = [8]}
//! ```

use alluvion_dataflow::depth_of;
use alluvion_ir::{Attribute, Function, Key, Kind, Module, Type};

pub fn detach_depths(module: &mut Module) {
    for Function { body, values, .. } in module.functions.values_mut() {
        for declaration in body.iter_mut().filter(|operation| matches!(operation.kind, Kind::StreamConstruct))
        {
            declaration
                .attributes
                .set(Key::DEPTHS, Attribute::numbers("depths", [depth_of(declaration, values)]));
        }
        for value in values.iter_mut() {
            if let Type::Stream(stream) = &mut value.value_type {
                stream.depth = 1;
            }
        }
    }
}
