//! How the variants of an enum are spelt, in Python and in IR text alike.

use std::fmt;

use strum::VariantArray;

/// Any enum that derives strum's `IntoStaticStr` and `VariantArray`.
pub trait Named: Copy + VariantArray + Into<&'static str> {
    fn name(self) -> &'static str {
        self.into()
    }

    fn from_name(name: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|variant| variant.name() == name)
    }
}

impl<Enum: Copy + VariantArray + Into<&'static str>> Named for Enum {}

/// Ends a type's constructor call with the keyword arguments that are needed.
pub(crate) fn finish_call(formatter: &mut fmt::Formatter, options: &[(bool, String)]) -> fmt::Result {
    options
        .iter()
        .filter(|(needed, _)| *needed)
        .try_for_each(|(_, option)| write!(formatter, ", {option}"))?;
    formatter.write_str(")")
}
