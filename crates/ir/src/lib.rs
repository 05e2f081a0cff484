//! The typed IR that every front end builds and every back end reads.
//!
//! A [`Function`] owns a tree of [`Operation`]s in SSA form. Only scalars flow through values;
//! anything that changes, a scalar variable included, lives in an array. Three rules keep the
//! analyses simple:
//!
//! - Two array values never share memory, unless both are only read. There are no views.
//! - Loops count upward by a constant step, between affine bounds.
//! - No function calls itself, directly or through others.

mod affine;
pub mod analysis;
mod attribute;
mod builder;
mod diagnostic;
pub mod encoding;
mod execution;
mod external;
mod formula;
mod host_pipe;
pub mod interrupt;
pub mod limits;
pub mod math;
mod module;
mod operation;
mod rewrite;
mod sample;
pub mod statics;
pub mod storage;
pub mod tables;
pub mod text;
mod types;
mod verify;
mod watched;

pub use affine::{Affine, Atom};
pub use alluvion_numeric::{BigInt, Binary, Predicate, Scalar, Unary};
pub use attribute::{Attribute, AttributeType, Attributes, Key, TensorLoop, Unroll};
pub use builder::Builder;
pub use diagnostic::{Diagnostic, Source, Span, closest_name};
pub use execution::{Argument, Environment, Executable, Fault, FaultKind, Port, Signature, fill_template};
pub use external::External;
pub use formula::{Formula, Operand, Term};
pub use host_pipe::{HostLink, HostPipe, Outlook};
pub use module::{Function, Global, Module, Value, ValueData, Values, unused_name};
pub use operation::{
    Block, DirectiveKind, Kind, Loop, Operation, StreamAction, contains, find, for_each_jump, has_jump, walk,
    walk_blocks_mut, walk_mut,
};
pub use rewrite::{Substitution, clone_block, substitute_counter};
pub use sample::run_on_copies;
pub use types::{ArrayType, DYNAMIC, Element, Record, StreamType, Type, subscripts_at};
pub use verify::verify;
pub use watched::{Revision, Watched};
