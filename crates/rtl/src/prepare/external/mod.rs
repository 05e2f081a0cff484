//! Leaves the top function's arrays in external memory. Each access becomes a stream call, and generated kernels
//! beside the user's do whatever may wait.
//!
//! ```text
//! def top(A, B):                 region top:
//!     for i in range(N):    ->       addresses: ask for A[0:N]
//!         B[i] = A[i] + 1            kernel:    for i in range(N): stores.put(i, pick(A_beats, i) + 1)
//!                                    bursts:    one that cuts the reads, and one that gathers the stores
//! ```
//!
//! Windows, `reuse` and `copies` first cut down what goes to memory at all, and `worklists`, `searches` and `speculate`
//! let more of it be known early. Then each kernel gets a `plan`: its `groups` of accesses, the `scopes` through which
//! each is fetched ahead, and its `runs` of words in order. `services` gives it `readers`, `writers`, `logs` and
//! `caches`, `rewrite` writes its code, and `regions` puts all in their place.

mod caches;
mod code;
mod conflicts;
mod copies;
mod couriers;
mod groups;
mod loads;
mod logs;
mod memory;
mod network;
mod plan;
mod readers;
mod reasons;
mod regions;
mod reuse;
mod rewrite;
mod rows;
mod runs;
mod scopes;
mod searches;
mod services;
mod slices;
mod speculate;
mod tree;
mod worklists;
mod writers;

use std::collections::BTreeMap;

use alluvion_dataflow::{is_region, launches, shared_arrays};
use alluvion_ir::analysis::{Effects, Usage};
use alluvion_ir::{Builder, Diagnostic, Function, Kind, Module, Span, Value, contains, walk_blocks_mut};
use alluvion_transform::loops::element_of;
use alluvion_transform::safety::overwritten_parameters;
use alluvion_transform::scalar::{Variables, remove_unchecked_dead_code, simplify};
use alluvion_transform::windows::add_windows;
use copies::Traffic;
use indexmap::IndexMap;
use network::{Externals, Network};
use plan::KernelPlan;
use regions::{Holders, Served};
use rewrite::Rewriter;
use services::Services;
use tree::Tree;

use super::unroll;
use crate::bus::{AxiOptions, Bus, Choice, ExternalArray, LENGTH_BITS, Port, Way, Wish};
use crate::part::Part;
use crate::prepared::is_fence;

const NARROWEST_BUS: usize = 4;
/// The most bytes of a bus that is chosen unasked. Vitis platforms take no more.
const USUAL_BUS: usize = 64;
/// The most bytes that a copy or a line buffer takes unasked, and all copies together. On a chip, they may also take
/// only half of the block RAM.
const MAX_COPY: usize = 128 << 10;
const MAX_COPIES: usize = 512 << 10;
/// On a chip, a cache may also take only this share of what the copies may.
const CACHE_BYTES: usize = 8 << 10;
const CACHE_SHARE: usize = 4;

struct Planner<'pass> {
    module: &'pass mut Module,
    options: &'pass AxiOptions,
    bus: Bus,
    holders: Holders,
    /// The bytes that further copies may take.
    room: usize,
    cache_bytes: usize,
}

/// `names` are those of the top function's parameters, as its signature has them.
pub fn use_external_memory(
    module: &mut Module,
    options: &AxiOptions,
    names: &[String],
    part: &Part,
) -> Result<Bus, Diagnostic> {
    let room = part.block_ram_bytes().map_or(MAX_COPIES, |bytes| MAX_COPIES.min(bytes / 2));
    let cache_bytes = 1 << CACHE_BYTES.min(room / CACHE_SHARE).max(1).ilog2();
    let bus = list_arrays(module, options, names)?;
    let mut planner = Planner { module, options, bus, holders: Holders::new(), room, cache_bytes };
    if planner.bus.arrays.is_empty() {
        return Ok(planner.bus);
    }
    regions::absorb_plain_regions(planner.module);
    planner.follow_arrays();
    planner.add_needed_copies()?;
    planner.add_windows();
    planner.open_loops()?;
    while planner.add_useful_copies() {
        planner.open_loops()?;
    }
    if options.bus_width.is_none() {
        planner.bus.bytes = planner.fitting_bus();
    }
    planner.size_ports();
    planner.spare_caches(searches::find_searches, searches::search_in_rounds);
    planner.spare_caches(speculate::find_guesses, speculate::make_guesses);
    planner.serve_kernels();
    Ok(planner.bus)
}

/// The arrays that the design uses, and their ports.
fn list_arrays(module: &Module, options: &AxiOptions, all_names: &[String]) -> Result<Bus, Diagnostic> {
    let (top, effects) = (module.top(), Effects::new(module));
    let bytes = options.bus_width.map_or(USUAL_BUS, |width| width as usize / 8);
    let mut bus = Bus { bytes, is_aligned: options.aligned, model: options.memory, ..Bus::default() };
    let mut names = Vec::new();
    for (position, (parameter, usage)) in
        top.parameters.iter().zip(&effects.of(&top.name).parameters).enumerate()
    {
        let Some(array) = top
            .values
            .is_array(*parameter)
            .then(|| top.values.array(*parameter))
            .filter(|array| !array.shape.is_empty())
        else {
            continue;
        };
        let name = all_names[position].clone();
        names.push(name.clone());
        if *usage == Usage::default() {
            continue;
        }
        let wanted = options.ports.get(&name).map_or(AxiOptions::DEFAULT_PORT, String::as_str);
        let port = bus.ports.iter().position(|port| port.name == wanted).unwrap_or_else(|| {
            bus.ports.push(Port { name: wanted.to_owned(), arrays: Vec::new(), word_bits: 0 });
            bus.ports.len() - 1
        });
        bus.ports[port].arrays.push(bus.arrays.len());
        let (rows, row_bytes) = (array.shape[0], array.strides()[0] * array.element.storage_bytes());
        bus.arrays.push(ExternalArray {
            name,
            position,
            port,
            rows,
            row_bytes,
            is_written: usage.written,
            is_copied: false,
            is_shared: false,
        });
    }
    for (option, named) in
        [("ports", Vec::from_iter(options.ports.keys())), ("arrays", Vec::from_iter(options.arrays.keys()))]
    {
        if let Some(unknown) = named.into_iter().find(|name| !names.contains(name)) {
            let refusal = Diagnostic::new(
                "option",
                format!("`{option}` names `{unknown}`, which is no array of `{}`", top.name),
                &top.span.first_line(),
            );
            return Err(if names.is_empty() {
                refusal
            } else {
                refusal.help(format!("its arrays are {}", names.join(", ")))
            });
        }
    }
    Ok(bus)
}

impl Planner<'_> {
    fn wish(&self, array: usize) -> Option<Wish> {
        self.options.arrays.get(&self.bus.arrays[array].name).copied()
    }

    fn follow_arrays(&mut self) {
        let parameters = &self.module.top().parameters;
        let externals = self
            .bus
            .arrays
            .iter()
            .enumerate()
            .map(|(number, array)| (parameters[array.position], number))
            .collect();
        self.holders = regions::find_holders(self.module, externals);
        let touches = |name: &&String| {
            let (function, externals) = (&self.module.functions[*name], &self.holders[*name]);
            is_region(function)
                && contains(&function.body, |each| {
                    element_of(each).is_some_and(|(array, _)| externals.contains_key(&array))
                })
        };
        if let Some(region) = self.holders.keys().find(touches).cloned() {
            regions::split_region(self.module, &region);
            return self.follow_arrays();
        }
        let effects = Effects::new(self.module);
        for (name, externals) in &self.holders {
            let function = &self.module.functions[name];
            let mut is_synchronised = false;
            for (_, callee, _) in launches(function) {
                is_synchronised |= contains(&self.module.functions[callee].body, is_fence);
            }
            let shared = if is_synchronised { shared_arrays(function, &effects) } else { Vec::new() };
            for array in shared.iter().filter_map(|array| externals.get(array)) {
                self.bus.arrays[*array].is_shared = true;
            }
        }
    }

    fn choose(&mut self, choice: Choice) {
        let line = |choice: &Choice| choice.span.position().map(|(_, line, _)| line);
        let is_same = |other: &Choice| {
            (other.array, &other.reason, line(other)) == (choice.array, &choice.reason, line(&choice))
        };
        if !self.bus.choices.iter().any(is_same) {
            self.bus.choices.push(choice);
        }
    }

    fn copy(&mut self, copies: BTreeMap<usize, (&str, Span)>) {
        let (name, effects) = (self.module.top().name.clone(), Effects::new(self.module));
        let overwritten = overwritten_parameters(self.module);
        if is_region(self.module.top()) {
            regions::split_region(self.module, &name);
        }
        for (array, (cause, span)) in copies.into_iter().rev() {
            let own = &mut self.bus.arrays[array];
            // The elements that the design leaves alone must go back as they came.
            let usage = Usage {
                read: !overwritten.contains(&own.position),
                written: effects.of(&name).parameters[own.position].written,
            };
            copies::copy_array(self.module, own, usage, &span);
            own.is_copied = true;
            self.room = self.room.saturating_sub(own.bytes().unwrap_or(0));
            self.choose(Choice {
                array,
                way: Way::Copy,
                reason: format!("copied onto the chip, because {cause}"),
                span,
            });
        }
        self.follow_arrays();
    }

    fn add_needed_copies(&mut self) -> Result<(), Diagnostic> {
        let mut copies = copies::needed_copies(self.module, &self.holders);
        for array in (0..self.bus.arrays.len()).filter(|array| self.wish(*array) == Some(Wish::Copy)) {
            copies.insert(array, ("`arrays` asks for that", self.module.top().span.first_line()));
        }
        for (array, (cause, span)) in &copies {
            let (name, wish) =
                (&self.bus.arrays[*array].name, self.wish(*array).filter(|wish| *wish != Wish::Copy));
            let obstacle = match (self.bus.arrays[*array].bytes(), wish) {
                (None, _) => "its size is open",
                (_, Some(_)) => "`arrays` forbids that",
                _ => continue,
            };
            return Err(Diagnostic::new(
                "unsupported",
                format!("`{name}` needs a copy on the chip, because {cause}, but {obstacle}"),
                span,
            ));
        }
        if !copies.is_empty() {
            self.copy(copies);
        }
        Ok(())
    }

    fn add_windows(&mut self) {
        for (name, externals) in self.holders.clone() {
            let is_free = |(_, array): &(&Value, &usize)| {
                !self.bus.arrays[**array].is_copied
                    && !self.bus.arrays[**array].is_shared
                    && self.wish(**array) != Some(Wish::Cache)
            };
            let arrays = Vec::from_iter(externals.iter().filter(is_free).map(|(value, _)| *value));
            for window in add_windows(self.module, &name, &arrays, self.room.min(MAX_COPY) as i64) {
                let reason = format!(
                    "kept in {}, so that each element is read once, because a window slides over it",
                    window.holder
                );
                self.choose(Choice {
                    array: externals[&window.array],
                    way: Way::Window,
                    reason,
                    span: window.span,
                });
            }
        }
    }

    /// Unrolls now, because the accesses of one trip are to move together.
    fn open_loops(&mut self) -> Result<(), Diagnostic> {
        for (name, externals) in &self.holders {
            let function = &mut self.module.functions[name];
            reuse::widen_transfers(function, externals, self.bus.bytes);
            unroll::open_pipelined_loops(function, &mut Vec::new());
            unroll::unroll(function)?;
        }
        simplify(self.module, Variables::Forward);
        for (name, externals) in &self.holders {
            worklists::run_in_rounds(&mut self.module.functions[name], externals);
            reuse::promote_updates(&mut self.module.functions[name], externals);
        }
        simplify(self.module, Variables::Forward);
        if !self.module.polls() {
            remove_unchecked_dead_code(self.module);
        }
        Ok(())
    }

    fn for_each_plan(&self, mut visit: impl FnMut(&KernelPlan, &Externals)) {
        for (name, externals) in &self.holders {
            let (function, tree) = (&self.module.functions[name], Tree::new(&self.module.functions[name]));
            visit(
                &KernelPlan::new(self.module, function, &tree, externals, &self.bus, self.options),
                externals,
            );
        }
    }

    /// Changes each kernel in the places that `find` gives, if fewer loads then need a cache.
    fn spare_caches<Found>(
        &mut self,
        find: fn(&KernelPlan) -> Option<Found>,
        change: fn(&mut Function, &Found),
    ) {
        for (name, externals) in &self.holders {
            let survey = |function: &Function| {
                let tree = Tree::new(function);
                let plan = KernelPlan::new(self.module, function, &tree, externals, &self.bus, self.options);
                (plan.scopes.cached.len(), find(&plan))
            };
            let (cached, Some(found)) = survey(&self.module.functions[name]) else { continue };
            let mut function = self.module.functions[name].clone();
            change(&mut function, &found);
            if survey(&function).0 < cached {
                self.module.functions[name] = function;
            }
        }
    }

    /// Gives whether there were any. Each may change what is best for the others.
    fn add_useful_copies(&mut self) -> bool {
        let mut traffic = vec![Traffic::default(); self.bus.arrays.len()];
        self.for_each_plan(|plan, externals| Traffic::add(&mut traffic, plan, externals, &self.bus));
        let (top, mut room, mut copies) = (self.module.top(), self.room, BTreeMap::new());
        let mut order = Vec::from_iter(
            self.bus
                .arrays
                .iter()
                .enumerate()
                .filter(|(number, array)| !array.is_copied && self.wish(*number).is_none()),
        );
        order.sort_by_key(|(_, array)| array.most_bytes());
        for (number, array) in order {
            let Some(bytes) = array.bytes().filter(|bytes| *bytes <= room.min(MAX_COPY)) else { continue };
            let elements = top.values.array(top.parameters[array.position]).count();
            // Only the kernel itself could read a copy, so no stage would know those addresses.
            let is_large = |other: &usize| self.bus.arrays[*other].most_bytes() > room.min(MAX_COPY) as u128;
            let reason = traffic[number]
                .reason_to_copy(elements, array.is_written)
                .filter(|_| !traffic[number].steers.iter().any(is_large));
            if let Some(reason) = reason {
                copies.insert(number, (reason, traffic[number].span.clone()));
                room -= bytes;
            }
        }
        let has_any = !copies.is_empty();
        if has_any {
            self.copy(copies);
        }
        has_any
    }

    /// Twice what the busiest loop moves through one direction of a port in a trip.
    fn fitting_bus(&self) -> usize {
        let mut most = 0;
        self.for_each_plan(|plan, externals| {
            let mut loads = IndexMap::<_, i64>::new();
            for group in plan.groups() {
                let place = (
                    plan.tree().loops_around(group.leader()).pop(),
                    self.bus.arrays[externals[&group.array]].port,
                    group.writes,
                );
                let load = loads.entry(place).or_default();
                *load +=
                    plan.stride(group).map_or(group.bytes, |stride| stride.clamp(group.slot, group.bytes));
                most = most.max(*load);
            }
        });
        (2 * most as usize).next_power_of_two().clamp(NARROWEST_BUS, USUAL_BUS)
    }

    fn size_ports(&mut self) {
        let Bus { bytes, ports, arrays, .. } = &mut self.bus;
        for port in ports {
            let words = port.arrays.iter().map(|array| arrays[*array].most_bytes().div_ceil(*bytes as u128));
            port.word_bits =
                words.max().unwrap_or(1).next_power_of_two().ilog2().clamp(LENGTH_BITS, 62 - bytes.ilog2());
        }
    }

    fn serve_kernels(&mut self) {
        // Banks mean nothing in memory.
        for (name, externals) in &self.holders {
            walk_blocks_mut(&mut self.module.functions[name].body, &mut |block| {
                block.retain(|each| !matches!(each.kind, Kind::Directive { array, .. } if externals.contains_key(&array)))
            });
        }
        for (name, externals) in self.holders.clone() {
            if let Some(served) = self.serve(&name, &externals) {
                served.install(self.module, &name);
            }
        }
        self.module.remove_unreachable();
        self.bus.choices.sort_by_key(|choice| choice.array);
    }

    /// `None` for a function that only passes its arrays on.
    fn serve(&mut self, name: &str, externals: &Externals) -> Option<Served> {
        let (function, tree) = (&self.module.functions[name], Tree::new(&self.module.functions[name]));
        let plan = KernelPlan::new(self.module, function, &tree, externals, &self.bus, self.options);
        if plan.groups().is_empty() {
            return None;
        }
        let (mut builder, mut network, chains) =
            (Builder::new(function.values.clone()), Network::new(&mut self.bus, externals), plan.chains());
        builder.span = function.span.first_line();
        let services = Services::new(&mut builder, &mut network, &plan, &chains, self.cache_bytes as i64);
        Rewriter::new(&plan, &chains, &services, &mut network, &function.parameters).rewrite(&mut builder);
        builder.span = function.span.first_line();
        let served =
            Served { declarations: network.declarations(&builder, name), kernels: network.kernels, builder };
        for choice in reasons::choices(&plan, &services, externals) {
            if !self.bus.arrays[choice.array].is_copied {
                self.choose(choice);
            }
        }
        Some(served)
    }
}
