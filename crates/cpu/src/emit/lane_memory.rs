//! Loads and stores in a lockstep loop: whole vectors where the elements are near, else one by one.

use crate::optimize::lane_stride;
use alluvion_ir::{Affine, Scalar, Value};

use super::function::Emitter;
use super::lanes::{carrier, vector_of};
use super::memory::slot_name;
use super::{compute, instruction};

/// Up to this stride, a wider access and a shuffle beat a gather.
const NEAR: i64 = 4;

enum Place {
    /// One aligned vector in an array of the lanes' own.
    Own(String),
    /// The address of the lowest lane's element, and the stride.
    Near(String, i64),
    /// An address for each lane.
    Scattered(String),
}

impl Emitter<'_, '_> {
    /// Whether an access touches memory only in the lanes that are running.
    pub fn is_masked(&self, array: Value, indices: &[Affine]) -> bool {
        let varies = |value: Value| self.lanes().varying.contains(&value);
        indices.iter().any(|index| index.uses_any(varies)) && !varies(array)
    }

    /// The address of an element, counted in slots. It may be outside the array if no running lane uses it.
    pub fn slot_address(&mut self, array: Value, position: &Affine) -> String {
        let position = self.affine(position);
        compute!(
            self,
            "getelementptr {}, ptr {}, i64 {position}",
            slot_name(self.scalar(array)),
            self.operands[array]
        )
    }

    fn place(&mut self, array: Value, indices: &[Affine]) -> Place {
        let (lanes, array_type) = (self.lanes(), self.function.values.array(array));
        let (width, own) = (lanes.width as i64, lanes.varying.contains(&array));
        let flat = self.flat_index(array, indices);
        let stride = lane_stride(array_type, indices, lanes.counter, &lanes.varying);
        match stride {
            Some(0) if own => Place::Own(self.slot_address(array, &(flat * width))),
            Some(stride @ (1..=NEAR)) if !own => Place::Near(self.slot_address(array, &flat), stride),
            Some(stride) if !own && (-NEAR..0).contains(&stride) => {
                Place::Near(self.slot_address(array, &(flat + stride * (width - 1))), stride)
            }
            _ => {
                let short = !array_type.is_dynamic() && array_type.bytes() < 1 << 24;
                let flat = if own { flat * width } else { flat };
                let mut positions = self.with_vectors(true, |emitter| emitter.affine(&flat));
                if own {
                    positions =
                        compute!(self, "add <{width} x i64> {positions}, {}", vector_of("i64", 0..width));
                }
                if short {
                    positions = compute!(self, "trunc <{width} x i64> {positions} to <{width} x i32>");
                }
                let (slot, index) = (slot_name(array_type.element), if short { "i32" } else { "i64" });
                let base = &self.operands[array];
                Place::Scattered(compute!(
                    self,
                    "getelementptr {slot}, ptr {base}, <{width} x {index}> {positions}"
                ))
            }
        }
    }

    /// Picks elements of two vectors of `count` elements.
    pub fn shuffle(
        &mut self,
        (count, element): (usize, &str),
        [first, second]: [&str; 2],
        picks: &[usize],
    ) -> String {
        let (vector, positions) = (format!("<{count} x {element}>"), vector_of("i32", picks));
        compute!(
            self,
            "shufflevector {vector} {first}, {vector} {second}, <{} x i32> {positions}",
            picks.len()
        )
    }

    /// Where each lane's element is in a near access.
    fn positions(&self, stride: i64) -> Vec<usize> {
        let width = self.lanes().width;
        (0..width)
            .map(|lane| stride.unsigned_abs() as usize * if stride > 0 { lane } else { width - 1 - lane })
            .collect()
    }

    /// Moves each lane to its position in a near access, with zeros between.
    fn spread(&mut self, vector: String, element: &str, stride: i64) -> String {
        if stride == 1 {
            return vector;
        }
        let (width, positions) = (self.lanes().width, self.positions(stride));
        let lane_at = |position| positions.iter().position(|at| *at == position).unwrap_or(width);
        let picks: Vec<_> = (0..width * stride.unsigned_abs() as usize).map(lane_at).collect();
        self.shuffle((width, element), [&vector, "zeroinitializer"], &picks)
    }

    fn mask(&self) -> String {
        self.lanes().mask.clone().unwrap_or_else(|| "splat (i1 true)".into())
    }

    /// A load may take in the elements between those of running lanes, which spares a shuffle of masks.
    fn mask_to_load(&mut self, stride: i64) -> String {
        let lanes = self.lanes();
        if stride < 2 || lanes.mask != lanes.leading {
            return self.spread(self.mask(), "i1", stride);
        }
        let (length, count) = (lanes.width * stride as usize, lanes.count.clone());
        let vector = format!("<{length} x i32>");
        let count = compute!(self, "trunc i64 {count} to i32");
        let count = compute!(self, "insertelement {vector} poison, i32 {count}, i64 0");
        let count = self.shuffle((length, "i32"), [&count, "poison"], &vec![0; length]);
        let next_lanes = vector_of("i32", (0..length).map(|position| position.div_ceil(stride as usize)));
        compute!(self, "icmp ult {vector} {next_lanes}, {count}")
    }

    /// Calls `llvm.masked.<name>` on `count` slots. It stores `stored`, or loads if there is none.
    fn masked(
        &mut self,
        name: &str,
        (count, scalar): (usize, Scalar),
        stored: Option<&str>,
        address: &str,
        mask: &str,
    ) -> String {
        let (vector, bytes) = (format!("<{count} x {}>", slot_name(scalar)), scalar.storage_bytes());
        let (pointer, suffix) = match name {
            "load" | "store" => ("ptr".to_owned(), "p0".to_owned()),
            _ => (format!("<{count} x ptr>"), format!("v{count}p0")),
        };
        let kind = if scalar.is_float() { 'f' } else { 'i' };
        let function = format!("@llvm.masked.{name}.v{count}{kind}{}.{suffix}", 8 * bytes);
        let (types, arguments) = (
            format!("{pointer}, i32, <{count} x i1>"),
            format!("{pointer} {address}, i32 {bytes}, <{count} x i1> {mask}"),
        );
        if let Some(stored) = stored {
            self.unit.declarations.insert(format!("declare void {function}({vector}, {types})"));
            instruction!(self, "call void {function}({vector} {stored}, {arguments})");
            return String::new();
        }
        self.unit.declarations.insert(format!("declare {vector} {function}({types}, {vector})"));
        compute!(self, "call {vector} {function}({arguments}, {vector} zeroinitializer)")
    }

    /// Picks every lane's element out of whole vectors. Those stay within what this load and its
    /// neighbours span, so they need no mask, and neighbours that pick from the same ones share them.
    fn load_spaced(&mut self, array: Value, position: &Affine, address: &str, stride: i64) -> String {
        let (width, scalar) = (self.lanes().width as i64, self.scalar(array));
        let (slot, bytes) = (slot_name(scalar), scalar.storage_bytes());
        let neighbours = self
            .lanes()
            .loaded
            .iter()
            .filter(|(other, at)| *other == array && at.terms() == position.terms());
        let offsets =
            neighbours.map(|(_, at)| at.constant - position.constant).filter(|offset| offset.abs() < width);
        let (least, most) =
            offsets.fold((0, 0), |(least, most), offset| (offset.min(least), offset.max(most)));
        let last = most + (stride - 1) * (width - 1);
        let starts: Vec<_> = (0..stride).map(|piece| (least % stride + piece * width).min(last)).collect();
        let mut picked = "poison".to_owned();
        for start in starts {
            let address = compute!(self, "getelementptr {slot}, ptr {address}, i64 {start}");
            let vector = compute!(self, "load <{width} x {slot}>, ptr {address}, align {bytes}");
            let pick = |lane: i64| match lane * stride - start {
                within if (0..width).contains(&within) => (width + within) as usize,
                _ => lane as usize,
            };
            let picks: Vec<_> = (0..width).map(pick).collect();
            picked = self.shuffle((width as usize, &slot), [&picked, &vector], &picks);
        }
        picked
    }

    pub fn load_lanes(&mut self, array: Value, indices: &[Affine]) -> String {
        if let Some(entries) = self.look_up(array, indices) {
            return entries;
        }
        let (width, scalar) = (self.lanes().width, self.scalar(array));
        let (slot, bytes) = (slot_name(scalar), scalar.storage_bytes());
        let slots = match self.place(array, indices) {
            Place::Own(address) => {
                compute!(self, "load <{width} x {slot}>, ptr {address}, align {}", (width * bytes).min(64))
            }
            Place::Near(address, stride @ 2..) if self.lanes().mask.is_none() => {
                self.load_spaced(array, &self.flat_index(array, indices), &address, stride)
            }
            Place::Near(address, stride) => {
                let count = width * stride.unsigned_abs() as usize;
                let wide = if count == width && self.lanes().mask.is_none() {
                    compute!(self, "load <{width} x {slot}>, ptr {address}, align {bytes}")
                } else {
                    let mask = self.mask_to_load(stride);
                    self.masked("load", (count, scalar), None, &address, &mask)
                };
                if stride == 1 {
                    wide
                } else {
                    self.shuffle((count, &slot), [&wide, "poison"], &self.positions(stride))
                }
            }
            Place::Scattered(addresses) => {
                self.masked("gather", (width, scalar), None, &addresses, &self.mask())
            }
        };
        if scalar.is_float() {
            return slots;
        }
        self.with_vectors(true, |emitter| {
            emitter.resize(slots, Scalar::unsigned(8 * bytes as u32), carrier(scalar).width())
        })
    }

    /// The same bits, with their origin hidden. With AVX-512, LLVM 22 folds a truncation into a masked
    /// store, and if it finds that only one lane runs, stores that lane at its full width.
    fn fenced(&mut self, value: &str, vector: &str, bytes: usize) -> String {
        let (floats, suffix) = match bytes / 4 {
            0 => ("half".to_owned(), "f16".to_owned()),
            count => (format!("<{count} x float>"), format!("v{count}f32")),
        };
        let fence = format!("{floats} @llvm.arithmetic.fence.{suffix}");
        self.unit.declarations.insert(format!("declare {fence}({floats})"));
        let hidden = compute!(self, "bitcast {vector} {value} to {floats}");
        let hidden = compute!(self, "call {fence}({floats} {hidden})");
        compute!(self, "bitcast {floats} {hidden} to {vector}")
    }

    pub fn store_lanes(&mut self, value: Value, array: Value, indices: &[Affine]) {
        let (width, scalar) = (self.lanes().width, self.scalar(array));
        let (slot, bytes) = (slot_name(scalar), scalar.storage_bytes());
        let mut slots = self.with_vectors(true, |emitter| {
            let operand = emitter.operand(value);
            if scalar.is_float() {
                operand
            } else {
                emitter.resize(operand, carrier(scalar), 8 * bytes as u32)
            }
        });
        let vector = format!("<{width} x {slot}>");
        match self.place(array, indices) {
            Place::Own(address) => {
                let alignment = (width * bytes).min(64);
                // Lanes that were not running when the array was declared never read it.
                if self.lanes().arrays[&array] != self.lanes().mask {
                    let old = compute!(self, "load {vector}, ptr {address}, align {alignment}");
                    slots = compute!(
                        self,
                        "select <{width} x i1> {}, {vector} {slots}, {vector} {old}",
                        self.mask()
                    );
                }
                instruction!(self, "store {vector} {slots}, ptr {address}, align {alignment}");
            }
            Place::Near(address, stride) => {
                if stride.abs() == 1 && self.lanes().mask.is_none() {
                    let ordered = self.spread(slots, &slot, stride);
                    instruction!(self, "store {vector} {ordered}, ptr {address}, align {bytes}");
                } else {
                    if cfg!(target_arch = "x86_64") && !scalar.is_float() && bytes < 8 && width > 1 {
                        slots = self.fenced(&slots, &vector, width * bytes);
                    }
                    let (count, wide) =
                        (width * stride.unsigned_abs() as usize, self.spread(slots, &slot, stride));
                    let mask = self.spread(self.mask(), "i1", stride);
                    self.masked("store", (count, scalar), Some(&wide), &address, &mask);
                }
            }
            Place::Scattered(addresses) => {
                self.masked("scatter", (width, scalar), Some(&slots), &addresses, &self.mask());
            }
        }
    }
}
