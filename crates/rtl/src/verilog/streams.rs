//! The ends of streams, their queues, and host pipes as AXI4-Stream.

use super::text::Signal;
use super::{Target, Writer};
use crate::Pipe;
use crate::circuit::Stream;

/// The signals of one end: the one that the kernel drives, the one that answers, and the item.
pub const PUT: [&str; 3] = ["_put_valid", "_put_ready", "_put_data"];
pub const GET: [&str; 3] = ["_get_ready", "_get_valid", "_get_data"];

impl Writer<'_, '_> {
    pub(super) fn declare_streams(&mut self) {
        for stream in &self.circuit.streams {
            // A port serves many instances, so it does not keep the position of the first one's stream.
            let wanted = match stream.depth {
                None => stream.name.trim_end_matches(|last: char| last == '_' || last.is_ascii_digit()),
                Some(_) => &stream.name,
            };
            let stem = self
                .text
                .names
                .fresh_stem(if wanted.is_empty() { "stream" } else { wanted }, &[PUT, GET].concat());
            for (end, is_used) in [(PUT, stream.is_written), (GET, stream.is_read)] {
                for (position, ending) in end.into_iter().enumerate() {
                    let (name, width) =
                        (format!("{stem}{ending}"), if position == 2 { stream.width } else { 1 });
                    match () {
                        () if stream.depth.is_some() => self.text.declare(&name, width),
                        () if !is_used => {}
                        () if position == 1 || ending == GET[2] => self.text.input(&name, width),
                        () => self.text.output(&name, width),
                    }
                }
            }
            self.face.streams.push(stem);
        }
    }

    pub(super) fn write_streams(&mut self) {
        if !self.circuit.streams.is_empty() {
            self.text.heading("Streams");
        }
        for (position, stream) in self.circuit.streams.iter().enumerate() {
            let stem = self.face.streams[position].clone();
            let [put, get] = [PUT, GET].map(|end| end.map(|ending| format!("{stem}{ending}")));
            let is_driven_here =
                |is_used: bool| is_used || stream.depth.is_some() && stream.host_pipe.is_none();
            if is_driven_here(stream.is_written) {
                self.serve(Target::Put(position), &put[0], &[(&put[2], stream.width)]);
            }
            if stream.is_read || is_driven_here(false) || stream.host_pipe.is_some() && !stream.is_written {
                self.serve(Target::Get(position), &get[0], &[]);
            }
            let Some(depth) = stream.depth else { continue };
            if let Some(name) = &stream.host_pipe {
                self.write_pipe(name, stream, if stream.is_written { &get } else { &put });
            }
            // What the host sends before the start, or has yet to fetch after the end, stays.
            let clear = if stream.host_pipe.is_some() { "reset" } else { "reset | start" };
            let mut connections = vec![("clock".into(), "clock".into()), ("clear".into(), clear.into())];
            connections.extend(
                [PUT, GET].concat().iter().map(|ending| (ending[1..].into(), format!("{stem}{ending}"))),
            );
            [&put[0], &put[2], &get[0]].into_iter().for_each(|input| _ = self.text.read(input));
            if self.project.queue.is_none() {
                self.project.queue = Some(self.project.module_name("queue"));
            }
            let module = self.project.queue.as_deref().expect("just named");
            self.text.instance(
                &format!("{module} #(.WIDTH({}), .DEPTH({depth}))", stream.width),
                &stem,
                &connections,
            );
        }
    }

    /// Joins the host's end of a queue to ports.
    fn write_pipe(&mut self, name: &str, stream: &Stream, [drives, answers, item]: &[String; 3]) {
        let endings = ["_tvalid", "_tready", "_tdata", "_tuser", "_tlast"];
        let stem = self.text.names.fresh_stem(name, &endings);
        let [valid, ready, data, user, last] = endings.map(|ending| format!("{stem}{ending}"));
        let (to_device, bits) = (!stream.is_written, stream.packet_data_width.unwrap_or(stream.width));
        let (padded, sidebands) = (bits.next_multiple_of(8), [user, last]);
        let sidebands = if stream.packet_data_width.is_some() { &sidebands[..] } else { &[] };
        let (host_drives, host_sees) = if to_device { (&valid, &ready) } else { (&ready, &valid) };
        self.text.input(host_drives, 1);
        self.text.output(host_sees, 1);
        let (host_drives, answers) = (self.text.read(host_drives), self.text.read(answers));
        self.text.assign(drives, &host_drives);
        self.text.assign(host_sees, &format!("{answers} & ~reset"));
        if to_device {
            self.text.input(&data, padded);
            sidebands.iter().for_each(|sideband| self.text.input(sideband, 1));
            let mut parts: Vec<_> = sidebands.iter().rev().map(|sideband| self.text.read(sideband)).collect();
            parts.push(self.text.part(&data, 0, bits));
            self.text.assign(item, &format!("{{{}}}", parts.join(", ")));
        } else {
            self.text.output(&data, padded);
            let value =
                self.text.bits(&Signal::Named { name: item.clone(), width: bits, signed: false }, 0, padded);
            self.text.assign(&data, &value);
            for (sideband, place) in sidebands.iter().zip(bits..) {
                self.text.output(sideband, 1);
                let value = self.text.part(item, place, 1);
                self.text.assign(sideband, &value);
            }
        }
        self.pipes.push(Pipe {
            stem,
            to_device,
            width: stream.width,
            packet_data_width: stream.packet_data_width,
        });
    }
}
