//! Builds a kernel for each process, and the region that runs them in place of the loop.

use std::mem;

use alluvion_ir::analysis::free_values;
use alluvion_ir::{
    Affine, Block, Builder, Function, Key, Kind, Module, Operation, Scalar, StreamAction, StreamType, Type,
    Value, walk, walk_blocks_mut,
};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::WHOLE_FUNCTION;
use super::links::{Carrier, Link};
use super::processes::{Processes, last_writer};
use super::rows::Lag;
use super::scope::{Role, Scope};
use super::verdict::stage_name;
use crate::loops::{Path, declaration, element_of, loop_mut, push_guarded, slice_for};
use crate::safety::sink_fills;

/// All that is needed of a [`Scope`], which borrows the function.
pub struct RegionPlan {
    counters: Vec<Value>,
    roles: Vec<Role>,
    processes: Processes,
    names: Vec<String>,
    links: Vec<Link>,
    locals: IndexMap<Value, Local>,
    /// For the arrays that outlive a trip.
    partitions: Block,
}

/// An array that the statements declare.
struct Local {
    /// The statement that first uses it.
    first: usize,
    directives: Block,
    is_small: bool,
    /// Whether several processes use it in place.
    is_shared: bool,
    /// Whether any load remains once streams have taken the place of the others.
    is_stored: bool,
}

/// The statements, with what is added around each.
struct Rewriter {
    builder: Builder,
    statements: Block,
    before: Vec<Block>,
    after: Vec<Block>,
    streams: Block,
}

impl RegionPlan {
    pub fn new(scope: &Scope, processes: Processes, links: Vec<Link>) -> Self {
        let (mut locals, mut partitions) = (IndexMap::new(), Block::new());
        for (&array, accesses) in &scope.accesses {
            if !scope.locals.contains(&array) {
                continue;
            }
            let process = |statement: usize| processes.process_of[&statement];
            let carrier = |reader: usize| {
                let own = links.iter().filter(|link| link.value == array && link.reader == reader);
                own.map(|link| link.carrier)
                    .find(|each| matches!(each, Carrier::Elements(_) | Carrier::Whole))
            };
            let owner = process(last_writer(accesses));
            let mut readers = accesses.iter().filter(|each| !each.writes).map(|each| process(each.statement));
            let is_shared = readers.clone().any(|reader| reader != owner && carrier(reader).is_none());
            let is_sent = links.iter().any(|link| link.value == array);
            let is_stored =
                !is_sent || readers.any(|reader| !matches!(carrier(reader), Some(Carrier::Elements(_))));
            let mut directives: Block = scope.directives(array).iter().copied().cloned().collect();
            if is_shared || is_sent {
                directives.extend(scope.implied_partitions(array));
            }
            let (first, is_small) = (accesses[0].statement, scope.is_small(array));
            locals.insert(array, Local { first, directives, is_small, is_shared, is_stored });
        }
        for array in free_values(scope.statements) {
            if scope.function.values.is_array(array) {
                partitions.extend(scope.implied_partitions(array));
            }
        }
        let name = |process| stage_name(scope, processes.stages(scope, process)[0]);
        let names = (0..processes.members.len()).map(name).collect();
        let (counters, roles) = (scope.counters.clone(), scope.roles.clone());
        Self { counters, roles, processes, names, links, locals, partitions }
    }

    /// The new functions' names begin with `stem`.
    pub fn carry_out(mut self, module: &mut Module, function: &mut Function, stem: &str) {
        sink_fills(function, |array, _| self.may_clear_in_passing(array));
        let path = Path::to_loop(&function.body, self.counters[0]);
        let mut nest = path.block_mut(&mut function.body).remove(path.position);
        let statements = mem::take(innermost(&mut nest, self.counters.len()));
        let mut constants = Constants::of(module, &function.body);
        let common = statements.iter().zip(&self.roles).filter(|(_, role)| **role == Role::Common);
        let common: Block = common.map(|(statement, _)| statement.clone()).collect();

        let mut builder = Builder::new(mem::take(&mut function.values));
        builder.span = nest.span.clone();
        let [before, after] = [(); 2].map(|()| vec![Block::new(); statements.len()]);
        let mut rewriter = Rewriter { builder, statements, before, after, streams: Block::new() };
        for link in &self.links {
            rewriter.add_link(link, &self);
        }
        let mut outside = rewriter.declare_locals(&self);
        constants.add_directives(&outside);
        outside.append(&mut self.partitions);

        let Rewriter { builder, statements, before, after, streams: mut region } = rewriter;
        function.values = builder.values;
        let mut kernels = Vec::new();
        for members in &self.processes.members {
            let around =
                |own: &usize| [&before[*own][..], &statements[*own..=*own], &after[*own][..]].concat();
            let work: Block = members.iter().flat_map(around).collect();
            let trip = [slice_for(&common, free_values(&work)), work].concat();
            kernels.push(self.inside_nest(&nest, trip));
        }
        let block = path.block_mut(&mut function.body);
        let mut rest = block.split_off(path.position);
        block.append(&mut outside);
        move_private_arrays([block, &mut rest], &mut kernels);
        for ((mut body, name), members) in kernels.into_iter().zip(&self.names).zip(&self.processes.members) {
            body.splice(0..0, constants.used_by(&body));
            let stage = members.iter().find(|member| self.roles[**member] == Role::Stage);
            let span = &statements[*stage.expect("a process has a stage")].span;
            let name = format!("{stem}_{name}").replace('.', "_");
            region.push(module.outline(&name, &function.values, body, &[], span));
        }
        let call = module.outline(&format!("{stem}_stages"), &function.values, region, &[], &nest.span);
        let Kind::Call { callee, .. } = &call.kind else { unreachable!("a call") };
        for mark in [Key::REGION, Key::SYNCHRONISED] {
            module.functions[callee].attributes.set(mark, ());
        }
        block.push(call);
        block.append(&mut rest);
    }

    /// A kernel cannot do that later for an array that it is passed. The added stores must not be sent, and rows
    /// were not counted with them.
    fn may_clear_in_passing(&self, array: Value) -> bool {
        let Some(local) = self.locals.get(&array).filter(|local| local.is_shared) else { return false };
        let writer = self.processes.process_of[&local.first];
        !self.links.iter().any(|link| match link.carrier {
            Carrier::Elements(_) => link.value == array,
            Carrier::Rows(_) => link.writer == writer,
            _ => false,
        })
    }

    /// A copy of the nest, around one process's share of a trip.
    fn inside_nest(&self, nest: &Operation, trip: Block) -> Block {
        let mut copy = vec![nest.clone()];
        let marked = (1..self.counters.len()).fold(&mut copy, |block, _| &mut loop_mut(&mut block[0]).body);
        if marked[0].attributes.has(WHOLE_FUNCTION) {
            *marked = trip;
        } else {
            loop_mut(&mut marked[0]).body = trip;
        }
        copy
    }
}

fn innermost(nest: &mut Operation, levels: usize) -> &mut Block {
    (1..levels).fold(&mut loop_mut(nest).body, |body, _| &mut loop_mut(&mut body[0]).body)
}

/// Moves an array into the only kernel that uses it. `around` has the statements before the region and after it.
fn move_private_arrays(mut around: [&mut Block; 2], kernels: &mut [Block]) {
    let mut used_around = FxHashSet::default();
    for block in &around {
        walk(block, &mut |operation| {
            if !matches!(operation.kind, Kind::Directive { .. }) {
                used_around.extend(operation.operands());
            }
        });
    }
    let declared = around[0].iter().filter(|operation| matches!(operation.kind, Kind::Allocate { .. }));
    let arrays = Vec::from_iter(declared.map(Operation::result).filter(|array| !used_around.contains(array)));
    let used = Vec::from_iter(kernels.iter().map(|kernel| free_values(kernel)));
    for array in arrays {
        let users = Vec::from_iter((0..kernels.len()).filter(|kernel| used[*kernel].contains(&array)));
        let [only] = users[..] else { continue };
        let mut moved: Block = around[0].extract_if(.., |each| each.results.contains(&array)).collect();
        for block in &mut around {
            walk_blocks_mut(block, &mut |block| {
                moved.extend(block.extract_if(.., |each| each.operands().contains(&array)))
            });
        }
        kernels[only].splice(0..0, moved);
    }
}

/// The numbers and tables around the loop. Each kernel has its own.
struct Constants {
    definitions: Block,
    directives: FxHashMap<Value, Block>,
}

impl Constants {
    fn of(module: &Module, body: &[Operation]) -> Self {
        let mut constants = Self { definitions: Block::new(), directives: FxHashMap::default() };
        walk(body, &mut |operation| match &operation.kind {
            Kind::Global(name) if !module.globals[name].constant => {}
            Kind::Global(_) | Kind::Constant(_) => constants.definitions.push(operation.clone()),
            _ => {}
        });
        constants.add_directives(body);
        constants
    }

    fn add_directives(&mut self, block: &[Operation]) {
        walk(block, &mut |operation| {
            if let Kind::Directive { array, .. } = operation.kind {
                self.directives.entry(array).or_default().push(operation.clone());
            }
        });
    }

    fn used_by(&self, body: &[Operation]) -> Block {
        let used = slice_for(&self.definitions, free_values(body));
        let directives = used.iter().filter_map(|definition| self.directives.get(&definition.result()));
        used.iter().chain(directives.flatten()).cloned().collect()
    }
}

fn put(builder: &mut Builder, stream: Value, item: Value) -> &mut Operation {
    builder.effect(StreamAction::Put.on(stream, Some(item)))
}

fn get(builder: &mut Builder, stream: Value, result: Value) -> &mut Operation {
    let call = builder.effect(StreamAction::Get.on(stream, None));
    call.results.push(result);
    call
}

fn put_token(builder: &mut Builder, stream: Value) {
    let token = builder.constant(Scalar::BOOL, 0);
    put(builder, stream, token).attributes.set(Key::FENCE, ());
}

fn get_token(builder: &mut Builder, stream: Value) {
    let token = builder.values.add(Scalar::BOOL);
    get(builder, stream, token).attributes.set(Key::FENCE, ());
}

/// Appends `body`, to run `count` times. It is given the number of the run.
fn repeat(builder: &mut Builder, count: i64, body: impl FnOnce(&mut Builder, Affine)) {
    match count {
        0 => {}
        1 => body(builder, 0.into()),
        _ => builder
            .for_each_position(&[count as usize], |builder, position| body(builder, position[0].clone())),
    }
}

impl Rewriter {
    fn declare_stream(&mut self, link: &Link, item: Type, suffix: &str) -> Value {
        let name = Some(self.builder.values.name(link.value)).filter(|name| !name.is_empty());
        let stem = format!("{}{suffix}", name.unwrap_or("temporary"));
        let is_taken =
            |name: &str| self.streams.iter().any(|each| self.builder.values.name(each.result()) == name);
        let name = alluvion_ir::unused_name(&stem, is_taken);
        let stream_type = StreamType { item: Box::new(item), depth: link.depth, shape: Vec::new() };
        let stream = self.builder.values.add_named(Type::Stream(stream_type), &name);
        self.streams.push(Operation::new(
            Kind::StreamConstruct,
            &[stream],
            &self.statements[link.after].span,
        ));
        stream
    }

    fn add_before(&mut self, statement: usize, build: impl FnOnce(&mut Builder)) {
        self.builder.span = self.statements[statement].span.clone();
        self.before[statement].extend(self.builder.nested(build));
    }

    fn add_after(&mut self, statement: usize, build: impl FnOnce(&mut Builder)) {
        self.builder.span = self.statements[statement].span.clone();
        self.after[statement].extend(self.builder.nested(build));
    }

    fn add_link(&mut self, link: &Link, plan: &RegionPlan) {
        let (value, scalar) = (link.value, self.builder.scalar(link.value));
        match link.carrier {
            Carrier::Elements(_) => self.send_elements(link, plan),
            Carrier::Number => {
                let stream = self.declare_stream(link, scalar.into(), "");
                self.add_after(link.after, |builder| _ = put(builder, stream, value));
                self.add_before(link.before, |builder| _ = get(builder, stream, value));
            }
            Carrier::Whole if self.builder.values.array(value).shape.is_empty() => {
                let stream = self.declare_stream(link, scalar.into(), "");
                self.add_after(link.after, |builder| {
                    let number = builder.load(value, Vec::new());
                    put(builder, stream, number);
                });
                self.add_before(link.before, |builder| {
                    let number = builder.values.add(scalar);
                    get(builder, stream, number);
                    builder.push(declaration(value, &builder.span.clone()));
                    builder.store(number, value, Vec::new());
                });
            }
            Carrier::Whole => self.send_whole(link, plan),
            Carrier::Token(_) => {
                let stream = self.declare_stream(link, Scalar::BOOL.into(), "_ready");
                self.add_after(link.after, |builder| put_token(builder, stream));
                self.add_before(link.before, |builder| get_token(builder, stream));
            }
            Carrier::Rows(lag) => self.send_rows(link, lag),
        }
    }

    fn send_elements(&mut self, link: &Link, plan: &RegionPlan) {
        let stream = self.declare_stream(link, self.builder.scalar(link.value).into(), "");
        for &position in
            [link.writer, link.reader].iter().flat_map(|process| &plan.processes.members[*process])
        {
            let is_reader = plan.processes.process_of[&position] == link.reader;
            let mut statement = vec![self.statements[position].clone()];
            statement = self.builder.nested(|builder| {
                builder.rewrite(statement, &mut |builder, operation| match operation.kind {
                    Kind::Load { array, .. } if is_reader && array == link.value => {
                        get(builder, stream, operation.result()).attributes.set(Key::REGULAR, ());
                    }
                    Kind::Store { value, array, .. } if array == link.value => {
                        builder.push(operation);
                        put(builder, stream, value);
                    }
                    _ => builder.push(operation),
                })
            });
            // A store outside any loop has become two statements.
            self.after[position].splice(0..0, statement.drain(1..));
            self.statements[position] = statement.remove(0);
        }
    }

    fn send_whole(&mut self, link: &Link, plan: &RegionPlan) {
        let (array, local) = (link.value, &plan.locals[&link.value]);
        let stream = self.declare_stream(link, self.builder.values[array].value_type.clone(), "");
        self.add_after(link.after, |builder| _ = put(builder, stream, array));
        self.add_before(link.before, |builder| {
            get(builder, stream, array);
            builder.block.extend_from_slice(&local.directives);
        });
        if !local.is_small {
            // A token stands for each buffer in use, from before its first write until after its last read.
            self.streams.last_mut().expect("just declared").attributes.set(Key::BUFFERS, link.depth as i64);
            let in_use = self.declare_stream(link, Scalar::BOOL.into(), "_in_use");
            self.add_before(local.first, |builder| put_token(builder, in_use));
            self.add_after(link.until, |builder| get_token(builder, in_use));
        }
    }

    fn send_rows(&mut self, link: &Link, Lag { rows, rate, ahead, left }: Lag) {
        let stream = self.declare_stream(link, Scalar::BOOL.into(), "_rows");
        self.builder.span = self.statements[link.after].span.clone();
        let token = self.builder.nested(|builder| put_token(builder, stream));
        loop_mut(&mut self.statements[link.after]).body.extend(token);
        self.add_before(link.before, |builder| {
            repeat(builder, ahead, |builder, _| get_token(builder, stream))
        });
        self.add_after(link.before, |builder| repeat(builder, left, |builder, _| get_token(builder, stream)));
        let reader = loop_mut(&mut self.statements[link.before]);
        let row = Affine::from(reader.counter) - reader.lower[0].clone();
        let wait = self.builder.nested(|builder| {
            repeat(builder, rate, |builder, number| {
                let token = builder.nested(|builder| get_token(builder, stream));
                push_guarded(builder, &[-(row * rate + number) + (rows - ahead - 1)], token);
            })
        });
        reader.body.splice(0..0, wait);
    }

    /// Declares each local just before its first use. Gives the declarations that stay outside the region.
    fn declare_locals(&mut self, plan: &RegionPlan) -> Block {
        let mut outside = Block::new();
        let declarations =
            self.statements.iter().zip(&plan.roles).filter(|(_, role)| **role == Role::Declaration);
        let declarations: Block = declarations.map(|(statement, _)| statement.clone()).collect();
        let own = FxHashSet::from_iter(declarations.iter().flat_map(|each| each.results.clone()));
        for statement in declarations {
            let Kind::Allocate { zeroed } = statement.kind else {
                outside.extend((!own.contains(&statement.operands()[0])).then_some(statement));
                continue;
            };
            let array = statement.result();
            let Some(local) = plan.locals.get(&array) else { continue };
            if !local.is_stored {
                self.drop_stores(array);
            } else if local.is_shared {
                outside.push(declaration(array, &statement.span));
                outside.extend_from_slice(&local.directives);
                if zeroed {
                    // Its writer clears it before it waits for anything.
                    let start = plan.processes.members[plan.processes.process_of[&local.first]][0];
                    self.builder.span = statement.span.clone();
                    let fill = self.builder.nested(|builder| {
                        let zero = builder.constant(builder.scalar(array), 0);
                        builder.fill(array, zero);
                    });
                    self.before[start].splice(0..0, fill);
                }
            } else {
                self.before[local.first].push(statement);
                self.before[local.first].extend_from_slice(&local.directives);
            }
        }
        outside
    }

    fn drop_stores(&mut self, array: Value) {
        for statement in &mut self.statements {
            let is_store =
                |operation: &Operation| element_of(operation).is_some_and(|(used, _)| used == array);
            if is_store(statement) {
                // Each statement keeps its position.
                let nothing = self.builder.values.add(Scalar::BOOL);
                *statement = Operation::new(Kind::Constant(0.into()), &[nothing], &statement.span);
            }
            for inner in statement.blocks_mut() {
                walk_blocks_mut(inner, &mut |block| block.retain(|operation| !is_store(operation)));
            }
        }
    }
}
