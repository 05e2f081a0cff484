//! The banks that a tile needs of an array, and what banks cost.

use alluvion_rtl::Resources;
use alluvion_rtl::part::{MemoryUse, Part};
use indexmap::IndexSet;
use num_integer::{gcd, lcm};
use smallvec::SmallVec;

use super::{Lanes, Shape};
use crate::amounts::{Amounts, FLIP_FLOPS, LOOKUP_TABLES, MEMORY_BITS};
use crate::survey::{Array, ArrayUse, AxisSet, Band, Family, MAX_AXES, Subscript};

/// With a longer stride, lanes share a few banks by turns, and do not get one for each position that they pass over.
const MAX_SPREAD: usize = 64;
/// The lookup tables that a port of an argument's bank is taken to cost its caller.
const PORT_AREA: f64 = 20.0;

const BUS_BITS: f64 = 512.0;
/// The cycles of an access to external memory that is in no burst.
const SCATTERED_TURNS: f64 = 4.0;
/// A size that no design may have.
const UNBUILDABLE: f64 = 1e6;

pub type Counts = SmallVec<[usize; 4]>;

/// What one tile needs of one array.
pub struct Banks {
    /// Along each axis of the array.
    pub counts: Counts,
    /// The initiation interval that their ports allow.
    pub interval: usize,
}

impl Subscript {
    /// Where the lanes are, beside the first.
    fn offsets(&self, lanes: Lanes) -> Vec<i64> {
        let mut offsets = vec![0];
        for (axis, coefficient) in self.coefficients.iter().enumerate().filter(|(_, own)| **own != 0) {
            let steps = (0..lanes.of(axis) as i64).map(|lane| lane * coefficient);
            offsets = steps.flat_map(|step| offsets.iter().map(move |known| known + step)).collect();
            offsets.sort_unstable();
            offsets.dedup();
        }
        offsets
    }

    /// The fewest banks that keep the lanes apart, and in which each lane stays with few banks.
    fn least_banks(&self, lanes: Lanes) -> usize {
        let wide =
            self.coefficients.iter().enumerate().filter(|(axis, own)| **own != 0 && lanes.of(*axis) > 1);
        let Some((count, stride)) = wide
            .map(|(axis, own)| (lanes.of(axis), own.unsigned_abs() as usize))
            .max_by_key(|(count, stride)| count * stride)
        else {
            return 1;
        };
        match count * stride {
            spread if stride <= 2 || spread <= MAX_SPREAD => spread,
            _ => (count..).find(|banks| gcd(*banks, stride) == 1).expect("there are primes"),
        }
    }

    /// How many of some banks one lane may reach.
    fn choices(&self, band: &Band, lanes: Lanes, banks: usize) -> f64 {
        let (banks, mut places) = (banks as i64, 1.0);
        let mut stride = gcd(banks, self.outer_stride);
        if stride < banks {
            places = f64::MAX;
        }
        for (number, axis) in
            band.axes.iter().enumerate().filter(|(number, axis)| lanes.of(*number) < axis.extent)
        {
            let step = self.coefficients[number] * lanes.of(number) as i64;
            if step % banks != 0 {
                (stride, places) =
                    (gcd(stride, step), places * axis.extent.div_ceil(lanes.of(number)) as f64);
            }
        }
        places.min((banks / stride) as f64)
    }
}

/// The most of the distinct offsets that one bank gets.
fn crowding(offsets: &[i64], banks: usize) -> usize {
    let mut counts = vec![0; banks];
    for offset in offsets {
        counts[offset.rem_euclid(banks as i64) as usize] += 1;
    }
    counts.into_iter().max().unwrap_or(0)
}

/// The reads or the writes of a family in one trip.
struct Traffic {
    writes: bool,
    accesses: usize,
    /// The lanes that no bank tells apart.
    scattered: usize,
    /// Along each axis of the array: the offsets of one access, and those of all.
    offsets: Vec<[Vec<i64>; 2]>,
}

impl Traffic {
    fn new(family: &Family, constants: &IndexSet<Vec<i64>>, writes: bool, lanes: Lanes) -> Self {
        let along = |(axis, subscript): (usize, &Subscript)| {
            let own = subscript.offsets(lanes);
            let all =
                constants.iter().flat_map(|at| own.iter().map(move |offset| offset.wrapping_add(at[axis])));
            let all = IndexSet::<i64>::from_iter(all).into_iter().collect();
            [own, all]
        };
        let scattered = lanes.along(family.subscripts.iter().fold(0, |all, own| all | own.scatters)) as usize;
        Self {
            writes,
            accesses: constants.len(),
            scattered,
            offsets: family.subscripts.iter().enumerate().map(along).collect(),
        }
    }

    /// A bound on what one bank gets.
    fn pressure(&self, banks: &[usize]) -> usize {
        let most = |which: usize| {
            self.offsets
                .iter()
                .zip(banks)
                .map(|(own, banks)| crowding(&own[which], *banks))
                .product::<usize>()
        };
        self.scattered * most(1).min(self.accesses * most(0))
    }
}

impl Banks {
    pub fn new(used: &ArrayUse, array: &Array, lanes: Lanes) -> Self {
        let (shape, mut traffic) = (&array.array_type.shape, Vec::new());
        for family in &used.families {
            let sides = [(&family.reads, false), (&family.writes, true)]
                .into_iter()
                .filter(|(own, _)| !own.is_empty());
            traffic.extend(sides.map(|(constants, writes)| Traffic::new(family, constants, writes, lanes)));
        }
        // The turns that the busiest port takes. A bank takes two reads, or a read and a write.
        let turns = |banks: &[usize]| {
            let [reads, writes] = [false, true].map(|side| {
                traffic.iter().filter(|own| own.writes == side).map(|own| own.pressure(banks)).sum::<usize>()
                    as f64
            });
            if banks == shape.as_slice() {
                1.0
            } else if writes > 0.0 {
                reads.max(writes)
            } else {
                reads / 2.0
            }
        };
        if let Some(given) = &array.given_banks {
            let interval = if array.is_external { bus_turns(used, array, lanes) } else { turns(given) };
            return Self { counts: given.as_slice().into(), interval: interval.ceil() as usize };
        }
        let least = |axis: usize| {
            used.families
                .iter()
                .fold(1, |all, own| lcm(all, own.subscripts[axis].least_banks(lanes)).min(shape[axis]))
        };
        let mut counts = Counts::from_iter((0..shape.len()).map(least));
        // A window needs more banks than lanes. Doubling keeps the turning of its banks cheap.
        while turns(&counts) > 1.0 {
            let grown = (0..shape.len()).flat_map(|axis| [2, 4, 8].map(|factor| (axis, factor))).filter_map(
                |(axis, factor)| {
                    let mut grown = counts.clone();
                    grown[axis] = (grown[axis] * factor).min(shape[axis]);
                    let gain = (turns(&counts) / turns(&grown).max(1.0)).ln()
                        / (grown[axis] as f64 / counts[axis] as f64).ln();
                    (gain > 0.0).then_some((gain, grown))
                },
            );
            let Some((_, better)) = grown.max_by(|left, right| left.0.total_cmp(&right.0)) else { break };
            counts = better;
        }
        Self { interval: turns(&counts).ceil() as usize, counts }
    }
}

/// The cycles that a trip's accesses to external memory take. Only lanes along a row share a beat.
fn bus_turns(used: &ArrayUse, array: &Array, lanes: Lanes) -> f64 {
    let of_family = |family: &Family| {
        let Some((last, others)) = family.subscripts.split_last() else { return 0.0 };
        let along_row = (0..MAX_AXES)
            .fold(0, |all, axis| all | AxisSet::from(last.coefficients[axis] == 1) << axis)
            & !others.iter().fold(last.scatters, |all, own| all | own.follows() | own.scatters);
        let beats = (lanes.along(along_row)
            * f64::from(array.array_type.element.width().next_power_of_two())
            / BUS_BITS)
            .ceil();
        match lanes.along(family.moves() & !along_row) {
            1.0 => beats,
            rows => rows * lanes.along(along_row) * SCATTERED_TURNS,
        }
    };
    used.families.iter().map(of_family).sum()
}

/// A multiple of what each user needs serves them all.
pub fn common_banks<'shapes>(array: &Array, needs: impl Iterator<Item = &'shapes Banks>) -> Counts {
    let shape = &array.array_type.shape;
    let mut counts =
        array.given_banks.as_deref().map_or_else(|| Counts::from_elem(1, shape.len()), Counts::from);
    for need in needs.filter(|_| array.given_banks.is_none()) {
        for ((count, own), extent) in counts.iter_mut().zip(&need.counts).zip(shape) {
            *count = lcm(*count, *own).min(*extent);
        }
    }
    counts
}

#[derive(Default)]
pub struct ArrayCost {
    pub amounts: Amounts,
    /// The area that it costs the design's caller.
    pub outside: f64,
    /// Its accesses, each once for every bank that it may reach.
    pub size: f64,
    /// Those that clearing it takes.
    pub cycles: f64,
}

/// `memory` gives what one memory takes.
pub fn array_cost<'survey>(
    array: &Array,
    counts: &[usize],
    users: impl Iterator<Item = (&'survey Band, &'survey ArrayUse, &'survey Shape)>,
    part: &Part,
    memory: &mut impl FnMut([u64; 4], &dyn Fn() -> Amounts) -> Amounts,
) -> ArrayCost {
    let (shape, width) = (&array.array_type.shape, array.array_type.element.width());
    let banks = counts.iter().map(|count| *count as f64).product::<f64>();
    let words = if array.array_type.is_dynamic() {
        1 << 20
    } else {
        shape.iter().zip(counts).map(|(extent, count)| extent.div_ceil(*count)).product::<usize>()
    };
    let (address_bits, tables_per_choice) = ((words as f64).log2(), 1.0 / f64::from(part.table_inputs - 3));
    let (mut cost, mut choices, mut shares_address) = (ArrayCost::default(), 0.0, true);
    for (band, used, &Shape { lanes, is_tight, cycles, .. }) in users {
        for family in &used.families {
            let reach: f64 = family
                .subscripts
                .iter()
                .zip(counts)
                .filter(|(_, count)| **count > 1)
                .map(|(own, count)| own.choices(band, lanes, *count))
                .product();
            let [reads, writes] =
                [&family.reads, &family.writes].map(|own| own.len() as f64 * lanes.along(family.moves()));
            let [rival_reads, rival_writes] = [reads, writes].map(|own| (own * reach - banks).max(0.0));
            let data = (reads * (reach - 1.0) + rival_writes) * f64::from(width);
            choices += band.copies * (data + (rival_reads + rival_writes) * address_bits + writes * reach);
            // The scheduler compares each two that may reach one bank.
            cost.size +=
                band.copies * (reads + writes) * reach * ((reads + writes) * reach / banks / 2.0).max(1.0);
            // A choice of banks lengthens a recurrence.
            if is_tight && reads > 0.0 && writes > 0.0 && reach > 1.0 {
                cost.cycles += cycles;
            }
            // The scheduler cannot follow a recurrence through many registers that a counter chooses among.
            if words == 1
                && writes > 0.0
                && reach > 1.0
                && banks > part.arrays.max_register_elements as f64
                && array.given_banks.is_none()
            {
                cost.size += UNBUILDABLE;
            }
            shares_address &= rival_reads + rival_writes == 0.0 && used.families.len() == 1;
        }
    }
    cost.amounts = Amounts::of_kind(LOOKUP_TABLES, choices * tables_per_choice);
    cost.cycles += array.fills * (words + 2) as f64;
    cost.outside = if array.is_argument && !array.is_external { PORT_AREA * banks } else { 0.0 };
    if array.copies == 0.0 {
        return cost;
    } else if words == 1 {
        let bits = if array.is_constant { 0.0 } else { banks * f64::from(width) };
        cost.amounts +=
            (Amounts::of_kind(FLIP_FLOPS, bits) + Amounts::of_kind(MEMORY_BITS, bits)) * array.copies;
    } else {
        // Banks that share an address are one wide memory.
        let fields = if shares_address { banks as u64 } else { 1 };
        let usage = MemoryUse {
            width: u64::from(width) * fields,
            fields,
            ..MemoryUse::plain(width, words, array.is_constant)
        };
        let each = memory([usage.width, usage.size, usage.writes, fields], &|| {
            Resources::of_memory(usage, part).into()
        });
        cost.amounts += each * (array.copies * banks / fields as f64);
    }
    cost
}
