//! The dataflow graph: which nodes and edges it has. `drawing` gives them their looks.

mod drawing;

use std::collections::VecDeque;

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};

use super::legend;
use crate::Report;
use crate::families::Family;
use crate::words::{counted, share};

/// With more instances than this, a mapped kernel is one node.
const MOST_APART: usize = 12;
/// Of a larger graph, the part around the bottleneck is drawn.
const MOST_NODES: usize = 32;
/// Further streams between two nodes share the last edge.
const MOST_PARALLEL: usize = 3;
/// A graph that is wider runs downwards.
const WIDEST: f64 = 1300.0;

struct Node {
    family: Family,
    /// For each member, the shares of the run in which it waited for an item and for room.
    waits: Vec<[f64; 2]>,
    busy: f64,
    is_blamed: bool,
    /// The streams between its own members.
    inner: Vec<String>,
}

/// Channels from one node to another.
struct Link {
    ends: [usize; 2],
    names: Vec<String>,
    /// The least and the greatest.
    depths: [usize; 2],
    /// The longest that one held up its reader, and its writer.
    waits: [f64; 2],
    is_blamed: bool,
}

struct Graph {
    nodes: Vec<Node>,
    links: Vec<Link>,
}

impl Graph {
    /// Shortens the names, if all the kernels are in one inner region, and gives that.
    fn drop_shared_region(&mut self) -> Option<String> {
        let region = |node: &Node| node.family.name.rsplit_once('.').map(|(region, _)| region.to_owned());
        let shared = region(self.nodes.first()?)?;
        if self.nodes.iter().any(|node| region(node).as_ref() != Some(&shared)) {
            return None;
        }
        let kernels =
            self.nodes.iter_mut().flat_map(|node| node.inner.iter_mut().chain([&mut node.family.name]));
        for name in kernels.chain(self.links.iter_mut().flat_map(|link| &mut link.names)) {
            name.drain(..name.rfind(['.', ':']).map_or(0, |end| end + 1));
        }
        Some(shared)
    }
}

impl Link {
    fn absorb(&mut self, other: &Self) {
        self.depths = [self.depths[0].min(other.depths[0]), self.depths[1].max(other.depths[1])];
        self.waits = [0, 1].map(|side| self.waits[side].max(other.waits[side]));
        self.is_blamed |= other.is_blamed;
    }
}

impl Report<'_> {
    pub(super) fn graph(&self) -> Markup {
        let (mut graph, hidden) = self.nodes_and_links();
        let region = graph.drop_shared_region();
        let ((sideways, width), (downwards, _)) = (graph.draw(true), graph.draw(false));
        let blamed = if self.diagnosis.deadlock.is_some() { "stuck" } else { "the bottleneck" };
        html! {
            (legend(&[("empty", "waits for an item"), ("full", "waits for room"), ("blamed", blamed)]))
            @if width <= WIDEST {
                div.scroll.wide { (sideways) }
                div.scroll.narrow { (downwards) }
            } @else {
                div.scroll { (downwards) }
            }
            @if let Some(region) = region { p.note { "All are in " code { (region) } "." } }
            @if hidden > 0 { p.note { "Not drawn: " (counted(hidden as u64, "kernel")) " further from the bottleneck." } }
        }
    }

    /// It also gives the number of instances that are left out.
    fn nodes_and_links(&self) -> (Graph, usize) {
        let profile = &self.diagnosis.actual.profile;
        let ends = profile.streams.iter().flat_map(|stream| [stream.writer, stream.reader]).flatten();
        let mut shown: IndexSet<_> = self.workers().filter(|kernel| *kernel > 0).chain(ends).collect();
        shown.sort_unstable();
        let families: Vec<_> = match shown.len() {
            ..=MOST_APART => {
                shown.iter().map(|kernel| Family::single(&profile.kernels[*kernel].name, *kernel)).collect()
            }
            _ => {
                let families: IndexSet<_> =
                    shown.iter().map(|kernel| self.families.of_kernel[*kernel]).collect();
                families.into_iter().map(|family| self.families.kernels[family].clone()).collect()
            }
        };
        let mut node_of = vec![None; profile.kernels.len()];
        for (node, family) in families.iter().enumerate() {
            for member in family.members.iter() {
                node_of[*member] = Some(node);
            }
        }

        let of_run = |waits: [u64; 2]| waits.map(|cycles| share(cycles, self.cycles()));
        let (mut links, blamed) =
            (IndexMap::<_, IndexMap<_, Link>>::new(), IndexSet::<_>::from_iter(&self.bottleneck.streams));
        for (number, (stream, waits)) in profile.streams.iter().zip(self.stream_waits()).enumerate() {
            let [Some(from), Some(to)] = [stream.writer, stream.reader].map(|end| node_of[end?]) else {
                continue;
            };
            let family = self.families.of_stream[number];
            let own = Link {
                ends: [from, to],
                names: vec![self.families.streams[family].name.clone()],
                depths: [stream.depth; 2],
                waits: of_run(waits),
                is_blamed: blamed.contains(&number),
            };
            links
                .entry([from, to])
                .or_default()
                .entry(family)
                .and_modify(|link| link.absorb(&own))
                .or_insert(own);
        }

        let blamed: IndexSet<_> =
            self.bottleneck.kernels.iter().filter_map(|kernel| node_of[*kernel]).collect();
        let focus = blamed.first().copied().or(links
            .values()
            .flat_map(IndexMap::values)
            .find(|link| link.is_blamed)
            .map(|link| link.ends[0]));
        let kept = nearest(families.len(), links.keys(), focus.unwrap_or(0));
        let names = |links: &IndexMap<_, Link>| links.values().map(|link| link.names[0].clone()).collect();
        let node = |number: &usize| {
            let family = families[*number].clone();
            let busy =
                family.members.iter().map(|member| share(profile.kernels[*member].busy, self.cycles()));
            Node {
                waits: family.members.iter().map(|member| of_run(self.waits(*member))).collect(),
                busy: busy.sum::<f64>() / family.members.len() as f64,
                is_blamed: blamed.contains(number),
                inner: links.get(&[*number; 2]).map(names).unwrap_or_default(),
                family,
            }
        };
        let nodes: Vec<_> = kept.iter().map(node).collect();
        let hidden =
            (0..families.len()).filter(|node| !kept.contains(node)).map(|node| families[node].members.len());
        let mut drawn = Vec::new();
        for (ends, parallel) in links.into_iter().filter(|([from, to], _)| from != to) {
            let [Some(from), Some(to)] = ends.map(|end| kept.get_index_of(&end)) else { continue };
            let mut parallel: Vec<_> =
                parallel.into_values().map(|link| Link { ends: [from, to], ..link }).collect();
            parallel.sort_by_key(|link| !link.is_blamed);
            for link in parallel.split_off(parallel.len().min(MOST_PARALLEL)) {
                parallel[MOST_PARALLEL - 1].absorb(&link);
                parallel[MOST_PARALLEL - 1].names.extend(link.names);
            }
            drawn.extend(parallel);
        }
        (Graph { nodes, links: drawn }, hidden.sum())
    }
}

/// The nodes that are drawn, in their order.
fn nearest<'links>(
    count: usize,
    links: impl Iterator<Item = &'links [usize; 2]>,
    focus: usize,
) -> IndexSet<usize> {
    let mut neighbours = vec![Vec::new(); count];
    for &[from, to] in links {
        neighbours[from].push(to);
        neighbours[to].push(from);
    }
    let (mut kept, mut queue, mut others) = (IndexSet::new(), VecDeque::from([focus]), 0..count);
    while kept.len() < MOST_NODES.min(count)
        && let Some(node) = queue.pop_front().or_else(|| others.next())
    {
        if kept.insert(node) {
            queue.extend(&neighbours[node]);
        }
    }
    kept.sort_unstable();
    kept
}
