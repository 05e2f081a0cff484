//! The spelling of each format option, shared by Python and IR text.

use std::fmt;

use crate::{Overflow, Rounding, Specials};

pub trait Named: Copy + PartialEq + 'static {
    const NAMES: &'static [(&'static str, Self)];

    fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, option)| *option == self).expect("every option has a name").0
    }

    fn from_name(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| *known == name).map(|(_, option)| *option)
    }
}

impl Named for Rounding {
    const NAMES: &'static [(&'static str, Self)] = &[
        ("floor", Self::Floor),
        ("ceiling", Self::Ceiling),
        ("toward_zero", Self::TowardZero),
        ("nearest_even", Self::NearestEven),
        ("nearest_away", Self::NearestAway),
        ("nearest_toward_zero", Self::NearestTowardZero),
        ("nearest_up", Self::NearestUp),
        ("nearest_down", Self::NearestDown),
    ];
}

impl Named for Overflow {
    const NAMES: &'static [(&'static str, Self)] = &[
        ("wrap", Self::Wrap),
        ("saturate", Self::Saturate),
        ("zero", Self::Zero),
        ("saturate_symmetric", Self::SaturateSymmetric),
        ("wrap_sign_magnitude", Self::WrapSignMagnitude),
    ];
}

impl Named for Specials {
    const NAMES: &'static [(&'static str, Self)] =
        &[("ieee", Self::Ieee), ("fn", Self::NanAtTop), ("fnuz", Self::NanAtMinusZero), ("none", Self::None)];
}

/// Ends a type's constructor call with the keyword arguments that are needed.
pub(crate) fn finish_call(formatter: &mut fmt::Formatter, options: &[(bool, String)]) -> fmt::Result {
    options
        .iter()
        .filter(|(needed, _)| *needed)
        .try_for_each(|(_, option)| write!(formatter, ", {option}"))?;
    formatter.write_str(")")
}
