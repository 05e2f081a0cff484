//! Brings arrays that are too large to copy onto the chip a block at a time. One block loads and another leaves while
//! a third is worked on.
//!
//! ```text
//! for i, j, k in grid(M, N, K):           for i.outer, j.outer in grid(M // 64, N // 64):  # dataflow
//!     C[i, j] += A[i, k] * B[k, j]   ->       A_buffer = 64 rows of A; B_buffer = 64 columns of B; ...
//!                                             for i.inner, j.inner, k in grid(64, 64, K): ...
//! ```

use alluvion_ir::Value;
use alluvion_transform::schedule::Primitive;

use crate::survey::{ArrayUse, Band, Family, Subscript, Survey};
use crate::trial::{Trial, counters};

/// With fewer blocks, the first one's load and the last one's store would show.
const MIN_BLOCKS: f64 = 16.0;
/// Shorter rows make poor bursts.
const MIN_ROW: usize = 32;

/// The buffers of each band may hold `room` bytes, twice over.
pub fn staged(given: &Trial, survey: &Survey, room: f64) -> Trial {
    let mut form = given.clone();
    for band in survey.bands.iter().filter(|band| !band.keeps_order) {
        let mut tried = form.clone();
        if stage(&mut tried, band, survey, room).is_some() {
            form = tried;
        }
    }
    form
}

fn stage(form: &mut Trial, band: &Band, survey: &Survey, room: f64) -> Option<()> {
    let external = Vec::from_iter(band.uses.iter().filter(|used| survey.arrays[used.array].is_external));
    let whole = Vec::from_iter(band.axes.iter().map(|axis| axis.extent));
    let trips = whole.iter().map(|extent| *extent as f64).product::<f64>();
    // A band that touches each element once gains nothing from a copy.
    if external.iter().all(|used| trips < 2.0 * elements(used, &whole)) {
        return None;
    }
    let sizes = block_sizes(band, &external, survey, room)?;
    let (mut outer, mut inner) = (Vec::new(), Vec::new());
    for (axis, size) in band.axes.iter().zip(sizes) {
        if size == axis.extent {
            inner.push(axis.counter);
        } else if size == 1 {
            outer.push(axis.counter);
        } else {
            let [blocks, within] = split(form, &band.function, axis.counter, size)?;
            outer.push(blocks);
            inner.push(within);
        }
    }
    let marked = *outer.last()?;
    // Only the loops down to the last that moves need be named.
    let chain = counters(&form.module.functions[&band.function].body);
    let is_above = |counter: &Value| {
        chain.iter().position(|own| own == counter) < chain.iter().position(|own| *own == marked)
    };
    inner.retain(is_above);
    if !inner.is_empty() {
        form.apply_in_order(Primitive::Reorder(form.names(&band.function, outer.into_iter().chain(inner))?))?;
    }
    for used in external {
        let target = survey.arrays[used.array].names.get(&band.function)?.clone();
        form.apply(Primitive::BufferAt { target, axis: form.name(&band.function, marked)? }).ok()?;
    }
    form.apply(form.overlap_loop(&band.function, marked)?).ok().map(drop)
}

fn split(form: &mut Trial, function: &str, counter: Value, size: usize) -> Option<[Value; 2]> {
    let before = counters(&form.module.functions[function].body);
    form.apply(Primitive::Split { axis: form.name(function, counter)?, factor: size as i64 }).ok()?;
    let mut made = counters(&form.module.functions[function].body);
    made.retain(|counter| !before.contains(counter));
    made.try_into().ok()
}

/// What a block of these sizes touches of an array.
fn elements(used: &ArrayUse, sizes: &[usize]) -> f64 {
    let of_family = |family: &Family| {
        let along = |(dimension, subscript): (usize, &Subscript)| {
            let constants = family.reads.iter().chain(&family.writes).map(|at| at[dimension] as f64);
            let spread = constants.clone().fold(f64::MIN, f64::max) - constants.fold(f64::MAX, f64::min);
            let moves = subscript
                .coefficients
                .iter()
                .zip(sizes)
                .map(|(own, size)| own.abs() as f64 * (size - 1) as f64);
            moves.sum::<f64>() + spread + 1.0
        };
        family.subscripts.iter().enumerate().map(along).product::<f64>()
    };
    used.families.iter().map(of_family).sum()
}

/// Halves the axis that adds least traffic for the room that it saves, until the buffers fit. Only axes that carry no
/// dependence are divided, so that nothing is stored and fetched again.
fn block_sizes(band: &Band, external: &[&ArrayUse], survey: &Survey, room: f64) -> Option<Vec<usize>> {
    let carriers = band.dependences.iter().fold(0, |all, each| all | each.forward | each.backward);
    let element_bytes =
        |used: &ArrayUse| f64::from(survey.arrays[used.array].array_type.element.width().div_ceil(8));
    let bytes = |sizes: &[usize]| {
        external.iter().map(|used| elements(used, sizes) * element_bytes(used)).sum::<f64>()
    };
    let blocks = |sizes: &[usize]| {
        band.axes.iter().zip(sizes).map(|(axis, size)| axis.extent.div_ceil(*size) as f64).product::<f64>()
    };
    let is_along_rows = |axis: usize| {
        let mut families = external.iter().flat_map(|used| &used.families);
        families.any(|family| family.subscripts.last().is_some_and(|last| last.coefficients[axis] != 0))
    };
    let mut sizes = Vec::from_iter(band.axes.iter().map(|axis| axis.extent));
    while bytes(&sizes) > room || blocks(&sizes) < MIN_BLOCKS {
        let is_free =
            |axis: &usize| carriers >> axis & 1 == 0 && band.axes[*axis].loose_ends == 0 && sizes[*axis] > 1;
        let halved = (0..sizes.len()).filter(is_free).filter_map(|axis| {
            let (extent, half) = (band.axes[axis].extent, sizes[axis].div_ceil(2));
            // A size that divides the loop leaves no ragged block.
            let mut near =
                (half.div_ceil(2)..=half + half / 3).filter(|size| *size < sizes[axis] && extent % size == 0);
            let mut smaller = sizes.clone();
            smaller[axis] = near.next_back().unwrap_or(1 << half.ilog2());
            let saved = (bytes(&sizes) / bytes(&smaller)).ln();
            let added = (bytes(&smaller) * blocks(&smaller) / (bytes(&sizes) * blocks(&sizes))).ln().max(0.0)
                + 0.001 * axis as f64;
            let penalty = if is_along_rows(axis) && smaller[axis] < MIN_ROW { 10.0 } else { 0.0 };
            (saved > 0.0).then_some((added / saved + penalty, smaller))
        });
        match halved.min_by(|left, right| left.0.total_cmp(&right.0)) {
            Some((_, smaller)) => sizes = smaller,
            None => break,
        }
    }
    (bytes(&sizes) <= room).then_some(sizes)
}
