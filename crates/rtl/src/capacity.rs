//! Whether a design fits its chip.

use alluvion_ir::Diagnostic;

use crate::part::Part;
use crate::resources::{Model, Resources};

/// One resource of a chip.
struct Demand {
    words: &'static str,
    amount: fn(Resources) -> u64,
    needed: u64,
    available: u64,
    advice: &'static str,
}

const LESS_LOGIC: &str =
    "unroll less, use narrower types, or share operators with a longer `initiation_interval`";
const FEWER_REGISTERS: &str = "ask for a lower `frequency`, which takes fewer stages, or unroll less";
const LESS_MEMORY: &str = "use smaller arrays or narrower elements, or stream the data through";

pub fn check_fit(model: &Model, part: &Part) -> Result<(), Diagnostic> {
    let Some(chip) = &part.chip else { return Ok(()) };
    let (area, capacity) = (&model.area, chip.capacity);
    let demand = |words, amount: fn(Resources) -> u64, available, advice| Demand {
        words,
        amount,
        needed: amount(area.total()),
        available,
        advice,
    };
    let mut tables = demand("lookup tables", |each| each.lookup_tables, capacity.lookup_tables, LESS_LOGIC);
    if part.logic.flip_flop_takes_table {
        tables =
            Demand { words: "logic cells", needed: tables.needed + area.tally.lone_flip_flops, ..tables };
    }
    let mut lacking = vec![
        tables,
        demand("flip-flops", |each| each.flip_flops, capacity.flip_flops, FEWER_REGISTERS),
        demand("multipliers", |each| each.multipliers, capacity.multipliers, LESS_LOGIC),
        demand("block RAMs", |each| each.block_rams, capacity.block_rams, LESS_MEMORY),
    ];
    lacking.retain(|demand| demand.needed > demand.available);
    let excess = |demand: &Demand| demand.needed as f64 / (demand.available + 1) as f64;
    lacking.sort_by(|first, second| excess(second).total_cmp(&excess(first)));
    let Some(worst) = lacking.first() else { return Ok(()) };

    let describe =
        |each: &Demand| format!("{} {} where there are {}", each.needed, each.words, each.available);
    let needs = Vec::from_iter(lacking.iter().map(describe)).join(", and ");
    let mut problem = format!("the design does not fit the {}: it needs {needs}", chip.name);
    let (span, share) = model.heaviest_line(worst.amount).filter(|(_, share)| *share > 0).unwrap_or_default();
    if share > 0 {
        problem += &format!("; this line takes {share} of the {}", worst.words);
    }
    let help = format!(
        "{}; `part=\"{}\"` builds it with no limit, to show its `resources`",
        worst.advice, part.family
    );
    Err(Diagnostic::new("capacity", problem, &span).help(help))
}
