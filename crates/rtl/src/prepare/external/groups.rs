//! Joins the accesses of one trip that lie side by side in memory, so that they move as one item.
//!
//! ```text
//! a = A[4 * i]; b = A[4 * i + 1]; c = A[4 * i + 2]     ->     a, b, c = the 12 bytes from A + 16 * i
//! ```

use alluvion_ir::{Affine, Kind, Value};
use alluvion_transform::loops::element_of;
use rustc_hash::FxHashMap;

use super::tree::Tree;
use crate::prepared::is_fence;

/// The loads of a group reach over this many words at most, or over [`LEAST_REACH`] bytes.
const MAX_WORDS: i64 = 8;
const LEAST_REACH: i64 = 128;

/// A load or a store, and its first byte from the start of its array.
#[derive(Clone)]
struct Touch {
    node: usize,
    address: Affine,
}

#[derive(Clone)]
pub struct Group {
    pub array: Value,
    pub writes: bool,
    /// Its first byte, from the start of the array.
    pub start: Affine,
    pub bytes: i64,
    /// What an element takes.
    pub slot: i64,
    /// Each load or store in the order of the text, with its bytes from `start`. Loads all happen at the first.
    pub members: Vec<(usize, i64)>,
    /// Stores all happen after this operation, which is in the block of the first.
    pub last: usize,
    /// Whether a member may not run when the first does, and so may lie past the end of the array.
    pub may_overrun: bool,
}

/// The greatest power of two, up to `most`, that divides all that varies in an address.
pub fn alignment(address: &Affine, most: i64) -> i64 {
    let zeros = address.terms().iter().map(|(_, coefficient)| coefficient.trailing_zeros());
    1 << zeros.fold(most.trailing_zeros(), u32::min)
}

impl Group {
    pub fn leader(&self) -> usize {
        self.members[0].0
    }

    /// The most words that it touches.
    pub fn words(&self, word_bytes: i64) -> i64 {
        let alignment = alignment(&self.start, word_bytes);
        let latest_start = word_bytes - alignment + self.start.constant.rem_euclid(alignment);
        (latest_start + self.bytes + word_bytes - 1) / word_bytes
    }

    /// Whether it is always whole words.
    pub fn is_whole(&self, word_bytes: i64) -> bool {
        alignment(&self.start, word_bytes) == word_bytes
            && self.start.constant % word_bytes == 0
            && self.bytes % word_bytes == 0
            && !(self.may_overrun && self.bytes > word_bytes)
    }

    /// A group for each member.
    pub fn dissolved(&self) -> impl Iterator<Item = Self> {
        self.members.iter().map(|&(node, offset)| Self {
            start: self.start.clone() + offset,
            bytes: self.slot,
            members: vec![(node, 0)],
            last: node,
            may_overrun: false,
            ..self.clone()
        })
    }
}

struct Grouper<'tree> {
    tree: &'tree Tree<'tree>,
    word_bytes: i64,
    /// By the array, in the order of the text.
    touches: FxHashMap<Value, Vec<Touch>>,
}

/// The groups of these arrays' accesses.
pub fn find_groups(tree: &Tree, arrays: &[Value], word_bytes: i64) -> Vec<Group> {
    let mut grouper = Grouper { tree, word_bytes, touches: FxHashMap::default() };
    for (node, each) in tree.nodes.iter().enumerate() {
        let Some((array, indices)) = element_of(each.operation).filter(|(array, _)| arrays.contains(array))
        else {
            continue;
        };
        let array_type = tree.values.array(array);
        let terms = indices.iter().zip(array_type.strides());
        let element = terms
            .fold(Affine::default(), |sum, (index, stride)| sum + tree.guards.expand(index) * stride as i64);
        let address = element * array_type.element.storage_bytes() as i64;
        grouper.touches.entry(array).or_default().push(Touch { node, address });
    }
    grouper.touches.keys().flat_map(|array| grouper.groups_of(*array)).collect()
}

impl Grouper<'_> {
    fn is_store(&self, touch: &Touch) -> bool {
        matches!(self.tree.operation(touch.node).kind, Kind::Store { .. })
    }

    fn groups_of(&self, array: Value) -> Vec<Group> {
        let slot = self.tree.values.scalar(array).storage_bytes() as i64;
        let mut clusters = Vec::<Vec<&Touch>>::new();
        // The clusters whose addresses vary in the same way.
        let mut alike = FxHashMap::<_, Vec<usize>>::default();
        for touch in &self.touches[&array] {
            let known = alike.entry((touch.address.terms(), self.is_store(touch))).or_default();
            match known.iter().rev().find(|cluster| self.can_join(&clusters[**cluster], touch, slot)) {
                Some(cluster) => clusters[*cluster].push(touch),
                None => {
                    known.push(clusters.len());
                    clusters.push(vec![touch]);
                }
            }
        }
        // A load may happen where its group does, so a store must not pass that place either.
        let mut all = self.touches[&array].clone();
        for cluster in clusters.iter().filter(|cluster| !self.is_store(cluster[0])) {
            all.extend(
                cluster[1..].iter().map(|member| Touch { node: cluster[0].node, ..(*member).clone() }),
            );
        }
        all.sort_by_key(|touch| touch.node);
        let groups = clusters.iter().map(|cluster| (cluster, self.group(array, cluster, slot)));
        let kept = groups.map(|(cluster, group)| match self.keeps_order(&group, cluster, &all) {
            true => vec![group],
            false => group.dissolved().collect(),
        });
        kept.flatten().collect()
    }

    /// The operation in the leader's block that holds a node, if no loop lies between the two.
    fn beside(&self, leader: usize, node: usize) -> Option<usize> {
        let mut outwards = self.tree.ancestry(node).take_while(|outer| !self.tree.is_loop(*outer));
        outwards.find(|outer| self.tree.nodes[*outer].place == self.tree.nodes[leader].place)
    }

    fn is_certain(&self, leader: usize, node: usize) -> bool {
        self.beside(leader, node) == Some(node)
            && !(leader..node).any(|each| self.tree.operation(each).is_jump())
    }

    fn can_join(&self, cluster: &[&Touch], touch: &Touch, slot: i64) -> bool {
        let (leader, offset) = (cluster[0], touch.address.constant);
        let is_near = if self.is_store(touch) {
            let item = alignment(&touch.address, self.word_bytes);
            slot < item
                && item % slot == 0
                && offset.div_euclid(item) == leader.address.constant.div_euclid(item)
        } else {
            let gaps = || cluster.iter().map(|member| member.address.constant.abs_diff(offset));
            let reach = (MAX_WORDS * self.word_bytes).max(LEAST_REACH);
            gaps().any(|gap| gap < (slot + self.word_bytes) as u64)
                && gaps().all(|gap| gap.saturating_add(slot as u64) <= reach as u64)
                // One that may not run could lie before the array.
                && (offset >= leader.address.constant || self.is_certain(leader.node, touch.node))
        };
        is_near && self.beside(leader.node, touch.node).is_some()
    }

    fn group(&self, array: Value, cluster: &[&Touch], slot: i64) -> Group {
        let (leader, offsets) = (cluster[0], || cluster.iter().map(|member| member.address.constant));
        let (mut low, high) = (offsets().min().unwrap_or(0), offsets().max().unwrap_or(0));
        let (writes, mut bytes) = (self.is_store(leader), high - low + slot);
        if writes && cluster.len() > 1 {
            bytes = slot;
            while low.div_euclid(bytes) != high.div_euclid(bytes) {
                bytes *= 2;
            }
            low -= low.rem_euclid(bytes);
        }
        let last = cluster[cluster.len() - 1].node;
        Group {
            array,
            writes,
            start: leader.address.clone() + (low - leader.address.constant),
            bytes,
            slot,
            members: cluster.iter().map(|member| (member.node, member.address.constant - low)).collect(),
            last: self.beside(leader.node, last).unwrap_or(last),
            may_overrun: cluster[1..].iter().any(|member| !self.is_certain(leader.node, member.node)),
        }
    }

    /// Whether no member passes an access that it may meet, on its way to where the group happens.
    fn keeps_order(&self, group: &Group, cluster: &[&Touch], all: &[Touch]) -> bool {
        let tree = self.tree;
        let extent = group.leader()..tree.nodes[group.last].end;
        let is_obstacle = |node: usize| match tree.operation(node).kind {
            Kind::Call { .. } => true,
            _ if is_fence(tree.operation(node)) => true,
            _ => group.writes && (tree.is_loop(node) || tree.operation(node).is_jump()),
        };
        let first = all.partition_point(|touch| touch.node < extent.start);
        let others = all[first..].iter().take_while(|touch| touch.node < extent.end).filter(|touch| {
            (group.writes || self.is_store(touch))
                && cluster.binary_search_by_key(&touch.node, |member| member.node).is_err()
        });
        let meets = |other: &Touch| {
            cluster.iter().filter(|member| (member.node < other.node) == group.writes).any(|member| {
                member.address.terms() != other.address.terms()
                    || member.address.constant == other.address.constant
            })
        };
        cluster.len() == 1 || !extent.clone().any(is_obstacle) && !others.into_iter().any(meets)
    }
}
