//! What hardware cannot be made of.

use alluvion_ir::analysis::Ranges;
use alluvion_ir::{Binary, Diagnostic, External, Function, Key, Kind, Module, Operation, Type, walk};
pub use alluvion_transform::inline::MAX_OPERATIONS;

use super::banks::ModulePlacements;

/// Of one array. A subscript that is not constant makes logic for each.
pub const MAX_BANKS: usize = 1 << 16;
pub const MAX_ITEM_BITS: usize = 1 << 16;
/// Of a product or a quotient, whose circuit grows with the square of its bits.
const MAX_OPERATOR_BITS: u32 = 4096;
/// Of a divider by a variable. Its pipeline's registers grow with the cube of its bits, and more.
const MAX_DIVIDER_BITS: u32 = 1024;

fn refuse(
    module: &Module,
    problem: impl Fn(&Function, &Operation) -> Option<Diagnostic>,
) -> Result<(), Diagnostic> {
    let mut found = None;
    for function in module.functions.values() {
        walk(&function.body, &mut |operation| found = found.take().or_else(|| problem(function, operation)));
    }
    found.map_or(Ok(()), Err)
}

pub fn refuse_foreign_code(module: &Module) -> Result<(), Diagnostic> {
    refuse(module, |_, operation| {
        let Kind::Call { callee, .. } = &operation.kind else { return None };
        let problem = format!(
            "`{}` is C++, which cannot become SystemVerilog",
            External::of(&module.functions[callee])?.name
        );
        Some(
            Diagnostic::new("unsupported", problem, &operation.span)
                .help("build for an HLS target, or write it as a kernel"),
        )
    })
}

pub fn refuse_large_items(module: &Module) -> Result<(), Diagnostic> {
    refuse(module, |function, operation| {
        let Type::Stream(stream) = &function.values[*operation.results.first()?].value_type else {
            return None;
        };
        let bits = stream.item.shape().iter().product::<usize>() * stream.item.element().width() as usize;
        let problem =
            format!("an item of this stream has {bits} bits, and one wire may have {MAX_ITEM_BITS}");
        let help =
            "send it a row at a time; an item that is never polled or made registers can be of any size";
        (bits > MAX_ITEM_BITS && !operation.attributes.has(Key::BUFFERS))
            .then(|| Diagnostic::new("too-large", problem, &operation.span).help(help))
    })
}

pub fn refuse_many_banks(module: &Module, placements: &ModulePlacements) -> Result<(), Diagnostic> {
    refuse(module, |function, operation| {
        let Kind::Directive { array, .. } = operation.kind else { return None };
        let (name, banks) =
            (function.values.name(array), placements.get(&function.name)?.get(&array)?.layout.banks());
        (banks > MAX_BANKS).then(|| {
            let problem =
                format!("`{name}` is partitioned into {banks} banks, and an array may have {MAX_BANKS}");
            Diagnostic::new("too-large", problem, &operation.span)
                .help("partition one dimension, or use a cyclic or block partition with a factor")
        })
    })
}

pub fn refuse_wide_operators(module: &Module) -> Result<(), Diagnostic> {
    refuse(module, |function, operation| {
        let Kind::Binary(binary, left, right) = operation.kind else { return None };
        let bits = function.values.scalar(left).width();
        let divisor_varies = || Ranges::new(function).of(right, &function.values).as_point().is_none();
        if binary.divides() && bits > MAX_DIVIDER_BITS && divisor_varies() {
            let problem = format!("this needs {bits} bits, and a divider may have {MAX_DIVIDER_BITS}");
            return Some(
                Diagnostic::new("too-large", problem, &operation.span)
                    .help("divide in a loop that subtracts and shifts once for each bit"),
            );
        }
        let problem =
            format!("this needs {bits} bits, and a multiplier or a divider may have {MAX_OPERATOR_BITS}");
        ((binary.divides() || binary == Binary::Multiply) && bits > MAX_OPERATOR_BITS)
            .then(|| Diagnostic::new("too-large", problem, &operation.span))
    })
}
