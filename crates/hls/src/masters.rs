//! Gives the top function's arrays their AXI masters. Each has its own, so that its bursts wait for
//! no other, until there are more than the board can connect. Then arrays share.

use std::collections::hash_map::Entry;

use alluvion_ir::analysis::Effects;
use alluvion_ir::{Diagnostic, Function, Key, Kind, Module, Operation, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::amd_parts::AmdPart;
use crate::options::{Options, Target, bad_option};

/// AMD's UG1393 allows this many on one bank of memory.
const PER_BANK: usize = 15;
/// The HBM of the smallest card takes this many, and that of the others 32.
const IN_ALL: usize = 30;
const MOST_HBM_PORTS: usize = 32;

/// The one process of a dataflow region that reads through a master, and the one that writes: by
/// the region's body and whether it writes, the process's position in that body.
type Users = FxHashMap<(*const Operation, bool), usize>;

struct Master {
    /// `None` is the linker's choice.
    memory: Option<String>,
    arrays: Vec<Value>,
    users: Users,
}

impl Master {
    /// Vitis HLS refuses a master that two processes read, or that two write.
    fn can_join(&self, other: &Self) -> bool {
        let agrees = |(role, process)| other.users.get(role).is_none_or(|rival| rival == process);
        self.memory == other.memory && self.users.iter().all(agrees)
    }
}

#[derive(Default)]
pub struct Masters {
    masters: Vec<Master>,
    /// Each array that `hbm_mapping` names, with its memory.
    pub mapped: Vec<(Value, String)>,
}

pub fn is_dataflow(function: &Function) -> bool {
    function.attributes.has(Key::DATAFLOW) || alluvion_dataflow::is_region(function)
}

/// Follows one array through the functions that it is passed to.
struct UserSearch<'module> {
    module: &'module Module,
    effects: &'module Effects,
    seen: FxHashSet<(&'module str, Value)>,
    users: Users,
}

impl<'module> UserSearch<'module> {
    fn function(&mut self, function: &'module Function, array: Value) {
        if self.seen.insert((&function.name, array)) {
            self.block(function, &function.body, is_dataflow(function), array);
        }
    }

    fn block(
        &mut self,
        function: &'module Function,
        block: &'module [Operation],
        overlaps: bool,
        array: Value,
    ) {
        for (process, operation) in block.iter().enumerate() {
            if overlaps {
                let usages = self.effects.usage(std::slice::from_ref(operation), &function.values);
                let Some(usage) = usages.get(&array) else { continue };
                for (writes, is_used) in [(false, usage.read), (true, usage.written)] {
                    if is_used && let Entry::Vacant(role) = self.users.entry((block.as_ptr(), writes)) {
                        role.insert(process);
                    }
                }
            }
            for inner in operation.blocks() {
                self.block(function, inner, operation.attributes.has(Key::DATAFLOW), array);
            }
            if let Kind::Call { callee, arguments } = &operation.kind {
                let callee = &self.module.functions[callee];
                for (argument, parameter) in arguments.iter().zip(&callee.parameters) {
                    if *argument == array {
                        self.function(callee, *parameter);
                    }
                }
            }
        }
    }
}

/// The array that the user means: by its own name, or `output_0`... for one of the `results`.
fn array_named(top: &Function, results: &[Value], name: &str) -> Result<Value, Diagnostic> {
    let arrays = || top.parameters.iter().copied().filter(|parameter| top.values.is_array(*parameter));
    let result = name.strip_prefix("output_").and_then(|number| results.get(number.parse::<usize>().ok()?));
    arrays().find(|array| top.values.name(*array) == name).or(result.copied()).ok_or_else(|| {
        let names: Vec<_> = arrays().map(|array| top.values.name(array)).collect();
        bad_option(format!("`hbm_mapping` names `{name}`, which is not one of the kernel's arrays"))
            .help(format!("they are {}", names.join(", ")))
    })
}

impl Masters {
    /// `results` are the top function's parameters that were its results. Its last ones repeat those at `aliases`.
    pub fn assign(
        module: &Module,
        options: &Options,
        results: &[Value],
        aliases: &[usize],
    ) -> Result<Self, Diagnostic> {
        let (top, effects, mut assigned) = (module.top(), Effects::new(module), Self::default());
        for (name, memory) in &options.memories {
            assigned.mapped.push((array_named(top, results, name)?, memory.clone()));
        }
        for (alias, origin) in top.parameters[top.parameters.len() - aliases.len()..].iter().zip(aliases) {
            let mapping = assigned.mapped.iter().find(|(array, _)| *array == top.parameters[*origin]);
            assigned.mapped.extend(mapping.map(|(_, memory)| (*alias, memory.clone())));
        }
        for &array in top.parameters.iter().filter(|parameter| top.values.is_array(**parameter)) {
            let mut search =
                UserSearch { module, effects: &effects, seen: <_>::default(), users: <_>::default() };
            search.function(top, array);
            let memory = assigned.mapped.iter().find(|(mapped, _)| *mapped == array);
            let memory = memory.map(|(_, memory)| memory.clone());
            assigned.masters.push(Master { memory, arrays: vec![array], users: search.users });
        }
        // TAPA gives each array a port, and has no way to share one.
        while options.target != Target::Tapa
            && let Some((first, second)) = assigned.next_to_join()
        {
            let Master { arrays, users, .. } = assigned.masters.remove(first.max(second));
            let kept = &mut assigned.masters[first.min(second)];
            kept.arrays.extend(arrays);
            kept.users.extend(users);
        }
        Ok(assigned)
    }

    fn count_on(&self, memory: &Option<String>) -> usize {
        self.masters.iter().filter(|master| master.memory == *memory).count()
    }

    /// Two masters of a crowded memory, with as few arrays as can be found.
    fn next_to_join(&self) -> Option<(usize, usize)> {
        // The bank that the linker chooses may be one that the mapping names.
        let named = self.masters.iter().filter(|master| master.memory.is_some());
        let fullest_named = named.map(|master| self.count_on(&master.memory)).max().unwrap_or(0);
        let is_crowded = |position: &usize| {
            let memory = &self.masters[*position].memory;
            let neighbours = if memory.is_some() { self.count_on(&None) } else { fullest_named };
            self.masters.len() > IN_ALL || self.count_on(memory) + neighbours > PER_BANK
        };
        let mut crowded: Vec<_> = (0..self.masters.len()).filter(is_crowded).collect();
        crowded.sort_by_key(|position| self.masters[*position].arrays.len());
        let pairs = || {
            let pairs = (0..crowded.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
            let pairs = pairs.map(|(earlier, later)| (crowded[earlier], crowded[later]));
            pairs.filter(|(first, second)| self.masters[*first].can_join(&self.masters[*second]))
        };
        // Joining the arrays of one process first rules out no later pair.
        let of_one_process =
            pairs().find(|(first, second)| self.masters[*first].users == self.masters[*second].users);
        of_one_process.or_else(|| pairs().next())
    }

    /// The number of the master that an array of the top function uses.
    pub fn number_of(&self, array: Value) -> Option<usize> {
        self.masters.iter().position(|master| master.arrays.contains(&array))
    }

    /// Refuses more masters than the board can connect.
    pub fn check(&self, top: &Function, options: &Options) -> Result<(), Diagnostic> {
        let hbm_ports = AmdPart::find(options.part()?).map_or(0, |part| part.hbm_ports);
        let is_hbm =
            |memory: &Option<String>| memory.as_ref().map_or(hbm_ports > 0, |name| name.starts_with("HBM"));
        let on_hbm = self.masters.iter().filter(|master| is_hbm(&master.memory)).count();
        let banks = self.masters.iter().filter(|master| !is_hbm(&master.memory));
        let on_one_bank = banks.map(|master| self.count_on(&master.memory)).max().unwrap_or(0);
        let hbm_limit = if hbm_ports > 0 { hbm_ports } else { MOST_HBM_PORTS };
        let (count, limit, memory) = if on_hbm > hbm_limit {
            (on_hbm, hbm_limit, "the card's HBM")
        } else if on_one_bank > PER_BANK {
            (on_one_bank, PER_BANK, "one bank of memory")
        } else {
            return Ok(());
        };
        let advice = match options.target {
            Target::Tapa => {
                "TAPA gives each array a master. Join arrays into one, spread them over banks with \
                 `hbm_mapping`, or use `vitis_hls`, where they share"
            }
            Target::Pynq => {
                "kernels that run at once cannot share a master; let one kernel read several arrays"
            }
            _ => {
                "kernels that run at once cannot share a master, nor can arrays in different memories. Let \
                 one kernel read several arrays, or spread them over banks with `hbm_mapping`"
            }
        };
        let problem = format!("the design needs {count} AXI masters on {memory}, which takes {limit}");
        Err(Diagnostic::new("target", problem, &top.span).help(advice))
    }
}
