//! The primitives. Each finds what its names stand for, makes its change on a draft, and commits that.

mod annotate;
mod buffer_at;
mod directives;
mod nests;
pub(super) mod partition;
mod reshape;
pub(super) mod reuse_at;
pub(super) mod to;
mod unfold;
pub(super) mod unify;
