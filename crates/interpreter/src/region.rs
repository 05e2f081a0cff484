//! Regions. Each process runs until a stream stops it, and those that can go on take turns in the
//! order in which they became able to. A call that does not block first gives up its turn.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use alluvion_dataflow::{Network, Repetition, Wait, network_name};
use alluvion_ir::{Fault, Function, Kind, Operation, StreamAction, Type, Value, contains};

use crate::frame::{Datum, Flow, Frame, Machine};
use crate::memory::{Array, flat_position};

/// Turns between two looks at whether polling processes are going round in circles.
const WATCH_INTERVAL: usize = 256;

#[derive(Default)]
struct Channel {
    items: VecDeque<Datum>,
    waiter: Option<usize>,
}

struct RunningRegion {
    channels: Vec<Channel>,
    ready: VecDeque<usize>,
    moves: u64,
}

/// A block that a process is in, with the operation that it has reached there.
struct Place<'run> {
    block: &'run [Operation],
    next: usize,
    /// For a counted loop's body: where its counter ends.
    end: i64,
    is_test: bool,
}

impl<'run> Place<'run> {
    fn start(block: &'run [Operation]) -> Self {
        Self { block, next: 0, end: 0, is_test: false }
    }
}

#[derive(Default)]
struct Process<'run> {
    /// Each call in progress, with the blocks that it is in.
    calls: Vec<(Frame<'run>, Vec<Place<'run>>)>,
    results: Vec<Datum>,
    wait: Option<Wait>,
}

fn uses_streams(frame: &Frame, operation: &Operation) -> bool {
    let is_stream = |operand: &Value| frame.function.values.is_stream(*operand);
    contains(std::slice::from_ref(operation), |inner| inner.operands().iter().any(is_stream))
}

fn channel_of(frame: &Frame, operation: &Operation) -> Result<usize, Fault> {
    let Kind::Stream { stream, indices, .. } = &operation.kind else { unreachable!("a stream call") };
    let Datum::Channels(first) = frame.data[*stream] else {
        unreachable!("verified IR uses {stream} as a stream")
    };
    let (values, indices) = (&frame.function.values, indices.iter().map(|index| frame.index(index)));
    Ok(first
        + flat_position(values[*stream].value_type.shape(), indices, values.name(*stream), &operation.span)?)
}

impl<'run> Machine<'run> {
    pub fn region(&mut self, frame: &mut Frame) -> Result<Flow, Fault> {
        let region = frame.function;
        let network = &self.networks[network_name(region)];
        let is_call = |operation: &Operation| matches!(operation.kind, Kind::Call { .. });
        let end = region.body.iter().rposition(is_call).map_or(0, |last| last + 1);
        let (mut streams, mut processes) = (network.streams.iter(), Vec::new());
        for operation in &region.body[..end] {
            match &operation.kind {
                Kind::StreamConstruct => {
                    frame.data[operation.result()] =
                        Datum::Channels(streams.next().expect("it is listed").first_channel)
                }
                Kind::Stream { .. } => {
                    frame.data[operation.result()] = Datum::Channels(channel_of(frame, operation)?)
                }
                Kind::Call { callee, arguments } => {
                    let call = Self::enter(&self.module.functions[callee], frame.gather(arguments));
                    processes.push(Process { calls: vec![call], ..Process::default() });
                }
                _ => drop(self.operation(frame, operation)?),
            }
        }
        self.run_processes(network, &mut processes)?;
        for (call, process) in region.body.iter().filter(|operation| is_call(operation)).zip(processes) {
            for (result, datum) in call.results.iter().zip(process.results) {
                frame.data[*result] = datum;
            }
        }
        self.block(frame, &region.body[end..])
    }

    fn enter(function: &'run Function, arguments: Vec<Datum>) -> (Frame<'run>, Vec<Place<'run>>) {
        (Frame::new(function, arguments), vec![Place::start(&function.body)])
    }

    fn run_processes(&mut self, network: &Network, processes: &mut [Process<'run>]) -> Result<(), Fault> {
        network.require_no_host()?;
        let channels = network.channels.iter().map(|_| Channel::default()).collect();
        let mut run = RunningRegion { channels, ready: (0..processes.len()).collect(), moves: 0 };
        let (mut turns, mut repetition) = (0usize, Repetition::default());
        while let Some(number) = run.ready.pop_front() {
            self.turn(network, &mut run, number, &mut processes[number])?;
            turns += 1;
            if network.polls
                && turns.is_multiple_of(WATCH_INTERVAL * processes.len())
                && repetition.repeats(self.fingerprint(&run, processes))
            {
                break;
            }
        }
        if processes.iter().any(|process| process.wait.is_some()) {
            return Err(
                network.deadlock(&processes.iter().map(|process| process.wait.clone()).collect::<Vec<_>>())
            );
        }
        match network.leftovers(run.channels.iter().map(|channel| channel.items.len())) {
            Some(warning) if !self.environment.warn(&warning) => Err(Fault::interrupted()),
            _ => Ok(()),
        }
    }

    /// Of all that decides what happens next.
    fn fingerprint(&self, run: &RunningRegion, processes: &[Process]) -> u64 {
        let mut hasher = DefaultHasher::new();
        (run.moves, &run.ready).hash(&mut hasher);
        for (frame, places) in processes.iter().flat_map(|process| &process.calls) {
            for place in places.iter() {
                (place.block.as_ptr(), place.next).hash(&mut hasher);
            }
            for datum in frame.data.values() {
                match datum {
                    Datum::Scalar(raw) => raw.hash(&mut hasher),
                    Datum::Array(array) => array.bytes().hash(&mut hasher),
                    _ => {}
                }
            }
        }
        for array in self.globals.values() {
            array.bytes().hash(&mut hasher);
        }
        hasher.finish()
    }

    fn turn(
        &mut self,
        network: &Network,
        run: &mut RunningRegion,
        number: usize,
        process: &mut Process<'run>,
    ) -> Result<(), Fault> {
        while let Some((frame, places)) = process.calls.last_mut() {
            self.count_block()?;
            let place = places.last_mut().expect("a function ends by returning");
            let flow = match place.block.get(place.next) {
                None => Self::finish_block(frame, places),
                Some(_) if place.next == 0 && alluvion_dataflow::is_region(frame.function) => {
                    Some(self.region(frame)?)
                }
                Some(operation) => match &operation.kind {
                    Kind::Call { callee, arguments } if uses_streams(frame, operation) => {
                        let call = Self::enter(&self.module.functions[callee], frame.gather(arguments));
                        process.calls.push(call);
                        continue;
                    }
                    Kind::Stream { .. } => {
                        match Self::stream(network, run, number, frame, operation, process.wait.take())? {
                            None => Some(Flow::Next),
                            wait => {
                                process.wait = wait;
                                return Ok(());
                            }
                        }
                    }
                    _ if uses_streams(frame, operation) => Self::begin_block(frame, places, operation),
                    _ => Some(self.operation(frame, operation)?),
                },
            };
            match flow {
                None => {}
                Some(Flow::Next) => places.last_mut().expect("it is in a block").next += 1,
                Some(Flow::Return(results)) => {
                    process.calls.pop();
                    let Some((frame, places)) = process.calls.last_mut() else {
                        process.results = results;
                        break;
                    };
                    let place = places.last_mut().expect("it is in a block");
                    place.block[place.next]
                        .results
                        .iter()
                        .zip(results)
                        .for_each(|(result, datum)| frame.data[*result] = datum);
                    place.next += 1;
                }
                Some(jump) => {
                    while matches!(places[..], [.., ref outer, _] if matches!(outer.block[outer.next].kind, Kind::If { .. }))
                    {
                        places.pop();
                    }
                    if let Flow::Break = jump {
                        places.pop();
                    }
                    let place = places.last_mut().expect("it is in a block");
                    place.next = if let Flow::Break = jump { place.next + 1 } else { place.block.len() };
                }
            }
        }
        Ok(())
    }

    /// `None` if the process has moved into a block.
    fn begin_block(
        frame: &mut Frame,
        places: &mut Vec<Place<'run>>,
        operation: &'run Operation,
    ) -> Option<Flow> {
        places.push(match &operation.kind {
            Kind::If { condition, then, otherwise } => {
                Place::start(if frame.holds(*condition) { then } else { otherwise })
            }
            Kind::While { test, .. } => Place { is_test: true, ..Place::start(test) },
            Kind::For(counted) => {
                let range = frame.range(counted);
                if range.is_empty() {
                    return Some(Flow::Next);
                }
                frame.data[counted.counter] = Datum::Scalar(range.start.into());
                Place { end: range.end, ..Place::start(&counted.body) }
            }
            _ => unreachable!("only these hold blocks"),
        });
        None
    }

    fn finish_block(frame: &mut Frame, places: &mut Vec<Place<'run>>) -> Option<Flow> {
        let (finished, outer) = (places.pop()?, places.last()?);
        places.push(match &outer.block[outer.next].kind {
            Kind::While { test, .. } if !finished.is_test => Place { is_test: true, ..Place::start(test) },
            Kind::While { condition, body, .. } if frame.holds(*condition) => Place::start(body),
            Kind::For(counted) => {
                let counter = frame.index(&counted.counter.into()).saturating_add(counted.step);
                if counter >= finished.end {
                    return Some(Flow::Next);
                }
                frame.data[counted.counter] = Datum::Scalar(counter.into());
                Place { next: 0, ..finished }
            }
            _ => return Some(Flow::Next),
        });
        None
    }

    /// Makes a stream call, or says what it waits for. `waited` is what it said the last time.
    fn stream(
        network: &Network,
        run: &mut RunningRegion,
        number: usize,
        frame: &mut Frame,
        operation: &Operation,
        waited: Option<Wait>,
    ) -> Result<Option<Wait>, Fault> {
        use StreamAction::*;
        let Kind::Stream { action, item, .. } = operation.kind else { unreachable!("a stream call") };
        let (position, span) = (channel_of(frame, operation)?, &operation.span);
        if action == Element {
            frame.data[operation.result()] = Datum::Channels(position);
            return Ok(None);
        }
        let (writes, polls) = (matches!(action, Put | TryPut | Full), !matches!(action, Get | Put));
        let channel = &mut run.channels[position];
        let stuck = channel.items.len() == if writes { network.depth(position) } else { 0 };
        if if polls { waited.is_none() } else { stuck } {
            if polls {
                run.ready.push_back(number)
            } else {
                channel.waiter = Some(number)
            }
            return Ok(Some(Wait { channel: position, writes, polls, span: span.clone() }));
        }
        match (action, item.map(|item| &frame.data[item])) {
            (Empty | Full, _) => {}
            (_, Some(_)) if stuck => {}
            (_, Some(Datum::Array(block))) => channel.items.push_back(Datum::Array(block.copied(span)?)),
            (_, Some(number)) => channel.items.push_back(number.clone()),
            (_, None) => {
                frame.data[operation.results[0]] =
                    match (channel.items.pop_front(), &frame.function.values[operation.results[0]].value_type)
                    {
                        (Some(item), _) => item,
                        (_, Type::Array(block)) => Datum::Array(Array::zeros(block, span)?),
                        _ => Datum::Scalar(0.into()),
                    }
            }
        }
        let asks = matches!(action, Empty | Full);
        if let (true, Some(flag)) = (polls, operation.results.last()) {
            frame.data[*flag] = Datum::Scalar((stuck == asks).into());
        }
        if !stuck && !asks {
            run.moves += 1;
            run.ready.extend(channel.waiter.take());
        }
        Ok(None)
    }
}
