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

/// All the channels from one node to another.
#[derive(Default)]
struct Link {
    /// Families of streams, each with its greatest depth.
    streams: IndexMap<usize, usize>,
    /// The longest that one held up its reader, and its writer.
    waits: [f64; 2],
    is_blamed: bool,
}

struct Graph {
    nodes: Vec<Node>,
    links: Vec<([usize; 2], Link, Vec<String>)>,
}

impl Report<'_> {
    pub(super) fn graph(&self) -> Markup {
        let (graph, hidden) = self.nodes_and_links();
        let ((sideways, width), (downwards, _)) = (graph.draw(true), graph.draw(false));
        let blamed = if self.study.deadlock.is_some() { "stuck" } else { "the bottleneck" };
        html! {
            (legend(&[("empty", "waits for an item"), ("full", "waits for room"), ("blamed", blamed)]))
            @if width <= WIDEST {
                div.scroll.wide { (sideways) }
                div.scroll.narrow { (downwards) }
            } @else {
                div.scroll { (downwards) }
            }
            @if hidden > 0 { p.note { "Not drawn: " (counted(hidden as u64, "kernel")) " further from the bottleneck." } }
        }
    }

    /// It also gives the number of instances that are left out.
    fn nodes_and_links(&self) -> (Graph, usize) {
        let profile = &self.study.actual.profile;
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
            family.members.iter().for_each(|member| node_of[*member] = Some(node));
        }

        let of_run = |waits: [u64; 2]| waits.map(|cycles| share(cycles, self.cycles()));
        let (mut links, blamed) =
            (IndexMap::<_, Link>::new(), IndexSet::<_>::from_iter(&self.bottleneck.streams));
        for (number, (stream, waits)) in profile.streams.iter().zip(self.stream_waits()).enumerate() {
            let [Some(from), Some(to)] = [stream.writer, stream.reader].map(|end| node_of[end?]) else {
                continue;
            };
            let link = links.entry([from, to]).or_default();
            let depth = link.streams.entry(self.families.of_stream[number]).or_default();
            *depth = stream.depth.max(*depth);
            link.waits = [0, 1].map(|side| link.waits[side].max(of_run(waits)[side]));
            link.is_blamed |= blamed.contains(&number);
        }

        let blamed: IndexSet<_> =
            self.bottleneck.kernels.iter().filter_map(|kernel| node_of[*kernel]).collect();
        let focus = blamed
            .first()
            .copied()
            .or(links.iter().find(|(_, link)| link.is_blamed).map(|(ends, _)| ends[0]));
        let kept = nearest(families.len(), links.keys(), focus.unwrap_or(0));
        let names = |link: &Link| {
            link.streams.keys().map(|family| self.families.streams[*family].name.clone()).collect()
        };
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
        let link = |([from, to], link): ([usize; 2], Link)| {
            let (ends, names) = ([kept.get_index_of(&from)?, kept.get_index_of(&to)?], names(&link));
            (from != to).then_some((ends, link, names))
        };
        (Graph { nodes, links: links.into_iter().filter_map(link).collect() }, hidden.sum())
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
