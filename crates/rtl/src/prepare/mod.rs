//! The passes that take a module to what the lowering knows. Afterwards the only calls are those of
//! regions and their kernels, and instances that are alike share a function.

mod balance;
mod banks;
mod calls;
mod constants;
mod depths;
mod elements;
mod external;
mod fills;
mod flatten;
mod instances;
mod interchange;
mod irregular;
mod items;
mod limits;
mod line_buffers;
mod memories;
mod names;
mod parsers;
mod promote;
mod registers;
mod shape;
mod sizes;
mod small_loops;
mod state;
mod tables;
mod tensors;
mod unroll;
mod updates;

use alluvion_ir::storage::placements;
use alluvion_ir::{Diagnostic, Key, Kind, Module, Signature};
use alluvion_transform::passes::{self, Catalogue, Pass, Requirement};
use alluvion_transform::{safety, schedule};

use crate::bus::{AxiOptions, Bus, functions_called_as};
use crate::estimate::Estimator;
use crate::options::Options;

const PIPELINE: &[Pass<Build>] = &[
    // First the kernels: every call that stays becomes an instance of a module.
    Pass::REMOVE_UNREACHABLE,
    Pass::new("refuse-foreign-code", "refuse calls of C++", |module, _| limits::refuse_foreign_code(module)),
    Pass::on_functions("name-values", "name each value after the variable that takes it", names::name_values),
    Pass::UNROLL_PARALLEL_LOOPS,
    Pass::MAKE_STREAMS,
    Pass::EXPAND_INSTANCES,
    DROP_CHECKS,
    Pass::DROP_FILLS,
    Pass::LOWER_RESULTS,
    Pass::new("overlap-stages", "make kernels of the stages that `dataflow` asks to overlap", overlap_stages)
        .requires(&[Requirement::NO_RESULTS]),
    Pass::on_module("detach-depths", "keep a stream's depth only on its declaration", depths::detach_depths)
        .requires(&[Requirement::NO_STREAM_ARRAYS]),
    Pass::new("inline-all", "inline every call that starts no kernel", |module, _| calls::inline_all(module))
        .requires(&[Requirement::NO_RESULTS]),
    Pass::on_module("lift-state", "pass all state down from the top function", state::state_to_parameters),
    Pass::on_module("close-open-sizes", "copy a kernel for each size of array", sizes::close_open_sizes),
    Pass::SIMPLIFY,
    Pass::on_module("place-large-items", "keep streams' large items in memory", items::place_large_items)
        .requires(&[Requirement::NO_STREAM_ARRAYS, Requirement::NO_RESULTS, Requirement::NO_PLAIN_CALLS]),
    Pass::new("refuse-large-items", "refuse items too wide for a wire", |module, _| {
        limits::refuse_large_items(module)
    }),
    Pass::new(
        "use-external-memory",
        "make the accesses to arrays in memory stream calls",
        use_external_memory,
    )
    .requires(&[Requirement::NO_STREAM_ARRAYS, Requirement::NO_RESULTS, Requirement::NO_PLAIN_CALLS]),
    // Banks come before sharing, because instances that use different banks can be one module.
    Pass::new(
        "assign-banks",
        "choose each array's banks and memories, and merge instances that are alike",
        |module, build: &mut Build| {
            let mut placements = banks::choose_layouts(module);
            limits::refuse_many_banks(module, &placements)?;
            memories::choose_memories(module, &mut placements, build.estimator.part(), &mut build.remarks)?;
            instances::share_instances(module, &placements);
            Ok(())
        },
    )
    .requires(&[Requirement::NO_STREAM_ARRAYS, Requirement::NO_RESULTS, Requirement::NO_PLAIN_CALLS]),
    Pass::on_module(
        "lift-constants",
        "merge instances that differ only in some numbers",
        constants::share_across_constants,
    )
    .requires(&[Requirement::NO_STREAM_ARRAYS, Requirement::NO_RESULTS, Requirement::NO_PLAIN_CALLS]),
    Pass::SIMPLIFY,
    // Then each module's body. Unrolling makes subscripts constant, which decides what can be registers.
    Pass::new("tabulate-math", "make costly functions of a few bits tables", |module, build| {
        tables::tabulate_math(module, build.estimator.part().math_tables);
        Ok(())
    }),
    Pass::LOWER_MATH,
    Pass::LOWER_FIXED,
    DROP_CHECKS,
    Pass::new("open-pipelined-loops", "mark the loops in a pipelined loop for unrolling", |module, build| {
        for function in module.functions.values_mut() {
            unroll::open_pipelined_loops(function, &mut build.remarks);
        }
        Ok(())
    }),
    Pass::new(
        OPEN_SMALL_LOOPS,
        "mark short loops for unrolling, where the one around them then pipelines",
        |module, build| {
            small_loops::open_small_loops(module, build, passes_between(OPEN_SMALL_LOOPS, SHAPE_LOOPS));
            Ok(())
        },
    )
    .only_if(|_, build| build.may_open_loops)
    .requires(LOWERED),
    UNROLL,
    Pass::SIMPLIFY,
    Pass::DROP_FILLS,
    Pass::new("split-small-arrays", "make small arrays registers", |module, build| {
        for function in module.functions.values_mut() {
            registers::split_small_arrays(function, build.estimator.part().arrays);
        }
        Ok(())
    }),
    Pass::new("clear-line-buffers", "clear a line buffer as its first line passes", |module, build| {
        for function in module.functions.values_mut() {
            line_buffers::clear_line_buffers_in_passing(function, build.estimator.options());
        }
        Ok(())
    }),
    Pass::on_functions("write-out-fills", "clear each memory with a loop", registers::write_out_fills),
    Pass::on_functions(
        "open-register-loops",
        "mark cheap operations on whole arrays of registers for unrolling",
        tensors::unroll_register_operations,
    ),
    UNROLL,
    Pass::on_functions("widen-copies", "mark copies for unrolling across banks", registers::widen_copies),
    UNROLL,
    Pass::on_functions(
        "merge-elements",
        "give an element one load and one store where a pipeline's branches share it",
        elements::merge_elements,
    ),
    Pass::on_functions("join-updates", "make a row of updates one load and one store", updates::join_updates),
    Pass::SIMPLIFY,
    Pass::on_functions("balance-extremes", "make chains of min or max trees", balance::balance_extremes),
    Pass::NARROW_WIDTHS,
    Pass::SIMPLIFY,
    Pass::on_functions("balance-sums", "make chains of integer additions trees", balance::balance_sums),
    Pass::REMOVE_DEAD_CODE,
    Pass::new("refuse-wide-operators", "refuse huge multipliers and dividers", |module, _| {
        limits::refuse_wide_operators(module)
    }),
    Pass::on_functions(
        "rotate-loops",
        "test a `while` in the trip that gets its item",
        irregular::rotate_loops,
    ),
    Pass::on_functions("join-fills", "fill memories of one size in one loop", fills::join_fills),
    Pass::on_functions("name-loops", "name generated loops after their nests", tensors::name_loops),
    Pass::on_functions("gather-launches", "put a region's calls side by side", calls::gather_launches),
    // Loops are shaped last, because each choice is made by scheduling the final operations.
    Pass::new(SHAPE_LOOPS, "flatten and interchange loops, and promote elements", shape_loops)
        .requires(LOWERED_AND_FILLED),
    Pass::VERIFY,
];

const OPEN_SMALL_LOOPS: &str = "open-small-loops";
const SHAPE_LOOPS: &str = "shape-loops";

fn passes_between(first: &str, last: &str) -> &'static [Pass<Build>] {
    let position = |name| PIPELINE.iter().position(|pass| pass.name == name).expect("it is in the pipeline");
    &PIPELINE[position(first) + 1..position(last)]
}

/// What the estimator needs.
const LOWERED_AND_FILLED: &[Requirement] = &[
    Requirement::NO_STREAM_ARRAYS,
    Requirement::NO_RESULTS,
    Requirement::NO_PLAIN_CALLS,
    Requirement::NO_MATH,
    Requirement::NO_FIXED_POINT,
    NO_MEMORY_FILLS,
];
const LOWERED: &[Requirement] = LOWERED_AND_FILLED.split_last().expect("it is not empty").1;

const DROP_CHECKS: Pass<Build> = Pass::new("drop-checks", "drop assertions and prints", drop_checks);
const UNROLL: Pass<Build> = Pass::new("unroll", "unroll the loops that are marked", |module, _| {
    module.functions.values_mut().try_for_each(unroll::unroll)
});

const NO_MEMORY_FILLS: Requirement = Requirement {
    removed: "a memory that must start at zero",
    remedy: "write-out-fills",
    find: |_, function| {
        let placements = placements(function);
        passes::find_operation(function, |operation| {
            matches!(operation.kind, Kind::Allocate { zeroed: true })
                && banks::is_memory(
                    &placements,
                    operation.result(),
                    function.values.array(operation.result()),
                )
        })
    },
};

/// What the passes share, and then hand to the lowering.
pub struct Build {
    pub estimator: Estimator,
    /// About what was asked for and cannot be done.
    pub remarks: Vec<Diagnostic>,
    /// Whether any stream call does not block, as of the last pass that asked.
    pub polls: bool,
    /// Whether short loops may be unrolled unasked, and whether any were.
    may_open_loops: bool,
    pub has_opened_loops: bool,
    /// For `interface="axi"`: the options, with the names of the arguments, and what comes of them.
    axi: Option<(AxiOptions, Vec<String>)>,
    pub bus: Bus,
}

impl Build {
    fn new(options: &Options) -> Self {
        Self {
            estimator: Estimator::new(options),
            remarks: Vec::new(),
            polls: true,
            may_open_loops: true,
            has_opened_loops: false,
            axi: None,
            bus: Bus::default(),
        }
    }

    /// A pass may find the last poll dead, but none adds one. So a design without any is searched once.
    fn still_polls(&mut self, module: &Module) -> bool {
        self.polls = self.polls && module.polls();
        self.polls
    }
}

pub fn prepare(module: &mut Module, options: &Options, may_open_loops: bool) -> Result<Build, Diagnostic> {
    let mut build = Build { may_open_loops, ..Build::new(options) };
    if let Some(axi) = &options.axi {
        build.axi =
            Some((axi.clone(), Signature::of(module)?.ports().map(|port| port.name.clone()).collect()));
    }
    passes::run(PIPELINE, module, &mut build)?;
    Ok(build)
}

pub fn add_passes(catalogue: &mut Catalogue) {
    catalogue.add(PIPELINE, || Ok(Build::new(&Options::default())));
}

/// Hardware neither prints nor checks. Where time decides values, only this program can tell the timed
/// simulator what to print and when to fail, so there they stay, and the lowering passes over them.
fn drop_checks(module: &mut Module, build: &mut Build) -> Result<(), Diagnostic> {
    if !build.still_polls(module) {
        safety::drop_checks(module);
    }
    Ok(())
}

fn overlap_stages(module: &mut Module, build: &mut Build) -> Result<(), Diagnostic> {
    for overlap in schedule::overlap_stages(module)? {
        let Some(Ok(detail) | Err(detail)) = overlap.verdict else { continue };
        let subject =
            overlap.loop_name.map_or(format!("`{}`", overlap.function), |name| format!("loop `{name}`"));
        let note = format!("in {subject}, {detail}");
        build.remarks.push(Diagnostic::remark("dataflow", note, &overlap.span.first_line()));
    }
    Ok(())
}

fn use_external_memory(module: &mut Module, build: &mut Build) -> Result<(), Diagnostic> {
    if let Some((options, names)) = &build.axi {
        build.bus = external::use_external_memory(module, options, names, build.estimator.part())?;
    }
    Ok(())
}

fn shape_loops(module: &mut Module, build: &mut Build) -> Result<(), Diagnostic> {
    let polls = build.still_polls(module);
    let top = module.top().name.clone();
    let memories = functions_called_as(module, Key::MEMORY_CLIENT);
    for function in module.functions.values_mut().filter(|function| !memories.contains(&function.name)) {
        shape::shape_loops(function, function.name == top, polls, &module.globals, &mut build.estimator);
    }
    Ok(())
}
