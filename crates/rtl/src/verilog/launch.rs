//! Instances of other functions' modules, and their wiring to this one's memories and streams.

use super::streams::{GET, PUT};
use super::text::{Signal, all, literal};
use super::{Request, Target, Writer};
use crate::MemoryPort;
use crate::circuit::{Binding, Connection, Launch, State};

/// The connections of the instance being written.
struct Instance {
    name: String,
    connections: Vec<(String, String)>,
}

impl Writer<'_, '_> {
    /// Gives the condition that all of a step's calls are done.
    pub(super) fn write_launches(&mut self, state: &State, stem: &str) -> String {
        let (mut finished, mut clocked) = (Vec::new(), Vec::new());
        let connections = self.circuit.connections(&state.launches, self.project.circuits);
        for (launch, connections) in state.launches.iter().zip(connections) {
            let mut instance = Instance { name: launch.name.clone(), connections: Vec::new() };
            let common = ["clock", "reset"].into_iter().chain(self.project.stallable.then_some("stall"));
            instance.connections.extend(common.map(|port| (port.to_owned(), self.text.read(port))));
            instance.connections.push(("start".into(), format!("{stem}_enter")));
            let done = self.driven_by(&mut instance, "done", 1);
            connections.iter().for_each(|connection| self.connect_bank(&mut instance, launch, connection));
            self.connect_rest(&mut instance, launch);
            self.text.instance(
                &self.project.faces[&launch.callee].module,
                &launch.name,
                &instance.connections,
            );
            if state.launches.len() == 1 {
                return done;
            }
            let was_done = self.text.names.fresh(&format!("{}_finished", launch.name));
            self.text.line(format!("logic {was_done};"));
            clocked.push(format!("{was_done} <= ~{stem}_enter & ({was_done} | {done});"));
            finished.push(format!("({was_done} | {done})"));
        }
        self.text.clocked(&clocked);
        let name = self.text.wire(&format!("{stem}_all_finished"), 1, &all(finished));
        self.text.read(&name)
    }

    /// A new signal on one of the instance's outputs.
    fn driven_by(&mut self, instance: &mut Instance, port: &str, width: u32) -> String {
        let name = self.text.names.fresh(&format!("{}_{port}", instance.name));
        self.text.declare(&name, width);
        instance.connections.push((port.to_owned(), name.clone()));
        self.text.read(&name)
    }

    fn connect_bank(
        &mut self,
        instance: &mut Instance,
        launch: &Launch,
        &Connection { inner, outer, first }: &Connection,
    ) {
        let storage = &self.circuit.storages[outer.storage];
        let part = &self.project.circuits[&launch.callee].storages[inner.storage];
        let own = self.project.faces[&launch.callee].banks[inner.storage][inner.bank].clone();
        if let (Some(port), Some(name)) = (own.value, self.bank(outer).value.clone()) {
            let held =
                Signal::Named { name, width: storage.width(), signed: storage.range.scalar().is_signed() };
            instance.connections.push((port, self.text.bits(&held, 0, part.width())));
        }
        let mut request = |this: &mut Self, port: &MemoryPort, data: Option<String>| {
            let happens = this.driven_by(instance, &port.enable, 1);
            let address = port
                .address
                .as_ref()
                .map(|address| this.driven_by(instance, address, part.layout.address_width()));
            let mut operands = Vec::from_iter(address);
            match data {
                Some(data) => instance.connections.push((port.data.clone(), this.text.read(&data))),
                None => operands.push(this.driven_by(instance, &port.data, part.width())),
            }
            Request { selects: happens.clone(), happens, operands }
        };
        for (port, number) in own.reads.iter().zip(first.reads..) {
            let data = self.bank(outer).reads[number].data.clone();
            let request = request(self, port, Some(data));
            self.request(Target::Read(outer, number), request);
        }
        for (port, number) in own.writes.iter().zip(first.writes..) {
            let request = request(self, port, None);
            self.request(Target::Write(outer, number), request);
        }
    }

    /// Constants and streams.
    fn connect_rest(&mut self, instance: &mut Instance, launch: &Launch) {
        let callee = &self.project.circuits[&launch.callee];
        for pair in callee.parameters.iter().zip(&launch.arguments) {
            let face = &self.project.faces[&launch.callee];
            match pair {
                (Binding::Storage(inner, _), Binding::Constant(value)) => {
                    let (port, width) =
                        (face.banks[*inner][0].value.clone(), callee.storages[*inner].width());
                    instance.connections.extend(port.map(|port| (port, literal(value, width))));
                }
                (Binding::Stream(inner), &Binding::Stream(outer)) => {
                    let (stream, stems) = (
                        &callee.streams[*inner],
                        [face.streams[*inner].clone(), self.face.streams[outer].clone()],
                    );
                    for (end, target, is_used) in [
                        (PUT, Target::Put(outer), stream.is_written),
                        (GET, Target::Get(outer), stream.is_read),
                    ] {
                        let [ports, signals] =
                            stems.each_ref().map(|stem| end.map(|ending| format!("{stem}{ending}")));
                        if !is_used {
                            continue;
                        }
                        self.wired.insert(target);
                        self.text.read(&signals[1]);
                        self.text.read(&signals[2]);
                        instance.connections.extend(ports.into_iter().zip(signals));
                    }
                }
                _ => {}
            }
        }
    }
}
