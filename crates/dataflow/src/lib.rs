//! Networks of kernels and streams: what the front end, the interpreter and the back ends share.
//!
//! A *region* is a function whose calls all run at once. Each call is a *process*. The instances of
//! a mapped kernel are calls to one function, with their position as arguments. One stream of an
//! array of streams is a *channel*.
//!
//! [`elaborate`] gives each region's [`Network`]. It rests on the *survey*, an abstract interpretation of
//! each process that finds the channels and array elements it may touch and, where no data decides that,
//! the order of its stream calls. The passes that serve one back end live with that back end.

mod host;
mod network;
mod region;
mod resize;
mod sharing;
mod simulation;
mod state;
mod survey;

pub use network::{Channel, MAX_DEPTH, Network, Networks, Stream, elaborate};
pub use region::{
    absorb_regions, is_region, launches, network_name, process_name, redirect_call, takes_streams,
};
pub use resize::{channel_keys, chosen_depths, deepen, depth_of, set_depths};
pub use sharing::{guard_shared_arrays, shared_arrays};
pub use simulation::depths::Rings;
pub use simulation::period::{Trips, Watchers};
pub use simulation::ready::ReadySet;
pub use simulation::replay::ScriptStep;
pub use simulation::report::{Repetition, Wait};
pub use state::{separate_state, taking_state};
pub use survey::script_of;
