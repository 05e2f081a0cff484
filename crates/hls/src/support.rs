//! The includes and small helpers at the top of a file. Only those in use are written.

use std::collections::BTreeSet;

/// In the order in which they are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Algorithm,
    Assert,
    Math,
    Output,
    ApInt,
    ApFixed,
    Half,
    VendorMath,
    Stream,
    Vector,
    Beat,
    BitCast,
    FromBits,
    Saturate,
    FloorDivide,
    FloorModulo,
    ReverseBits,
    Packets,
}

impl Need {
    /// The name that code uses, and the text that defines it.
    fn definition(self) -> (&'static str, &'static str) {
        match self {
            Self::Algorithm => ("std", "#include <algorithm>\n"),
            Self::Assert => ("assert", "#include <cassert>\n"),
            Self::Math => ("std", "#include <cmath>\n"),
            Self::Output => ("std::cout", "#include <iostream>\n"),
            Self::ApInt => ("ap_int", "#include <ap_int.h>\n"),
            Self::ApFixed => ("ap_fixed", "#include <ap_fixed.h>\n"),
            Self::Half => ("half", "#include <hls_half.h>\n"),
            Self::VendorMath => ("hls", "#include <hls_math.h>\n"),
            Self::Stream => ("hls::stream", "#include <hls_stream.h>\n"),
            Self::Vector => ("hls::vector", "#include <hls_vector.h>\n"),
            Self::Beat => ("ap_axiu", "#include <ap_axi_sdata.h>\n"),
            Self::Packets => ("Packets", include_str!("support/packets.h")),
            Self::BitCast => ("cast_bits", include_str!("support/cast_bits.h")),
            Self::FromBits => ("from_bits", include_str!("support/from_bits.h")),
            Self::Saturate => ("saturate", include_str!("support/saturate.h")),
            Self::FloorDivide => ("floor_divide", include_str!("support/floor_divide.h")),
            Self::FloorModulo => ("floor_modulo", include_str!("support/floor_modulo.h")),
            Self::ReverseBits => ("reverse_bits", include_str!("support/reverse_bits.h")),
        }
    }
}

#[derive(Default)]
pub struct Support {
    needs: BTreeSet<Need>,
    /// The widest `ap_` type in use.
    pub widest: u32,
}

impl Support {
    /// Gives the name under which it is available.
    pub fn need(&mut self, need: Need) -> &'static str {
        self.needs.insert(need);
        need.definition().0
    }

    pub fn text(&self) -> String {
        let mut text = String::from("#include <cstdint>\n");
        // A product is as wide as both operands before it is cut down.
        if 2 * self.widest + 2 > 1024 {
            text += &format!("#define AP_INT_MAX_W {}\n", (2 * self.widest + 2).min(crate::types::MAX_WIDTH));
        }
        for need in &self.needs {
            text.extend([if *need >= Need::BitCast { "\n" } else { "" }, need.definition().1]);
        }
        text
    }
}
