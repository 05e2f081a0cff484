//! LLVM IR text for a prepared module.
//!
//! Each function takes the context, then its parameters, and returns a status: zero, or the site
//! of a fault. Arrays are `noalias` pointers. A function's globals and large locals are parameters
//! too, which a thin wrapper fetches from the context, so that LLVM knows they overlap nothing.

mod control;
mod cost;
mod external;
mod function;
mod lane_memory;
mod lanes;
mod lookup;
mod memory;
mod prefetch;
mod region;
mod scalar;
mod stream;
mod sweep;
mod threads;
mod transpose;
mod wide;

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvion_dataflow::{Network, Networks};
use alluvion_ir::{Diagnostic, Key, Module, Scalar, Signature, Type};
use alluvion_native::wide::is_in_memory;
use alluvion_native::{Effort, Image};
use rustc_hash::FxHashMap;

use crate::optimize::Machine;
use crate::{ENTRY, Target};
use function::Emitter;

/// Appends one line of LLVM IR to an emitter's body.
macro_rules! instruction {
    ($emitter:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $emitter.body.extend(["  ", &text, "\n"]);
    }};
}

/// Appends an instruction, and gives the name of its result.
macro_rules! compute {
    ($emitter:expr, $($format:tt)*) => {{
        let instruction = format!($($format)*);
        let name = $emitter.fresh("%t");
        $emitter.body.extend(["  ", &name, " = ", &instruction, "\n"]);
        name
    }};
}
use {compute, instruction};

/// Runs cheaper than this keep the GIL, which costs less than giving it up.
const BRIEF_COST: u64 = 1 << 14;

/// What the functions of one module share.
pub struct Unit<'module> {
    module: &'module Module,
    networks: FxHashMap<String, Arc<Network>>,
    /// Whether any process is at both ends of a stream.
    has_self_loops: bool,
    image: Image,
    text: String,
    declarations: BTreeSet<String>,
    /// The names of the functions that are not the module's own.
    helpers: BTreeSet<String>,
    /// Each global's position in the image's storage.
    globals: FxHashMap<&'module str, usize>,
    costs: cost::Costs,
    /// No function recurses, so the stack never holds more local arrays than this.
    stack_bytes: usize,
    machine: Machine,
    has_vectors: bool,
    /// Whether some loop leaves work for LLVM's own loop passes.
    has_plain_loops: bool,
}

impl Unit<'_> {
    /// What to put after a loop's backward branch so that LLVM neither unrolls nor vectorises it.
    fn leave_loop_alone(&mut self) -> String {
        let node = format!("!{}", self.declarations.len());
        let hints = r#"!{!"llvm.loop.unroll.disable"}, !{!"llvm.loop.isvectorized", i32 1}"#;
        self.declarations.insert(format!("{node} = distinct !{{{node}, {hints}}}"));
        format!(", !llvm.loop {node}")
    }

    /// User's names stay out of the text, so none can clash with a library's or break the syntax.
    fn symbol(&self, function: &str) -> String {
        format!("@function{}", self.module.functions.get_index_of(function).expect("a verified callee"))
    }
}

pub fn type_name(scalar: Scalar) -> String {
    match scalar {
        Scalar::FLOAT32 => "float".into(),
        Scalar::FLOAT64 => "double".into(),
        wide if is_in_memory(wide) => "ptr".into(),
        integer => format!("i{}", integer.width()),
    }
}

pub fn emit(
    module: &Module,
    networks: Networks,
    signature: Signature,
    target: &Target,
) -> Result<(String, Image), Diagnostic> {
    let image = Image {
        signature,
        storage: Vec::new(),
        sites: Vec::new(),
        externals: Vec::new(),
        wide_operations: Vec::new(),
        regions: Vec::new(),
        suspensions: Vec::new(),
        brief: true,
        effort: Effort::Full,
        threads: target.threads,
    };
    let mut unit = Unit {
        module,
        has_self_loops: networks
            .values()
            .flat_map(|network| &network.channels)
            .any(|channel| channel.writer.is_some() && channel.writer == channel.reader),
        networks: networks.into_iter().map(|(name, network)| (name, Arc::new(network))).collect(),
        image,
        text: String::new(),
        declarations: BTreeSet::new(),
        helpers: BTreeSet::new(),
        globals: FxHashMap::default(),
        costs: Default::default(),
        stack_bytes: 0,
        machine: target.machine.clone(),
        has_vectors: false,
        has_plain_loops: false,
    };
    for name in module.bottom_up() {
        Emitter::new(&mut unit, &module.functions[&name]).function()?;
    }
    emit_entry(&mut unit);
    unit.image.brief &= unit.costs.of_function(&module.top().name) < BRIEF_COST;
    unit.text.extend(unit.declarations.iter().flat_map(|declaration| [declaration, "\n"]));
    let has_processes = module.functions.values().any(|function| function.attributes.has(Key::PROCESS));
    // Coroutines are split by passes that only LLVM's whole pipeline has.
    if unit.has_vectors && !unit.has_plain_loops && unit.image.regions.is_empty() && !has_processes {
        unit.image.effort = Effort::Tidy;
    }
    if unit.networks.values().any(|network| network.supervised) {
        unit.image.effort = Effort::Least;
    }
    Ok((unit.text, unit.image))
}

/// Unpacks a pointer and a length for each port, and calls the top function.
fn emit_entry(unit: &mut Unit) {
    let top = unit.module.top();
    let symbol = unit.symbol(&top.name);
    let mut emitter = Emitter::new(unit, top);
    let mut arguments = vec!["ptr %context".to_owned()];
    for (position, parameter) in top.parameters.iter().enumerate() {
        let mut field = |field: usize, field_type: &str| {
            let address =
                compute!(emitter, "getelementptr inbounds i64, ptr %ports, i64 {}", 2 * position + field);
            compute!(emitter, "load {field_type}, ptr {address}")
        };
        let pointer = field(0, "ptr");
        arguments.push(match &top.values[*parameter].value_type {
            Type::Scalar(scalar) if is_in_memory(*scalar) => format!("ptr {pointer}"),
            Type::Scalar(scalar) => {
                format!("{} {}", type_name(*scalar), emitter.load_slot(*scalar, &pointer))
            }
            Type::Array(array) if array.is_dynamic() => format!("ptr {pointer}, i64 {}", field(1, "i64")),
            _ => format!("ptr {pointer}"),
        });
    }
    let status = compute!(emitter, "call i32 {symbol}({})", arguments.join(", "));
    let body = emitter.body;
    unit.text +=
        &format!("define i32 @{ENTRY}(ptr %ports, ptr %context) nounwind {{\n{body}  ret i32 {status}\n}}\n");
}
