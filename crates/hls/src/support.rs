//! The includes and small helpers at the top of a file. Only those in use are written.

use std::collections::BTreeSet;

use crate::dialect::{Definition, Dialect};
use crate::options::Options;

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
    RegisterProtocol,
    BitCast,
    FromBits,
    Saturate,
    InPlace,
    FloorDivide,
    FloorModulo,
    ReverseBits,
    Packets,
    KeptState,
}

impl Need {
    /// The name that code uses, and the text that defines it.
    fn definition(self, support: &Support) -> Definition {
        let dialect = support.dialect;
        let is_amd = dialect.is_amd;
        match self {
            Self::VendorMath if !is_amd => ("std", "#include <cmath>\n"),
            Self::FromBits if !is_amd => ("from_bits", include_str!("support/ac/from_bits.h")),
            Self::ReverseBits if !is_amd => ("reverse_bits", include_str!("support/ac/reverse_bits.h")),
            Self::Vector if !support.has_vectors => ("ItemBlock", include_str!("support/item_block.h")),
            Self::Stream if support.takes_turns && is_amd => {
                ("alluvion::stream", include_str!("support/turn_streams.h"))
            }
            Self::Stream if support.takes_turns => {
                ("alluvion::stream", include_str!("support/ac/turn_streams.h"))
            }
            Self::RegisterProtocol => (
                "RegisterProtocol",
                "using RegisterProtocol = decltype(sycl::ext::oneapi::experimental::properties(\n    \
                 sycl::ext::intel::experimental::protocol_avalon_mm_uses_ready));\n",
            ),
            Self::Algorithm => ("std", "#include <algorithm>\n"),
            Self::Assert => ("assert", "#include <cassert>\n"),
            Self::Math => ("std", "#include <cmath>\n"),
            Self::Output => dialect.output,
            Self::ApInt => dialect.integer,
            Self::ApFixed => dialect.fixed,
            Self::Half => ("half", "#include <hls_half.h>\n"),
            Self::VendorMath => ("hls", "#include <hls_math.h>\n"),
            Self::Stream => dialect.stream,
            Self::Vector => ("hls::vector", "#include <hls_vector.h>\n"),
            Self::KeptState => ("KeptState", include_str!("support/state.h")),
            Self::Beat => ("ap_axiu", "#include <ap_axi_sdata.h>\n"),
            Self::Packets => ("Packets", include_str!("support/packets.h")),
            Self::BitCast => ("cast_bits", include_str!("support/cast_bits.h")),
            Self::FromBits => ("from_bits", include_str!("support/from_bits.h")),
            Self::Saturate => ("saturate", include_str!("support/saturate.h")),
            Self::InPlace => ("alluvion", include_str!("support/in_place.h")),
            Self::FloorDivide if support.widest + 2 > support.width_limit => {
                ("floor_divide", include_str!("support/floor_divide_in_place.h"))
            }
            Self::FloorDivide => ("floor_divide", include_str!("support/floor_divide.h")),
            Self::FloorModulo => ("floor_modulo", include_str!("support/floor_modulo.h")),
            Self::ReverseBits => ("reverse_bits", include_str!("support/reverse_bits.h")),
        }
    }
}

pub struct Support {
    pub dialect: &'static Dialect,
    needs: BTreeSet<Need>,
    /// The widest `ap_` type in use.
    pub widest: u32,
    /// The width that not even the result of an `ap_` operator may pass.
    pub width_limit: u32,
    /// Whether the vendor has `hls::vector`.
    has_vectors: bool,
    /// Whether the kernel's own streams make their kernels take turns, when it is not being synthesised.
    pub takes_turns: bool,
}

impl Support {
    pub fn new(options: &Options, width_limit: u32) -> Self {
        let dialect = options.target.dialect();
        let has_vectors = dialect.has_item_types && !options.runs_vivado_hls();
        Self { dialect, width_limit, has_vectors, needs: BTreeSet::new(), widest: 0, takes_turns: false }
    }

    /// Gives the name under which it is available.
    pub fn need(&mut self, need: Need) -> &'static str {
        self.needs.insert(need);
        need.definition(self).0
    }

    /// What declares the types.
    pub fn includes(&self) -> String {
        let mut text = String::from("#include <cstdint>\n");
        // A product is as wide as both operands before it is cut down.
        if 2 * self.widest + 2 > 1024 && self.dialect.is_amd {
            text += &format!("#define AP_INT_MAX_W {}\n", (2 * self.widest + 2).min(self.width_limit));
        }
        text += self.dialect.includes;
        text.extend(self.needs.range(..Need::BitCast).map(|need| need.definition(self).1));
        text
    }

    pub fn text(&self) -> String {
        let helpers = self.needs.range(Need::BitCast..);
        let integer = Need::ApInt.definition(self).0;
        helpers.fold(self.includes(), |text, need| {
            text + "\n" + &need.definition(self).1.replace("ac_int", integer)
        })
    }
}
