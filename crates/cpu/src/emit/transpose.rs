//! Copies a row for each lane to or from a panel, transposing in registers.
//!
//! Sixteen bytes of each row go into the 128-bit parts of a few registers. Interleaving within
//! those parts, the cheapest shuffle everywhere, then transposes them all at once.

use crate::optimize::{lane_stride, transposed_columns};
use alluvion_ir::{Kind, Loop, Scalar, walk};

use super::function::Emitter;
use super::{compute, instruction};

const PART_BYTES: usize = 16;
/// More rows at once would have their addresses spilled.
const MAX_ROWS: usize = 16;

#[derive(Clone, Copy)]
struct Shape {
    bytes: usize,
    rows: usize,
    inward: bool,
    /// How many bytes ahead of the rows to prefetch, or zero.
    ahead: i64,
}

impl Emitter<'_, '_> {
    pub fn transposing_copy(&mut self, counted: &Loop, ahead: i64) {
        let (inner_columns, copy) = transposed_columns(counted);
        let (Kind::Load { array: source, indices: from }, Kind::Store { array: target, indices: to, .. }) =
            (&copy.body[0].kind, &copy.body[1].kind)
        else {
            unreachable!("a copy loads and then stores")
        };
        let inward = self.lanes().varying.contains(target);
        let ((array, outer), (panel, inner)) =
            if inward { ((*source, from), (*target, to)) } else { ((*target, to), (*source, from)) };
        let (lanes, bytes) = (self.lanes(), self.scalar(array).storage_bytes());
        let stride = lane_stride(self.function.values.array(array), outer, lanes.counter, &lanes.varying);
        let (stride, width, count) =
            (stride.expect("rows are evenly spaced"), lanes.width, lanes.count.clone());
        let shape = Shape { bytes, rows: width.min(MAX_ROWS).min(64 / bytes), inward, ahead };
        let helper = self.transposer(shape);

        let (lower, upper) = (self.bound(&counted.lower, "smax"), self.bound(&counted.upper, "smin"));
        let columns = compute!(self, "sub i64 {upper}, {lower}");
        let columns = compute!(self, "mul i64 {columns}, {inner_columns}");
        let last = compute!(self, "sub i64 {count}, 1");
        self.operands[counted.counter] = lower;
        walk(&counted.body, &mut |operation| {
            if let Some(inner) = operation.as_loop() {
                self.operands[inner.counter] = "0".to_owned();
            }
        });
        let rows = self.slot_address(array, &self.flat_index(array, outer));
        // Lanes that are not running stand in for the last that is, whose own turn comes after theirs.
        for first in (0..width).step_by(shape.rows).rev() {
            let vectors =
                self.slot_address(panel, &(self.flat_index(panel, inner) * width as i64 + first as i64));
            let strides = format!("i64 {width}, i64 {stride}");
            instruction!(
                self,
                "call void {helper}(ptr {vectors}, ptr {rows}, {strides}, i64 {first}, i64 {last}, i64 {columns})"
            );
        }
    }

    /// The function for a shape. It is shared, because shuffles are slow to compile.
    fn transposer(&mut self, shape: Shape) -> String {
        let name = format!("@transpose.{}.{}.{}.{}", shape.bytes, shape.rows, shape.inward, shape.ahead);
        if self.unit.helpers.insert(name.clone()) {
            let mut emitter = Emitter::new(self.unit, self.function);
            emitter.transposer_body(shape);
            let parameters =
                "ptr %panel, ptr %array, i64 %width, i64 %stride, i64 %first, i64 %last, i64 %columns";
            let body = emitter.body;
            self.unit.text += &format!(
                "define internal void {name}({parameters}) nounwind noinline {{\n{body}  ret void\n}}\n"
            );
        }
        name
    }

    fn transposer_body(&mut self, shape: Shape) {
        // Floats, because AVX has their shuffles at full width. Moving them changes no bit.
        let slot = match shape.bytes {
            4 => "float".to_owned(),
            8 => "double".to_owned(),
            bytes => format!("i{}", 8 * bytes),
        };
        let side = PART_BYTES / shape.bytes;
        let rows: Vec<_> = (0..shape.rows).map(|row| self.row_address(&slot, &row.to_string())).collect();
        let whole = compute!(self, "and i64 %columns, -{side}");
        self.plain_loop("%block", ("0", &whole, side as i64), |emitter| {
            if shape.ahead > 0 {
                emitter.prefetch_block(shape, &slot);
            }
            emitter.transpose_block(shape, &slot, &rows)
        });
        let whole = self.intrinsic("smax", Scalar::Index, &[&whole, "0"]);
        self.plain_loop("%column", (&whole, "%columns", 1), |emitter| {
            emitter.plain_loop("%turn", ("0", &shape.rows.to_string(), 1), |emitter| {
                let row = compute!(emitter, "sub i64 {}, %turn", shape.rows - 1);
                let outer = emitter.row_address(&slot, &row);
                let outer = compute!(emitter, "getelementptr {slot}, ptr {outer}, i64 %column");
                let inner = emitter.vector_address(&slot, "%column");
                let inner = compute!(emitter, "getelementptr {slot}, ptr {inner}, i64 {row}");
                let (source, target) = if shape.inward { (outer, inner) } else { (inner, outer) };
                let element = compute!(emitter, "load {slot}, ptr {source}, align 1");
                instruction!(emitter, "store {slot} {element}, ptr {target}, align 1");
            })
        });
    }

    fn plain_loop(
        &mut self,
        counter: &str,
        (lower, upper, step): (&str, &str, i64),
        body: impl FnOnce(&mut Self),
    ) {
        let exit = self.fresh("done");
        self.shaped = true;
        let emitted = self.count(counter, (lower, upper, step, false), &exit, |emitter, _| {
            body(emitter);
            Ok(())
        });
        emitted.expect("the body cannot fail");
    }

    fn row_address(&mut self, slot: &str, row: &str) -> String {
        let lane = compute!(self, "add i64 %first, {row}");
        let lane = self.intrinsic("smin", Scalar::Index, &[&lane, "%last"]);
        let offset = compute!(self, "mul i64 {lane}, %stride");
        compute!(self, "getelementptr {slot}, ptr %array, i64 {offset}")
    }

    fn vector_address(&mut self, slot: &str, column: &str) -> String {
        let offset = compute!(self, "mul i64 {column}, %width");
        compute!(self, "getelementptr {slot}, ptr %panel, i64 {offset}")
    }

    /// A line holds four blocks, so each block asks for a quarter of the rows.
    fn prefetch_block(&mut self, shape: Shape, slot: &str) {
        let quarter = shape.rows.div_ceil(4);
        let turn = compute!(self, "lshr i64 %block, {}", (PART_BYTES / shape.bytes).ilog2());
        let turn = compute!(self, "and i64 {turn}, 3");
        let first = compute!(self, "mul i64 {turn}, {quarter}");
        let first = compute!(self, "add i64 {first}, %first");
        let position = compute!(self, "mul i64 {first}, %stride");
        let position = compute!(self, "add i64 {position}, %block");
        let mut address = compute!(self, "getelementptr {slot}, ptr %array, i64 {position}");
        for _ in 0..quarter {
            self.prefetch(&address, shape.ahead);
            address = compute!(self, "getelementptr {slot}, ptr {address}, i64 %stride");
        }
    }

    fn transpose_block(&mut self, shape: Shape, slot: &str, rows: &[String]) {
        let (side, count) = (PART_BYTES / shape.bytes, shape.rows);
        let (part, vector) = (format!("<{side} x {slot}>"), format!("<{count} x {slot}>"));
        let rows: Vec<_> =
            rows.iter().map(|row| compute!(self, "getelementptr {slot}, ptr {row}, i64 %block")).collect();
        let mut column_address = |column: usize| {
            let column = compute!(self, "add i64 %block, {column}");
            self.vector_address(slot, &column)
        };
        let columns: Vec<_> = (0..side).map(&mut column_address).collect();

        let mut registers = Vec::new();
        for (register, column) in columns.iter().enumerate() {
            if !shape.inward {
                registers.push(compute!(self, "load {vector}, ptr {column}, align 16"));
                continue;
            }
            let parts = rows.iter().skip(register).step_by(side);
            let mut parts: Vec<_> =
                parts.map(|row| compute!(self, "load {part}, ptr {row}, align 1")).collect();
            while parts.len() > 1 {
                let length = count / parts.len();
                let both: Vec<_> = (0..2 * length).collect();
                parts = parts
                    .chunks(2)
                    .map(|pair| self.shuffle((length, slot), [&pair[0], &pair[1]], &both))
                    .collect();
            }
            registers.extend(parts);
        }
        for _ in 0..side.ilog2() {
            let mut interleave = |register: usize| {
                let pick =
                    |at: usize| at % 2 * count + at / side * side + register % 2 * side / 2 + at % side / 2;
                let pair = [register / 2, register / 2 + side / 2].map(|which| registers[which].as_str());
                self.shuffle((count, slot), pair, &(0..count).map(pick).collect::<Vec<_>>())
            };
            registers = (0..side).map(&mut interleave).collect();
        }
        if shape.inward {
            for (register, column) in registers.iter().zip(&columns) {
                instruction!(self, "store {vector} {register}, ptr {column}, align 16");
            }
            return;
        }
        for (row, address) in rows.iter().enumerate().rev() {
            let picks: Vec<_> = (row / side * side..).take(side).collect();
            let piece = self.shuffle((count, slot), [&registers[row % side], "poison"], &picks);
            instruction!(self, "store {part} {piece}, ptr {address}, align 1");
        }
    }
}
