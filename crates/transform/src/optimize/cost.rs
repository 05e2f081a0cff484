//! Estimates the cycles that a block takes. It only has to rank the forms of one nest.

use alluvion_ir::{Affine, Binary, Key, Kind, Loop, Operation, Scalar, Unary, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::jam::{JAM, own_values};
use super::lanes::{lane_stride, updates_in_place, varying_values};
use super::panels::transposed_columns;
use super::study::{Optimizer, element_of, has_loops, written_in};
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
struct Setting<'nest> {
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
        self.nested + 0.75 * units.into_iter().fold(0.0, f64::max) + 0.25 * units.into_iter().sum::<f64>()
    }
}

/// An operation's cycles of throughput for one register, and of latency.
fn timing(operation: &Operation, scalar: Scalar) -> (f64, f64) {
    match operation.kind {
        Kind::Constant(_) | Kind::Bitcast(_) | Kind::Allocate { .. } | Kind::Length(_) => (0.0, 0.0),
        Kind::Load { .. } | Kind::Store { .. } => (0.0, 0.0),
        Kind::Binary(Binary::Divide, ..) | Kind::Unary(Unary::SquareRoot, _) if scalar.is_float() => {
            (4.0, 12.0)
        }
        Kind::Binary(operator, ..) if operator.divides() => (4.0, 12.0),
        Kind::Binary(Binary::Multiply, ..) => (0.35, 3.0),
        Kind::Binary(Binary::Minimum | Binary::Maximum, ..) | Kind::Select(..) if !scalar.is_float() => {
            (0.3, 3.0)
        }
        Kind::Cast(_) if !scalar.is_float() => (0.15, 0.5),
        _ if scalar.is_float() => (0.3, 3.0),
        _ => (0.25, 1.0),
    }
}

impl Optimizer<'_> {
    pub fn cycles(&self, block: &[Operation]) -> f64 {
        let mut work = Work::default();
        self.add_block(block, Setting::default(), &mut None, &mut work);
        work.cycles(0.0)
    }

    /// `changing` holds the values that differ between iterations. The rest are computed only once.
    fn add_block(
        &self,
        block: &[Operation],
        setting: Setting,
        changing: &mut Option<FxHashSet<Value>>,
        work: &mut Work,
    ) {
        for operation in block {
            let operands = operation.operands();
            match &operation.kind {
                Kind::For(_) if operation.attributes.has(Key::FALLBACK) => {}
                Kind::For(counted) => work.nested += self.loop_cycles(operation, counted, setting),
                Kind::If { .. } | Kind::While { .. } => {
                    work.arithmetic += 1.0;
                    let counted = if operation.attributes.has(LIKELY) { 1 } else { 2 };
                    operation
                        .blocks()
                        .take(counted)
                        .for_each(|inner| self.add_block(inner, setting, changing, work));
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
                        setting.jam.filter(|(_, own)| !touches(own)).map_or(1.0, |(copies, _)| 1.0 / copies);
                    let lanes = setting.lanes.filter(|lanes| touches(&lanes.varying));
                    // A shared result still has to be copied to every lane.
                    if setting.lanes.is_some()
                        && lanes.is_none()
                        && matches!(operation.kind, Kind::Binary(..))
                    {
                        work.arithmetic += 0.3 * share;
                    }
                    self.add_operation(operation, Setting { lanes, ..setting }, share, work);
                }
            }
        }
    }

    fn add_operation(&self, operation: &Operation, setting: Setting, share: f64, work: &mut Work) {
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
        let (width, bytes) = (setting.lanes.map_or(1.0, |lanes| lanes.width), scalar.storage_bytes() as f64);
        let registers = (width * bytes / self.machine.vector_bytes as f64).max(1.0);
        let Some((array, indices)) = element_of(operation) else {
            let one_by_one = matches!(operation.kind, Kind::Binary(operator, ..) if operator.divides() && !scalar.is_float());
            work.arithmetic +=
                share * timing(operation, scalar).0 * if one_by_one { width } else { registers };
            return;
        };
        if indices.is_empty() {
            return;
        }
        let array_type = values.array(array);
        let private = setting.lanes.is_some_and(|lanes| lanes.varying.contains(&array));
        let across = match setting
            .lanes
            .map(|lanes| lane_stride(array_type, indices, lanes.counter, &lanes.varying))
        {
            None => Some(1),
            Some(Some(0)) if private => Some(1),
            Some(stride) => stride.filter(|_| !private).map(i64::abs),
        };
        let stores = matches!(operation.kind, Kind::Store { .. });
        let (accesses, lines) = match across {
            Some(1) if private || setting.lanes.is_none() => (registers, width * bytes / LINE_BYTES),
            Some(1) if stores && setting.lanes.is_some_and(|lanes| lanes.masked) => {
                (2.5 * registers, width * bytes / LINE_BYTES)
            }
            Some(1) => (1.5 * registers, width * bytes / LINE_BYTES),
            Some(stride @ 2..=4) if !stores => {
                (2.0 * registers * stride as f64, width * bytes * stride as f64 / LINE_BYTES)
            }
            // Subscripts that come from data must first be taken out of their vector.
            None => (8.0 * width, width),
            _ => (4.5 * width, width),
        };
        work.memory += share * accesses * if stores { 0.8 } else { 0.5 };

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
        let Some((counter, step)) = setting.walk.filter(|_| work.rows.insert((array, row))) else { return };
        let along = lane_stride(array_type, indices, counter, &FxHashSet::default());
        let along = along.map_or(LINE_BYTES, |stride| (stride as f64 * step as f64 * bytes).abs());
        let footprint =
            if private { array_type.bytes() as f64 * width } else { self.footprint(array) as f64 };
        let per_line = match footprint as usize {
            size if size <= self.machine.first_cache_bytes / if private { 1 } else { 3 }
                && !array_type.is_dynamic() =>
            {
                0.0
            }
            size if size <= self.machine.second_cache_bytes => 1.0,
            _ => 2.0,
        };
        work.cache += share
            * per_line
            * match along {
                _ if private => lines,
                ..LINE_BYTES if lines == width => lines * along / LINE_BYTES,
                _ if along <= lines * LINE_BYTES => lines,
                ..LINE_BYTES => along / LINE_BYTES,
                // Beyond the caches, each jump waits for memory.
                _ if footprint > CACHED_BYTES => 12.0 * (lines + 1.0),
                // Jumps of whole pages all land in the same few sets of a cache.
                _ if along % PAGE_BYTES == 0.0 => 6.0 * (lines + 1.0),
                // A walk that jumps wastes part of each line, and is hard to prefetch.
                _ => 2.0 * (lines + 1.0),
            };
    }

    fn loop_cycles(&self, operation: &Operation, counted: &Loop, setting: Setting) -> f64 {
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
                Setting { lanes: Some(&lanes), walk, ..setting },
                &mut changing,
                &mut work,
            );
            return work.cycles(0.0);
        }
        if let Some(lanes) = setting.lanes.filter(|_| operation.attributes.has(TRANSPOSE)) {
            let (columns, copy) = transposed_columns(counted);
            let trips = trips * columns as f64;
            let bytes = self.values().scalar(copy.body[0].result()).storage_bytes() as f64;
            // Columns that do not fill sixteen bytes move one element at a time.
            let cycles = 45.0 * (lanes.width / 16.0).max(1.0)
                + lanes.width * (trips * bytes / 20.0 + 1.5 * (trips % (16.0 / bytes)));
            let streams = if lanes.only_reads && operation.attributes.get(TRANSPOSE) > Some(0) {
                lanes.width / MAX_STREAMS
            } else {
                0.0
            };
            return cycles * streams.max(1.0).sqrt();
        }
        let own = operation.attributes.get(JAM).map(|copies| (copies as f64, own_values(counted)));
        let jam = own.as_ref().map(|(copies, own)| (*copies, own)).or(setting.jam);
        let setting = Setting { jam, walk: Some((counted.counter, counted.step)), ..setting };
        let copies = jam.map_or(1.0, |(copies, _)| copies);
        let innermost = !has_loops(&counted.body);
        // A short walk finds its lines still in the cache from the last time.
        let setting = if innermost && trips <= 16.0 && setting.lanes.is_none() {
            Setting { walk: None, ..setting }
        } else {
            setting
        };
        let mut changing =
            innermost.then(|| written_in(&counted.body).into_iter().chain([counted.counter]).collect());
        self.add_block(&counted.body, setting, &mut changing, &mut work);
        work.arithmetic += 0.5 / copies;
        let mut latency = 0.0;
        if innermost && !operation.attributes.has(SHAPED) {
            if setting.lanes.is_none() && self.is_integer_reduction(counted) {
                // LLVM reorders these into vectors by itself.
                let lanes = self.machine.vector_bytes as f64 / 8.0;
                return (trips * work.cycles(1.0))
                    .min(12.0 + (trips / lanes + lanes / 2.0) * work.cycles(0.0));
            }
            // The processor overlaps the chain of a short loop with that of its next run.
            latency = self.recurrence(counted, setting.lanes.is_some()) / copies * (trips / 40.0).min(1.0);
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
                    running.extend(
                        (written.contains(&array) && stride == Some(Some(0))).then(|| operation.result()),
                    );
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
                Kind::Allocate { .. } => _ = stores.remove(&operation.result()),
                Kind::Load { array, indices } => {
                    let previous = Affine::from(counted.counter) + 1;
                    let next: Vec<_> =
                        indices.iter().map(|index| index.substitute(counted.counter, &previous)).collect();
                    if stores.get(array).is_some_and(|stored| stored.contains(&&next)) {
                        ready.insert(
                            operation.result(),
                            if promoted && !indices.is_empty() { 9.0 } else { 0.0 },
                        );
                    }
                }
                Kind::Store { .. } => longest = longest.max(inputs.unwrap_or(0.0)),
                _ => {
                    if let (Some(start), Some(&result)) = (inputs, operation.results.first()) {
                        ready.insert(result, start + timing(operation, self.values().scalar(result)).1);
                    }
                }
            }
        });
        longest
    }
}
