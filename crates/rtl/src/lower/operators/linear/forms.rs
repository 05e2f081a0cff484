//! Finds the nodes whose every bit is an XOR of other nodes' bits: those that are linear over GF(2).

use std::rc::Rc;

use alluvion_ir::BigInt;
use cranelift_entity::SecondaryMap;
use num_traits::One;

use crate::circuit::{Graph, NodeId, Operator};

/// The analysis stops once it has written down this many terms, and takes the later nodes to be opaque.
const MAX_WORK: usize = 1 << 25;

/// One bit of a node that is not linear.
pub type Source = (NodeId, u32);

/// A bit, as the XOR of some sources, or its opposite.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Form {
    /// In rising order.
    pub sources: Rc<[Source]>,
    pub is_inverted: bool,
}

impl Form {
    fn constant(value: bool) -> Self {
        Self { is_inverted: value, ..Self::default() }
    }

    fn known(&self) -> Option<bool> {
        self.sources.is_empty().then_some(self.is_inverted)
    }

    fn flipped(&self, flips: bool) -> Self {
        Self { sources: self.sources.clone(), is_inverted: self.is_inverted != flips }
    }

    fn xor(&self, other: &Self) -> Self {
        let sources = match (&self.sources[..], &other.sources[..]) {
            (_, []) => self.sources.clone(),
            ([], _) => other.sources.clone(),
            (mut left, mut right) => {
                let mut merged = Vec::with_capacity(left.len() + right.len());
                while let (Some(x), Some(y)) = (left.first(), right.first()) {
                    merged.extend((x != y).then_some(x.min(y)));
                    (left, right) = (&left[usize::from(x <= y)..], &right[usize::from(y <= x)..]);
                }
                [&merged, left, right].concat().into()
            }
        };
        Self { sources, is_inverted: self.is_inverted != other.is_inverted }
    }

    fn and(&self, other: &Self) -> Option<Self> {
        match (self.known(), other.known()) {
            (Some(true), _) | (_, Some(false)) => Some(other.clone()),
            (Some(false), _) | (_, Some(true)) => Some(self.clone()),
            _ if self == other => Some(self.clone()),
            _ => (self.sources == other.sources).then(Self::default),
        }
    }

    fn or(&self, other: &Self) -> Option<Self> {
        Some(self.flipped(true).and(&other.flipped(true))?.flipped(true))
    }

    fn select(&self, chosen: &Self, otherwise: &Self) -> Option<Self> {
        Some(self.and(&chosen.xor(otherwise))?.xor(otherwise))
    }
}

pub struct Forms<'graph> {
    graph: &'graph Graph,
    /// The built bits of each linear node, the lowest first.
    linear: SecondaryMap<NodeId, Option<Vec<Form>>>,
}

impl<'graph> Forms<'graph> {
    pub fn new(graph: &'graph Graph) -> Self {
        let (mut forms, mut work) = (Self { graph, linear: SecondaryMap::new() }, 0);
        for (id, _) in graph.built().filter(|(_, node)| !node.is_counter_logic) {
            alluvion_ir::interrupt::checkpoint();
            forms.linear[id] = forms.derive(id);
            // Bits that are only moved share their terms.
            let cost =
                |form: &Form| if Rc::strong_count(&form.sources) == 1 { form.sources.len() + 8 } else { 8 };
            work += forms.linear[id].iter().flatten().map(cost).sum::<usize>();
            if work > MAX_WORK {
                break;
            }
        }
        forms
    }

    pub fn of(&self, node: NodeId) -> Option<&[Form]> {
        self.linear[node].as_deref()
    }

    /// Above those that are built come zeros, or copies of the sign.
    fn bit(&self, id: NodeId, place: u32) -> Form {
        let node = &self.graph[id];
        if let Some(value) = self.graph.known(id) {
            return Form::constant(value.bit(place.into()));
        }
        if !node.is_built() || place >= node.width && node.range.is_non_negative() {
            return Form::default();
        }
        let place = place.min(node.width - 1);
        match self.of(id) {
            Some(bits) => bits[place as usize].clone(),
            None => Form { sources: [(id, place)].into(), is_inverted: false },
        }
    }

    fn derive(&self, id: NodeId) -> Option<Vec<Form>> {
        use Operator::*;
        let node = &self.graph[id];
        let bit = |position: usize, place: u32| self.bit(node.operands[position], place);
        let each = |form: &dyn Fn(u32) -> Option<Form>| (0..node.width).map(form).collect::<Option<Vec<_>>>();
        match node.operator {
            Wrap => each(&|place| Some(bit(0, place))),
            ShiftUp(count) => {
                each(&|place| Some(place.checked_sub(count).map_or_else(Form::default, |low| bit(0, low))))
            }
            ShiftDown(count) => each(&|place| Some(bit(0, place + count))),
            Join(width) => each(&|place| Some(bit((place / width) as usize, place % width))),
            Append(count) => {
                each(&|place| Some(if place < count { bit(0, place) } else { bit(1, place - count) }))
            }
            Xor => each(&|place| Some(bit(0, place).xor(&bit(1, place)))),
            And => each(&|place| bit(0, place).and(&bit(1, place))),
            Or => each(&|place| bit(0, place).or(&bit(1, place))),
            Select => each(&|place| bit(0, 0).select(&bit(1, place), &bit(2, place))),
            Equal => {
                let places = 0..=node.operands.iter().map(|operand| self.graph[*operand].width).max()?;
                let mut agreements = places.map(|place| bit(0, place).xor(&bit(1, place)).flipped(true));
                Some(vec![agreements.try_fold(Form::constant(true), |all, agrees| all.and(&agrees))?])
            }
            Add => {
                let without_carry = |place| {
                    let (left, right) = (bit(0, place), bit(1, place));
                    (left.and(&right)? == Form::default()).then(|| left.xor(&right))
                };
                each(&without_carry).or_else(|| self.of_one_bit(id, |left, right| left + right))
            }
            Subtract => self.of_one_bit(id, |left, right| left - right),
            Multiply => self.of_one_bit(id, |left, right| left * right),
            Less => {
                self.of_one_bit(id, |left, right| (left < right).into()).or_else(|| self.top_bit_test(id))
            }
            _ => None,
        }
    }

    /// Any function of one bit is linear, as the mask `-(crc & 1)` is.
    fn of_one_bit(&self, id: NodeId, function: impl Fn(BigInt, BigInt) -> BigInt) -> Option<Vec<Form>> {
        let (node, mut only) = (&self.graph[id], None);
        // Each operand's value where that bit's sources come to 0, and where they come to 1.
        let mut values = [0, 1].map(|_| [BigInt::ZERO, BigInt::ZERO]);
        for (position, &operand) in node.operands.iter().enumerate() {
            let width = self.graph[operand].width;
            // The place above the built bits stands for all the higher ones, which has a negative weight.
            for place in 0..=width {
                let (form, weight) = (self.bit(operand, place), BigInt::one() << place);
                let varies = form.known().is_none();
                if varies && *only.get_or_insert_with(|| form.sources.clone()) != form.sources {
                    return None;
                }
                for (case, is_set) in [form.is_inverted, form.is_inverted != varies].into_iter().enumerate() {
                    if is_set {
                        values[case][position] += if place == width { -&weight } else { weight.clone() };
                    }
                }
            }
        }
        let [clear, set] = values.map(|[left, right]| function(left, right));
        let chooser = Form { sources: only.unwrap_or_default(), is_inverted: false };
        let bit = |place| chooser.select(&Form::constant(set.bit(place)), &Form::constant(clear.bit(place)));
        (0..node.width.into()).map(bit).collect()
    }

    /// Such as `crc < 0x8000` or `crc > 0x7FFF`, of 16 bits.
    fn top_bit_test(&self, id: NodeId) -> Option<Vec<Form>> {
        let operands = &self.graph[id].operands;
        let (subject, threshold, is_below) = match [0, 1].map(|position| self.graph.known(operands[position]))
        {
            [None, Some(limit)] => (operands[0], limit.clone(), true),
            [Some(limit), None] => (operands[1], limit + 1, false),
            _ => return None,
        };
        let top = self.graph[subject].width - 1;
        (self.graph[subject].range.is_non_negative() && threshold == BigInt::one() << top)
            .then(|| vec![self.bit(subject, top).flipped(is_below)])
    }
}
