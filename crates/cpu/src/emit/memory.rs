//! Arrays: where they live, and the addresses and slots of their elements.

use alluvion_ir::{Affine, ArrayType, DYNAMIC, Operation, Scalar, Span, Value};
use alluvion_native::wide::{is_in_memory, word_count};
use alluvion_native::{Storage, StorageKind};

use super::function::Emitter;
use super::{compute, instruction, type_name};

const LARGEST_STACK_ARRAY: usize = 16 << 10;
/// For all arrays together. It leaves room on a thread with a small stack.
const STACK_BUDGET: usize = 128 << 10;
/// A table up to this size is written into the code, where LLVM can fold reads of it.
const LARGEST_INLINE_TABLE: usize = 1 << 10;

/// The type that fills a scalar's slot.
pub fn slot_name(scalar: Scalar) -> String {
    if scalar.is_float() { type_name(scalar) } else { format!("i{}", 8 * scalar.storage_bytes()) }
}

impl<'module> Emitter<'_, 'module> {
    pub fn length(&self, array: Value) -> String {
        match self.function.values.array(array).shape[0] {
            DYNAMIC => format!("%{array}.length"),
            extent => extent.to_string(),
        }
    }

    fn add_storage(&mut self, bytes: usize, kind: StorageKind, span: &Span) -> usize {
        self.unit.image.storage.push(Storage { bytes, kind, span: span.clone() });
        self.unit.image.storage.len() - 1
    }

    fn use_storage(&mut self, position: usize) -> String {
        if !self.storage.contains(&position) {
            self.storage.push(position);
        }
        format!("%storage{position}")
    }

    /// Whether the stack has room for an array, which then counts as taken.
    fn take_stack(&mut self, bytes: usize) -> bool {
        let fits = bytes <= LARGEST_STACK_ARRAY && self.unit.stack_bytes + bytes <= STACK_BUDGET;
        if fits {
            self.unit.stack_bytes += bytes;
        }
        fits
    }

    /// Room in the memory of this thread or process, if the code has any.
    fn take_scratch(&mut self, bytes: usize) -> Option<String> {
        let offset = self.scratch_bytes?;
        self.scratch_bytes = Some(offset + bytes.next_multiple_of(64));
        Some(compute!(self, "getelementptr inbounds i8, ptr %scratch, i64 {offset}"))
    }

    /// Room for the words of one value.
    pub fn new_slot(&mut self, scalar: Scalar) -> String {
        let bytes = (8 * word_count(scalar)).next_multiple_of(64);
        if !is_in_memory(scalar) || self.take_stack(bytes) {
            let slot = self.fresh("%slot");
            self.allocas += &format!("  {slot} = alloca [{bytes} x i8], align 64\n");
            return slot;
        }
        if let Some(slot) = self.take_scratch(bytes) {
            return slot;
        }
        let span = &self.function.span;
        let position = self.wide_storage.unwrap_or_else(|| self.add_storage(0, StorageKind::Scratch, span));
        self.wide_storage = Some(position);
        let (storage, offset) = (self.use_storage(position), self.unit.image.storage[position].bytes);
        self.unit.image.storage[position].bytes += bytes;
        compute!(self, "getelementptr inbounds i8, ptr {storage}, i64 {offset}")
    }

    fn copy_slot(&mut self, scalar: Scalar, source: &str, target: &str) {
        self.unit.declarations.insert("declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)".into());
        let bytes = scalar.storage_bytes();
        instruction!(
            self,
            "call void @llvm.memmove.p0.p0.i64(ptr {target}, ptr {source}, i64 {bytes}, i1 false)"
        );
    }

    /// Defines constant data. `None` is all zeros.
    pub fn declare_bytes(&mut self, name: &str, length: usize, data: Option<&[u8]>) {
        let escaped = |bytes: &[u8]| {
            format!("c\"{}\"", bytes.iter().map(|byte| format!("\\{byte:02X}")).collect::<String>())
        };
        let data = data.map_or("zeroinitializer".into(), escaped);
        self.unit.declarations.insert(format!("{name} = private constant [{length} x i8] {data}, align 64"));
    }

    pub fn allocate(&mut self, operation: &Operation, zeroed: bool) {
        self.allocate_as(
            operation.result(),
            self.function.values.array(operation.result()),
            zeroed,
            operation,
        );
    }

    pub fn allocate_as(&mut self, value: Value, array: &ArrayType, zeroed: bool, operation: &Operation) {
        let (mut bytes, mut slot) = (array.bytes(), slot_name(array.element));
        let mut alignment = 8;
        if let Some(lanes) = &self.lanes {
            (bytes, slot, alignment) = (bytes * lanes.width, format!("<{} x {slot}>", lanes.width), 64);
        }
        let mut pointer = self.fresh("%array");
        if array.shape.is_empty() && !is_in_memory(array.element) {
            self.allocas += &format!("  {pointer} = alloca {slot}, align {alignment}\n");
            instruction!(self, "store {slot} zeroinitializer, ptr {pointer}, align 8");
        } else {
            if array.shape.is_empty() {
                pointer = self.new_slot(array.element);
            } else if self.take_stack(bytes) {
                self.allocas += &format!("  {pointer} = alloca [{} x {slot}], align 64\n", array.count());
            } else if let Some(scratch) = self.take_scratch(bytes) {
                pointer = scratch;
            } else {
                let position = self.add_storage(bytes, StorageKind::Scratch, &operation.span);
                pointer = self.use_storage(position);
            }
            if zeroed || array.shape.is_empty() {
                self.unit.declarations.insert("declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)".into());
                instruction!(
                    self,
                    "call void @llvm.memset.p0.i64(ptr align 64 {pointer}, i8 0, i64 {bytes}, i1 false)"
                );
            }
        }
        self.operands[value] = pointer;
    }

    pub fn global_storage(&mut self, operation: &Operation, name: &'module str) -> usize {
        let (global, known) = (&self.unit.module.globals[name], self.unit.globals.get(name).copied());
        let kind = StorageKind::Global {
            name: name.to_owned(),
            initial: global.initial.clone(),
            constant: global.constant,
        };
        let position = known.unwrap_or_else(|| self.add_storage(global.array.bytes(), kind, &operation.span));
        self.unit.globals.insert(name, position);
        position
    }

    pub fn global(&mut self, operation: &Operation, name: &'module str) {
        let (number, _, global) = self.unit.module.globals.get_full(name).expect("a verified global");
        let bytes = global.array.bytes();
        self.operands[operation.result()] = if global.constant && bytes <= LARGEST_INLINE_TABLE {
            let table = format!("@table{number}");
            self.declare_bytes(&table, bytes, global.initial.as_deref());
            table
        } else {
            let position = self.global_storage(operation, name);
            self.use_storage(position)
        };
    }

    /// The position of an element in its array, or of a channel in its array of streams.
    pub fn flat_index(&self, array: Value, indices: &[Affine]) -> Affine {
        let shape = self.function.values[array].value_type.shape();
        let axes = indices.iter().zip(shape);
        axes.fold(0.into(), |offset: Affine, (index, extent)| offset * *extent as i64 + index.clone())
    }

    pub fn address(&mut self, array: Value, indices: &[Affine]) -> String {
        match self.flat_index(array, indices) {
            first if first.as_constant() == Some(0) => self.operands[array].clone(),
            flat => {
                let position = self.affine(&flat);
                compute!(
                    self,
                    "getelementptr inbounds {}, ptr {}, i64 {position}",
                    slot_name(self.scalar(array)),
                    self.operands[array]
                )
            }
        }
    }

    pub fn load_slot(&mut self, scalar: Scalar, address: &str) -> String {
        if is_in_memory(scalar) {
            let copy = self.new_slot(scalar);
            self.copy_slot(scalar, address, &copy);
            return copy;
        }
        let (slot, own) = (slot_name(scalar), type_name(scalar));
        let loaded = compute!(self, "load {slot}, ptr {address}, align {}", scalar.storage_bytes().min(8));
        if slot == own { loaded } else { compute!(self, "trunc {slot} {loaded} to {own}") }
    }

    pub fn store_slot(&mut self, value: Value, address: &str, alignment: usize) {
        let scalar = self.scalar(value);
        let mut stored = self.operands[value].clone();
        if is_in_memory(scalar) {
            return self.copy_slot(scalar, &stored, address);
        }
        if scalar.is_integer() {
            stored = self.resize(stored, scalar, 8 * scalar.storage_bytes() as u32);
        }
        instruction!(self, "store {} {stored}, ptr {address}, align {}", slot_name(scalar), alignment.min(8));
    }
}
