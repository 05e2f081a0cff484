//! Instances of other functions' modules, and their wiring to this one's memories and streams.

use super::ports::Connection;
use super::streams::HeldBuffers;
use super::{FunctionAssembler, FunctionModule, Request, SharedPort};
use crate::circuit::{BankId, Binding, Launch, StepId};
use crate::netlist::{Expression, Signal};

/// The instance being built.
struct Wiring<'launch> {
    launch: &'launch Launch,
    callee: &'launch FunctionModule<'launch>,
    connections: Vec<(Signal, Expression)>,
}

impl FunctionAssembler<'_, '_> {
    /// Gives the condition that all of a step's calls are done.
    pub(super) fn add_launches(&mut self, step: StepId, enter: Signal) -> Signal {
        let (launches, mut finished) = (&self.circuit.steps[step].launches, Vec::new());
        for (launch, banks) in launches.iter().zip(&self.ports.connections[step]) {
            let callee = self.design.functions[launch.callee.as_str()].clone();
            let ports = &callee.module.ports;
            let mut wiring = Wiring { launch, callee: &callee, connections: Vec::new() };
            let common = [("clock", self.clock), ("reset", self.reset), ("start", enter)];
            for (port, signal) in common.into_iter().chain(self.stall.map(|stall| ("stall", stall))) {
                wiring.connections.push((ports[port], signal.into()));
            }
            let done = self.driven_by(&mut wiring, ports["done"]);
            for bank in banks {
                self.connect_bank(&mut wiring, bank);
            }
            self.connect_constants_and_streams(&mut wiring);
            wiring.connections.extend(self.pass_pipes_up(&callee));
            wiring.connections.extend(self.take_far_ends(&callee.far_ends));
            self.builder.instance(&launch.name, callee.module.clone(), wiring.connections);
            if launches.len() == 1 {
                return done;
            }
            let was_done = self.builder.declare(&format!("{}_finished", launch.name), 1);
            self.builder.register(was_done, [(Expression::always(), !enter & (was_done | done))]);
            finished.push(was_done | done);
        }
        self.builder.wire(&format!("{step}_all_finished"), Expression::all(finished))
    }

    /// A new signal on one of the instance's outputs.
    fn driven_by(&mut self, wiring: &mut Wiring, port: Signal) -> Signal {
        let name = format!("{}_{}", wiring.launch.name, wiring.callee.module.name_of(port));
        let signal = self.builder.declare(&name, port.width);
        wiring.connections.push((port, signal.into()));
        signal
    }

    /// The request that an instance makes on these outputs.
    fn request_of(
        &mut self,
        wiring: &mut Wiring,
        enable: Signal,
        operands: impl IntoIterator<Item = Signal>,
    ) -> Request {
        let happens = self.driven_by(wiring, enable);
        let operands = operands.into_iter().map(|port| self.driven_by(wiring, port).into()).collect();
        Request { happens: happens.into(), selects: happens.into(), operands }
    }

    fn connect_bank(&mut self, wiring: &mut Wiring, &Connection { inner, outer, first }: &Connection) {
        let own = &wiring.callee.banks[inner.storage][inner.bank];
        if let (Some(port), Some(value)) = (own.value, self.bank(outer).value) {
            let is_signed = self.circuit.storages[outer.storage].range.scalar().is_signed();
            wiring.connections.push((port, value.field(0, port.width, is_signed)));
        }
        for (port, number) in own.reads.iter().zip(first.reads..) {
            let mut request = self.request_of(wiring, port.enable, port.address);
            self.choose_buffer(wiring, outer, &mut request);
            self.request(SharedPort::Read(outer, number), request);
            wiring.connections.push((port.data, self.bank(outer).reads[number].data.into()));
        }
        for (port, number) in own.writes.iter().zip(first.writes..) {
            let mut request =
                self.request_of(wiring, port.enable, port.address.into_iter().chain([port.data]));
            self.choose_buffer(wiring, outer, &mut request);
            self.request(SharedPort::Write(outer, number), request);
        }
    }

    /// In a stream's memory, leads a request to the buffer that the instance holds.
    fn choose_buffer(&self, wiring: &Wiring, bank: BankId, request: &mut Request) {
        let storage = &self.circuit.storages[bank.storage];
        let Some(buffers) = storage.buffers else { return };
        let writes = wiring.callee.circuit.parameters.iter().zip(&wiring.launch.arguments).any(|pair| {
            matches!(pair, (Binding::Stream(inner), Binding::Stream(outer))
                if *outer == buffers.stream && wiring.callee.ports.streams[*inner].is_written)
        });
        let HeldBuffers { writer, reader } = self.streams[buffers.stream].held.expect("it has buffers");
        let mut parts = [if writes { writer } else { reader }.into(), request.operands[0].clone()];
        if buffers.bank_sizes(&storage.layout)[0] > storage.words() {
            parts.reverse();
        }
        request.operands[0] = Expression::concatenate(parts);
    }

    fn connect_constants_and_streams(&mut self, Wiring { launch, callee, connections }: &mut Wiring) {
        for pair in callee.circuit.parameters.iter().zip(&launch.arguments) {
            match pair {
                (Binding::Storage(inner, _), Binding::Constant(value)) => {
                    if let Some(port) = callee.banks[*inner][0].value {
                        connections.push((port, Expression::constant(value.clone(), port.width)));
                    }
                }
                (&Binding::Stream(inner), &Binding::Stream(outer)) => {
                    let (ports, signals) = (&callee.streams[inner], &self.streams[outer]);
                    let ends = [
                        (SharedPort::Put(outer), ports.put, signals.put),
                        (SharedPort::Get(outer), ports.get, signals.get),
                    ];
                    for (shared, port, end) in ends {
                        let (Some(port), Some(end)) = (port, end) else { continue };
                        self.wired.insert(shared);
                        connections.extend([
                            (port.asks, end.asks.into()),
                            (port.allows, end.allows.into()),
                            (port.item, end.item.into()),
                        ]);
                    }
                }
                _ => {}
            }
        }
    }
}
