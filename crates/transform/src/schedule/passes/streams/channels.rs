//! Chooses the streams that carry one array, and makes its statements use them.

use std::collections::BTreeMap;
use std::mem;

use alluvion_ir::analysis::Effects;
use alluvion_ir::{
    Affine, ArrayType, Attribute, Attributes, Block, DirectiveKind, Function, Key, Kind, Operation,
    StreamAction, StreamType, Type, Value, ValueData, Values, walk_blocks_mut, walk_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::trace::{Known, Trace, evaluate, trace};
use super::{Callees, Outcome};
use crate::loops::{build, find, substitute_all};
use crate::schedule::primitives::to::statement_names;

/// A top-level statement that touches the array.
struct User {
    position: usize,
    writes: bool,
    trace: Option<Trace>,
}

/// What one statement does with the streams. Each reader of a lane has its own copy of them.
#[derive(Default)]
struct Role {
    gets: Option<usize>,
    /// How many copies it puts to.
    puts: Option<usize>,
    buffered: bool,
}

struct Routing {
    lanes: Vec<usize>,
    /// The most items in one stream.
    length: usize,
    /// By the statement's position.
    roles: BTreeMap<usize, Role>,
}

/// Records in `made` how many items each new stream carries.
pub fn connect(
    callees: &mut Callees,
    function: &mut Function,
    array: Value,
    requests: &[Attributes],
    made: &mut FxHashMap<Value, usize>,
) -> Outcome {
    let array_type = function.values.array(array).clone();
    let name = function.values.name(array).to_owned();
    let users = users(callees, function, array);
    let lanes = requests.iter().find_map(|request| match request.get(Key::STREAM_LANES)? {
        Attribute::List(lanes) => Some(lanes),
        _ => None,
    });
    let is_lane = |dimension: &usize| lanes.is_some_and(|lanes| lanes.contains(&(*dimension as i64).into()));
    let lanes = (0..array_type.shape.len()).filter(is_lane).collect();
    let routing = direct(&users, &array_type, lanes).unwrap_or_else(|| row_major(&users, array_type.count()));

    let mut depths = BTreeMap::<usize, usize>::new();
    let mut buffered = Vec::new();
    for (position, role) in &routing.roles {
        let names = statement_names(&function.body[*position], &function.values);
        let applies = |request: &&Attributes| {
            request.get(Key::STREAM_READER).is_none_or(|reader| names.iter().any(|name| name == reader))
        };
        let asked = requests.iter().rfind(applies).and_then(|request| request.get(Key::DEPTH));
        if let Some(copy) = role.gets {
            let depth = depths.entry(copy).or_insert(1);
            *depth = asked.map_or(routing.length, |asked| asked as usize).max(*depth);
        }
        if role.buffered {
            buffered.push(names.into_iter().next().unwrap_or("a statement".into()));
        }
    }
    let shape: Vec<_> = routing.lanes.iter().map(|lane| array_type.shape[*lane]).collect();
    let mut declarations = Block::new();
    for (copy, depth) in depths {
        let stream = StreamType { item: Box::new(array_type.element.into()), depth, shape: shape.clone() };
        let name = if copy == 0 { name.clone() } else { format!("{name}_{copy}") };
        let stream = function.values.add_named(Type::Stream(stream), &name);
        declarations.push(Operation::new(Kind::StreamConstruct, &[stream], &function.span));
        made.insert(stream, routing.length);
    }
    let streams: Vec<_> = declarations.iter().map(Operation::result).collect();

    for (position, role) in routing.roles.iter().rev() {
        let ends = Ends {
            get: role.gets.map(|copy| streams[copy]),
            puts: streams[..role.puts.unwrap_or(0)].to_vec(),
            lanes: &routing.lanes,
        };
        let mut statement = vec![function.body.remove(*position)];
        if role.buffered {
            ends.copy_around(&mut statement, &mut function.values, array);
        } else {
            ends.route(callees, &mut statement, &mut function.values, array);
        }
        function.body.splice(*position..*position, statement);
    }
    let needs_array = |operation: &Operation| {
        !matches!(operation.kind, Kind::Directive { .. }) && operation.operands().contains(&array)
    };
    if find(&function.body, needs_array).is_none() {
        // Hardware must not drop a `Memory` in silence, so the streams take it over.
        let is_memory = |operation: &&Operation| matches!(operation.kind, Kind::Directive { kind: DirectiveKind::Memory, array: own } if own == array);
        if let Some(memory) = function.body.iter().find(is_memory) {
            for declaration in &mut declarations {
                (declaration.attributes, declaration.span) = (memory.attributes.clone(), memory.span.clone());
            }
        }
        function.body.retain(|operation| {
            let declares = matches!(operation.kind, Kind::Allocate { .. }) && operation.result() == array;
            !declares && !operation.operands().contains(&array)
        });
    } else if !streams.is_empty() {
        function.values[array].name = Some(format!("{name}_sent"));
    }
    function.body.splice(0..0, declarations);
    Outcome {
        function: function.name.clone(),
        array: name,
        streams: streams.len() * shape.iter().product::<usize>(),
        buffered,
        in_turn: false,
        declared: streams,
    }
}

fn users(callees: &Callees, function: &Function, array: Value) -> Vec<User> {
    let (mut effects, mut known, mut users) = (Effects::default(), Known::new(), Vec::new());
    for callee in function.callees() {
        effects.add(callees.module, &callees.module.functions[callee]);
    }
    for (position, statement) in function.body.chunks(1).enumerate() {
        evaluate(&statement[0], function, &mut known);
        if statement[0].results.contains(&array) && !matches!(statement[0].kind, Kind::Allocate { .. }) {
            users.push(User { position, writes: true, trace: None });
        } else if let Some(usage) = effects.usage(statement, &function.values).get(&array) {
            let trace = trace(callees.module, function, statement, array, &mut known);
            users.push(User { position, writes: usage.written, trace });
        }
    }
    users
}

/// The routing with no local copies, if in every lane each reader takes just what one earlier writer gave.
fn direct(users: &[User], array: &ArrayType, lanes: Vec<usize>) -> Option<Routing> {
    struct Lane {
        writer: usize,
        items: Vec<u32>,
        readers: usize,
    }
    let strides = array.strides();
    let by_lane = |positions: &[u32]| {
        let mut grouped = FxHashMap::<usize, Vec<u32>>::default();
        for position in positions {
            let start = lanes
                .iter()
                .map(|lane| *position as usize / strides[*lane] % array.shape[*lane] * strides[*lane]);
            grouped.entry(start.sum()).or_default().push(*position);
        }
        grouped
    };
    let mut written = FxHashMap::<usize, Lane>::default();
    let mut roles = BTreeMap::<usize, Role>::new();
    for user in users {
        let (trace, role) = (user.trace.as_ref()?, roles.entry(user.position).or_default());
        for (lane, items) in by_lane(&trace.reads) {
            let lane = written.get_mut(&lane).filter(|lane| lane.items == items)?;
            agree(&mut role.gets, lane.readers)?;
            lane.readers += 1;
        }
        for (lane, items) in by_lane(&trace.writes) {
            let repeats = items.iter().collect::<FxHashSet<_>>().len() < items.len();
            if repeats || written.insert(lane, Lane { writer: user.position, items, readers: 0 }).is_some() {
                return None;
            }
        }
    }
    for lane in written.values() {
        agree(&mut roles.get_mut(&lane.writer)?.puts, lane.readers)?;
    }
    Some(Routing { length: written.values().map(|lane| lane.items.len()).max()?, lanes, roles })
}

/// One statement treats all its lanes alike, because a subscript may choose among them at run time.
fn agree(choice: &mut Option<usize>, wanted: usize) -> Option<()> {
    (*choice.get_or_insert(wanted) == wanted).then_some(())
}

/// The routing that always works: once the array is complete, all of it goes to each later statement.
fn row_major(users: &[User], count: usize) -> Routing {
    let in_order = |positions: &[u32]| positions.iter().map(|position| *position as usize).eq(0..count);
    let mut roles = BTreeMap::new();
    if let Some(last) = users.iter().rposition(|user| user.writes).filter(|last| last + 1 < users.len()) {
        let readers = &users[last + 1..];
        let writes_in_order =
            users[last].trace.as_ref().is_some_and(|trace| trace.reads.is_empty() && in_order(&trace.writes));
        roles.insert(
            users[last].position,
            Role { gets: None, puts: Some(readers.len()), buffered: !writes_in_order },
        );
        for (copy, reader) in readers.iter().enumerate() {
            let buffered = !reader.trace.as_ref().is_some_and(|trace| in_order(&trace.reads));
            roles.insert(reader.position, Role { gets: Some(copy), puts: None, buffered });
        }
    }
    Routing { lanes: Vec::new(), length: count, roles }
}

/// The streams that stand for an array in one statement.
struct Ends<'routing> {
    get: Option<Value>,
    puts: Vec<Value>,
    lanes: &'routing [usize],
}

impl Ends<'_> {
    /// Fills a local array before a reader, or sends the array after a writer.
    fn copy_around(&self, statement: &mut Block, values: &mut Values, array: Value) {
        let (array_type, span) = (values.array(array).clone(), statement[0].span.clone());
        let shape = array_type.shape.clone();
        *statement = build(values, &span, |builder| {
            if let Some(stream) = self.get {
                let local =
                    builder.allocate(array_type, Some(&format!("{}_received", builder.values.name(array))));
                builder.for_each_position(&shape, |builder, position| {
                    let get = StreamAction::Get.on(stream, None);
                    let item = builder.value(get, builder.scalar(array));
                    builder.store(item, local, position);
                });
                substitute_all(statement, &[(array, local)].into_iter().collect());
            }
            builder.block.append(statement);
            if !self.puts.is_empty() {
                builder.for_each_position(&shape, |builder, position| {
                    let item = builder.load(array, position);
                    builder.block.extend(self.put(item, &[]).map(|put| Operation::new(put, &[], &span)));
                });
            }
        });
    }

    fn lane(&self, indices: &[Affine]) -> Vec<Affine> {
        self.lanes.iter().map(|lane| indices[*lane].clone()).collect()
    }

    fn put(&self, item: Value, indices: &[Affine]) -> impl Iterator<Item = Kind> {
        let indices = self.lane(indices);
        self.puts.iter().map(move |&stream| Kind::Stream {
            action: StreamAction::Put,
            stream,
            indices: indices.clone(),
            item: Some(item),
        })
    }

    /// Turns loads into gets and stores into puts, in called functions too.
    fn route(&self, callees: &mut Callees, block: &mut Block, values: &mut Values, array: Value) {
        walk_mut(block, &mut |operation| {
            let Kind::Call { callee, arguments } = &mut operation.kind else { return };
            if !arguments.contains(&array) {
                return;
            }
            callees.specialise(callee, |callees, function| {
                let mut passed = arguments.iter().map(|argument| *argument == array);
                let names: Vec<_> =
                    function.parameters.extract_if(.., |_| passed.next() == Some(true)).collect();
                substitute_all(&mut function.body, &names.iter().map(|name| (*name, names[0])).collect());
                arguments.retain(|argument| *argument != array);
                let mut pass = |stream: &Value| {
                    let parameter =
                        function.values.add_like(ValueData { record: None, ..values[*stream].clone() });
                    arguments.push(*stream);
                    function.parameters.push(parameter);
                    parameter
                };
                // A statement may well get from one lane of a stream array and put to another.
                let puts: Vec<_> = self.puts.iter().map(&mut pass).collect();
                let shared =
                    |get: &Value| self.puts.iter().position(|put| put == get).map(|position| puts[position]);
                let get = self.get.map(|get| shared(&get).unwrap_or_else(|| pass(&get)));
                Ends { get, puts, lanes: self.lanes }.route(
                    callees,
                    &mut function.body,
                    &mut function.values,
                    names[0],
                );
            });
        });
        walk_blocks_mut(block, &mut |block| {
            for operation in mem::take(block) {
                let like = |kind| Operation::new(kind, &operation.results, &operation.span);
                match &operation.kind {
                    _ if !operation.operands().contains(&array) => block.push(operation),
                    Kind::Load { indices, .. } => block.push(like(match self.get {
                        Some(stream) => Kind::Stream {
                            action: StreamAction::Get,
                            stream,
                            indices: self.lane(indices),
                            item: None,
                        },
                        // The trace shows that this load never runs.
                        None => Kind::Constant(0.into()),
                    })),
                    Kind::Store { value, indices, .. } => block.extend(self.put(*value, indices).map(like)),
                    _ => {}
                }
            }
        });
    }
}
