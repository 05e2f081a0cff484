//! Passes with which a back end carries out what a schedule only asked for.

pub(super) mod innermost;
pub(super) mod io_buffers;
pub(super) mod overlap;
pub(super) mod parallel;
pub(super) mod streams;
