//! A scheduled graph as gates, with the registers that carry each value from stage to stage.

use alluvion_ir::BigInt;

use super::netlist::{Bit, Kind, Netlist};
use crate::circuit::{Graph, Id, Operator};
use crate::schedule::Schedule;

pub struct Logic<'step> {
    graph: &'step Graph,
    schedule: &'step Schedule,
    interval: usize,
    /// For each stage, what loads the registers at its end.
    pub advance: Vec<Bit>,
    /// For each node, the stage that it starts in, and its bits there and in each later register.
    chains: Vec<(usize, Vec<Vec<Bit>>)>,
    /// Whether a node's constant bits show only once its logic is in gates. Multipliers are chosen before that.
    obscure: Vec<bool>,
}

pub fn constant(value: &BigInt, width: u32) -> Vec<Bit> {
    (0..width).map(|place| Bit::constant(value.bit(place.into()))).collect()
}

fn value(bits: &[Bit]) -> Option<BigInt> {
    let append = |high: BigInt, bit: &Bit| bit.is_constant().then(|| 2 * high + u8::from(*bit == Bit::ONE));
    bits.iter().rev().try_fold(BigInt::ZERO, append)
}

impl<'step> Logic<'step> {
    pub fn new(graph: &'step Graph, schedule: &'step Schedule, interval: usize, advance: Vec<Bit>) -> Self {
        let (chains, obscure) = (vec![Default::default(); graph.nodes.len()], vec![false; graph.nodes.len()]);
        Self { graph, schedule, interval, advance, chains, obscure }
    }

    /// `copies` are the node's bits in a stage, and in the registers that hold it already.
    pub fn define(&mut self, id: Id, stage: usize, mut copies: Vec<Vec<Bit>>) {
        copies.iter_mut().for_each(|bits| bits.resize(self.graph[id].width as usize, Bit::ZERO));
        self.chains[id] = (stage, copies);
    }

    /// The low bits of a node as a stage sees it, extended as far as that takes.
    pub fn at(&mut self, netlist: &mut Netlist, id: Id, stage: usize, width: u32) -> Vec<Bit> {
        let (first, copies) = &mut self.chains[id];
        if copies.is_empty() {
            return constant(&self.graph.known(id).cloned().unwrap_or_default(), width);
        }
        let wanted = if self.schedule.steady[id] { 0 } else { (stage - *first).div_ceil(self.interval) };
        for last in copies.len() - 1..wanted {
            let enable = self.advance[*first + last * self.interval];
            copies.push(copies[last].iter().map(|bit| netlist.register(*bit, enable)).collect());
        }
        let mut bits = copies[wanted].clone();
        let sign = bits.last().copied().filter(|_| self.graph[id].scalar().is_signed());
        bits.resize(width as usize, sign.unwrap_or(Bit::ZERO));
        bits
    }

    pub fn operand(&mut self, netlist: &mut Netlist, id: Id, position: usize, width: u32) -> Vec<Bit> {
        self.at(netlist, self.graph[id].operands[position], self.schedule.stages[id], width)
    }

    /// Builds a node that only computes.
    pub fn compute(&mut self, netlist: &mut Netlist, id: Id) {
        use Operator::*;
        let (graph, node) = (self.graph, &self.graph[id]);
        let whole = |position: usize| graph[node.operands[position]].scalar().width();
        let needed = |position: usize| match (node.operator, position) {
            (Select, 0) => 1,
            (Equal | Less, _) => {
                u32::from(node.operator == Less)
                    + graph[node.operands[0]].range.union(&graph[node.operands[1]].range).scalar().width()
            }
            (ShiftLeft | ShiftRight, 1) => whole(1),
            (ShiftDown(count), _) => node.width + count,
            (Join(each), _) => each,
            _ => node.width,
        };
        let operands: Vec<_> = (0..node.operands.len())
            .map(|position| self.operand(netlist, id, position, needed(position)))
            .collect();
        let is_obscure = |position: usize| self.obscure[node.operands[position]];
        let inherits = (0..operands.len()).any(is_obscure);
        self.obscure[id] = match node.operator {
            Wrap | ShiftUp(_) | ShiftDown(_) | Join(_) => inherits,
            Select if operands[0][0].is_constant() && !is_obscure(0) => {
                is_obscure(if operands[0][0] == Bit::ONE { 1 } else { 2 })
            }
            _ => inherits || !operands.iter().flatten().all(|bit| bit.is_constant()),
        };
        let mut each = |gate: fn(&mut Netlist, Bit, Bit) -> Bit| -> Vec<Bit> {
            operands[0].iter().zip(&operands[1]).map(|(x, y)| gate(netlist, *x, *y)).collect()
        };
        let bits = match (node.operator, &operands[..]) {
            (Constant, _) => return,
            (And, _) => each(Netlist::and),
            (Or, _) => each(Netlist::or),
            (Xor, _) => each(Netlist::xor),
            (Equal, _) => {
                let same = each(|netlist, x, y| !netlist.xor(x, y));
                vec![netlist.all(&same)]
            }
            (Add | Subtract, [x, y]) => add(netlist, x, y, node.operator == Subtract),
            (Less, [x, y]) => {
                let difference = add(netlist, x, y, true);
                vec![difference[difference.len() - 1]]
            }
            (Multiply, [x, y]) => {
                multiply(netlist, [x, y], [0, 1].map(|position| self.obscure[node.operands[position]]))
            }
            (Select, [condition, x, y]) => select(netlist, condition[0], x, y),
            (ShiftLeft, [x, count]) => shift_up(netlist, x, count, Bit::ZERO),
            (ShiftRight, [x, count]) => {
                let reversed: Vec<_> = x.iter().rev().copied().collect();
                let filler =
                    if graph[node.operands[0]].scalar().is_signed() { reversed[0] } else { Bit::ZERO };
                shift_up(netlist, &reversed, count, filler).into_iter().rev().collect()
            }
            (ShiftUp(count), [x]) => [&vec![Bit::ZERO; count.min(node.width) as usize][..], x].concat(),
            (ShiftDown(count), [x]) => x[count as usize..].to_vec(),
            (Wrap | Join(_), _) => operands.concat(),
            (other, _) => unreachable!("{other:?} does more than compute"),
        };
        self.define(id, self.schedule.stages[id], vec![bits]);
    }
}

pub fn select(netlist: &mut Netlist, condition: Bit, chosen: &[Bit], otherwise: &[Bit]) -> Vec<Bit> {
    chosen.iter().zip(otherwise).map(|(x, y)| netlist.select(condition, *x, *y)).collect()
}

fn add(netlist: &mut Netlist, left: &[Bit], right: &[Bit], subtracts: bool) -> Vec<Bit> {
    let mut carry = Bit::constant(subtracts);
    let place = |(x, y): (&Bit, &Bit)| {
        let sum;
        (sum, carry) = netlist.add([*x, if subtracts { !*y } else { *y }, carry]);
        sum
    };
    left.iter().zip(right).map(place).collect()
}

fn multiply(netlist: &mut Netlist, [left, right]: [&[Bit]; 2], obscure: [bool; 2]) -> Vec<Bit> {
    if let ([Some(x), Some(y)], [false, false]) = ([left, right].map(value), obscure) {
        return constant(&(x * y), left.len() as u32);
    }
    let zeros = |factor: &[Bit]| factor.iter().take_while(|bit| **bit == Bit::ZERO).count();
    for (factor, other, is_obscure) in [(left, right, obscure[0]), (right, left, obscure[1])] {
        // A factor with at most one bit that may be set needs no multiplier.
        let (low, high) = factor.split_at(zeros(factor));
        if !is_obscure && high.iter().skip(1).all(|bit| *bit == Bit::ZERO) {
            let gated = other.iter().take(high.len()).map(|bit| netlist.and(*bit, high[0]));
            return low.iter().copied().chain(gated).collect();
        }
    }
    let (inputs, low) = (
        [left.min(right), left.max(right)].concat(),
        zeros(left) * usize::from(!obscure[0]) + zeros(right) * usize::from(!obscure[1]),
    );
    let product = netlist.gate(Kind::Multiplier, &inputs);
    let place =
        |place| if place < low { Bit::ZERO } else { netlist.gate(Kind::Wire(place as u32), &[product]) };
    (0..left.len()).map(place).collect()
}

fn shift_up(netlist: &mut Netlist, bits: &[Bit], count: &[Bit], filler: Bit) -> Vec<Bit> {
    let (near, far) = count.split_at(count.len().min(bits.len().next_power_of_two().ilog2() as usize));
    let mut bits = bits.to_vec();
    for (place, moves) in near.iter().enumerate() {
        bits = select(netlist, *moves, &[vec![filler; 1 << place], bits.clone()].concat(), &bits);
    }
    let stays = netlist.all(&far.iter().map(|bit| !*bit).collect::<Vec<_>>());
    select(netlist, stays, &bits, &vec![filler; bits.len()])
}
