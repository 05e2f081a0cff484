//! Networks of kernels and streams: what the front end, the interpreter and the back ends share.
//!
//! A *region* is a function whose calls all run at once. Each call is a *process*. The instances of
//! a mapped kernel are calls to one function, with their position as arguments. One stream of an
//! array of streams is a *channel*.

mod burst;
mod canonical;
mod depths;
mod host;
mod inline;
mod instances;
mod network;
mod outline;
mod period;
mod region;
mod replay;
mod report;
mod resize;
mod sharing;
mod state;
mod survey;
mod template;

pub use burst::add_bursts;
pub use canonical::{STAGE, make_canonical};
pub use depths::Rings;
pub use inline::{make_processes_whole, with_callees_inlined};
pub use instances::{detach_instance, expand_instances, share_instances};
pub use network::{Channel, MAX_DEPTH, Network, Networks, Stream, elaborate};
pub use outline::{outline, outline_work};
pub use period::{Trips, Watchers};
pub use region::{absorb_regions, is_region, launches, network_name, pipeline_innermost_loops};
pub use replay::Step;
pub use report::{Repetition, Wait};
pub use resize::{channel_keys, chosen_depths, deepen, depth_of, detach_depths, set_depths};
pub use sharing::guard_shared_arrays;
pub use state::{separate_state, state_to_parameters};
pub use survey::script_of;
