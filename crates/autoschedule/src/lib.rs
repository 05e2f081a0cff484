//! The automatic scheduler: the fastest hardware within a budget, or the smallest that is fast enough.
//!
//! ```text
//! module ─ forms ─ survey ─ model ─ solve ─ variant ─ measure ─ explain ─ plan
//!                             └────── corrections ───────┘
//! ```
//!
//! `forms` reshapes the program in a few ways. `survey` finds each form's *bands*, the nests that `tile_loops` can take,
//! with their dependences and the prices of their work. The `model` gives the cycles and the area of each way to tile
//! one, and `solve` chooses for all of them together, since they share units and banks. `search` then builds that
//! choice, and corrects the model wherever it was wrong. So only measured designs become plans.

mod amounts;
mod request;

mod prices;

mod trial;

mod forms;

mod survey;

mod model;

mod solve;

mod rehearsal;

mod measure;

mod variant;

mod explain;

mod search;

pub use request::{Goal, Limits, Linker, NestPlan, Plan, Request};
pub use search::autoschedule;
