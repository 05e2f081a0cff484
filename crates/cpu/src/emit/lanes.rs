//! Loops whose iterations run in lockstep. A value that differs between lanes is a vector, a
//! condition that does is a mask, and an array declared inside has its lanes' copies interleaved.
//! Everything else is emitted as it would be outside.

use crate::optimize::{PARTIAL_LANES, TRANSPOSE, varying_values};
use alluvion_ir::analysis::may_divide_by_zero;
use alluvion_ir::{Affine, Diagnostic, Kind, Loop, Operation, Scalar, Unary, Value, contains};
use rustc_hash::{FxHashMap, FxHashSet};

use super::function::Emitter;
use super::scalar::constant;
use super::{compute, instruction, type_name};

type Emitted = Result<(), Diagnostic>;

pub struct Lanes {
    pub width: usize,
    /// Its operand is the first lane's value.
    pub counter: Value,
    pub varying: FxHashSet<Value>,
    /// How many lanes the loop's bounds leave.
    pub count: String,
    /// The lanes that are running, unless all are.
    pub mask: Option<String>,
    /// The mask that the bounds alone give.
    pub leading: Option<String>,
    /// The mask under which each of the lanes' own arrays was declared.
    pub arrays: FxHashMap<Value, Option<String>>,
    /// The array and the position of each load that every running lane makes.
    pub loaded: Vec<(Value, Affine)>,
    /// The index values that are affine in the counter and in values that all lanes share.
    regular: FxHashMap<Value, Affine>,
}

/// LLVM takes a vector of odd-width integers apart, so each is held extended to its slot's width.
pub fn carrier(scalar: Scalar) -> Scalar {
    match scalar {
        Scalar::Integer { width: 2.., signed } => Scalar::integer(8 * scalar.storage_bytes() as u32, signed),
        _ => scalar,
    }
}

/// A vector constant, or the positions for a shuffle.
pub fn vector_of(element: &str, items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| format!("{element} {}", item.to_string())).collect();
    format!("<{}>", items.join(", "))
}

impl<'module> Emitter<'_, 'module> {
    pub fn lanes(&self) -> &Lanes {
        self.lanes.as_ref().expect("inside a lockstep loop")
    }

    fn lanes_mut(&mut self) -> &mut Lanes {
        self.lanes.as_mut().expect("inside a lockstep loop")
    }

    /// A scalar's type in the instruction being emitted.
    pub fn type_of(&self, scalar: Scalar) -> String {
        self.width.map_or(type_name(scalar), |width| format!("<{width} x {}>", type_name(scalar)))
    }

    /// A scalar constant as an operand of the instruction being emitted.
    pub fn literal(&self, scalar: Scalar, text: impl ToString) -> String {
        let text = text.to_string();
        if self.width.is_some() { format!("splat ({} {text})", type_name(scalar)) } else { text }
    }

    /// A value as an operand of the instruction being emitted.
    pub fn operand(&mut self, value: Value) -> String {
        let text = self.operands[value].clone();
        let Some(width) = self.width else { return text };
        if value == self.lanes().counter {
            let first = self.broadcast(Scalar::Index, &text);
            compute!(self, "add <{width} x i64> {first}, {}", vector_of("i64", 0..width))
        } else if self.lanes().varying.contains(&value) {
            text
        } else {
            let (own, held) = (self.function.values.scalar(value), self.scalar(value));
            let text = match self.ranges.of(value, &self.function.values).as_point() {
                _ if own == held => text,
                Some(raw) => constant(held, raw),
                None => self.with_vectors(false, |emitter| emitter.resize(text, own, held.width())),
            };
            self.broadcast(held, &text)
        }
    }

    fn broadcast(&mut self, scalar: Scalar, text: &str) -> String {
        if !text.starts_with('%') {
            return self.literal(scalar, text);
        }
        let (own, vector) = (type_name(scalar), self.type_of(scalar));
        let one = compute!(self, "insertelement {vector} poison, {own} {text}, i64 0");
        compute!(
            self,
            "shufflevector {vector} {one}, {vector} poison, {} zeroinitializer",
            self.type_of(Scalar::INT32)
        )
    }

    /// Runs `emit` with instructions being vectors, or not.
    pub fn with_vectors<T>(&mut self, vectors: bool, emit: impl FnOnce(&mut Self) -> T) -> T {
        let width = vectors.then(|| self.lanes().width);
        let outer = std::mem::replace(&mut self.width, width);
        let result = emit(self);
        self.width = outer;
        result
    }

    pub fn lockstep_loop(&mut self, operation: &Operation, counted: &'module Loop, width: usize) -> Emitted {
        let lower = self.bound(&counted.lower, "smax");
        if counted.trip_count() == Some(width as u64) {
            return self.lockstep(counted, width, &lower, None);
        }
        let upper = self.bound(&counted.upper, "smin");
        let count = compute!(self, "sub nsw i64 {upper}, {lower}");
        let runs = compute!(self, "icmp sgt i64 {count}, 0");
        let [inside, done] = ["lanes", "done"].map(|stem| self.fresh(stem));
        instruction!(self, "br i1 {runs}, label %{inside}, label %{done}");
        self.start(&inside);
        if operation.attributes.has(PARTIAL_LANES) {
            let [whole, partial] = ["whole", "partial"].map(|stem| self.fresh(stem));
            let is_whole = compute!(self, "icmp eq i64 {count}, {width}");
            instruction!(self, "br i1 {is_whole}, label %{whole}, label %{partial}");
            self.start(&whole);
            self.lockstep(counted, width, &lower, None)?;
            instruction!(self, "br label %{done}");
            self.start(&partial);
        }
        self.partial_vector(operation, counted, width, [&lower, &count])?;
        self.enter(&done);
        Ok(())
    }

    /// `count` iterations from `first`: at least one, and at most `width`.
    pub fn partial_vector(
        &mut self,
        operation: &Operation,
        counted: &'module Loop,
        width: usize,
        [first, count]: [&str; 2],
    ) -> Emitted {
        let Some(piece) = operation.attributes.get(PARTIAL_LANES) else {
            return self.lockstep(counted, width, first, Some(count));
        };
        let [before, head, repeat, after] =
            ["before", "piece", "repeat", "after"].map(|stem| self.fresh(stem));
        let done = self.fresh("%done");
        self.enter(&before);
        self.enter(&head);
        instruction!(self, "{done} = phi i64 [0, %{before}], [{done}.next, %{repeat}]");
        let (start, left) =
            (compute!(self, "add nsw i64 {first}, {done}"), compute!(self, "sub nsw i64 {count}, {done}"));
        let lanes = self.intrinsic("smin", Scalar::Index, &[&left, &piece.to_string()]);
        self.lockstep(counted, piece as usize, &start, Some(&lanes))?;
        self.enter(&repeat);
        instruction!(self, "{done}.next = add nsw i64 {done}, {piece}");
        let (remains, hints) =
            (compute!(self, "icmp slt i64 {done}.next, {count}"), self.unit.leave_loop_alone());
        instruction!(self, "br i1 {remains}, label %{head}, label %{after}{hints}");
        self.start(&after);
        Ok(())
    }

    /// The body for one vector of iterations from `first`: `count` of them, or else all.
    pub fn lockstep(
        &mut self,
        counted: &'module Loop,
        width: usize,
        first: &str,
        count: Option<&str>,
    ) -> Emitted {
        self.unit.has_vectors = true;
        let loaded = counted.body.iter().filter_map(|operation| match &operation.kind {
            Kind::Load { array, indices } => Some((*array, self.flat_index(*array, indices))),
            _ => None,
        });
        self.lanes = Some(Lanes {
            loaded: loaded.collect(),
            width,
            counter: counted.counter,
            varying: varying_values(counted),
            count: count.map_or(width.to_string(), str::to_owned),
            mask: None,
            leading: None,
            arrays: FxHashMap::default(),
            regular: FxHashMap::from_iter([(counted.counter, counted.counter.into())]),
        });
        self.operands[counted.counter] = first.to_owned();
        if let Some(count) = count {
            let narrow = compute!(self, "trunc i64 {count} to i32");
            let limit = self.with_vectors(true, |emitter| emitter.broadcast(Scalar::INT32, &narrow));
            let mask = compute!(self, "icmp ult <{width} x i32> {}, {limit}", vector_of("i32", 0..width));
            (self.lanes_mut().leading, self.lanes_mut().mask) = (Some(mask.clone()), Some(mask));
        }
        self.block(&counted.body)?;
        self.lanes = None;
        Ok(())
    }

    /// Emits an operation of a lockstep loop, unless it is the same in every lane.
    pub fn in_lanes(&mut self, operation: &'module Operation) -> Result<bool, Diagnostic> {
        let varies = |value: &Value| self.lanes().varying.contains(value);
        match &operation.kind {
            Kind::For(counted) if let Some(ahead) = operation.attributes.get(TRANSPOSE) => {
                self.transposing_copy(counted, ahead)
            }
            Kind::Allocate { zeroed } => {
                let mask = self.lanes().mask.clone();
                self.lanes_mut().arrays.insert(operation.result(), mask);
                self.allocate(operation, *zeroed);
            }
            // A store that only one lane makes may have no operand that varies.
            Kind::Store { value, array, indices } => self.store_lanes(*value, *array, indices),
            _ if !operation.operands().iter().any(varies) => return Ok(false),
            Kind::Load { array, indices } => {
                self.operands[operation.result()] = self.load_lanes(*array, indices)
            }
            Kind::If { condition, then, otherwise } => {
                let holds = self.operands[*condition].clone();
                self.under_mask(&holds, true, then)?;
                self.under_mask(&holds, false, otherwise)?;
            }
            _ => {
                self.operands[operation.result()] =
                    self.with_vectors(true, |emitter| emitter.vector(operation))
            }
        }
        Ok(true)
    }

    fn vector(&mut self, operation: &Operation) -> String {
        match &operation.kind {
            Kind::Apply(expression) => {
                if let Some(expression) = self.regular(expression) {
                    self.lanes_mut().regular.insert(operation.result(), expression);
                }
            }
            Kind::Compare(predicate, left, right) if self.scalar(*left) == Scalar::Index => {
                // Lanes are close together, so after clamping they compare in 32 bits.
                let small = |value: &Value| self.ranges.of_affine(&(*value).into()).fits(Scalar::signed(60));
                let gap =
                    self.regular(&(Affine::from(*right) - *left)).filter(|_| small(left) && small(right));
                if let Some(gap) = gap
                    && let Some(step @ -65536..=65536) = gap.coefficient(self.lanes().counter)
                {
                    let first = self.with_vectors(false, |emitter| {
                        let first = emitter.affine(&gap);
                        let first = emitter.intrinsic("smax", Scalar::Index, &[&first, "-16777216"]);
                        let first = emitter.intrinsic("smin", Scalar::Index, &[&first, "16777216"]);
                        compute!(emitter, "trunc i64 {first} to i32")
                    });
                    let first = self.broadcast(Scalar::INT32, &first);
                    let offsets = vector_of("i32", (0..self.lanes().width as i64).map(|lane| -step * lane));
                    return self.compare(*predicate, Scalar::INT32, &offsets, &first);
                }
            }
            _ => {}
        }
        let result = self.expression(operation);
        self.brought_into_range(operation, result)
    }

    /// Makes a result that was computed in its carrier what it would be in its own type.
    fn brought_into_range(&mut self, operation: &Operation, result: String) -> String {
        let (own, held) = (self.function.values.scalar(operation.result()), self.scalar(operation.result()));
        if own == held {
            return result;
        }
        let (vector, spare) = (self.type_of(held), self.literal(held, held.width() - own.width()));
        let raised = match operation.kind {
            Kind::Cast(operand) if self.scalar(operand).is_float() => {
                let names = if own.is_signed() { ["smax", "smin"] } else { ["umax", "umin"] };
                return names.into_iter().zip([own.min_raw(), own.max_raw()]).fold(
                    result,
                    |result, (name, limit)| {
                        self.intrinsic(name, held, &[&result, &self.literal(held, limit)])
                    },
                );
            }
            Kind::Unary(Unary::ReverseBits, _) => result,
            _ => compute!(self, "shl {vector} {result}, {spare}"),
        };
        compute!(self, "{} {vector} {raised}, {spare}", if own.is_signed() { "ashr" } else { "lshr" })
    }

    fn regular(&self, expression: &Affine) -> Option<Affine> {
        let Lanes { regular, varying, .. } = self.lanes();
        let mut known = true;
        let written_out = expression.map(&mut |value| {
            known &= regular.contains_key(&value) || !varying.contains(&value);
            regular.get(&value).cloned().unwrap_or(value.into())
        });
        known.then_some(written_out)
    }

    /// An operand with one in the lanes that are not running, where a division could trap on what they hold.
    pub fn harmless(&mut self, scalar: Scalar, operand: String) -> String {
        match self.lanes.as_ref().and_then(|lanes| lanes.mask.clone()) {
            Some(mask) if self.width.is_some() && !operand.starts_with("splat") => {
                self.select(&mask, scalar, &operand, &self.literal(scalar, 1))
            }
            _ => operand,
        }
    }

    /// Runs a block in those running lanes where a condition has the given outcome.
    fn under_mask(&mut self, condition: &str, outcome: bool, block: &'module [Operation]) -> Emitted {
        if block.is_empty() {
            return Ok(());
        }
        let (width, outer) = (self.lanes().width, self.lanes().mask.clone());
        let bits = format!("<{width} x i1>");
        let mut mask = compute!(self, "xor {bits} {condition}, splat (i1 {})", !outcome);
        if let Some(outer) = &outer {
            // Unlike `and`, this is defined whatever a stopped lane computed.
            mask = compute!(self, "select {bits} {outer}, {bits} {mask}, {bits} zeroinitializer");
        }
        // What the lanes share is only known to be safe if one of them gets here.
        let needs_a_lane = contains(block, |operation| match &operation.kind {
            Kind::Load { array, indices } | Kind::Store { array, indices, .. } => {
                !indices.is_empty() && !self.is_masked(*array, indices)
            }
            Kind::For(_) | Kind::If { .. } => true,
            _ => may_divide_by_zero(operation, &self.function.values).is_some(),
        });
        let [inside, after] = ["some", "masked"].map(|stem| self.fresh(stem));
        if needs_a_lane {
            let packed = compute!(self, "bitcast {bits} {mask} to i{width}");
            let any = compute!(self, "icmp ne i{width} {packed}, 0");
            instruction!(self, "br i1 {any}, label %{inside}, label %{after}");
            self.start(&inside);
        }
        self.lanes_mut().mask = Some(mask);
        self.block(block)?;
        self.lanes_mut().mask = outer;
        self.enter(&after);
        Ok(())
    }
}
