//! Every attribute that more than one back end knows, with its type and its meaning.

use std::borrow::Cow;
use std::marker::PhantomData;

use super::{Attribute, AttributeType};
use crate::storage::{PortKind, Resource};

/// The name of an attribute, and the type of its value.
pub struct Key<Type> {
    /// A `#` stands for the position.
    pattern: &'static str,
    position: Option<usize>,
    value: PhantomData<Type>,
}

impl<Type> Clone for Key<Type> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Type> Copy for Key<Type> {}

impl<Type> Key<Type> {
    const fn new(pattern: &'static str) -> Self {
        Self { pattern, position: None, value: PhantomData }
    }

    /// A key that one back end keeps to itself. Its name starts with `cpu.`, `hls.` or `rtl.`, which text
    /// may not use.
    pub const fn internal(pattern: &'static str) -> Self {
        assert!(has_internal_prefix(pattern));
        Self::new(pattern)
    }

    /// The key for one argument or result, from a family that has one for each.
    pub const fn at(self, position: usize) -> Self {
        Self { position: Some(position), ..self }
    }

    pub fn name(self) -> Cow<'static, str> {
        match self.position {
            Some(position) => self.pattern.replace('#', &position.to_string()).into(),
            None => self.pattern.into(),
        }
    }
}

const fn has_internal_prefix(name: &str) -> bool {
    matches!(
        name.as_bytes(),
        [b'c', b'p', b'u', b'.', ..] | [b'h', b'l', b's', b'.', ..] | [b'r', b't', b'l', b'.', ..]
    )
}

macro_rules! keys {
    (
        public { $($(#[$public_doc:meta])* $public:ident: $public_type:ty = $public_name:literal;)* }
        internal { $($(#[$doc:meta])* $internal:ident: $type:ty = $name:literal;)* }
    ) => {
        $(impl Key<$public_type> { $(#[$public_doc])* pub const $public: Self = Self::new($public_name); })*
        $(impl Key<$type> { $(#[$doc])* pub const $internal: Self = Self::new($name); })*

        /// Each public name, what its value must be, and a test of that.
        const PUBLIC: &[(&str, &str, fn(&Attribute) -> bool)] = &[
            $(($public_name, <$public_type>::DESCRIPTION, |value| <$public_type>::read(value).is_some())),*
        ];
        const INTERNAL: &[&str] = &[$($name),*];
    };
}

keys! {
    // These are stored in users' text, so their names and forms never change.
    public {
        /// On the outermost loop of a nest: the name by which a schedule knows it.
        NEST_NAME: String = "op_name";
        /// On a loop: the initiation interval that is asked for.
        PIPELINE: i64 = "pipeline_ii";
        /// On a pipelined loop: its next run starts with no pause.
        REWIND: () = "rewind";
        UNROLL: Unroll = "unroll";
        /// On a loop: the user says that its iterations are independent.
        PARALLEL: () = "parallel";
        /// On a loop that the user wrote with `allo.reduction`.
        REDUCTION: () = "reduction";
        /// On a nest that a schedule added to fill or empty a buffer.
        BUFFER: () = "buffer";
        /// On a loop that feeds a reuse buffer, and may join the loop that reads it.
        FEED: () = "feed";
        /// On a nest that changes an array's layout: the two layouts, for the reader.
        CONVERT: Attribute = "convert";
        /// On the checked copy of a loop, which runs only if the test before it fails.
        FALLBACK: () = "cpu.fallback";

        /// On a function or a loop: its calls may overlap.
        DATAFLOW: () = "dataflow";
        /// On a function: a vendor's tool is to inline it.
        INLINE: () = "inline";
        /// On a function whose calls all run at once.
        REGION: () = "region";
        /// On a function that gives the size in bytes of the array passed to it.
        SIZEOF: () = "sizeof";
        /// On a function or a call: where it runs. Only the device layer reads what is inside.
        AFFINITY: Attribute = "affinity";
        /// On a function: the encoding of one of its results.
        RESULT_ENCODING: Attribute = "result#_encoding";
        /// On the top function: the [`crate::encoding::ImageType`] of one of its ports.
        PORT_IMAGE: Attribute = "port#_image";
        /// On a function: the parts of an [`crate::External`].
        EXTERNAL: String = "external";
        EXTERNAL_SYMBOL: String = "external_symbol";
        EXTERNAL_PATH: String = "external_path";
        EXTERNAL_INCLUDES: Attribute = "external_includes";

        /// On a call in a region: the name of that process, such as `gemm_0_1`. On a global: whose state it is.
        INSTANCE: String = "instance";
        /// On a declaration of streams: the depth of each channel, in place of the type's.
        DEPTHS: Attribute = "depths";
        /// On the declaration of a stream that expansion made: the name by which `depths=` knows it.
        CHANNEL: String = "channel";
        /// On a stream's declaration: the fields of a [`crate::HostPipe`].
        HOST_PIPE: String = "host_pipe";
        HOST_REGISTER: () = "register";
        HOST_ARGUMENT: i64 = "argument";

        /// On `allo.partition`.
        PARTITION_KIND: String = "kind";
        PARTITION_DIMENSION: i64 = "dim";
        PARTITION_FACTOR: i64 = "factor";
        /// The same as an affine map, for the reader.
        PARTITION_LAYOUT: String = "layout";
        /// On `allo.memory`: the fields of a `Memory`.
        MEMORY_SPACE: i64 = "space";
        MEMORY_RESOURCE: Resource = "resource";
        MEMORY_STORAGE: PortKind = "storage_type";
        MEMORY_LATENCY: i64 = "latency";
        /// The type that MLIR would give the array, for the reader.
        MEMORY_TYPE: String = "type";
        /// On `allo.memory` and `allo.stream`.
        DEPTH: i64 = "depth";
        /// On `allo.stream`: the statement that it is for, and the axes that become an array of streams.
        STREAM_READER: String = "reader";
        STREAM_LANES: Attribute = "lanes";
        /// On `allo.encoding`: an [`crate::encoding::Encoding`], and once that is resolved the array's size.
        ENCODING: Attribute = "encoding";
        ENCODED_BYTES: i64 = "sizeof";
    }
    // These stand for what a pass has proved, so text may not claim them.
    internal {
        /// On a loop that the front end wrote for an operation on whole arrays. Text spells this by its name.
        TENSOR_LOOP: TensorLoop = "tensor_loop";
        /// On a function that the simulator starts and resumes, and that nothing calls.
        PROCESS: () = "process";
        /// On a function whose calls must stay calls.
        KEEPS_CALLS: () = "keeps_calls";
        /// On a region whose streams may lack an end, and whose depths a supervisor answers for.
        SUPERVISED: () = "supervised";
        /// On a region whose streams are known to order its kernels' uses of the arrays that they share.
        SYNCHRONISED: () = "synchronised";
        /// On a stream call in hardware: it hands over memory, so no load or store may pass it.
        FENCE: () = "fence";
        /// On a `get` that stands for a load: no data decides when it runs, and a state machine would hide that.
        REGULAR: () = "regular";
        /// On the declaration of a stream of arrays: the most items that exist at once, at its ends and between.
        BUFFERS: i64 = "buffers";
        /// On a copy of a region that has the same processes and streams: the original's name.
        COPY_OF: String = "copy_of";
        /// On a stream call whose subscripts need no further check.
        IN_RANGE: () = "in_range";
        /// On a stream call whose channel never gets more room than it declares: that depth.
        EXACT_DEPTH: i64 = "exact_depth";
        /// On a call in a region: it stands for external memory, as this client of a port sees it. The kernels that
        /// use it keep their accesses in order, so it does not race.
        MEMORY_CLIENT: i64 = "memory_client";
        /// On a stream call in hardware: the stage of its step in which it is made.
        STAGE: i64 = "stage";
        /// On a stream call or a launch: its number among those of its function, for the timed simulator.
        SITE: i64 = "site";
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unroll {
    Completely,
    /// At least 1.
    By(i64),
}

impl Unroll {
    /// As users write it: zero stands for all the iterations.
    pub fn from_factor(factor: i64) -> Self {
        if factor == 0 { Self::Completely } else { Self::By(factor) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorLoop {
    AsGenerated,
    /// A schedule has split or fused it.
    Reshaped,
}

/// Whether only the compiler may use this name.
pub fn is_internal(name: &str) -> bool {
    INTERNAL.contains(&name) || has_internal_prefix(name) && name != Key::FALLBACK.pattern
}

/// Whether text may hold this attribute. A name that means nothing here may be another tool's, and is kept.
pub fn check_written(name: &str, value: &Attribute) -> Result<(), String> {
    if is_internal(name) {
        return Err(format!(
            "the attribute `{name}` is internal to the compiler, and cannot be read from text"
        ));
    }
    if name == Key::PIPELINE.pattern && i64::read(value).is_some_and(|interval| interval < 1) {
        return Err(format!("the attribute `{name}` must be at least 1"));
    }
    match PUBLIC.iter().find(|(known, ..)| *known == name) {
        Some((_, wanted, fits)) if !fits(value) => Err(format!("the attribute `{name}` must be {wanted}")),
        _ => Ok(()),
    }
}
