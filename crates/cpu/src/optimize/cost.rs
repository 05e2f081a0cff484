//! Estimates the cycles that a block takes. It only has to rank the forms of one nest.
//!
//! The coefficients are in cycles unless their names say otherwise. They were set by hand.

use alluvion_ir::{Affine, Binary, Key, Kind, Loop, Operation, Scalar, Unary, Value, walk};
use alluvion_transform::loops::{element_of, has_loops, written_in};
use rustc_hash::{FxHashMap, FxHashSet};

use super::jam::{JAM, own_values};
use super::lanes::{lane_stride, updates_in_place, varying_values};
use super::optimizer::Optimizer;
use super::panels::transposed_columns;
use super::{LANES, SHAPED, TRANSPOSE};

/// On a condition that nearly always holds.
pub(super) const LIKELY: Key<()> = Key::internal("cpu.likely");
const LINE_BYTES: f64 = 64.0;
const PAGE_BYTES: f64 = 4096.0;
/// How many rows main memory serves at once at full speed.
const MAX_STREAMS: f64 = 16.0;
/// What a load loses when it overlaps a masked store that is still under way.
const STALL_CYCLES: f64 = 20.0;
/// No array larger than this is taken to stay in the last cache, which other cores share.
const CACHED_BYTES: f64 = (24 << 20) as f64;

/// The busiest unit sets this share of the time. For the rest, the units' work adds up.
const OVERLAP: f64 = 0.75;

// Arithmetic and control.
const BRANCH: f64 = 1.0;
const BROADCAST: f64 = 0.3;
const LOOP_STEP: f64 = 0.5;
/// The latency of a value that one iteration stores and the next loads.
const STORE_TO_LOAD: f64 = 9.0;
/// Starting and finishing a reduction that LLVM has put in vectors.
const VECTOR_REDUCTION: f64 = 12.0;
/// The CPU overlaps the recurrence of a loop of fewer iterations with that of its next run.
const OVERLAPPED_TRIPS: f64 = 40.0;

// Loads and stores. An aligned one of a register counts as one access.
const LOAD: f64 = 0.5;
const STORE: f64 = 0.8;
const UNALIGNED_ACCESSES: f64 = 1.5;
const MASKED_STORE_ACCESSES: f64 = 2.5;
/// For each register that a load with a short stride reads, with its shuffle.
const SHUFFLED_ACCESSES: f64 = 2.0;
const STRIDED_ACCESSES_PER_LANE: f64 = 4.5;
/// Subscripts that come from data must first be taken out of their vector.
const GATHERED_ACCESSES_PER_LANE: f64 = 8.0;

// Caches.
const LINE_FROM_SECOND_CACHE: f64 = 1.0;
const LINE_FROM_BEYOND: f64 = 2.0;
/// An array that the lanes share stays in the first cache if that has room for this many like it.
const ARRAYS_IN_FIRST_CACHE: usize = 3;
/// A walk of this few iterations finds its lines still in the cache from the last time.
const CACHED_TRIPS: f64 = 16.0;
/// A walk that jumps wastes part of each line, and is hard to prefetch.
const JUMP_FACTOR: f64 = 2.0;
/// Jumps of whole pages all land in the same few sets of a cache.
const PAGE_JUMP_FACTOR: f64 = 6.0;
/// Beyond the caches, each jump waits for memory.
const MEMORY_JUMP_FACTOR: f64 = 12.0;

// A transposing copy moves blocks of sixteen bytes. Columns that do not fill one move singly.
const TRANSPOSE_BLOCK_BYTES: f64 = 16.0;
const TRANSPOSE_START_PER_16_LANES: f64 = 45.0;
const TRANSPOSED_BYTES_PER_CYCLE: f64 = 20.0;
const TRANSPOSE_SINGLE_ELEMENT: f64 = 1.5;

struct Lanes {
    counter: Value,
    width: f64,
    varying: FxHashSet<Value>,
    /// Whether even whole vectors run under a mask.
    masked: bool,
    /// Whether the inner loops store only to the lanes' own arrays, so that reading is all their traffic.
    only_reads: bool,
}

/// What surrounds the operations being estimated.
#[derive(Clone, Copy, Default)]
struct Surroundings<'nest> {
    lanes: Option<&'nest Lanes>,
    /// The number of jammed copies, and the values that they do not share.
    jam: Option<(f64, &'nest FxHashSet<Value>)>,
    /// The counter and the step of the innermost loop that is not in lockstep.
    walk: Option<(Value, i64)>,
}

/// Cycles of each kind of unit. They work at the same time.
#[derive(Default)]
struct Work {
    arithmetic: f64,
    memory: f64,
    cache: f64,
    /// Inner loops, which overlap with nothing.
    nested: f64,
    /// The rows whose lines are already counted.
    rows: FxHashSet<(Value, Vec<Affine>)>,
}

impl Work {
    fn cycles(&self, latency: f64) -> f64 {
        let units = [self.arithmetic, self.memory, self.cache, latency];
        self.nested
            + OVERLAP * units.into_iter().fold(0.0, f64::max)
            + (1.0 - OVERLAP) * units.into_iter().sum::<f64>()
    }
}

/// The cycles of an operation on one register.
struct Timing {
    throughput: f64,
    latency: f64,
}

const FREE: Timing = Timing { throughput: 0.0, latency: 0.0 };
const INTEGER_CAST: Timing = Timing { throughput: 0.15, latency: 0.5 };
const INTEGER: Timing = Timing { throughput: 0.25, latency: 1.0 };
const FLOAT_OR_CHOICE: Timing = Timing { throughput: 0.3, latency: 3.0 };
const MULTIPLY: Timing = Timing { throughput: 0.35, latency: 3.0 };
const DIVIDE: Timing = Timing { throughput: 4.0, latency: 12.0 };

fn timing(operation: &Operation, scalar: Scalar) -> Timing {
    match operation.kind {
        Kind::Constant(_) | Kind::Bitcast(_) | Kind::Allocate { .. } | Kind::Length(_) => FREE,
        Kind::Load { .. } | Kind::Store { .. } => FREE,
        Kind::Unary(Unary::SquareRoot, _) if scalar.is_float() => DIVIDE,
        Kind::Binary(operator, ..) if operator.divides() => DIVIDE,
        Kind::Binary(Binary::Multiply, ..) => MULTIPLY,
        Kind::Binary(Binary::Minimum | Binary::Maximum, ..) | Kind::Select(..) => FLOAT_OR_CHOICE,
        _ if scalar.is_float() => FLOAT_OR_CHOICE,
        Kind::Cast(_) => INTEGER_CAST,
        _ => INTEGER,
    }
}

impl Optimizer<'_> {
    pub fn cycles(&self, block: &[Operation]) -> f64 {
        let mut work = Work::default();
        self.add_block(block, Surroundings::default(), &mut None, &mut work);
        work.cycles(0.0)
    }

    /// `changing` holds the values that differ between iterations. The rest are computed only once.
    fn add_block(
        &self,
        block: &[Operation],
        around: Surroundings,
        changing: &mut Option<FxHashSet<Value>>,
        work: &mut Work,
    ) {
        for operation in block {
            let operands = operation.operands();
            match &operation.kind {
                Kind::For(_) if operation.attributes.has(Key::FALLBACK) => {}
                Kind::For(counted) => work.nested += self.loop_cycles(operation, counted, around),
                Kind::If { .. } | Kind::While { .. } => {
                    work.arithmetic += BRANCH;
                    let branches = if operation.attributes.has(LIKELY) { 1 } else { 2 };
                    for inner in operation.blocks().take(branches) {
                        self.add_block(inner, around, changing, work);
                    }
                }
                _ => {
                    if let Some(changing) = changing {
                        if !operands.iter().any(|operand| changing.contains(operand)) {
                            continue;
                        }
                        changing.extend(&operation.results);
                    }
                    let touches =
                        |set: &FxHashSet<Value>| operands.iter().any(|operand| set.contains(operand));
                    let share =
                        around.jam.filter(|(_, own)| !touches(own)).map_or(1.0, |(copies, _)| 1.0 / copies);
                    let lanes = around.lanes.filter(|lanes| touches(&lanes.varying));
                    // A shared result still has to be copied to every lane.
                    if around.lanes.is_some() && lanes.is_none() && matches!(operation.kind, Kind::Binary(..))
                    {
                        work.arithmetic += BROADCAST * share;
                    }
                    self.add_operation(operation, Surroundings { lanes, ..around }, share, work);
                }
            }
        }
    }

    fn add_operation(&self, operation: &Operation, around: Surroundings, share: f64, work: &mut Work) {
        let values = self.values();
        let operands = operation.operands();
        let typed = match element_of(operation) {
            Some((array, _)) => Some(values.scalar(array)),
            None => operation
                .results
                .iter()
                .chain(&operands)
                .map(|value| values.scalar(*value))
                .max_by_key(|scalar| scalar.width()),
        };
        let Some(scalar) = typed else { return };
        let (width, bytes) = (around.lanes.map_or(1.0, |lanes| lanes.width), scalar.storage_bytes() as f64);
        let registers = (width * bytes / self.machine.vector_bytes as f64).max(1.0);
        let Some((array, indices)) = element_of(operation) else {
            let one_by_one = matches!(operation.kind, Kind::Binary(operator, ..) if operator.divides() && !scalar.is_float());
            work.arithmetic +=
                share * timing(operation, scalar).throughput * if one_by_one { width } else { registers };
            return;
        };
        if indices.is_empty() {
            return;
        }
        let array_type = values.array(array);
        let private = around.lanes.is_some_and(|lanes| lanes.varying.contains(&array));
        let across =
            match around.lanes.map(|lanes| lane_stride(array_type, indices, lanes.counter, &lanes.varying)) {
                None => Some(1),
                Some(Some(0)) if private => Some(1),
                Some(stride) => stride.filter(|_| !private).map(i64::abs),
            };
        let stores = matches!(operation.kind, Kind::Store { .. });
        let is_masked = around.lanes.is_some_and(|lanes| lanes.masked);
        let dense_lines = width * bytes / LINE_BYTES;
        let (accesses, lines) = match across {
            Some(1) if private || around.lanes.is_none() => (registers, dense_lines),
            Some(1) if stores && is_masked => (MASKED_STORE_ACCESSES * registers, dense_lines),
            Some(1) => (UNALIGNED_ACCESSES * registers, dense_lines),
            Some(stride @ 2..=4) if !stores => {
                (SHUFFLED_ACCESSES * registers * stride as f64, dense_lines * stride as f64)
            }
            Some(_) => (STRIDED_ACCESSES_PER_LANE * width, width),
            None if !stores && !private && self.machine.shuffles(array_type) => {
                (SHUFFLED_ACCESSES * registers, 0.0)
            }
            None => (GATHERED_ACCESSES_PER_LANE * width, width),
        };
        work.memory += share * accesses * if stores { STORE } else { LOAD };

        // A masked store that reaches into the next row holds up that row's loads.
        if stores
            && across == Some(1)
            && !private
            && (array_type.shape[indices.len() - 1] as f64) < width / registers
        {
            work.nested += STALL_CYCLES;
        }

        let mut row = indices.clone();
        row[indices.len() - 1].constant = 0;
        let Some((counter, step)) = around.walk.filter(|_| work.rows.insert((array, row))) else { return };
        let along = lane_stride(array_type, indices, counter, &FxHashSet::default());
        let along = along.map_or(LINE_BYTES, |stride| (stride as f64 * step as f64 * bytes).abs());
        let footprint =
            if private { array_type.bytes() as f64 * width } else { self.footprint(array) as f64 };
        let first_cache_share =
            self.machine.first_cache_bytes / if private { 1 } else { ARRAYS_IN_FIRST_CACHE };
        let per_line = match footprint as usize {
            size if size <= first_cache_share && !array_type.is_dynamic() => 0.0,
            size if size <= self.machine.second_cache_bytes => LINE_FROM_SECOND_CACHE,
            _ => LINE_FROM_BEYOND,
        };
        let new_lines = match along {
            _ if private => lines,
            ..LINE_BYTES if lines == width => lines * along / LINE_BYTES,
            _ if along <= lines * LINE_BYTES => lines,
            ..LINE_BYTES => along / LINE_BYTES,
            _ if footprint > CACHED_BYTES => MEMORY_JUMP_FACTOR * (lines + 1.0),
            _ if along % PAGE_BYTES == 0.0 => PAGE_JUMP_FACTOR * (lines + 1.0),
            _ => JUMP_FACTOR * (lines + 1.0),
        };
        work.cache += share * per_line * new_lines;
    }

    fn loop_cycles(&self, operation: &Operation, counted: &Loop, around: Surroundings) -> f64 {
        let mut work = Work::default();
        let trips = self.trips(counted.counter);
        if let Some(width) = operation.attributes.get(LANES) {
            let masked = has_loops(&counted.body) && counted.trip_count().is_none();
            let varying = varying_values(counted);
            let mut inner = counted.body.iter().filter_map(Operation::as_loop);
            let only_reads = inner.all(|inner| written_in(&inner.body).is_subset(&varying));
            let lanes = Lanes { counter: counted.counter, width: width as f64, varying, masked, only_reads };
            let mut changing = Some(lanes.varying.clone()).filter(|_| !has_loops(&counted.body));
            let walk = Some((counted.counter, width));
            self.add_block(
                &counted.body,
                Surroundings { lanes: Some(&lanes), walk, ..around },
                &mut changing,
                &mut work,
            );
            return work.cycles(0.0);
        }
        if let Some(lanes) = around.lanes.filter(|_| operation.attributes.has(TRANSPOSE)) {
            let (columns, copy) = transposed_columns(counted);
            let trips = trips * columns as f64;
            let bytes = self.values().scalar(copy.body[0].result()).storage_bytes() as f64;
            let singles = trips % (TRANSPOSE_BLOCK_BYTES / bytes);
            let per_lane = trips * bytes / TRANSPOSED_BYTES_PER_CYCLE + TRANSPOSE_SINGLE_ELEMENT * singles;
            let cycles =
                TRANSPOSE_START_PER_16_LANES * (lanes.width / 16.0).max(1.0) + lanes.width * per_lane;
            let streams = if lanes.only_reads && operation.attributes.get(TRANSPOSE) > Some(0) {
                lanes.width / MAX_STREAMS
            } else {
                0.0
            };
            return cycles * streams.max(1.0).sqrt();
        }
        let own = operation.attributes.get(JAM).map(|copies| (copies as f64, own_values(counted)));
        let jam = own.as_ref().map(|(copies, own)| (*copies, own)).or(around.jam);

        let copies = jam.map_or(1.0, |(copies, _)| copies);
        let innermost = !has_loops(&counted.body);
        let is_cached = innermost && trips <= CACHED_TRIPS && around.lanes.is_none();
        let around =
            Surroundings { jam, walk: (!is_cached).then_some((counted.counter, counted.step)), ..around };
        let mut changing =
            innermost.then(|| written_in(&counted.body).into_iter().chain([counted.counter]).collect());
        self.add_block(&counted.body, around, &mut changing, &mut work);
        work.arithmetic += LOOP_STEP / copies;
        let mut latency = 0.0;
        if innermost && !operation.attributes.has(SHAPED) {
            if around.lanes.is_none() && self.is_integer_reduction(counted) {
                // LLVM reorders these into vectors by itself.
                let lanes = self.machine.vector_bytes as f64 / 8.0;
                return (trips * work.cycles(1.0))
                    .min(VECTOR_REDUCTION + (trips / lanes + lanes / 2.0) * work.cycles(0.0));
            }

            latency = self.recurrence(counted, around.lanes.is_some()) / copies
                * (trips / OVERLAPPED_TRIPS).min(1.0);
        }
        let entry =
            (counted.lower.len() + counted.upper.len()).pow(2) as f64 / 2.0 + self.forwarding_stall(counted);
        entry / copies + trips * work.cycles(latency)
    }

    /// A masked store cannot be forwarded to a load. Where a loop over vectors updates a stretch whose
    /// ends move, as in a factorisation, the next such stretch soon waits for it.
    fn forwarding_stall(&self, chunks: &Loop) -> f64 {
        let in_lanes = matches!(&chunks.body[..], [only] if only.attributes.has(LANES));
        if in_lanes && chunks.trip_count().is_none() && updates_in_place(&chunks.body) {
            STALL_CYCLES
        } else {
            0.0
        }
    }

    fn is_integer_reduction(&self, counted: &Loop) -> bool {
        let (written, varying) = (written_in(&counted.body), varying_values(counted));
        let mut running = FxHashSet::default();
        counted.body.iter().all(|operation| {
            let stride = element_of(operation).map(|(array, indices)| {
                lane_stride(self.values().array(array), indices, counted.counter, &varying)
            });
            match operation.kind {
                Kind::Store { array, .. } => {
                    stride == Some(Some(0)) && self.values().scalar(array).is_integer()
                }
                Kind::Load { array, .. } => {
                    if written.contains(&array) && stride == Some(Some(0)) {
                        running.insert(operation.result());
                    }
                    matches!(stride, Some(Some(-1..=1)))
                }
                _ if !operation.operands().iter().any(|operand| running.contains(operand)) => {
                    operation.is_pure()
                }
                Kind::Cast(_)
                | Kind::Binary(
                    Binary::Add | Binary::Subtract | Binary::And | Binary::Minimum | Binary::Maximum,
                    ..,
                ) => running.insert(operation.result()),
                _ => false,
            }
        })
    }

    /// The cycles that the longest chain of dependent operations in a block takes.
    pub fn longest_chain(&self, block: &[Operation]) -> f64 {
        let mut ready = FxHashMap::<Value, f64>::default();
        walk(block, &mut |operation| {
            if let Some(&result) = operation.results.first() {
                let operands = operation.operands();
                let start =
                    operands.iter().filter_map(|operand| ready.get(operand).copied()).fold(0.0, f64::max);
                ready.insert(result, start + timing(operation, self.values().scalar(result)).latency);
            }
        });
        ready.into_values().fold(0.0, f64::max)
    }

    /// The longest chain of operations from what one iteration stores to what the next one does.
    /// Once all that can be is `promoted`, an element still in an array has to pass through memory.
    pub fn recurrence(&self, counted: &Loop, promoted: bool) -> f64 {
        let mut stores = FxHashMap::<Value, Vec<_>>::default();
        walk(&counted.body, &mut |operation| {
            if let Kind::Store { array, indices, .. } = &operation.kind {
                stores.entry(*array).or_default().push(indices);
            }
        });
        let (mut ready, mut longest) = (FxHashMap::<Value, f64>::default(), 0.0f64);
        walk(&counted.body, &mut |operation| {
            let inputs = operation
                .operands()
                .iter()
                .filter_map(|operand| ready.get(operand).copied())
                .reduce(f64::max);
            match &operation.kind {
                Kind::Allocate { .. } => {
                    stores.remove(&operation.result());
                }
                Kind::Load { array, indices } => {
                    let previous = Affine::from(counted.counter) + 1;
                    let next: Vec<_> =
                        indices.iter().map(|index| index.substitute(counted.counter, &previous)).collect();
                    if stores.get(array).is_some_and(|stored| stored.contains(&&next)) {
                        ready.insert(
                            operation.result(),
                            if promoted && !indices.is_empty() { STORE_TO_LOAD } else { 0.0 },
                        );
                    }
                }
                Kind::Store { .. } => longest = longest.max(inputs.unwrap_or(0.0)),
                _ => {
                    if let (Some(start), Some(&result)) = (inputs, operation.results.first()) {
                        ready.insert(result, start + timing(operation, self.values().scalar(result)).latency);
                    }
                }
            }
        });
        longest
    }
}
