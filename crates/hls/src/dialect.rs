//! How each vendor spells what the one emitter says, and what its C++ cannot say.

use alluvion_ir::{Diagnostic, Span};

/// How a region's kernels are run, and how a program reaches the top function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Model {
    /// Functions call functions.
    Calls,
    /// A queue starts each kernel. Pipes are types, and a kernel has no `static` variables.
    Sycl,
    /// The top function starts tasks, which reach arrays through `tapa::mmap`.
    Tapa,
    /// A class holds the channels and the memories of the top function.
    Block,
}

/// The name that code uses for something, and the text that defines it.
pub type Definition = (&'static str, &'static str);

pub struct Dialect {
    pub name: &'static str,
    pub model: Model,
    /// `ap_int`, `half`, `hls_math.h` and `#pragma HLS`. The others have `ac_int`, and get the rest as plain arithmetic.
    pub is_amd: bool,
    /// What every file includes before its other definitions.
    pub includes: &'static str,
    /// The macro that is defined while the code is compiled for hardware.
    pub synthesis: &'static str,
    pub output: Definition,

    pub integer: Definition,
    pub fixed: Definition,
    /// What starts the names of the modes of rounding and overflow.
    pub mode_prefix: &'static str,
    /// Fixed point takes a `double` by way of this many bits on each side of the point.
    pub double_bits: i32,
    pub synthesises_floats: bool,

    pub stream: Definition,
    pub try_get: &'static str,
    pub try_put: &'static str,
    /// `None` where the vendor's streams cannot tell.
    pub empty: Option<&'static str>,
    pub full: Option<&'static str>,
    /// `hls::vector` for an array as an item, and `ap_axiu` for a packet.
    pub has_item_types: bool,
    /// Catapult's channels are `static`, get their depth from its script, and can try to put only a variable.
    pub has_channels: bool,

    /// The lines before the top function, and before each kernel.
    pub design_marks: Option<[&'static str; 2]>,
    /// The lines before a loop that is pipelined, unrolled, and unrolled in part. `{}` is the number.
    pub before_loop: Option<[&'static str; 3]>,
    /// Whether every loop must be either pipelined or unrolled.
    pub marks_every_loop: bool,
    pub has_labels: bool,
    pub has_assertions: bool,
}

pub const AMD: Dialect = Dialect {
    name: "Vitis HLS",
    model: Model::Calls,
    is_amd: true,
    includes: "",
    synthesis: "__SYNTHESIS__",
    output: ("std::cout", "#include <iostream>\n"),
    integer: ("ap_int", "#include <ap_int.h>\n"),
    fixed: ("ap_fixed", "#include <ap_fixed.h>\n"),
    mode_prefix: "AP_",
    double_bits: i32::MAX,
    synthesises_floats: true,
    stream: ("hls::stream", "#include <hls_stream.h>\n"),
    try_get: "read_nb",
    try_put: "write_nb",
    empty: Some("empty"),
    full: Some("full"),
    has_item_types: true,
    has_channels: false,
    design_marks: None,
    before_loop: None,
    marks_every_loop: false,
    has_labels: true,
    has_assertions: true,
};

pub const TAPA: Dialect = Dialect {
    name: "TAPA",
    model: Model::Tapa,
    includes: "#include <tapa.h>\n",
    stream: ("tapa::stream", ""),
    try_get: "try_read",
    try_put: "try_write",
    has_item_types: false,
    ..AMD
};

/// What the vendors with `ac_int` have in common.
const AC_TYPES: Dialect = Dialect {
    is_amd: false,
    integer: ("ac_int", ""),
    fixed: ("ac_fixed", ""),
    mode_prefix: "AC_",
    full: None,
    has_item_types: false,
    ..AMD
};

pub const CATAPULT: Dialect = Dialect {
    name: "Catapult",
    includes: "#include <ac_int.h>\n#include <ac_fixed.h>\n#include <ac_channel.h>\n",
    synthesises_floats: false,
    stream: ("ac_channel", ""),
    try_get: "nb_read",
    try_put: "nb_write",
    has_channels: true,
    design_marks: Some(["#pragma hls_design top", "#pragma hls_design block"]),
    before_loop: Some([
        "#pragma hls_pipeline_init_interval {}",
        "#pragma hls_unroll yes",
        "#pragma hls_unroll {}",
    ]),
    ..AC_TYPES
};

pub const INTEL: Dialect = Dialect {
    name: "Intel SYCL",
    model: Model::Sycl,
    includes: "#include <sycl/sycl.hpp>\n#include <sycl/ext/intel/fpga_extensions.hpp>\n",
    synthesis: "__SYCL_DEVICE_ONLY__",
    integer: ("ac_int", include_str!("support/ac/intel.h")),
    stream: ("PipeEnd", include_str!("support/pipe_end.h")),
    empty: None,
    before_loop: Some(["[[intel::initiation_interval({})]]", "#pragma unroll", "#pragma unroll {}"]),
    has_labels: false,
    has_assertions: false,
    ..AC_TYPES
};

pub const XLS: Dialect = Dialect {
    name: "XLS",
    model: Model::Block,
    includes: include_str!("support/xls_includes.h"),
    output: ("std::cout", "#ifndef __SYNTHESIS__\n#include <iostream>\n#endif\n"),
    integer: ("XlsInt", "#include <xls_int.h>\n"),
    fixed: ("XlsFixed", "#include <xls_fixed.h>\n"),
    mode_prefix: "ac_datatypes::AC_",
    double_bits: 32,
    before_loop: CATAPULT.before_loop,
    marks_every_loop: true,
    has_labels: false,
    has_assertions: false,
    ..AC_TYPES
};

impl Dialect {
    /// Whether a region's kernels are started as tasks, and not called.
    pub fn has_tasks(&self) -> bool {
        matches!(self.model, Model::Sycl | Model::Tapa)
    }

    /// The error for something that this vendor's C++ cannot say.
    pub fn refusal(&self, what: &str, span: &Span) -> Diagnostic {
        Diagnostic::new("target", format!("{} cannot take {what}", self.name), span)
    }
}
