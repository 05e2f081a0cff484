//! How each vendor spells what the one emitter says.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Vendor {
    #[default]
    Amd,
    Tapa,
    Catapult,
    Intel,
    Xls,
}

pub struct Dialect {
    pub name: &'static str,
    /// `ap_int`, `half`, `hls_math.h` and `#pragma HLS`. The others have `ac_int`, and get the rest as plain arithmetic.
    pub is_amd: bool,
    /// What every file starts with.
    pub includes: &'static str,
    /// The stream's template, and the text that defines it.
    pub stream: (&'static str, &'static str),
    pub try_get: &'static str,
    pub try_put: &'static str,
    /// `None` where the vendor's streams cannot tell.
    pub empty: Option<&'static str>,
    pub full: Option<&'static str>,
    /// The lines before a loop that is pipelined, unrolled, and unrolled in part. `{}` is the number.
    pub before_loop: Option<[&'static str; 3]>,
    /// Whether a region's kernels are started as tasks, and not called.
    pub has_tasks: bool,
    /// The macro that is defined while the code is compiled for hardware.
    pub synthesis: &'static str,
}

const AMD: Dialect = Dialect {
    name: "Vitis HLS",
    is_amd: true,
    includes: "",
    stream: ("hls::stream", "#include <hls_stream.h>\n"),
    try_get: "read_nb",
    try_put: "write_nb",
    empty: Some("empty"),
    full: Some("full"),
    before_loop: None,
    has_tasks: false,
    synthesis: "__SYNTHESIS__",
};

const TAPA: Dialect = Dialect {
    name: "TAPA",
    includes: "#include <tapa.h>\n",
    stream: ("tapa::stream", ""),
    try_get: "try_read",
    try_put: "try_write",
    has_tasks: true,
    ..AMD
};

const CATAPULT: Dialect = Dialect {
    name: "Catapult",
    is_amd: false,
    includes: "#include <ac_int.h>\n#include <ac_fixed.h>\n#include <ac_channel.h>\n",
    stream: ("ac_channel", ""),
    try_get: "nb_read",
    try_put: "nb_write",
    full: None,
    before_loop: Some([
        "#pragma hls_pipeline_init_interval {}",
        "#pragma hls_unroll yes",
        "#pragma hls_unroll {}",
    ]),
    ..AMD
};

const INTEL: Dialect = Dialect {
    name: "Intel SYCL",
    is_amd: false,
    includes: "#include <sycl/sycl.hpp>\n#include <sycl/ext/intel/fpga_extensions.hpp>\n",
    stream: ("PipeEnd", include_str!("support/pipe_end.h")),
    empty: None,
    full: None,
    before_loop: Some(["[[intel::initiation_interval({})]]", "#pragma unroll", "#pragma unroll {}"]),
    has_tasks: true,
    synthesis: "__SYCL_DEVICE_ONLY__",
    ..AMD
};

const XLS: Dialect = Dialect { name: "XLS", includes: include_str!("support/xls_includes.h"), ..CATAPULT };

impl Vendor {
    pub fn dialect(self) -> &'static Dialect {
        match self {
            Self::Amd => &AMD,
            Self::Tapa => &TAPA,
            Self::Catapult => &CATAPULT,
            Self::Intel => &INTEL,
            Self::Xls => &XLS,
        }
    }

    /// The error for something that this vendor's C++ cannot say.
    pub fn refusal(self, what: &str, span: &alluvion_ir::Span) -> alluvion_ir::Diagnostic {
        alluvion_ir::Diagnostic::new("target", format!("{} cannot take {what}", self.dialect().name), span)
    }
}
