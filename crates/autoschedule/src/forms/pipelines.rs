//! Forms in which a loop is pipelined with all the loops inside it unrolled, and is not tiled.

use alluvion_ir::Value;
use alluvion_transform::schedule::{Made, Primitive};

use crate::survey::{ArrayUse, Band, Survey, members};
use crate::trial::Trial;

/// The most operations that the loop over frames may unroll to.
const MAX_UNROLLED: f64 = 100_000.0;
const MAX_WINDOW: usize = 256;

/// Each filter that slides a window over an array reads each element once, and gives a result in every cycle.
pub fn with_line_buffers(given: &Trial, survey: &Survey) -> Trial {
    let mut form = given.clone();
    for band in survey.bands.iter().filter(|band| !band.keeps_order) {
        let attempt = |used: &ArrayUse| {
            let (sliding, mut tried) = (sliding_axes(band, used)?, form.clone());
            let mut target = survey.arrays[used.array].names.get(&band.function)?.clone();
            let counter = |axis: usize| band.axes[axis].counter;
            for (number, axis) in sliding.iter().enumerate() {
                let axis = tried.name(&band.function, counter(*axis))?;
                let Made::Array(buffer) = tried.apply(Primitive::ReuseAt { target, axis }).ok()? else {
                    return None;
                };
                // Each line is a bank, and the window is registers.
                tried.partition_completely(&buffer, i64::from(number + 1 < sliding.len())).ok()?;
                target = buffer;
            }
            let axis = tried.name(&band.function, counter(*sliding.last()?))?;
            tried.apply(Primitive::Pipeline { axis, interval: 1, rewind: false }).ok().map(|_| tried)
        };
        if let Some(tried) = band.uses.iter().find_map(attempt) {
            form = tried;
        }
    }
    form
}

/// The axes along which a window slides over the array's last one or two, if only small loops lie inside those.
fn sliding_axes(band: &Band, used: &ArrayUse) -> Option<Vec<usize>> {
    let ([family], false) = (&used.families[..], used.writes()) else { return None };
    let mut sliding = Vec::new();
    for (dimension, subscript) in family.subscripts.iter().enumerate() {
        let mut moving = (0..band.axes.len()).filter(|axis| subscript.coefficients[*axis] != 0);
        let (Some(first), second) = (moving.next(), moving.next()) else { continue };
        if second.is_some() || family.reads.iter().any(|at| at[dimension] != family.reads[0][dimension]) {
            sliding.push(first);
        }
    }
    let inner = band.axes[sliding.last()? + 1..].iter().fold(1, |all, axis| axis.extent.saturating_mul(all));
    (sliding.len() <= 2 && sliding.is_sorted() && inner <= MAX_WINDOW).then_some(sliding)
}

/// A frame starts every `interval` cycles, and all its work is one pipeline.
pub fn as_one_pipeline(given: &Trial, survey: &Survey, frames: Value, interval: u64) -> Option<Trial> {
    let trips = |band: &Band, axes| {
        members(axes).filter_map(|axis| band.axes.get(axis)).map(|axis| axis.extent as f64).product::<f64>()
    };
    let size = |band: &Band| {
        band.copies * band.work.iter().map(|work| work.size * trips(band, work.varies)).sum::<f64>()
    };
    if survey.bands.iter().map(size).sum::<f64>() > MAX_UNROLLED {
        return None;
    }
    let mut form = given.clone();
    let axis = form.name(&given.module.top().name, frames)?;
    form.apply(Primitive::Pipeline { axis, interval: interval.min(i32::MAX as u64) as i64, rewind: false })
        .ok()?;
    for (number, array) in survey.arrays.iter().enumerate().filter(|(_, array)| array.given_banks.is_none()) {
        let (shape, mut accesses) = (&array.array_type.shape, 0.0);
        let mut banks = vec![1; shape.len()];
        for (band, used) in
            survey.bands.iter().flat_map(|band| band.uses.iter().map(move |used| (band, used)))
        {
            for family in used.families.iter().filter(|_| used.array == number) {
                accesses += (family.reads.len() + family.writes.len()) as f64 * trips(band, family.moves());
                for (axis, subscript) in family.subscripts.iter().enumerate() {
                    if subscript.outer_stride == 0 {
                        banks[axis] = shape[axis];
                    }
                }
            }
        }
        if accesses > interval as f64 && !array.is_constant {
            form.partition(array.name(), shape, &banks).ok()?;
        }
    }
    Some(form)
}
