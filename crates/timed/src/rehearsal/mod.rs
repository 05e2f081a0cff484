//! Finds the scripts of a design with external memory without its data. A survey cannot, because addresses pass
//! through streams and variables on their way to deciding a burst.
//!
//! `slice` cuts the program down to the bits that decide control, and gives up if data is among them. `run` then runs
//! that `code`, one kernel after another. It takes many trips of a loop at once, on numbers that are `linear` in the
//! trips, and keeps each stream's `items` in that form.

mod code;
mod items;
mod linear;
mod outline;
mod repeats;
mod run;
mod slice;

use crate::model::TimingModel;
use crate::script::Event;

pub struct Rehearsal {
    /// For each instance, those of each of its runs.
    pub events: Vec<Vec<Vec<Event>>>,
    /// For each client of a port. In place of a site, each has the bits of a request.
    pub requests: Vec<Vec<Event>>,
}

/// `None` if data decides some control, or if that takes too long to follow.
pub fn rehearse(model: &TimingModel) -> Option<Rehearsal> {
    run::run(model, &slice::slice(model)?)
}
