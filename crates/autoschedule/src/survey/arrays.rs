//! The arrays of a program, each as all its functions see it, and how bands use them.

use alluvion_ir::analysis::Access;
use alluvion_ir::storage::{Partition, Split};
use alluvion_ir::{Affine, ArrayType, Atom, DirectiveKind, Function, Kind, Module, Signature, Value, walk};
use alluvion_transform::links::{Links, Member, Through};
use alluvion_transform::loops::subscripts;
use alluvion_transform::schedule::{ArrayName, label};
use indexmap::{IndexMap, IndexSet};
use num_integer::gcd;
use rustc_hash::FxHashMap;

use super::stages::Calls;
use super::work::Dataflow;
use super::{AxisSet, MAX_AXES};

#[derive(Clone)]
pub struct Array {
    /// By each function that sees it, the outermost first.
    pub names: IndexMap<String, ArrayName>,
    pub array_type: ArrayType,
    /// The banks along each axis, if they are not the scheduler's to choose.
    pub given_banks: Option<Vec<usize>>,
    /// How many memories on the chip it stands for. An argument's is outside.
    pub copies: f64,
    pub is_argument: bool,
    /// Whether it stays in external memory, where it has no banks and moves in bursts.
    pub is_external: bool,
    pub is_constant: bool,
    /// How often it must be cleared or copied in a call.
    pub fills: f64,
}

/// One subscript without its constant.
#[derive(Clone)]
pub struct Subscript {
    pub coefficients: [i64; MAX_AXES],
    /// A divisor of all its other terms, or 0 if it has none.
    pub outer_stride: i64,
    /// The axes along which it moves in a way that no bank follows.
    pub scatters: AxisSet,
}

/// Accesses whose subscripts differ only by constants.
#[derive(Clone)]
pub struct Family {
    pub subscripts: Vec<Subscript>,
    /// The constants of each distinct access.
    pub reads: IndexSet<Vec<i64>>,
    pub writes: IndexSet<Vec<i64>>,
}

#[derive(Clone)]
pub struct ArrayUse {
    /// Its position in the survey's list.
    pub array: usize,
    pub families: Vec<Family>,
    /// The axes along which any subscript moves.
    pub moves: AxisSet,
    /// Those along which one lane's store may change what another loads, for all that the subscripts show.
    pub aliases: AxisSet,
}

pub struct Arrays {
    pub list: Vec<Array>,
    numbers: FxHashMap<(String, Value), usize>,
}

impl Arrays {
    pub fn new(module: &Module, calls: &Calls) -> Self {
        let (links, mut arrays) =
            (Links::new(module, Through::Anything), Self { list: Vec::new(), numbers: FxHashMap::default() });
        let mut classes = FxHashMap::<Member, usize>::default();
        // Callers come first, so that an array goes by the name that the top function has for it.
        for name in module.bottom_up().iter().rev() {
            let (function, mut named) = (&module.functions[name], FxHashMap::<String, usize>::default());
            let mut declared = function.parameters.clone();
            walk(&function.body, &mut |operation| declared.extend(&operation.results));
            for array in declared.into_iter().filter(|array| function.values.is_array(*array)) {
                let (array_type, own) = (function.values.array(array), label(array, &function.values));
                if array_type.shape.is_empty() {
                    continue;
                }
                let number = *classes.entry(links.representative(name, array)).or_insert(arrays.list.len());
                if number == arrays.list.len() {
                    let is_argument = *name == module.top().name && function.parameters.contains(&array);
                    arrays.list.push(Array {
                        names: IndexMap::new(),
                        array_type: array_type.clone(),
                        given_banks: None,
                        copies: 0.0,
                        is_argument,
                        is_external: false,
                        is_constant: false,
                        fills: 0.0,
                    });
                }
                arrays.list[number]
                    .names
                    .entry(name.clone())
                    .or_insert(ArrayName { function: name.clone(), name: own.clone() });
                arrays.numbers.insert((name.clone(), array), number);
                // A primitive would take two arrays of one name for one.
                let namesake = *named.entry(own).or_insert(number);
                if namesake != number
                    || array_type.is_dynamic()
                    || *array_type != arrays.list[number].array_type
                {
                    arrays.keep_banks(number);
                    arrays.keep_banks(namesake);
                }
            }
            arrays.read_declarations(module, function, calls);
        }
        for returned in module.top().returns().into_iter().flatten() {
            if let Some(number) = arrays.numbers.get(&(module.top().name.clone(), *returned)) {
                let array = &mut arrays.list[*number];
                (array.is_argument, array.copies) = (true, (array.copies - 1.0).max(0.0));
            }
        }
        arrays
    }

    pub fn place_arguments(&mut self, module: &Module, external: &[String]) {
        let top = module.top();
        let ports = top.parameters.iter().chain(top.returns().first().copied().unwrap_or_default());
        let signature = Signature::of(module).expect("it was built");
        for (value, port) in ports.zip(signature.ports()) {
            let Some(&number) = self.numbers.get(&(top.name.clone(), *value)) else { continue };
            if external.contains(&port.name) {
                self.list[number].is_external = true;
                self.keep_banks(number);
            } else {
                let array = &mut self.list[number];
                (array.is_argument, array.copies, array.fills) =
                    (false, array.copies + 1.0, array.fills + 1.0);
            }
        }
    }

    fn keep_banks(&mut self, number: usize) -> &mut Vec<usize> {
        let Array { given_banks, array_type, .. } = &mut self.list[number];
        given_banks.get_or_insert_with(|| vec![1; array_type.shape.len()])
    }

    fn read_declarations(&mut self, module: &Module, function: &Function, calls: &Calls) {
        let site = calls.of(&function.name);
        Calls::visit(function, |operation, trips| {
            let subject = match operation.kind {
                Kind::Directive { array, .. } | Kind::Stream { item: Some(array), .. } => Some(array),
                _ => operation.results.first().copied(),
            };
            let Some(&number) = subject.and_then(|array| self.numbers.get(&(function.name.clone(), array)))
            else {
                return;
            };
            let array = &mut self.list[number];
            let shape = array.array_type.shape.clone();
            match &operation.kind {
                Kind::Allocate { zeroed } => {
                    array.copies += site.copies;
                    array.fills += if *zeroed { trips() * site.runs } else { 0.0 };
                }
                Kind::Global(name) => {
                    (array.copies, array.is_constant) = (1.0, module.globals[name].constant)
                }
                // A stream's item is made of registers.
                Kind::Stream { .. } => *self.keep_banks(number) = shape,
                Kind::Directive { kind: DirectiveKind::Memory, .. } => {}
                Kind::Directive { .. } => {
                    let (banks, partition) = (self.keep_banks(number), Partition::of(&operation.attributes));
                    for axis in (0..shape.len()).filter(|axis| partition.is_some_and(|own| own.covers(*axis)))
                    {
                        let split = partition.expect("it covers the axis").split(shape[axis]);
                        if let Split::Cyclic(_) | Split::Block(1) = split {
                            banks[axis] = split.banks(shape[axis]);
                        }
                    }
                }
                _ => {}
            }
        });
    }

    pub fn uses(
        &self,
        function: &str,
        accesses: &[Access],
        counters: &[Value],
        dataflow: &Dataflow,
    ) -> Vec<ArrayUse> {
        let mut found = IndexMap::<(Value, usize), IndexMap<Vec<Affine>, Family>>::new();
        for access in accesses {
            let Some(&array) = self.numbers.get(&(function.to_owned(), access.array)) else { continue };
            let indices = subscripts(access);
            if indices.len() != self.list[array].array_type.shape.len() {
                continue;
            }
            let terms = Vec::from_iter(indices.iter().map(|index| index.clone() - index.constant));
            let family =
                found.entry((access.array, array)).or_default().entry(terms).or_insert_with(|| Family {
                    subscripts: indices
                        .iter()
                        .map(|index| Subscript::new(index, counters, dataflow))
                        .collect(),
                    reads: IndexSet::new(),
                    writes: IndexSet::new(),
                });
            let side = if access.writes { &mut family.writes } else { &mut family.reads };
            side.insert(indices.iter().map(|index| index.constant).collect());
        }
        let as_use = |((_, array), families): (_, IndexMap<Vec<Affine>, Family>)| {
            let moves = families.values().fold(0, |all, family| all | family.moves());
            let may_alias = families.len() > 1 && families.values().any(|family| !family.writes.is_empty());
            // Lanes are known to be apart along an axis that moves a subscript which all the families share.
            let (first, family) = families.first().expect("it is used");
            let shared =
                (0..first.len()).filter(|axis| families.keys().all(|terms| terms[*axis] == first[*axis]));
            let apart = shared.fold(0, |all, axis| all | family.subscripts[axis].follows());
            ArrayUse {
                array,
                families: families.into_values().collect(),
                moves,
                aliases: if may_alias { !apart } else { 0 },
            }
        };
        found.into_iter().map(as_use).collect()
    }
}

impl Array {
    pub fn name(&self) -> &ArrayName {
        &self.names[0]
    }
}

impl ArrayUse {
    pub fn writes(&self) -> bool {
        self.families.iter().any(|family| !family.writes.is_empty())
    }
}

impl Family {
    pub fn moves(&self) -> AxisSet {
        self.subscripts.iter().fold(0, |all, own| all | own.scatters | own.follows())
    }
}

impl Subscript {
    /// The axes of which it has a multiple.
    pub fn follows(&self) -> AxisSet {
        (0..MAX_AXES).fold(0, |all, axis| all | AxisSet::from(self.coefficients[axis] != 0) << axis)
    }

    fn new(index: &Affine, counters: &[Value], dataflow: &Dataflow) -> Self {
        let mut subscript = Self { coefficients: [0; MAX_AXES], outer_stride: 0, scatters: 0 };
        for (atom, coefficient) in index.terms() {
            match counters.iter().position(|counter| *atom == Atom::Value(*counter)) {
                Some(axis) if coefficient.unsigned_abs() < 1 << 31 => {
                    subscript.coefficients[axis] = *coefficient
                }
                _ => {
                    subscript.outer_stride =
                        gcd(subscript.outer_stride, coefficient.checked_abs().unwrap_or(1));
                    Affine::from(atom.clone())
                        .for_each_value(&mut |value| subscript.scatters |= dataflow.varies(value));
                }
            }
        }
        subscript
    }
}
