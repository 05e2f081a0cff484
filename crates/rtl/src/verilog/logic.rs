//! A scheduled graph as wires, and the registers that carry each value from stage to stage.

use std::collections::BTreeMap;

use alluvion_ir::{BigInt, Scalar};

use super::text::{Signal, Text, joined, literal};
use crate::circuit::{Graph, Id, Operator};
use crate::schedule::Schedule;

pub struct Logic<'step> {
    graph: &'step Graph,
    schedule: &'step Schedule,
    /// A register keeps its value for this many stages, until the next iteration needs it.
    interval: usize,
    /// The signal whose bit for a stage says that an iteration leaves it.
    advance: String,
    chains: Vec<Option<Chain>>,
    /// What each stage's end loads.
    moves: BTreeMap<usize, Vec<String>>,
}

/// A node's own signal, and then its copies in later stages.
struct Chain {
    stage: usize,
    copies: Vec<Signal>,
}

impl<'step> Logic<'step> {
    pub fn new(graph: &'step Graph, schedule: &'step Schedule, interval: usize, advance: &str) -> Self {
        let chains = graph.nodes.iter().map(|_| None).collect();
        Self { graph, schedule, interval, advance: advance.to_owned(), chains, moves: BTreeMap::new() }
    }

    fn signal(&self, id: Id, name: &str) -> Signal {
        Signal::Named {
            name: name.to_owned(),
            width: self.graph[id].width,
            signed: self.graph[id].scalar().is_signed(),
        }
    }

    /// Says that a signal holds the node in a stage.
    pub fn define(&mut self, id: Id, name: &str, stage: usize) {
        self.chains[id] = Some(Chain { stage, copies: vec![self.signal(id, name)] });
    }

    /// Says that a register, loaded in the node's own stage, holds it from the next.
    pub fn define_held(&mut self, id: Id, name: &str) {
        self.chains[id] =
            Some(Chain { stage: self.schedule.stages[id], copies: vec![self.signal(id, name); 2] });
    }

    /// A node as a stage sees it.
    pub fn at(&mut self, text: &mut Text, id: Id, stage: usize) -> Signal {
        let Some(chain) = self.chains[id].as_mut() else {
            // No bit of a node that is not built is ever read.
            return Signal::Constant(self.graph.known(id).cloned().unwrap_or_default());
        };
        let wanted = if self.schedule.steady[id] { 0 } else { (stage - chain.stage).div_ceil(self.interval) };
        while chain.copies.len() <= wanted {
            let (first, last) = (&chain.copies[0], &chain.copies[chain.copies.len() - 1]);
            let Signal::Named { name, width, signed } = first.clone() else {
                unreachable!("constants have no chain")
            };
            let leaves = chain.stage + (chain.copies.len() - 1) * self.interval;
            let (name, value) =
                (text.names.fresh(&format!("{name}_at{}", leaves + 1)), text.bits(last, 0, width));
            text.declare(&name, width);
            self.moves.entry(leaves).or_default().push(format!("{name} <= {value};"));
            chain.copies.push(Signal::Named { name, width, signed });
        }
        chain.copies[wanted].clone()
    }

    /// The low bits of one of a node's operands, in that node's stage.
    pub fn operand(&mut self, text: &mut Text, id: Id, position: usize, count: u32) -> String {
        let signal = self.at(text, self.graph[id].operands[position], self.schedule.stages[id]);
        text.bits(&signal, 0, count)
    }

    /// Writes the wire of a node that only computes.
    pub fn compute(&mut self, text: &mut Text, id: Id) {
        let (graph, stage) = (self.graph, self.schedule.stages[id]);
        let (node, width) = (&graph[id], graph[id].width);
        if node.operator == Operator::Constant {
            return;
        }
        let signals: Vec<_> = node.operands.iter().map(|operand| self.at(text, *operand, stage)).collect();
        let whole = |position: usize| graph[node.operands[position]].scalar();
        let mut bits = |position: usize, count: u32| text.bits(&signals[position], 0, count);
        let mut infix = |symbol: &str, scalar: Scalar| {
            let [left, right] = [0, 1].map(|position| bits(position, scalar.width()));
            if scalar.is_signed() {
                format!("$signed({left}) {symbol} $signed({right})")
            } else {
                format!("{left} {symbol} {right}")
            }
        };
        let both = || graph[node.operands[0]].range.union(&graph[node.operands[1]].range).scalar();
        let plain = Scalar::unsigned(width);
        let (stem, value) = match node.operator {
            Operator::Add => ("sum", infix("+", plain)),
            Operator::Subtract => ("difference", infix("-", plain)),
            // Synthesis sees the real widths through the extensions only if it knows of the signs.
            Operator::Multiply => ("product", infix("*", Scalar::integer(width, both().is_signed()))),
            Operator::And => ("both", infix("&", plain)),
            Operator::Or => ("either", infix("|", plain)),
            Operator::Xor if !graph.literal(id, true).1 => ("opposite", format!("~{}", bits(0, 1))),
            Operator::Xor => ("differs", infix("^", plain)),
            Operator::Equal => ("is_equal", infix("==", Scalar::unsigned(both().width()))),
            Operator::Less => ("is_less", infix("<", both())),
            Operator::Select => {
                ("chosen", format!("{} ? {} : {}", bits(0, 1), bits(1, width), bits(2, width)))
            }
            Operator::ShiftLeft => {
                ("shifted", format!("{} << {}", bits(0, width), bits(1, whole(1).width())))
            }
            Operator::ShiftRight if whole(0).is_signed() => {
                ("shifted", format!("$signed({}) >>> {}", bits(0, width), bits(1, whole(1).width())))
            }
            Operator::ShiftRight => {
                ("shifted", format!("{} >> {}", bits(0, width), bits(1, whole(1).width())))
            }
            Operator::ShiftUp(count) if count >= width => ("scaled", literal(&BigInt::ZERO, width)),
            Operator::ShiftUp(count) => {
                ("scaled", format!("{{{}, {}}}", bits(0, width - count), literal(&BigInt::ZERO, count)))
            }
            Operator::ShiftDown(count) => ("upper", text.bits(&signals[0], count, width)),
            Operator::Join(each) => {
                let parts = (0..(width / each) as usize).rev().map(|position| bits(position, each));
                ("joined", format!("{{{}}}", joined(parts, ", ", "")))
            }
            Operator::Wrap => match &signals[0] {
                Signal::Named { name, width: held, .. } if *held >= width => {
                    return self.define(id, name, stage);
                }
                _ => ("resized", bits(0, width)),
            },
            other => unreachable!("{other:?} does more than compute"),
        };
        let name = text.wire(node.name.as_deref().unwrap_or(stem), width, &value);
        self.define(id, &name, stage);
    }

    /// Writes the registers between the stages.
    pub fn finish(self, text: &mut Text) {
        let mut stage = |(stage, moves): (usize, Vec<String>)| {
            let leaves = text.part(&self.advance, stage as u32, 1);
            match &moves[..] {
                [only] => format!("if ({leaves}) {only}"),
                _ => format!("if ({leaves}) begin\n  {}\nend", moves.join("\n  ")),
            }
        };
        let statements: Vec<_> = self.moves.into_iter().map(&mut stage).collect();
        text.clocked(&statements);
    }
}
