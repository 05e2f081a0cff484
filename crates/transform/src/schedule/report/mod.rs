//! What a schedule tells its user: the loops as they stand, and what its requests achieve.

pub(super) mod listing;
pub(super) mod requests;
