//! The passes that take a module to what C++ can say directly.

use alluvion_dataflow::is_region;
use alluvion_ir::analysis::Ranges;
use alluvion_ir::math::Spelling;
use alluvion_ir::{
    Binary, Builder, Diagnostic, External, FaultKind, Function, Key, Kind, Module, Operation, Predicate,
    Scalar, Value, Values,
};
use alluvion_numeric::{FloatFormat, Overflow};
use alluvion_transform::passes::{self, Catalogue, Pass, Requirement};
use alluvion_transform::scalar::{self, Variables, Widths};
use alluvion_transform::{instances, lower, safety};

use crate::dialect::{Dialect, Model};
use crate::masters::{Masters, is_dataflow};
use crate::options::Options;
use crate::types::fixed_modes;
use crate::{aliases, canonical, layout, placement, sharing, tasks, xls};

const PIPELINE: &[Pass<Build>] = &[
    Pass::REMOVE_UNREACHABLE,
    Pass::UNROLL_PARALLEL_LOOPS,
    Pass::MAKE_STREAMS,
    Pass::new(
        "buffer-arguments",
        "copy the top function's arrays on chip, as far as they fit",
        |module, build: &mut Build| placement::copy_arguments(module, &build.options),
    )
    // A dataflow function would take the copies for processes, and already stages what it shares.
    .only_if(|module, build| {
        build.options.wrap_io && build.options.has_off_chip_arrays() && !is_dataflow(module.top())
    }),
    Pass::on_module("merge-regions", "bring nested regions' kernels to the top", tasks::make_one_region)
        .only_if(|_, build| build.has_tasks()),
    Pass::EXPAND_INSTANCES.only_if(|_, build| !build.shares_instances()),
    Pass::new("share-instances", "as expand-instances, with one function for like instances", |module, _| {
        instances::share_instances(module)
    })
    .only_if(|_, build| build.shares_instances()),
    Pass::DROP_FILLS,
    Pass::LOWER_RESULTS,
    Pass::new("lower-cpp-numbers", "rewrite the arithmetic that the vendor's types lack", lower_numbers),
    Pass::on_functions("define-edge-cases", "spell out what C++ leaves undefined", define_edge_cases),
    Pass::on_module("simplify-keeping-names", "simplify, but keep the user's variables", |module| {
        scalar::simplify(module, Variables::KeepNamed)
    }),
    Pass::on_functions(
        "narrow-to-operands",
        "compute each integer as narrowly as its operands",
        |function| scalar::narrow_widths(function, Widths::LikeOperands),
    ),
    Pass::on_module(
        "remove-unchecked-dead-code",
        "drop what nothing uses, even if it could fault",
        scalar::remove_unchecked_dead_code,
    ),
    Pass::DROP_FILLS,
    // `= {}` leaves an `ap_int` as it finds it.
    Pass::on_functions("write-out-array-fills", "clear each local array with a loop", |function| {
        safety::write_out_fills(function, |_, array| !array.shape.is_empty())
    }),
    Pass::new(
        "spill-locals",
        "move the arrays that the chip cannot hold to the board's memory",
        |module, build: &mut Build| {
            build.scratch_count = placement::spill_locals(module, &build.options)?;
            Ok(())
        },
    )
    .requires(&[Requirement::NO_RESULTS])
    .only_if(|_, build| build.options.has_axi()),
    Pass::on_module(
        "drop-port-directives",
        "drop the directives on the top function's arrays",
        layout::drop_port_directives,
    )
    .only_if(|_, build| build.has_axi_masters()),
    Pass::new(
        "alias-shared-arrays",
        "give each kernel its own port to a large array",
        |module, build: &mut Build| {
            build.aliases = aliases::add_aliases(module);
            Ok(())
        },
    )
    .requires(&[Requirement::NO_RESULTS])
    .only_if(|module, build| build.may_alias && is_region(module.top())),
    // Tasks share their region's memory, where dataflow functions each need their own part.
    Pass::on_module(
        "divide-shared-arrays",
        "give each array one writer and one reader",
        canonical::make_canonical,
    )
    .requires(&[Requirement::NO_STREAM_ARRAYS, Requirement::NO_RESULTS])
    .only_if(|_, build| !build.has_tasks()),
    Pass::on_module(
        "split-wide-ports",
        "pass elements that no AXI bus can carry as words",
        layout::split_wide_ports,
    )
    .requires(&[Requirement::NO_RESULTS])
    .only_if(|_, build| build.has_axi_masters()),
    Pass::VERIFY,
    Pass::new("refuse-for-vendor", "refuse what the vendor's tool cannot take", |module, build| {
        tasks::check(module, build.dialect())?;
        if build.dialect().model == Model::Block {
            xls::check(module)?;
        }
        if build.dialect().is_amd && (build.options.asks("hw") || build.options.asks("impl")) {
            placement::check_fit(module, &build.options)?;
        }
        Ok(())
    }),
    // TAPA's top function may only start tasks.
    Pass::on_module("wrap-in-region", "make the top function a region's one kernel", |module| {
        layout::push_top_down(module, "task");
        module.top_mut().attributes.set(Key::REGION, ());
    })
    .requires(&[Requirement::NO_RESULTS])
    .only_if(|module, build| build.dialect().model == Model::Tapa && !is_region(module.top())),
    Pass::on_module("flatten-ports", "give the top function's arrays one dimension", layout::flatten_ports)
        .requires(&[Requirement::NO_RESULTS])
        .only_if(|_, build| build.dialect().model == Model::Tapa || build.options.has_memories()),
    Pass::new(
        "merge-kernels",
        "give kernels that came out alike one function",
        |module, build: &mut Build| {
            sharing::share_processes(module, build.has_tasks());
            Ok(())
        },
    )
    .requires(&[Requirement::NO_STREAM_ARRAYS, Requirement::NO_RESULTS])
    .only_if(|_, build| build.shares_instances()),
];

/// What the passes are told, and what they find.
#[derive(Default)]
struct Build {
    options: Options,
    has_host_pipes: bool,
    may_alias: bool,
    scratch_count: usize,
    aliases: Vec<usize>,
}

impl Build {
    fn dialect(&self) -> &'static Dialect {
        self.options.target.dialect()
    }

    fn has_tasks(&self) -> bool {
        self.dialect().has_tasks()
    }

    fn has_axi_masters(&self) -> bool {
        self.options.has_axi() || self.dialect().model == Model::Tapa
    }

    /// Catapult wants a function for each block, and a pipe with sidebands has a type of its own in AMD's C++.
    fn shares_instances(&self) -> bool {
        self.has_tasks() || self.dialect().is_amd && !self.has_host_pipes
    }
}

/// A module that C++ can say, and how its top function reaches memory.
pub struct Prepared {
    pub module: Module,
    pub masters: Masters,
    /// How many of the top function's parameters after its results are the design's own arrays.
    pub scratch_count: usize,
    /// For each parameter after those, the position of the one whose memory it is given.
    pub aliases: Vec<usize>,
}

pub fn has_host_pipes(module: &Module) -> bool {
    module.top().body.iter().any(|operation| operation.attributes.has(Key::HOST_PIPE))
}

pub fn prepare(module: &Module, options: &Options) -> Result<Prepared, Diagnostic> {
    let plain = run_passes(module.clone(), options, false);
    if !options.has_masters() {
        return plain;
    }
    let check = |prepared: &Prepared| prepared.masters.check(prepared.module.top(), options);
    let may_alias = options.has_axi() && is_region(module.top()) && !has_host_pipes(module);
    // A kernel's own copy is quicker than memory, so aliases are for designs whose copies take too much room.
    if may_alias
        && plain.as_ref().map_or(Ok(true), |plain| placement::is_crowded(&plain.module, options))?
        && let Ok(aliased) = run_passes(module.clone(), options, true)
        && check(&aliased).is_ok()
    {
        return Ok(aliased);
    }
    let mut prepared = plain?;
    let can_copy = options.wrap_io && options.has_axi() && !has_host_pipes(module);
    if check(&prepared).is_err() && can_copy && is_dataflow(module.top()) {
        // Kernels that run at once cannot share a master, but loops that copy their arrays beforehand can.
        let mut staged = module.clone();
        layout::push_top_down(&mut staged, "kernels");
        prepared = run_passes(staged, options, false)?;
    }
    if options.connects_to_memory() {
        check(&prepared)?;
    }
    Ok(prepared)
}

fn run_passes(mut module: Module, options: &Options, may_alias: bool) -> Result<Prepared, Diagnostic> {
    let result_count = module.top().results.len();
    let mut build = Build {
        options: options.clone(),
        has_host_pipes: has_host_pipes(&module),
        may_alias,
        ..Build::default()
    };
    passes::run(PIPELINE, &mut module, &mut build)?;
    let parameters = &module.top().parameters;
    let results = &parameters[parameters.len() - build.aliases.len() - build.scratch_count - result_count..]
        [..result_count];
    let masters = if options.has_masters() {
        Masters::assign(&module, options, results, &build.aliases)?
    } else {
        Masters::default()
    };
    Ok(Prepared { module, masters, scratch_count: build.scratch_count, aliases: build.aliases })
}

pub fn add_passes(catalogue: &mut Catalogue) {
    catalogue.add(PIPELINE, || Ok(Build::default()));
}

/// Lowers the math functions, and the fixed point and floats that the vendor's own types would get wrong.
fn lower_numbers(module: &mut Module, build: &mut Build) -> Result<(), Diagnostic> {
    let dialect = build.dialect();
    let is_amd = dialect.is_amd;
    lower::lower_math(module, Spelling::Integers, &|_| false);
    lower::lower_fixed_operations(module, &|operation, values| {
        // `ac_fixed` leaves a float that is out of range undefined.
        let from_float = matches!(operation.kind, Kind::Cast(source) if values.scalar(source).is_float());
        (is_amd || !from_float) && ap_fixed_agrees(operation, values)
    });
    // Catapult synthesises neither `float` nor `double`, but a user's C++ must get the types that it declares.
    let has_floats = dialect.synthesises_floats
        || !build.options.asks("csyn")
        || module.functions.values().any(|each| External::of(each).is_some());
    // On integers, a narrow format gets a circuit and a memory of its own size.
    lower::lower_floats_to_integers(module, &|format| {
        has_floats && matches!(format, FloatFormat::SINGLE | FloatFormat::DOUBLE)
            || is_amd && format == FloatFormat::HALF
    });
    Ok(())
}

/// Whether `ap_fixed` computes exactly what the operation means.
fn ap_fixed_agrees(operation: &Operation, values: &Values) -> bool {
    let is_ordinary = |value: &Value| match values.scalar(*value) {
        Scalar::Fixed(format) => {
            format.width <= 64
                && (0..=format.width as i32).contains(&format.fraction)
                && fixed_modes(format).is_some()
        }
        other => other.is_integer() && other.width() <= 32,
    };
    let is_float = |value: Value| matches!(values.scalar(value), Scalar::FLOAT32 | Scalar::FLOAT64);
    let suits = match operation.kind {
        // Where it saturates, `ap_fixed` takes NaN for a large number.
        Kind::Cast(float) if is_float(float) => {
            let wraps = matches!(values.scalar(operation.result()), Scalar::Fixed(format) if format.overflow == Overflow::Wrap);
            return wraps && is_ordinary(&operation.result());
        }
        // It goes by way of a double, which must not round.
        Kind::Cast(fixed) if is_float(operation.result()) => {
            return is_ordinary(&fixed) && values.scalar(fixed).width() <= 53;
        }
        Kind::Binary(operator, ..) => matches!(
            operator,
            Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Minimum | Binary::Maximum
        ),
        Kind::Cast(_) => values.scalar(operation.result()).is_fixed(),
        _ => matches!(operation.kind, Kind::Compare(..)),
    };
    suits && operation.operands().iter().chain(&operation.results).all(is_ordinary)
}

/// Spells out the cases that C++ leaves undefined, and drops the checks that hardware does without.
fn define_edge_cases(function: &mut Function) {
    let ranges = Ranges::new(function);
    function.rewrite(|builder, operation| {
        let scalar = operation.results.first().map_or(Scalar::BOOL, |result| builder.scalar(*result));
        let defined = match operation.kind {
            Kind::Assert { fault, .. } if fault != FaultKind::Assertion => return,
            Kind::Binary(operator @ (Binary::ShiftLeft | Binary::ShiftRight), shifted, count)
                if !ranges.of(count, &builder.values).is_below(scalar.width()) =>
            {
                any_shift(builder, operator, shifted, count)
            }
            Kind::Binary(operator, left, right)
                if operator.divides()
                    && scalar.is_integer()
                    && !ranges
                        .of(left, &builder.values)
                        .combine(Binary::Divide, &ranges.of(right, &builder.values), 0)
                        .fits(scalar) =>
            {
                let [left, right] =
                    [left, right].map(|operand| builder.cast(operand, Scalar::signed(scalar.width() + 1)));
                let wide = builder.binary(operator, left, right);
                builder.cast(wide, scalar)
            }
            Kind::Cast(float)
                if builder.scalar(float).is_float()
                    && scalar.is_integer()
                    && !matches!(scalar.width(), 8 | 16 | 32 | 64) =>
            {
                let wide =
                    builder.cast(float, if scalar.width() < 32 { Scalar::INT32 } else { Scalar::INT64 });
                let below = builder.binary_with(Binary::Minimum, wide, scalar.max_raw());
                let within = builder.binary_with(Binary::Maximum, below, scalar.min_raw());
                builder.cast(within, scalar)
            }
            _ => return builder.push(operation),
        };
        builder.replace(operation.result(), defined);
    });
}

/// A shift by any count, from one whose count is below the width.
fn any_shift(builder: &mut Builder, operator: Binary, shifted: Value, count: Value) -> Value {
    let scalar = builder.scalar(shifted);
    let count = builder.cast(count, Scalar::unsigned(scalar.width()));
    let bounded = builder.binary_with(Binary::Minimum, count, scalar.width() - 1);
    let bounded = builder.cast(bounded, scalar);
    let result = builder.binary(operator, shifted, bounded);
    if operator == Binary::ShiftRight && scalar.is_signed() {
        return result;
    }
    let (within, zero) =
        (builder.compare_with(Predicate::Less, count, scalar.width()), builder.constant(scalar, 0));
    builder.select(within, result, zero)
}
