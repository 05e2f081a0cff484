//! A small table stays in vector registers, and a shuffle picks each lane's entry, where a gather would load
//! them one by one. LLVM has no portable shuffle by positions that vary, so these are x86-64's.

use alluvion_ir::{Affine, Value};

use super::compute;
use super::function::Emitter;
use super::lanes::vector_of;
use crate::optimize::lane_stride;

impl Emitter<'_, '_> {
    /// Each lane's element, if the array is such a table and the subscripts come from data.
    pub fn look_up(&mut self, array: Value, indices: &[Affine]) -> Option<String> {
        let (lanes, table) = (self.lanes(), self.function.values.array(array));
        let is_regular = lane_stride(table, indices, lanes.counter, &lanes.varying).is_some();
        if is_regular || lanes.varying.contains(&array) || !self.unit.machine.shuffles(table) {
            return None;
        }
        let (width, words) = (lanes.width, self.unit.machine.vector_bytes / 4);
        let flat = self.flat_index(array, indices);
        let positions = self.with_vectors(true, |emitter| emitter.affine(&flat));
        let positions = compute!(self, "trunc <{width} x i64> {positions} to <{width} x i32>");
        // A lane that is not running may hold anything, which must not spread to the others.
        let positions = compute!(self, "freeze <{width} x i32> {positions}");
        let mut parts = Vec::new();
        for first in (0..width).step_by(words) {
            let picks: Vec<_> = (first..first + words).map(|lane| lane % width).collect();
            let part = self.shuffle((width, "i32"), [&positions, "poison"], &picks);
            parts.push(self.pick(array, 0, table.count(), &part));
        }
        let mut length = words;
        while parts.len() > 1 {
            let picks: Vec<_> = (0..2 * length).collect();
            parts = parts
                .chunks(2)
                .map(|pair| self.shuffle((length, "i32"), [&pair[0], &pair[1]], &picks))
                .collect();
            length *= 2;
        }
        let picks = vector_of("i32", 0..width);
        let entries = compute!(
            self,
            "shufflevector <{length} x i32> {}, <{length} x i32> poison, <{width} x i32> {picks}",
            parts[0]
        );
        Some(compute!(
            self,
            "bitcast <{width} x i32> {entries} to <{width} x {}>",
            super::type_name(table.element)
        ))
    }

    /// One register of entries, from among the `count` that start at `first`. Only the low bits of a position count.
    fn pick(&mut self, array: Value, first: usize, count: usize, positions: &str) -> String {
        let words = self.unit.machine.vector_bytes / 4;
        let vector = format!("<{words} x i32>");
        let mut register = |first: usize| {
            let address = compute!(self, "getelementptr i32, ptr {}, i64 {first}", self.operands[array]);
            compute!(self, "load {vector}, ptr {address}, align 4")
        };
        let (name, operands) = match (words, count) {
            (8, 8) => ("avx2.permd", vec![register(first), positions.to_owned()]),
            (16, 16) => ("avx512.permvar.si.512", vec![register(first), positions.to_owned()]),
            (16, 32) => {
                ("avx512.vpermi2var.d.512", vec![register(first), positions.to_owned(), register(first + 16)])
            }
            _ => {
                let half = count / 2;
                let [lower, upper] =
                    [first, first + half].map(|start| self.pick(array, start, half, positions));
                let raised = compute!(self, "shl {vector} {positions}, splat (i32 {})", 31 - half.ilog2());
                let is_upper = compute!(self, "icmp slt {vector} {raised}, zeroinitializer");
                return compute!(
                    self,
                    "select <{words} x i1> {is_upper}, {vector} {upper}, {vector} {lower}"
                );
            }
        };
        let types = vec![vector.as_str(); operands.len()].join(", ");
        self.unit.declarations.insert(format!("declare {vector} @llvm.x86.{name}({types})"));
        let arguments: Vec<_> = operands.iter().map(|operand| format!("{vector} {operand}")).collect();
        compute!(self, "call {vector} @llvm.x86.{name}({})", arguments.join(", "))
    }
}
