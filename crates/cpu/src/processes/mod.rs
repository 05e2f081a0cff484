//! The passes that prepare a region's processes for the simulator.

mod bursts;
mod inline;
mod outline;

use alluvion_ir::{Key, Module};
pub use bursts::add_bursts;
pub use inline::make_processes_whole;
pub use outline::outline_work;

fn process_names(module: &Module) -> Vec<String> {
    let processes = module.functions.values().filter(|function| function.attributes.has(Key::PROCESS));
    processes.map(|function| function.name.clone()).collect()
}
