//! Finds updates such as `total += term`, whose terms may come in any order.

use alluvion_numeric::FixedFormat;
use rustc_hash::FxHashMap;

use super::{Access, Effects, Ranges};
use crate::{Binary, Kind, Operation, Scalar, Value, Values, walk};

/// The operator of each update, by the value that it loads and the value that it stores.
#[derive(Clone, Default)]
pub struct Reductions(FxHashMap<Value, Binary>);

impl Reductions {
    pub fn new(body: &[Operation], values: &Values, effects: &Effects, ranges: &Ranges) -> Self {
        let uses = super::use_counts(body);
        let mut found = FxHashMap::default();
        let mut search = |block: &[Operation]| {
            for (position, operation) in block.iter().enumerate() {
                if matches!(operation.kind, Kind::Load { .. })
                    && let Some((stored, operator)) =
                        update(&block[position..], values, effects, ranges, &uses)
                // In `total += term + total`, the second load is an ordinary read.
                    && !found.contains_key(&stored)
                {
                    found.extend([(operation.result(), operator), (stored, operator)]);
                }
            }
        };
        search(body);
        walk(body, &mut |operation| operation.blocks().for_each(|block| search(block)));
        Self(found)
    }

    /// Whether both accesses belong to updates with one operator. Swapping those changes nothing,
    /// except the rounding of floats.
    pub fn commute(&self, first: &Access, second: &Access) -> bool {
        self.operator(first).is_some() && self.operator(first) == self.operator(second)
    }

    /// That of the update which the access belongs to. `Add` stands for subtraction too.
    pub fn operator(&self, access: &Access) -> Option<Binary> {
        self.0.get(&access.value?).copied()
    }
}

/// Follows the load that starts `block` to a store of the same element. Nothing else may see the
/// running value, and nothing may write the array meanwhile.
fn update(
    block: &[Operation],
    values: &Values,
    effects: &Effects,
    ranges: &Ranges,
    uses: &FxHashMap<Value, usize>,
) -> Option<(Value, Binary)> {
    let Kind::Load { array, indices } = &block[0].kind else { return None };
    let element = values.scalar(*array);
    let (mut running, mut operator, mut fits) = (block[0].result(), None, true);
    for (position, operation) in block.iter().enumerate().skip(1) {
        if uses.get(&running) != Some(&1) {
            return None;
        }
        match &operation.kind {
            Kind::Store { value, array: target, indices: place } if *value == running => {
                let between = &block[1..position];
                let undisturbed =
                    !effects.usage(between, values).get(array).is_some_and(|usage| usage.written);
                // Wrapping commutes with sums, products and bit operations, but not with comparing.
                let wraps = !matches!(operator, Some(Binary::Minimum | Binary::Maximum));
                let same = target == array && place == indices;
                return operator
                    .filter(|_| same && undisturbed && (wraps || fits))
                    .map(|found| (running, found));
            }
            Kind::Cast(operand) if *operand == running => {}
            Kind::Binary(applied, left, right) if *left == running || *right == running => {
                let class = class_of(*applied, *left == running, element)?;
                if operator.replace(class).is_some_and(|earlier| earlier != class) {
                    return None;
                }
            }
            _ => continue,
        }
        let result = operation.result();
        if !keeps_order_free(values.scalar(result), element) {
            return None;
        }
        if element.is_integer() {
            fits &= ranges.unwrapped(operation, values).is_some_and(|range| {
                range.fits(values.scalar(result)) && (operator.is_none() || range.fits(element))
            });
        }
        running = result;
    }
    None
}

fn class_of(operator: Binary, running_is_left: bool, element: Scalar) -> Option<Binary> {
    match operator {
        Binary::Add => Some(Binary::Add),
        Binary::Subtract if running_is_left => Some(Binary::Add),
        Binary::Multiply if !element.is_fixed() => Some(operator),
        Binary::And | Binary::Or | Binary::Xor => Some(operator),
        Binary::Minimum | Binary::Maximum if element.is_integer() => Some(operator),
        // With the running value on the right, a NaN would count only if it came last.
        Binary::Minimum | Binary::Maximum if element.is_float() && running_is_left => Some(operator),
        _ => None,
    }
}

/// Whether passing through `scalar` loses no more than storing to `element` does, in any order.
fn keeps_order_free(scalar: Scalar, element: Scalar) -> bool {
    match (scalar, element) {
        (Scalar::Float(_), Scalar::Float(_)) => scalar.width() >= element.width(),
        (Scalar::Fixed(format), Scalar::Fixed(stored)) => {
            let whole_bits = |scalar: Scalar| i64::from(scalar.width()) - i64::from(scalar.fraction());
            format == FixedFormat::new(format.width, format.fraction, format.signed)
                && format.fraction >= stored.fraction
                && whole_bits(scalar) >= whole_bits(element)
        }
        _ => scalar.is_integer() && element.is_integer() && scalar.width() >= element.width(),
    }
}
