//! Flattens a recurrence that is linear over bits, such as a CRC or a scrambler. However many steps a trip takes,
//! each bit of the next state is one XOR of bits of this state and of the data.
//!
//! ```text
//! for bit in range(64):                                            crc[0] = crc[1] ^ crc[3] ^ ... ^ word[63]
//!     crc = (crc >> 1) ^ (POLY if (crc ^ word >> bit) & 1 else 0)  ->  crc[1] = ...
//! ```

mod forms;
mod network;

use cranelift_entity::{EntitySet, SecondaryMap};
use forms::{Form, Forms};
use indexmap::IndexMap;

use crate::circuit::{Graph, NodeId, Operator, StepLogic};
use crate::lower::Library;
use crate::lower::operators::trees::{Arrivals, gate_depth};
use crate::lower::operators::wanted_interval;

/// A recurrence of this many gates fits a cycle at nearly any clock.
const SHORT: u64 = 8;
/// The flat form may have this many terms for each bit of the gates that it replaces.
const MAX_GROWTH: usize = 4;

/// The linear logic that one recurrence passes through, with what follows from it.
#[derive(Default)]
struct Region {
    /// The nodes that other logic uses.
    outputs: Vec<NodeId>,
    gate_bits: usize,
    is_worth_flattening: bool,
}

/// The outputs of a region, and their bits.
type Plan = (usize, Vec<(NodeId, Vec<Form>)>);

pub fn flatten_recurrences(step: &mut StepLogic, library: &mut Library) -> bool {
    let Some(interval) = wanted_interval(step) else { return false };
    if step.graph.built().filter(|(_, node)| node.operator == Operator::Xor).nth(2).is_none() {
        return false;
    }
    let arrivals = Arrivals::new(step);
    let plans = plan(&step.graph, &arrivals, SHORT * interval as u64);
    let graph = &mut step.graph;
    for (recurrence, outputs) in &plans {
        graph.span = graph[outputs[0].0].span.clone();
        let rows: Vec<_> = outputs.iter().flat_map(|(_, bits)| bits).collect();
        let arrival = |source| arrivals.seen_from(Some(*recurrence), source);
        let mut bits = network::build(graph, &rows, arrival, library.part.table_inputs).into_iter();
        for (output, forms) in outputs {
            let word = graph.join(&Vec::from_iter(bits.by_ref().take(forms.len())), 1);
            graph.replace(*output, word);
        }
    }
    !plans.is_empty()
}

fn plan(graph: &Graph, arrivals: &Arrivals, longest: u64) -> Vec<Plan> {
    let recurrence_of = |node: NodeId| arrivals.positions[node].recurrence;
    let is_fed_back =
        |(id, _): &(NodeId, _)| graph[*id].operator == Operator::Xor && recurrence_of(*id).is_some();
    if graph.built().filter(is_fed_back).nth(2).is_none() {
        return Vec::new();
    }
    let forms = Forms::new(graph);
    let mut regions = find_regions(graph, &forms, recurrence_of, longest);
    regions.retain(|_, region| region.is_worth_flattening);
    let bits = |output: NodeId| forms.of(output).expect("an output is linear");
    let choose = |(recurrence, Region { mut outputs, gate_bits, .. }): (usize, Region)| {
        let is_small = |outputs: &[NodeId]| {
            let terms = outputs.iter().flat_map(|output| bits(*output)).map(|form| form.sources.len());
            terms.sum::<usize>() <= MAX_GROWTH * gate_bits
        };
        // The other outputs can keep their chain, which a pipeline may cut anywhere.
        if !is_small(&outputs) {
            outputs.retain(|output| recurrence_of(*output) == Some(recurrence));
        }
        let with_bits = |output: &NodeId| (*output, bits(*output).to_vec());
        is_small(&outputs).then(|| (recurrence, outputs.iter().map(with_bits).collect()))
    };
    regions.into_iter().filter_map(choose).collect()
}

/// By the number of the recurrence.
fn find_regions(
    graph: &Graph,
    forms: &Forms,
    recurrence_of: impl Fn(NodeId) -> Option<usize>,
    longest: u64,
) -> IndexMap<usize, Region> {
    let mut is_used_outside = EntitySet::new();
    for (_, node) in graph.built().filter(|(id, _)| forms.of(*id).is_none()) {
        for operand in node.operands.iter() {
            is_used_outside.insert(*operand);
        }
    }
    let mut regions = IndexMap::<usize, Region>::new();
    // For each linear node, its region, and the most gates on the way from where the recurrence enters that.
    let mut places = SecondaryMap::<NodeId, Option<(u64, usize)>>::new();
    for (id, node) in graph.built() {
        let Some(bits) = forms.of(id) else { continue };
        let own = recurrence_of(id);
        let earlier = node.operands.iter().filter_map(|operand| places[*operand]);
        let earlier = earlier.filter(|(_, region)| own.is_none_or(|own| own == *region)).max();
        let Some((depth, number)) = earlier.or(own.map(|own| (0, own))) else { continue };
        let (gates, region) = (gate_depth(graph, id), regions.entry(number).or_default());
        places[id] = Some((depth + gates, number));
        region.gate_bits += if gates > 0 { bits.len() } else { 0 };
        if is_used_outside.contains(id) && depth + gates > 0 {
            let fed_back =
                |form: &Form| form.sources.iter().filter(|(node, _)| recurrence_of(*node) == own).count();
            let flat = bits.iter().map(fed_back).max().unwrap_or(0).next_power_of_two().ilog2() + 2;
            region.is_worth_flattening |= own.is_some() && depth + gates > longest.max(flat.into());
            region.outputs.push(id);
        }
    }
    regions
}
