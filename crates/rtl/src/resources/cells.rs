//! A module's gates as the cells of a part: lookup tables, carry chains, flip-flops and blocks.

use std::mem;

use rustc_hash::FxHashSet;

use super::gates::{Bit, Gate, Gates, Kind, Uses};
use super::mapping::{self, Leaves};
use super::{Cost, Tally};
use crate::part::{Element, Part, Piece};

/// The flip-flops that one lookup table can stand for.
const SHIFT_REGISTER_LENGTH: u32 = 32;

/// A point on a path. One with no inputs begins a path, and one with no loads ends it.
pub struct Cell {
    /// From any of its inputs.
    pub cost: Cost,
    pub inputs: Leaves,
    /// The cell below it in its carry chain.
    pub chain: Option<u32>,
    pub loads: u32,
    pub origin: u32,
}

/// The cells, each after its inputs. What they take is added to `tallies`, by their origin.
pub fn pack(mut gates: Gates, uses: &Uses, part: &Part, tallies: &mut [Tally]) -> Vec<Cell> {
    let resets = take_resets(&mut gates.gates, uses);
    let Uses(uses) = gates.uses();
    let order = in_order(&gates.gates, &uses);
    let tables = mapping::map(&gates.gates, &order, &uses, part);
    let absorbed = absorbed_adders(&gates, &order, &uses, &tables, part);
    let (gates, counted) = (&gates.gates[..], order.iter().copied().filter(|gate| !absorbed.contains(gate)));
    count(gates, &Vec::from_iter(counted), &uses, &tables, part, tallies);
    if let Some(least) = part.logic.min_shift_register {
        count_shift_registers(gates, &order, &uses, least, tallies);
    }

    let (mut cells, mut cell_of) = (Vec::<Cell>::new(), vec![0; gates.len()]);
    let mut add = |cost: Cost, inputs: Leaves, chain: Option<u32>, origin: u32| {
        for input in &inputs {
            cells[*input as usize].loads += 1;
        }
        cells.push(Cell { cost, inputs, chain, loads: 0, origin });
        cells.len() as u32 - 1
    };
    for number in order.iter().map(|number| *number as usize) {
        let (gate, cell) = (&gates[number], |input: usize| cell_of[input]);
        cell_of[number] = match gate.kind {
            Kind::Source(cost) => add(cost, Leaves::new(), None, gate.origin),
            Kind::FlipFlop => add(Cost::default(), Leaves::new(), None, gate.origin),
            Kind::Carry => {
                let mut terms = Leaves::new();
                for bit in gate.terms(gates) {
                    match &tables[bit.gate()] {
                        // The delay of a chain includes the table that leads into it.
                        Some(leaves) if part.logic.has_bare_carry_chains && bit == gate.bits[0] => {
                            terms.extend(leaves.iter().map(|leaf| cell(*leaf as usize)))
                        }
                        _ if needs_inverter(gates, bit) => {
                            let term = [cell(bit.gate())][..].into();
                            terms.push(add(Cost::of(Element::Negation), term, None, gate.origin));
                        }
                        _ => terms.push(cell(bit.gate())),
                    }
                }
                add(Cost::of(Element::CarryChain), terms, gate.chain(gates).map(cell), gate.origin)
            }
            Kind::Multiplier => {
                add(Cost::of(Element::Multiplier), gate.inputs().map(cell).collect(), None, gate.origin)
            }
            Kind::CarryOut | Kind::Product(_) => gate.inputs().next().map_or(0, cell),
            Kind::Alias | Kind::End(_) => continue,
            Kind::And | Kind::Xor | Kind::Select | Kind::Force => {
                let Some(leaves) = &tables[number] else { continue };
                add(
                    Cost::tables(1),
                    leaves.iter().map(|leaf| cell(*leaf as usize)).collect(),
                    None,
                    gate.origin,
                )
            }
        };
    }
    for (number, gate) in order.iter().map(|number| (*number as usize, &gates[*number as usize])) {
        let mut end = |cost: Cost, bits: &[Bit]| {
            let inputs = bits.iter().filter(|bit| !bit.is_constant()).map(|bit| cell_of[bit.gate()]);
            add(cost, inputs.collect(), None, gate.origin);
        };
        match gate.kind {
            Kind::End(cost) => end(cost, &gate.bits),
            Kind::FlipFlop => {
                end(Cost::default(), &gate.bits[..1]);
                let has_several_resets = resets.contains(&number);
                end(Cost { tables: has_several_resets.into(), ..Cost::of(Element::Enable) }, &gate.bits[1..]);
            }
            _ => {}
        }
    }
    cells
}

/// A choice of a constant just before a flip-flop becomes its synchronous reset. This moves the condition to the
/// flip-flop's inputs, and gives those that have several.
fn take_resets(gates: &mut [Gate], Uses(uses): &Uses) -> FxHashSet<usize> {
    let mut several = FxHashSet::default();
    for number in (0..gates.len()).filter(|number| uses[*number] > 0) {
        if gates[number].kind != Kind::FlipFlop {
            continue;
        }
        let mut bits = mem::take(&mut gates[number].bits);
        let sets = bits[0].is_inverted();
        while let Gate { kind: Kind::Force, bits: inner, .. } = &gates[bits[0].gate()]
            && uses[bits[0].gate()] == 1
            && bits[0].is_inverted() == sets
        {
            bits[0] = if sets { !inner[1] } else { inner[1] };
            bits.push(inner[0]);
        }
        if bits.len() > 3 {
            several.insert(number);
        }
        gates[number].bits = bits;
    }
    several
}

/// The gates that are needed, each after the logic that feeds it.
fn in_order(gates: &[Gate], uses: &[u32]) -> Vec<u32> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; gates.len()]);
    // Each gate comes twice: to visit its inputs, and then to take its place.
    let mut open: Vec<_> =
        (1..gates.len()).rev().filter(|gate| uses[*gate] > 0).map(|gate| (gate, false)).collect();
    while let Some((number, is_ready)) = open.pop() {
        if is_ready {
            order.push(number as u32);
        } else if !mem::replace(&mut is_seen[number], true) {
            open.push((number, true));
            let inputs = gates[number].inputs().filter(|_| gates[number].kind.is_combinational());
            open.extend(inputs.filter(|input| !is_seen[*input]).map(|input| (input, false)));
        }
    }
    order
}

/// The gates of the additions that Yosys moves into multiplier blocks: those that are a product's only use.
fn absorbed_adders(
    Gates { gates, early_products, .. }: &Gates,
    order: &[u32],
    uses: &[u32],
    tables: &[Option<Leaves>],
    part: &Part,
) -> FxHashSet<u32> {
    let mut absorbed = FxHashSet::default();
    if !part.multiplier.has_adder {
        return absorbed;
    }
    let early: FxHashSet<_> = early_products.iter().map(|bit| bit.gate()).collect();
    let is_product = |gate: usize| gates[gate].kind == Kind::Product(0);
    let begins_product = |gate: usize| {
        let is_held = gates[gate].kind == Kind::FlipFlop && is_product(gates[gate].bits[0].gate());
        // A place of a chain reads each term twice.
        uses[gate] <= 2 && (is_product(gate) || is_held || early.contains(&gate))
    };
    for (number, gate) in order.iter().map(|number| (*number, &gates[*number as usize])) {
        if gate.kind != Kind::Carry {
            continue;
        }
        let (first, is_xor) = (gate.bits[0], gates[gate.bits[0].gate()].kind == Kind::Xor);
        let is_absorbed = match gate.chain(gates) {
            Some(carry) => absorbed.contains(&(gates[carry].bits[0].gate() as u32)),
            None => is_xor && !first.is_inverted() && gates[first.gate()].inputs().any(begins_product),
        };
        if is_absorbed {
            absorbed.insert(number);
            // The block also makes one choice between the sum so far and another term.
            let is_bare = tables[first.gate()].as_ref().is_some_and(|leaves| leaves.len() <= 3);
            absorbed.extend((is_xor && is_bare).then_some(first.gate() as u32));
        }
    }
    absorbed
}

/// A table inverts its own output for nothing.
fn needs_inverter(gates: &[Gate], bit: Bit) -> bool {
    bit.is_inverted() && !bit.is_constant() && !gates[bit.gate()].kind.is_logic()
}

fn count(
    gates: &[Gate],
    order: &[u32],
    uses: &[u32],
    tables: &[Option<Leaves>],
    part: &Part,
    tallies: &mut [Tally],
) {
    let (mut carries_on, mut wanted) = (vec![false; gates.len()], FxHashSet::default());
    for gate in order.iter().map(|number| &gates[*number as usize]).filter(|gate| gate.kind == Kind::CarryOut)
    {
        carries_on[gate.bits[0].gate()] = true;
    }
    for (number, gate) in order.iter().map(|number| (*number as usize, &gates[*number as usize])) {
        let tally = &mut tallies[gate.origin as usize];
        let is_only_sum =
            |sum: usize| gates[sum].kind == Kind::Carry && uses[sum] == 1 + u32::from(carries_on[sum]);
        match gate.kind {
            Kind::FlipFlop => {
                let data = gate.bits[0].gate();
                let has_table = gates[data].kind.is_logic() && uses[data] == 1 || is_only_sum(data);
                tally.rest.flip_flops += 1;
                tally.lone_flip_flops += u64::from(!has_table);
            }
            Kind::Multiplier => tally.rest.multipliers += 1,
            Kind::Carry => {
                let piece = match gate.terms(gates).count() {
                    _ if carries_on[number] && uses[number] == 1 => Piece::ComparisonBit,
                    2.. => Piece::SumBit,
                    _ => Piece::IncrementBit,
                };
                tally.pieces[piece] += 1.0;
                tally.pieces[Piece::CarryChain] += f64::from(gate.chain(gates).is_none());
            }
            Kind::Source(_) | Kind::End(_) => {}
            _ => {
                let Some(leaves) = &tables[number] else { continue };
                // Beside its terms and its carry, a sum's table may have room for more inputs.
                let has_room = |sum: usize| {
                    let is_new = |leaf: &&u32| {
                        **leaf as usize != sum && gates[sum].inputs().all(|term| term != **leaf as usize)
                    };
                    let inputs = gates[sum].inputs().count() + leaves.iter().filter(is_new).count();
                    is_only_sum(sum)
                        && !part.logic.has_bare_carry_chains
                        && inputs <= part.table_inputs as usize
                };
                let shares = leaves.iter().any(|leaf| has_room(*leaf as usize));
                tally.pieces[if shares { Piece::TableAfterSum } else { Piece::Table }] += 1.0;
            }
        }
        if let Kind::Carry | Kind::FlipFlop | Kind::End(_) = gate.kind {
            for bit in gate.terms(gates) {
                // A table gives only one polarity.
                let is_second = gates[bit.gate()].kind.is_logic() && wanted.contains(&!bit);
                if wanted.insert(bit) && (needs_inverter(gates, bit) || is_second) {
                    tally.pieces[if gate.kind == Kind::Carry { Piece::NegatedBit } else { Piece::Table }] +=
                        1.0;
                }
            }
        }
    }
}

/// Flip-flops in a row, with one enable and no other readers, become a lookup table.
fn count_shift_registers(gates: &[Gate], order: &[u32], uses: &[u32], least: u32, tallies: &mut [Tally]) {
    let is_plain = |gate: &Gate| gate.kind == Kind::FlipFlop && gate.bits.len() == 2;
    let before = |number: usize| {
        let gate = Some(&gates[number]).filter(|gate| is_plain(gate) && !gate.bits[0].is_inverted())?;
        let earlier = gate.bits[0].gate();
        (is_plain(&gates[earlier]) && uses[earlier] == 1 && gates[earlier].bits[1] == gate.bits[1])
            .then_some(earlier)
    };
    let numbers = || order.iter().map(|number| *number as usize);
    let inner: FxHashSet<_> = numbers().filter_map(before).collect();
    for last in numbers().filter(|number| !inner.contains(number)) {
        let row: Vec<_> = std::iter::successors(Some(last), |number| before(*number)).collect();
        if row.len() as u32 >= least {
            for number in &row {
                tallies[gates[*number].origin as usize].rest.flip_flops -= 1;
            }
            let tables = (row.len() as u32).div_ceil(SHIFT_REGISTER_LENGTH);
            tallies[gates[last].origin as usize].rest.lookup_tables += u64::from(tables);
        }
    }
}
