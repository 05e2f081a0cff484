//! Places a directed graph in layers, after Sugiyama: edges run along the layers' order as far as cycles allow,
//! and each has a place of its own for its label.

use petgraph::Incoming;
use petgraph::graph::DiGraph;
use petgraph::visit::{DfsPostOrder, Walker};

/// Between layers, and between neighbours in one.
const GAPS: [f64; 2] = [30.0, 20.0];
/// An edge runs straight for this long before its head, where the arrow is.
pub const TIP: f64 = 8.0;
const SWEEPS: usize = 8;

/// Along the flow, and across it.
pub type Point = [f64; 2];

pub struct Edge {
    pub ends: [usize; 2],
    pub label: Point,
}

pub struct GraphLayout {
    pub size: Point,
    /// The centre of each node, and of each edge's label.
    pub nodes: Vec<Point>,
    pub labels: Vec<Point>,
    /// For each edge, the points that it passes from its tail to its head.
    pub routes: Vec<Vec<Point>>,
}

/// A node, or where an edge crosses a layer.
#[derive(Default)]
struct Item {
    layer: usize,
    size: Point,
    across: f64,
    /// In the layer before, and in the one after.
    neighbours: [Vec<usize>; 2],
}

/// Each node's layer. The odd ones are left for labels. A cycle is broken at the node by which it is entered.
fn rank(count: usize, edges: &[Edge]) -> Vec<usize> {
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<_> = (0..count).map(|_| graph.add_node(())).collect();
    graph.extend_with_edges(edges.iter().map(|edge| (nodes[edge.ends[0]], nodes[edge.ends[1]])));
    // Reversed, a post-order has each node before its readers, apart from the edges that close cycles.
    let sources: Vec<_> = graph.externals(Incoming).collect();
    let (mut search, mut order) = (DfsPostOrder::empty(&graph), Vec::new());
    for root in sources.iter().chain(&nodes) {
        search.move_to(*root);
        order.extend((&mut search).iter(&graph));
    }
    let mut layers = vec![None; count];
    for node in order.into_iter().rev() {
        let last = graph.neighbors_undirected(node).filter_map(|other| layers[other.index()]).max();
        layers[node.index()] = Some(last.map_or(0, |layer: usize| layer + 2));
    }
    let mut layers: Vec<_> = layers.into_iter().flatten().collect();
    // A source stands next to its first reader.
    for source in sources {
        let first = graph.neighbors(source).map(|reader| layers[reader.index()]).min();
        layers[source.index()] = first.map_or(0, |layer| layer - 2);
    }
    layers
}

/// Puts a layer's items as near to where they want to be as their order and sizes allow.
fn settle(items: &mut [Item], layer: &mut [usize], side: usize) {
    let wanted = |item: usize| match &items[item].neighbours[side][..] {
        [] => items[item].across,
        others => others.iter().map(|other| items[*other].across).sum::<f64>() / others.len() as f64,
    };
    layer.sort_by(|left, right| wanted(*left).total_cmp(&wanted(*right)));
    // Items that would overlap form a block, which has the sum of their wishes and their number.
    let (mut blocks, mut offsets, mut end) = (Vec::<(f64, usize)>::new(), Vec::new(), 0.0);
    for &item in layer.iter() {
        offsets.push(end + items[item].size[1] / 2.0);
        end += items[item].size[1] + GAPS[1];
        let mut block = (wanted(item) - offsets[offsets.len() - 1], 1);
        while let Some(last) = blocks.pop_if(|last| last.0 / last.1 as f64 > block.0 / block.1 as f64) {
            block = (block.0 + last.0, block.1 + last.1);
        }
        blocks.push(block);
    }
    let shifts = blocks.into_iter().flat_map(|(sum, count)| std::iter::repeat_n(sum / count as f64, count));
    for ((item, offset), shift) in layer.iter().zip(offsets).zip(shifts) {
        items[*item].across = offset + shift;
    }
}

/// No edge may join a node to itself.
pub fn lay_out(sizes: &[Point], edges: &[Edge]) -> GraphLayout {
    let ranks = rank(sizes.len(), edges);
    let node = |(size, layer): (&Point, &usize)| Item { layer: *layer, size: *size, ..Item::default() };
    let mut items: Vec<_> = sizes.iter().zip(&ranks).map(node).collect();
    let (mut chains, mut labels) = (Vec::new(), Vec::new());
    for edge in edges {
        let mut ends = edge.ends;
        ends.sort_by_key(|end| ranks[*end]);
        let (crossed, first) = (ranks[ends[0]] + 1..ranks[ends[1]], items.len());
        items.extend(crossed.clone().map(|layer| Item { layer, ..Item::default() }));
        labels.push(first + crossed.len() / 4 * 2);
        items[labels[labels.len() - 1]].size = edge.label;
        let chain: Vec<_> = [ends[0]].into_iter().chain(first..items.len()).chain([ends[1]]).collect();
        for pair in chain.windows(2) {
            items[pair[0]].neighbours[1].push(pair[1]);
            items[pair[1]].neighbours[0].push(pair[0]);
        }
        chains.push(chain);
    }
    let mut layers = vec![Vec::new(); ranks.iter().max().map_or(0, |last| last + 1)];
    for (number, item) in items.iter().enumerate() {
        layers[item.layer].push(number);
    }
    for _ in 0..SWEEPS {
        for layer in layers.iter_mut().rev() {
            settle(&mut items, layer, 1);
        }
        for layer in layers.iter_mut() {
            settle(&mut items, layer, 0);
        }
    }

    let (mut middles, mut halves, mut length) = (Vec::new(), Vec::new(), 0.0);
    for layer in &layers {
        let thickness = layer.iter().map(|item| items[*item].size[0]).fold(0.0, f64::max);
        middles.push(length + thickness / 2.0);
        halves.push(thickness / 2.0);
        length += thickness + GAPS[0];
    }
    let sides = items.iter().flat_map(|item| [-0.5, 0.5].map(|side| item.across + side * item.size[1]));
    let (low, high) = sides.fold((f64::MAX, f64::MIN), |(low, high), side| (low.min(side), high.max(side)));
    let centre = |item: usize| [middles[items[item].layer], items[item].across - low];
    // The edges on one side of a node spread out along it, in the order in which they leave.
    let port = |node: usize, side: usize, next: usize| {
        let all = &items[node].neighbours[side];
        let before = all.iter().filter(|other| items[**other].across < items[next].across).count();
        centre(node)[1] + items[node].size[1] * ((before + 1) as f64 / (all.len() + 1) as f64 - 0.5)
    };
    let route = |(chain, edge): (&Vec<usize>, &Edge)| {
        let (first, last) = (chain[0], chain[chain.len() - 1]);
        let mut points = Vec::new();
        // It goes straight through each layer, and bends only in the gaps.
        for &item in chain {
            let (middle, half, own) = (centre(item)[0], halves[items[item].layer], items[item].size[0] / 2.0);
            let (from, to, across) = match item {
                _ if item == first => (own, half, port(first, 1, chain[1])),
                _ if item == last => (-half, -own, port(last, 0, chain[chain.len() - 2])),
                _ => (-half, half, centre(item)[1]),
            };
            points.extend([[middle + from, across], [middle + to, across]]);
        }
        if first != edge.ends[0] {
            points.reverse();
        }
        let [.., bend, head] = &mut points[..] else { unreachable!("it has two ends") };
        if (head[0] - bend[0]).abs() < TIP {
            bend[0] = head[0] - if first == edge.ends[0] { TIP } else { -TIP };
        }
        points.dedup();
        points
    };
    GraphLayout {
        size: [length - GAPS[0], high - low],
        nodes: (0..sizes.len()).map(centre).collect(),
        labels: labels.into_iter().map(centre).collect(),
        routes: chains.iter().zip(edges).map(route).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_overlaps_and_every_edge_joins_its_ends() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, links) = (random.usize(1..14), random.usize(0..25));
            let size = |random: &mut fastrand::Rng| [0; 2].map(|_| f64::from(random.u8(10..)));
            let sizes: Vec<_> = (0..count).map(|_| size(&mut random)).collect();
            let edge = |_| Edge { ends: [0; 2].map(|_| random.usize(..count)), label: size(&mut random) };
            let edges: Vec<_> = (0..links).map(edge).filter(|edge| edge.ends[0] != edge.ends[1]).collect();
            let layout = lay_out(&sizes, &edges);

            let near = |a: &Point, b: &Point, reach: Point| {
                (0..2).all(|axis| (a[axis] - b[axis]).abs() < reach[axis] / 2.0)
            };
            let labels = layout.labels.iter().zip(edges.iter().map(|edge| &edge.label));
            let boxes: Vec<_> = layout.nodes.iter().zip(&sizes).chain(labels).collect();
            for (number, (centre, size)) in boxes.iter().enumerate() {
                let slack = [0, 1].map(|axis| layout.size[axis] - size[axis] + 0.01);
                assert!(near(centre, &layout.size.map(|whole| whole / 2.0), slack), "seed {seed}");
                for (other, theirs) in &boxes[..number] {
                    assert!(
                        !near(centre, other, [0, 1].map(|axis| size[axis] + theirs[axis])),
                        "seed {seed}"
                    );
                }
            }
            for (edge, route) in edges.iter().zip(&layout.routes) {
                for (node, end) in edge.ends.into_iter().zip([route[0], route[route.len() - 1]]) {
                    assert!(
                        near(&end, &layout.nodes[node], sizes[node].map(|size| size + 0.01)),
                        "seed {seed}"
                    );
                }
            }
        }
    }
}
