//! For running the control flow of a function whose data is unknown.

use alluvion_ir::{Affine, ArrayType, Loop, Value};

/// The integers that such a run knows. Each answer is `None` if it depends on data.
pub trait KnownIntegers {
    fn integer(&self, value: Value) -> Option<i64>;

    fn affine(&self, expression: &Affine) -> Option<i64> {
        let mut is_known = true;
        let result = expression.evaluate(&mut |value| {
            let integer = self.integer(value);
            is_known &= integer.is_some();
            integer.unwrap_or(0)
        });
        is_known.then_some(result)
    }

    /// The values that a loop's counter takes.
    fn iterations(&self, counted: &Loop) -> Option<std::iter::StepBy<std::ops::Range<i64>>> {
        let start =
            counted.lower.iter().try_fold(i64::MIN, |start, lower| Some(start.max(self.affine(lower)?)))?;
        let end = counted.upper.iter().try_fold(i64::MAX, |end, upper| Some(end.min(self.affine(upper)?)))?;
        Some((start..end).step_by(counted.step as usize))
    }

    /// An element's row-major position, if it is in range of an array of known size.
    fn position(&self, array: &ArrayType, indices: &[Affine]) -> Option<usize> {
        if array.is_dynamic() {
            return None;
        }
        let mut position = 0;
        for (index, size) in indices.iter().zip(&array.shape) {
            position =
                position * size + usize::try_from(self.affine(index)?).ok().filter(|index| index < size)?;
        }
        Some(position)
    }
}
