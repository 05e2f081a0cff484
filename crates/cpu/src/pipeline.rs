//! The passes that take a module to what the emitter knows: integers, float32 and float64, no
//! results, and no operation that can fault without an `Assert`.

use crate::optimize::{Report, optimize_loops};
use alluvion_dataflow::{self as dataflow, Networks};
use alluvion_ir::math::Spelling;
use alluvion_ir::{Diagnostic, Module};
use alluvion_transform::lower;
use alluvion_transform::passes::{self, Catalogue, Pass, Requirement};
use alluvion_transform::scalar::{self, Widths};

use crate::pieces::cut_long_code;
use crate::{Processor, Target, processes};

const PIPELINE: &[Pass<Build>] = &[
    Pass::REMOVE_UNREACHABLE,
    Pass::new("elaborate", "put each region in its form, and check its wiring", |module, build| {
        build.networks(module).map(drop)
    }),
    Pass::new("guard-shared-arrays", "check for the races that cannot be ruled out", |module, build| {
        let networks = build.networks(module)?;
        dataflow::guard_shared_arrays(module, networks)
    }),
    Pass::new("inline-processes", "make each process one function that can be suspended", |module, build| {
        let networks = build.networks(module)?;
        processes::make_processes_whole(module, networks);
        Ok(())
    }),
    // Before results move, because a returned array that needs its zeros then gets a loop for them.
    Pass::DROP_FILLS,
    Pass::LOWER_RESULTS,
    Pass::INLINE,
    Pass::SIMPLIFY,
    Pass::new("lower-math-to-words", "write out the math functions in words and floats", |module, build| {
        // On x86-64, fused multiply-adds come with AVX2. Without them each would be a call.
        let lacks_fused = cfg!(target_arch = "x86_64") && build.target.machine.vector_bytes < 32;
        lower::lower_math(module, if lacks_fused { Spelling::Integers } else { Spelling::Floats }, &|_| {
            false
        });
        Ok(())
    }),
    Pass::LOWER_FIXED,
    Pass::on_module(
        "copy-reused-floats",
        "unpack once the narrow floats that a nest reads often",
        lower::copy_reused_floats,
    ),
    Pass::LOWER_CUSTOM_FLOATS,
    Pass::SIMPLIFY,
    Pass::on_module("hoist-invariants", "move index arithmetic out of loops", scalar::hoist_invariants),
    // Checks come before narrowing, which may hide the ranges that they are proven from.
    Pass::INSERT_CHECKS,
    Pass::on_functions("narrow-to-words", "compute each integer in the smallest machine word", |function| {
        scalar::narrow_widths(function, Widths::Machine)
    }),
    // Only now is it known which sums need more than a word.
    Pass::on_functions("split-wide-sums", "keep a sum of 65 to 96 bits in two words", |function| {
        if scalar::split_wide_sums(function) {
            scalar::narrow_widths(function, Widths::Machine);
        }
    }),
    Pass::REMOVE_DEAD_CODE,
    Pass::DROP_FILLS,
    Pass::on_module(
        "outline-work",
        "move loops that use no stream out of processes",
        processes::outline_work,
    ),
    Pass::new(
        "optimize-loops",
        "tile, vectorise and thread each nest for this CPU",
        |module, build: &mut Build| {
            build.report = optimize_loops(module, &build.target);
            Ok(())
        },
    )
    .requires(&[
        Requirement::NO_RESULTS,
        Requirement::NO_MATH,
        Requirement::NO_FIXED_POINT,
        Requirement::NO_CUSTOM_FLOATS,
    ]),
    Pass::on_module("cut-long-code", "move stretches of very long blocks into functions", cut_long_code)
        .requires(&[Requirement::NO_RESULTS]),
    Pass::on_module("add-bursts", "move many items for one check of a stream", processes::add_bursts),
    Pass::VERIFY,
];

/// What the passes share.
struct Build {
    target: Target,
    networks: Option<Networks>,
    report: Report,
}

impl Build {
    fn new(target: Target) -> Self {
        Self { target, networks: None, report: Report::default() }
    }

    /// The first pass that asks elaborates the module.
    fn networks(&mut self, module: &mut Module) -> Result<&Networks, Diagnostic> {
        match &mut self.networks {
            Some(networks) => Ok(networks),
            unknown => Ok(unknown.insert(dataflow::elaborate(module)?)),
        }
    }
}

pub fn prepare(module: &mut Module, target: &Target) -> Result<(Report, Networks), Diagnostic> {
    let mut build = Build::new(target.clone());
    passes::run(PIPELINE, module, &mut build)?;
    Ok((build.report, build.networks.unwrap_or_default()))
}

pub fn add_passes(catalogue: &mut Catalogue) {
    catalogue.add(PIPELINE, || Ok(Build::new(Target::new(Processor::Native)?)));
}
