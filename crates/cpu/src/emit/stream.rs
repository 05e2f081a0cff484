//! A process's calls on its streams.

use alluvion_ir::analysis::jumps_out;
use alluvion_ir::{ArrayType, Key, Kind, Operation, Scalar, StreamAction, Type, Value};
use alluvion_native::simulator::{
    Channel, ChannelField as Field, QueueField, ROOMY_ITEMS, SMALL_RING_BYTES, Suspension,
};

use super::function::Emitter;
use super::region::LONG_TURN;
use super::{compute, instruction};

/// One end of the channel at an address.
struct End {
    channel: String,
    writes: bool,
    item_bytes: usize,
    /// The depth, if the channel is sure to have no more room than that.
    exact_depth: Option<usize>,
}

impl End {
    /// The count that this end advances.
    fn counter(&self) -> Field {
        if self.writes { Field::Tail } else { Field::Head }
    }
}

impl<'module> Emitter<'_, 'module> {
    pub fn item_bytes(&self, stream: Value) -> usize {
        let stream = self.function.values.stream(stream);
        ArrayType::new(stream.item.element(), stream.item.shape()).bytes()
    }

    fn field(&mut self, end: &End, field: Field, field_type: &str) -> String {
        let address =
            compute!(self, "getelementptr inbounds i64, ptr {}, i64 {}", end.channel, field as usize);
        match (field, end.exact_depth) {
            (Field::Capacity, Some(depth)) => depth.to_string(),
            (Field::Mask, Some(depth)) => (depth.next_power_of_two() - 1).to_string(),
            (Field::Ring, Some(depth))
                if depth.next_power_of_two().saturating_mul(end.item_bytes) <= SMALL_RING_BYTES =>
            {
                compute!(
                    self,
                    "getelementptr inbounds i64, ptr {}, i64 {}",
                    end.channel,
                    Field::SmallRing as usize
                )
            }
            _ => compute!(self, "load {field_type}, ptr {address}"),
        }
    }

    fn set_field(&mut self, end: &End, field: Field, typed_value: &str) {
        let address =
            compute!(self, "getelementptr inbounds i64, ptr {}, i64 {}", end.channel, field as usize);
        instruction!(self, "store {typed_value}, ptr {address}");
    }

    /// Emits `then` for when the condition holds.
    pub fn when(&mut self, condition: &str, then: impl FnOnce(&mut Self)) {
        self.when_weighted(condition, "", then)
    }

    /// A ring that may be roomy seldom fills or empties.
    fn when_at_limit(&mut self, end: &End, condition: &str, then: impl FnOnce(&mut Self)) {
        let rare = ", !prof !{!\"branch_weights\", i32 1, i32 200}";
        self.when_weighted(condition, if end.exact_depth.is_none() { rare } else { "" }, then)
    }

    fn when_weighted(&mut self, condition: &str, weights: &str, then: impl FnOnce(&mut Self)) {
        let [inside, after] = ["when", "after"].map(|stem| self.fresh(stem));
        instruction!(self, "br i1 {condition}, label %{inside}, label %{after}{weights}");
        self.start(&inside);
        then(self);
        self.enter(&after);
    }

    /// How many items this end could move now.
    fn available(&mut self, end: &End) -> String {
        let (head, tail) = (self.field(end, Field::Head, "i64"), self.field(end, Field::Tail, "i64"));
        let held = compute!(self, "sub i64 {tail}, {head}");
        if !end.writes {
            return held;
        }
        let capacity = self.field(end, Field::Capacity, "i64");
        compute!(self, "sub i64 {capacity}, {held}")
    }

    fn is_stuck(&mut self, end: &End) -> String {
        let available = self.available(end);
        compute!(self, "icmp eq i64 {available}, 0")
    }

    fn suspension(&mut self, end: &End, polls: bool, operation: &Operation) -> String {
        self.unit.image.suspensions.push(Suspension {
            writes: end.writes,
            polls,
            span: operation.span.clone(),
        });
        format!("i64 {}", self.unit.image.suspensions.len() - 1)
    }

    /// Only the other end's progress wakes a process, so there is no need to look again.
    fn wait(&mut self, end: &End, operation: &Operation) {
        let stuck = self.is_stuck(end);
        self.when_at_limit(end, &stuck, |emitter| {
            let suspension = emitter.suspension(end, false, operation);
            emitter.set_field(end, Field::Waiter, "ptr %handle");
            emitter.set_field(end, Field::Suspension, &suspension);
            emitter.suspend();
        });
    }

    fn give_up_turn(&mut self, end: &End, operation: &Operation) {
        let suspension = self.suspension(end, true, operation);
        let second = compute!(self, "getelementptr inbounds i64, ptr %poll, i64 1");
        instruction!(self, "store ptr {}, ptr %poll", end.channel);
        instruction!(self, "store {suspension}, ptr {second}");
        self.make_ready("%handle");
        self.suspend();
    }

    fn make_ready(&mut self, handle: &str) {
        let tail = self.queue_field(QueueField::Tail, "ptr");
        let next = compute!(self, "getelementptr inbounds ptr, ptr {tail}, i64 1");
        instruction!(self, "store ptr {handle}, ptr {tail}");
        self.set_queue_field(QueueField::Tail, &format!("ptr {next}"));
    }

    /// Whether a loop has to give up its turn so often that the scheduler's polls are enough.
    pub fn suspends_soon(&self, body: &[Operation], cost: u64) -> bool {
        let blocks = |operation: &Operation| match &operation.kind {
            Kind::Stream { action: StreamAction::Get | StreamAction::Put, stream, .. } => {
                let Type::Stream(stream) = &self.function.values[*stream].value_type else { return false };
                cost.saturating_mul(stream.depth.max(ROOMY_ITEMS) as u64) <= LONG_TURN
            }
            _ => false,
        };
        // A process that is at both ends of a stream need never wait for it.
        !self.unit.has_self_loops
            && body.iter().position(blocks).is_some_and(|first| !jumps_out(&body[..first]))
    }

    /// This end's count, the position that it stands for in the ring, and that slot's address.
    fn next_slot(&mut self, end: &End) -> [String; 3] {
        let (count, mask) = (self.field(end, end.counter(), "i64"), self.field(end, Field::Mask, "i64"));
        let (ring, position) =
            (self.field(end, Field::Ring, "ptr"), compute!(self, "and i64 {count}, {mask}"));
        let slot =
            compute!(self, "getelementptr inbounds [{} x i8], ptr {ring}, i64 {position}", end.item_bytes);
        [count, position, slot]
    }

    fn advance(&mut self, end: &End, count: &str, items: &str) {
        let next = compute!(self, "add i64 {count}, {items}");
        self.set_field(end, end.counter(), &format!("i64 {next}"));
        let waiter = self.field(end, Field::Waiter, "ptr");
        let waits = compute!(self, "icmp ne ptr {waiter}, null");
        self.when_at_limit(end, &waits, |emitter| {
            emitter.set_field(end, Field::Waiter, "ptr null");
            emitter.make_ready(&waiter);
        });
    }

    fn copy_item(&mut self, end: &End, target: &str, source: &str) {
        self.unit.declarations.insert("declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)".into());
        instruction!(
            self,
            "call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {}, i1 false)",
            end.item_bytes
        );
    }

    /// Moves one item between the ring and `item`, which is an array if `in_memory`.
    fn transfer(&mut self, end: &End, item: Value, in_memory: bool) {
        let ([count, _, slot], own) = (self.next_slot(end), self.operands[item].clone());
        match (end.writes, in_memory) {
            (true, true) => self.copy_item(end, &slot, &own),
            (false, true) => self.copy_item(end, &own, &slot),
            (true, false) => self.store_slot(item, &slot, end.item_bytes),
            (false, false) => self.operands[item] = self.load_slot(self.scalar(item), &slot),
        }
        self.advance(end, &count, "1");
    }

    pub fn stream(&mut self, operation: &'module Operation) {
        use StreamAction::*;
        let Kind::Stream { action, stream, ref indices, item } = operation.kind else {
            unreachable!("a stream call")
        };
        let offset = self.affine(&self.flat_index(stream, indices));
        let channel = compute!(
            self,
            "getelementptr inbounds [{} x i8], ptr {}, i64 {offset}",
            size_of::<Channel>(),
            self.operands[stream]
        );
        let end = End {
            channel,
            writes: matches!(action, Put | TryPut | Full | AwaitRoom | Publish),
            item_bytes: self.item_bytes(stream),
            exact_depth: operation.attributes.get(Key::EXACT_DEPTH).map(|depth| depth as usize),
        };
        let moved = item.unwrap_or_else(|| operation.results[0]);
        let is_block = self.function.values.is_array(moved);
        match action {
            Get | Put => {
                self.wait(&end, operation);
                if is_block && action == Get {
                    self.allocate(operation, false);
                }
                self.transfer(&end, moved, is_block);
            }
            TryGet | TryPut | Empty | Full => {
                self.give_up_turn(&end, operation);
                let (stuck, flag) = (self.is_stuck(&end), operation.results[operation.results.len() - 1]);
                if matches!(action, Empty | Full) {
                    return self.operands[flag] = stuck;
                }
                self.operands[flag] = compute!(self, "xor i1 {stuck}, true");
                let through_variable = action == TryGet && !is_block;
                if through_variable {
                    self.allocate_as(moved, &ArrayType::new(self.scalar(moved), []), true, operation);
                } else if action == TryGet {
                    self.allocate(operation, true);
                }
                self.when(&self.operands[flag].clone(), |emitter| {
                    emitter.transfer(&end, moved, is_block || through_variable)
                });
                if through_variable {
                    self.operands[moved] = self.load_slot(self.scalar(moved), &self.operands[moved].clone());
                }
            }
            Roomy => {
                let roomy = self.field(&end, Field::Roomy, "i64");
                self.operands[moved] = compute!(self, "icmp ne i64 {roomy}, 0");
            }
            AwaitItems | AwaitRoom => {
                self.wait(&end, operation);
                let (available, [_, position, slot]) = (self.available(&end), self.next_slot(&end));
                let capacity = self.field(&end, Field::Capacity, "i64");
                let before_wrap = compute!(self, "sub i64 {capacity}, {position}");
                let length = self.intrinsic("umin", Scalar::Index, &[&available, &before_wrap]);
                instruction!(self, "%{moved}.length = add i64 {length}, 0");
                self.operands[moved] = slot;
            }
            Release | Publish => {
                let count = self.field(&end, end.counter(), "i64");
                self.advance(&end, &count, &self.operands[moved].clone());
            }
            Element => unreachable!("a process names its channels in whole arrays"),
        }
    }
}
