//! Finds the bands of a program, and all that the model must know of them.

mod arrays;
mod dependences;
mod extents;
mod stages;
mod work;

use std::slice;

use alluvion_ir::analysis::jumps_out;
use alluvion_ir::{Function, Key, Kind, Module, Operation, Span, Value, contains, walk};
use alluvion_transform::loops::{Analysis, Nest, Path, has_loops, name_values_directly, privatize, sink};
use alluvion_transform::safety::drop_needless_fills;
use arrays::Arrays;
pub use arrays::{Array, ArrayUse, Family, Subscript};
pub use dependences::Dependence;
pub use extents::Axis;
use stages::Calls;
pub use stages::Group;
pub use work::Work;

use crate::prices::Prices;
use crate::trial::{Trial, is_annotated};

pub const MAX_AXES: usize = 8;
/// A body with more accesses is left as it is, because each pair of them is tested.
const MAX_ACCESSES: usize = 256;

/// Some of a band's axes, a bit for each.
pub type AxisSet = u8;

pub fn members(set: AxisSet) -> impl Iterator<Item = usize> {
    (0..MAX_AXES).filter(move |axis| set >> axis & 1 == 1)
}

/// Loops inside one another around straight code, which `tile_loops` can take.
#[derive(Clone)]
pub struct Band {
    pub function: String,
    pub span: Span,
    /// The outermost first.
    pub axes: Vec<Axis>,
    /// How often it runs in a call of the design, in all the copies of its hardware together.
    pub runs: f64,
    /// How many calls it is inlined into.
    pub copies: f64,
    /// Its position in [`Survey::groups`].
    pub group: usize,
    /// The counters of the loops around it, and then of its own.
    chain: Vec<Value>,
    /// Whether the user has chosen its order.
    pub keeps_order: bool,
    /// Whether it uses external memory, whose bursts another order would break.
    pub is_streamed: bool,
    pub work: Vec<Work>,
    /// Of one trip.
    pub stages: f64,
    pub has_branches: bool,
    pub dependences: Vec<Dependence>,
    pub uses: Vec<ArrayUse>,
    /// For each variable that is declared between its loops: how many of them lie around that, and its bits.
    pub variables: Vec<(usize, u32)>,
}

#[derive(Clone)]
pub struct Survey {
    pub bands: Vec<Band>,
    pub arrays: Vec<Array>,
    /// The first is the top function's own code. The others are kernels that run at once.
    pub groups: Vec<Group>,
}

/// What a survey leaves alone.
pub struct Given<'search> {
    pub trial: &'search Trial,
    /// The top function's loop over frames, if it must stay a loop of its own.
    pub frames: Option<Value>,
    /// With external memory, the arguments that stay there. The others are copied onto the chip.
    pub external: Option<&'search [String]>,
}

impl Survey {
    pub fn new(form: &Module, given: &Given, prices: &mut Prices) -> Self {
        let mut module = form.clone();
        drop_needless_fills(&mut module);
        for function in module.functions.values_mut().filter(|function| has_loops(&function.body)) {
            let mut whole = Nest::new(&function.body, &function.values);
            if privatize(&mut whole, &Vec::from_iter(0..function.body.len())) {
                function.body = whole.into_block(&mut function.values);
            }
        }
        let calls = Calls::new(&module);
        let (mut arrays, mut bands) = (Arrays::new(&module, &calls), Vec::new());
        if let Some(external) = given.external {
            arrays.place_arguments(&module, external);
        }
        for name in module.bottom_up() {
            let function = &module.functions[&name];
            let reshaped = given.trial.reshaped_by_user(&given.trial.module.functions[&name]);
            let frames = given.frames.filter(|_| name == module.top().name);
            let mut innermost = Vec::new();
            walk(&function.body, &mut |operation| {
                innermost.extend(
                    operation
                        .as_loop()
                        .filter(|counted| is_plain(&counted.body))
                        .map(|counted| counted.counter),
                )
            });
            for counter in innermost {
                let Some(found) = Found::new(&module, function, counter, frames) else { continue };
                let Some(mut band) = found.band(&calls, &arrays, prices) else { continue };
                band.keep_within(&arrays.list);
                let is_streamed = band.uses.iter().any(|used| arrays.list[used.array].is_external);
                bands.push(Band { keeps_order: reshaped.contains(&counter), is_streamed, ..band });
            }
        }
        Self { bands, arrays: arrays.list, groups: calls.groups }
    }
}

impl Band {
    fn keep_within(&mut self, arrays: &[Array]) {
        for used in &self.uses {
            let shape = &arrays[used.array].array_type.shape;
            for (subscript, extent) in
                used.families.iter().flat_map(|family| family.subscripts.iter().zip(shape))
            {
                for axis in members(subscript.follows()) {
                    self.axes[axis].keep_within(*extent);
                }
            }
        }
    }
}

/// Whether it is straight code that only computes, loads and stores.
fn is_plain(block: &[Operation]) -> bool {
    !jumps_out(block)
        && !contains(block, |each| {
            matches!(
                each.kind,
                Kind::For(_)
                    | Kind::While { .. }
                    | Kind::Stream { .. }
                    | Kind::Print { .. }
                    | Kind::Call { .. }
            )
        })
}

/// A band's loops, with the statements between them sunk into the innermost.
struct Found<'module> {
    function: &'module Function,
    /// Those around the band, and then its own.
    chain: Vec<Value>,
    /// How many lie around it.
    depth: usize,
    /// Of a copy of the top-level statement.
    analysis: Analysis,
}

impl<'module> Found<'module> {
    fn new(
        module: &Module,
        function: &'module Function,
        innermost: Value,
        frames: Option<Value>,
    ) -> Option<Self> {
        let path = Path::to_loop(&function.body, innermost);
        let mut around = Vec::from_iter(path.ancestors(&function.body).into_iter().map(|(each, _)| each));
        around.push(path.operation(&function.body));
        let chain = Vec::from_iter(around.iter().filter_map(|each| Some(each.as_loop()?.counter)));
        if around.iter().any(|each| is_annotated(each)) || frames == Some(innermost) {
            return None;
        }
        let mut nest = Nest::new(slice::from_ref(around[0]), &function.values);
        let local =
            Vec::from_iter(chain.iter().map(|counter| nest.local(*counter).expect("it is in the statement")));
        name_values_directly(&mut nest, local[local.len() - 1]);
        let mut depth = chain.len() - 1;
        for pair in around.windows(2).rev().take(MAX_AXES - 1) {
            let Some(outer) = pair[0]
                .as_loop()
                .filter(|outer| Some(outer.counter) != frames && !pair[0].attributes.has(Key::DATAFLOW))
            else {
                break;
            };
            let is_simple = |each: &Operation| {
                let declares_array =
                    each.results.iter().any(|array| !function.values[*array].value_type.shape().is_empty());
                std::ptr::eq(each, pair[1]) || is_plain(slice::from_ref(each)) && !declares_array
            };
            if !outer.body.iter().all(is_simple)
                || sink(&mut nest, local[depth - 1], &local[depth..], module).is_err()
            {
                break;
            }
            depth -= 1;
        }
        // A loop of one trip at the top of the band is no more than a name.
        while depth + 1 < chain.len()
            && nest.counted(local[depth]).trip_count() == Some(1)
            && nest.counted(local[depth]).body.len() == 1
        {
            depth += 1;
        }
        let mut values = function.values.clone();
        let body = nest.into_block(&mut values);
        Some(Self { function, chain, depth, analysis: Analysis::through_calls(module, &values, &body) })
    }

    fn counters(&self) -> &[Value] {
        &self.chain[self.depth..]
    }

    fn band(&self, calls: &Calls, arrays: &Arrays, prices: &mut Prices) -> Option<Band> {
        let (body, context) = self.analysis.inside(self.chain[self.chain.len() - 1]);
        // The search starts outside the band, to see the variables that are declared between its loops.
        let path = Path::to_loop(&self.analysis.body, self.counters()[0]);
        let whole = path.operation(&self.analysis.body);
        let accesses = self.analysis.accesses(slice::from_ref(whole), &self.analysis.context(&path));
        if accesses.len() > MAX_ACCESSES
            || accesses.iter().any(|access| access.context.loops.len() < context.loops.len())
        {
            return None;
        }
        let (axes, runs) = extents::axes(&context, self.counters(), &self.analysis)?;
        let dataflow = work::Dataflow::new(body, self.counters(), &self.analysis);
        let (work, stages) = dataflow.priced(prices);
        let outside = context.loops.len() - axes.len();
        let mut variables = Vec::from_iter(
            accesses
                .iter()
                .filter(|access| (outside + 1..context.loops.len()).contains(&access.private_depth))
                .map(|access| (access.array, access.private_depth - outside)),
        );
        variables.sort_unstable();
        variables.dedup();
        let (site, values) = (calls.of(&self.function.name), &self.analysis.values);
        Some(Band {
            function: self.function.name.clone(),
            span: whole.span.clone(),
            runs: runs * site.runs,
            copies: site.copies,
            group: site.group,
            chain: self.chain.clone(),
            keeps_order: false,
            is_streamed: false,
            work,
            has_branches: contains(body, |each| matches!(each.kind, Kind::If { .. })),
            stages: stages + prices.bare_stages(),
            dependences: dependences::find(&accesses, self.counters(), &self.analysis, |load, stored| {
                dataflow.stages_between(load, stored, prices)
            }),
            uses: arrays.uses(&self.function.name, &accesses, self.counters(), &dataflow),
            variables: variables
                .into_iter()
                .map(|(array, level)| (level, values.scalar(array).width()))
                .collect(),
            axes,
        })
    }
}
