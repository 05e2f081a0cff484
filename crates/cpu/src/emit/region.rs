//! Regions and their processes. A process is an LLVM coroutine, which LLVM's own passes turn into
//! a state machine whose frame holds just what lives across a suspension.

use std::sync::Arc;

use alluvion_dataflow::{launches, network_name};
use alluvion_ir::analysis::Effects;
use alluvion_ir::{Diagnostic, Key, Kind, Operation, Type, Value};
use alluvion_native::ContextField;
use alluvion_native::simulator::{Operand, QueueField, Region};
use indexmap::IndexSet;
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use super::function::Emitter;
use super::{compute, instruction};

const DECLARATIONS: &str = "\
declare token @llvm.coro.id(i32, ptr, ptr, ptr)
declare i64 @llvm.coro.size.i64()
declare ptr @llvm.coro.begin(token, ptr)
declare token @llvm.coro.save(ptr)
declare ptr @llvm.coro.noop()
declare void @llvm.coro.await.suspend.handle(ptr, ptr, ptr)
declare i8 @llvm.coro.suspend(token, i1)
declare void @llvm.coro.end(ptr, i1, token)
declare void @llvm.coro.resume(ptr)";

/// The scheduler polls often enough for turns that cost less than this.
pub const LONG_TURN: u64 = 1 << 16;

/// What goes into the table that a region's code fills.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Entry<'module> {
    Function(&'module str),
    Value(Value),
}

/// `@next` takes the next ready process, or gives a coroutine that does nothing. A process that is
/// suspended jumps straight to it; one that finishes returns to the loop in `@drain`.
fn drain() -> String {
    let fields = [("head", QueueField::Head), ("tail", QueueField::Tail), ("last", QueueField::Last)];
    let load = |(name, field)| {
        let address = format!("%{name}.at = getelementptr inbounds i64, ptr %queue, i64 {}", field as usize);
        format!("  {address}\n  %{name} = load ptr, ptr %{name}.at\n")
    };
    let test = fields.map(load).concat()
        + "  %busy = icmp ult ptr %head, %tail
  %early = icmp ne ptr %head, %last
  %more = and i1 %busy, %early
  br i1 %more, label %take, label %done, !prof !{!\"branch_weights\", i32 2000, i32 1}
take:
  %next = getelementptr inbounds ptr, ptr %head, i64 1
  store ptr %next, ptr %head.at
  %handle = load ptr, ptr %head";
    format!(
        "define internal ptr @next(ptr %queue, ptr %suspended) alwaysinline nounwind {{
{test}
  ret ptr %handle
done:
  %nothing = call ptr @llvm.coro.noop()
  ret ptr %nothing
}}
define internal void @drain(ptr %queue) nounwind {{
  br label %turn
turn:
{test}
  call void @llvm.coro.resume(ptr %handle)
  br label %turn
done:
  ret void
}}"
    )
}

impl<'module> Emitter<'_, 'module> {
    /// The body of a region: its calls become one call to the simulator.
    pub fn region(&mut self) -> Result<(), Diagnostic> {
        let function = self.function;
        let is_call = |operation: &Operation| matches!(operation.kind, Kind::Call { .. });
        let end = function.body.iter().rposition(is_call).map_or(0, |last| last + 1);
        let network = self.unit.networks[network_name(function)].clone();
        let (mut fixed, mut item_bytes) = (FxHashMap::<Value, Operand>::default(), Vec::new());
        for operation in function.body[..end].iter().filter(|operation| !is_call(operation)) {
            match &operation.kind {
                Kind::StreamConstruct => {
                    fixed.insert(
                        operation.result(),
                        Operand::Channel(network.streams[item_bytes.len()].first_channel),
                    );
                    item_bytes.push(self.item_bytes(operation.result()));
                }
                Kind::Stream { stream, indices, .. } => {
                    let Operand::Channel(first) = fixed[stream] else { unreachable!("a stream") };
                    fixed.insert(
                        operation.result(),
                        Operand::Channel(first + self.flat_index(*stream, indices).constant as usize),
                    );
                }
                // Each instance may have one, so they stay out of the code.
                Kind::Global(name) if operation.attributes.has(Key::INSTANCE) => {
                    fixed.insert(operation.result(), Operand::Storage(self.global_storage(operation, name)));
                }
                kind => {
                    if let Kind::Constant(raw) = kind
                        && self.scalar(operation.result()).is_integer()
                        && self.scalar(operation.result()).width() <= 64
                    {
                        fixed.extend(raw.to_i64().map(|raw| (operation.result(), Operand::Constant(raw))));
                    }
                    self.block(std::slice::from_ref(operation))?
                }
            }
        }
        let (effects, mut table, mut written) =
            (Effects::new(self.unit.module), IndexSet::new(), IndexSet::new());
        let mut operands = Vec::new();
        for (call, callee, arguments) in launches(function) {
            let mut launch = vec![Operand::Table(table.insert_full(Entry::Function(callee)).0)];
            launch.extend(arguments.iter().map(|argument| {
                fixed
                    .get(argument)
                    .copied()
                    .unwrap_or_else(|| Operand::Table(table.insert_full(Entry::Value(*argument)).0))
            }));
            operands.push(launch);
            effects.for_each_array(call, &function.values, &mut |array, usage| {
                written.extend(usage.written.then_some(array))
            });
        }
        let place = |array: Value| {
            let array_type = function.values.array(array);
            let rows = array_type.shape.first().filter(|_| !array_type.is_dynamic()).unwrap_or(&1);
            (table.get_index_of(&Entry::Value(array)).expect("it is an argument"), array_type.bytes() / rows)
        };
        let written = written.into_iter().filter(|array| !fixed.contains_key(array)).map(place).collect();
        if end > 0 {
            let (rings, span) = (network.rings(), function.span.clone());
            self.unit.image.regions.push(Arc::new(Region {
                network,
                rings,
                item_bytes,
                launches: operands,
                written,
                span,
            }));
            self.launch(&table);
        }
        let rest =
            function.body[end..].iter().filter(|operation| !matches!(operation.kind, Kind::StreamConstruct));
        rest.map(std::slice::from_ref).try_for_each(|operation| self.block(operation))
    }

    fn launch(&mut self, table: &IndexSet<Entry>) {
        self.unit.image.brief = false;
        self.unit.declarations.extend([DECLARATIONS.to_owned(), drain()]);
        self.allocas += &format!("  %table = alloca [{} x i64]\n", 2 * table.len());
        for (position, entry) in table.iter().enumerate() {
            let (pointer, length) = match *entry {
                Entry::Function(name) => (self.unit.symbol(name), "1".to_owned()),
                Entry::Value(value) => match &self.function.values[value].value_type {
                    Type::Array(array) if array.shape.is_empty() => {
                        (self.operands[value].clone(), "1".to_owned())
                    }
                    Type::Array(_) => (self.operands[value].clone(), self.length(value)),
                    scalar => {
                        let slot = self.fresh("%argument");
                        self.allocas += &format!(
                            "  {slot} = alloca [{} x i8], align 8\n",
                            scalar.element().storage_bytes()
                        );
                        self.store_slot(value, &slot, 8);
                        (slot, "1".to_owned())
                    }
                },
            };
            for (field, value) in [format!("ptr {pointer}"), format!("i64 {length}")].iter().enumerate() {
                let address =
                    compute!(self, "getelementptr inbounds i64, ptr %table, i64 {}", 2 * position + field);
                instruction!(self, "store {value}, ptr {address}");
            }
        }
        let (run, number) =
            (self.context_field(ContextField::Region, "ptr"), self.unit.image.regions.len() - 1);
        let status = compute!(self, "call i32 {run}(ptr %context, i64 {number}, ptr %table, ptr @drain)");
        self.return_if_failed(&status);
    }

    /// A function that makes the coroutine, and leaves it suspended at its start.
    pub fn process(mut self) -> Result<(), Diagnostic> {
        let function = self.function;
        // Each instance has its large arrays beside its frame.
        self.scratch_bytes = Some(0);
        for (position, parameter) in function.parameters.iter().enumerate() {
            let mut field = |field: usize| {
                compute!(self, "getelementptr inbounds i64, ptr %arguments, i64 {}", 2 * position + field)
            };
            let (pointer, length) = (field(0), field(1));
            let pointer = compute!(self, "load ptr, ptr {pointer}");
            instruction!(self, "%{parameter}.length = load i64, ptr {length}");
            self.operands[*parameter] = match function.values[*parameter].value_type {
                Type::Scalar(scalar) => self.load_slot(scalar, &pointer),
                _ => pointer,
            };
        }
        self.suspend_with("none");
        // Many processes make a long run, though none has a loop that polls.
        let cost = self.unit.costs.of_function(&function.name).min(1 << 32);
        if cost > LONG_TURN {
            self.spend(&cost.to_string());
        }
        self.block(&function.body)?;
        // A coroutine returns its handle, so its status goes to the queue.
        let body: String = (std::mem::take(&mut self.body).lines())
            .map(|line| match line.strip_prefix("  ret i32 ") {
                Some(status) => format!("  store i32 {status}, ptr %status\n  br label %finish\n"),
                None => format!("{line}\n"),
            })
            .collect();

        let arrays = self.scratch_bytes.unwrap_or(0);
        instruction!(self, "%status = alloca i32");
        let identity = compute!(self, "call token @llvm.coro.id(i32 64, ptr null, ptr null, ptr null)");
        let frame_bytes = compute!(self, "call i64 @llvm.coro.size.i64()");
        let bytes = compute!(self, "add i64 {frame_bytes}, {arrays}");
        let allocate = self.queue_field(QueueField::Allocate, "ptr");
        instruction!(self, "%scratch = call ptr {allocate}(ptr %queue, i64 {bytes})");
        let granted = compute!(self, "icmp ne ptr %scratch, null");
        self.unless_likely(&granted, |emitter| instruction!(emitter, "ret ptr null"));
        let frame = compute!(self, "getelementptr inbounds i8, ptr %scratch, i64 {arrays}");
        instruction!(self, "%handle = call ptr @llvm.coro.begin(token {identity}, ptr {frame})");
        self.fetch_storage();
        self.body += &body;
        instruction!(self, "unreachable");
        self.start("finish");
        let status = compute!(self, "load i32, ptr %status");
        let status = compute!(self, "sext i32 {status} to i64");
        let failed = compute!(self, "icmp ne i64 {status}, 0");
        self.when(&failed, |emitter| {
            emitter.set_queue_field(QueueField::Status, &format!("i64 {status}"));
            emitter.set_queue_field(QueueField::Tail, "ptr null");
        });
        self.enter("suspended");
        instruction!(self, "call void @llvm.coro.end(ptr %handle, i1 false, token none)");
        instruction!(self, "ret ptr %handle");
        self.start("destroyed");
        instruction!(self, "unreachable");
        let symbol = self.unit.symbol(&function.name);
        self.unit.text += &format!(
            "define internal ptr {symbol}(ptr %context, ptr %queue, ptr %poll, ptr %arguments) nounwind presplitcoroutine {{\n{}{}}}\n",
            self.allocas, self.body
        );
        Ok(())
    }

    /// Gives the turn to the next process.
    pub fn suspend(&mut self) {
        let saved = compute!(self, "call token @llvm.coro.save(ptr %handle)");
        instruction!(self, "call void @llvm.coro.await.suspend.handle(ptr %queue, ptr %handle, ptr @next)");
        self.suspend_with(&saved);
    }

    fn suspend_with(&mut self, saved: &str) {
        let (outcome, resumed) =
            (compute!(self, "call i8 @llvm.coro.suspend(token {saved}, i1 false)"), self.fresh("resumed"));
        instruction!(
            self,
            "switch i8 {outcome}, label %suspended [i8 0, label %{resumed} i8 1, label %destroyed]"
        );
        self.start(&resumed);
    }

    pub fn queue_field(&mut self, field: QueueField, field_type: &str) -> String {
        let address = compute!(self, "getelementptr inbounds i64, ptr %queue, i64 {}", field as usize);
        compute!(self, "load {field_type}, ptr {address}")
    }

    pub fn set_queue_field(&mut self, field: QueueField, typed_value: &str) {
        let address = compute!(self, "getelementptr inbounds i64, ptr %queue, i64 {}", field as usize);
        instruction!(self, "store {typed_value}, ptr {address}");
    }
}
