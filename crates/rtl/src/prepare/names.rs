//! Names each value after the variable that it is stored in. Later passes forward most variables away, and
//! the name then stays on the value, and so on its wire.
//!
//! ```text
//! %0 = a ^ 3            =>      %0 "opcode" = a ^ 3
//! opcode = %0                   opcode = %0
//! ```

use alluvion_ir::{Function, Kind, Scalar, walk};

pub fn name_values(function: &mut Function) {
    let values = &mut function.values;
    walk(&function.body, &mut |operation| {
        if let Kind::Store { value, array, indices } = &operation.kind
            && indices.is_empty()
            && values[*value].name.is_none()
            // A loop is told by its counter's name.
            && values.scalar(*value) != Scalar::Index
        {
            values[*value].name = values[*array].name.clone();
        }
    });
}
