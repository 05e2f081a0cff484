//! Gives streams other depths than they declare. The declaration keeps its type, which the functions
//! that take the stream share, and lists the depth of each channel.

use alluvion_ir::{Attribute, Diagnostic, Key, Kind, Module, Operation, Span, Values};
use indexmap::IndexMap;

use crate::network::{MAX_DEPTH, Network, Networks, Stream, elaborate};

pub fn set_depths(module: &mut Module, named: &[(String, i64)]) -> Result<(), Diagnostic> {
    let networks = elaborate(module)?;
    chosen_depths(&networks, named).map(|depths| record(module, &networks, depths.into_iter()))
}

/// Gives every stream room for more items.
pub fn deepen(module: &mut Module, networks: &Networks, more: usize) {
    let depths = channels(networks).map(|(network, channel)| (network.depth(channel) + more).min(MAX_DEPTH));
    record(module, networks, depths);
}

/// The depth that the declaration of a single stream gives it.
pub fn depth_of(declaration: &Operation, values: &Values) -> usize {
    let stream = values.stream(declaration.result());
    let listed = declaration.attributes.get(Key::DEPTHS).and_then(Attribute::as_numbers);
    listed.map_or(stream.depth, |(_, depths)| depths[0])
}

fn channels(networks: &Networks) -> impl Iterator<Item = (&Network, usize)> {
    networks.values().flat_map(|network| (0..network.channels.len()).map(move |channel| (network, channel)))
}

/// The name of each channel of each network.
pub fn channel_keys(networks: &Networks) -> impl Iterator<Item = String> {
    let streams = networks.values().flat_map(|network| &network.streams);
    streams.flat_map(|stream| stream.channels().map(|channel| stream.subscripted(&stream.key, channel)))
}

/// The depth of each channel of each network. A name is a [`Stream::key`], or that with the subscripts
/// of one channel, which then prevails.
pub fn chosen_depths(networks: &Networks, named: &[(String, i64)]) -> Result<Vec<usize>, Diagnostic> {
    let (mut streams, mut depths) = (IndexMap::new(), Vec::new());
    for network in networks.values() {
        for stream in &network.streams {
            streams.insert(stream.key.as_str(), (stream, depths.len()));
            depths.extend(stream.channels().map(|channel| network.depth(channel)));
        }
    }
    let mut named = Vec::from_iter(named);
    named.sort_by_key(|(name, _)| name.contains('['));
    for (name, depth) in named {
        let (key, subscripts) = name.split_at(name.find('[').unwrap_or(name.len()));
        let Some(&(stream, first)) = streams.get(key) else {
            let problem = format!("`depths` names `{key}`, but there is no such stream");
            let unknown = Diagnostic::new("unknown-name", problem, &Span::default());
            return Err(match streams.iter().find(|(_, (stream, _))| stream.name == key) {
                Some((key, _)) => unknown.help(format!("a stream of an inner region is named as in `{key}`")),
                None => unknown.suggest(key, streams.keys()),
            });
        };
        if !(1..=MAX_DEPTH as i64).contains(depth) {
            let problem = format!("the depth of `{name}` must be from 1 to {MAX_DEPTH}, not {depth}");
            return Err(Diagnostic::new("option", problem, &stream.span));
        }
        match subscripts {
            "" => depths[first..][..stream.channels().len()].fill(*depth as usize),
            _ => depths[first + offset(stream, name, subscripts)?] = *depth as usize,
        }
    }
    Ok(depths)
}

/// The place in row-major order that text such as `[1, 2]` names.
fn offset(stream: &Stream, name: &str, subscripts: &str) -> Result<usize, Diagnostic> {
    let shape = &stream.stream_type.shape;
    let indices = subscripts[1..].strip_suffix(']').map(|inside| inside.split(','));
    let step = |offset: usize, (index, extent): (&str, &usize)| {
        Some(offset * extent + index.trim().parse().ok().filter(|index: &usize| index < extent)?)
    };
    let found = indices.filter(|indices| indices.clone().count() == shape.len());
    found.and_then(|indices| indices.zip(shape).try_fold(0, step)).ok_or_else(|| {
        let kind = if shape.is_empty() { "is one stream".into() } else { format!("has the shape {shape:?}") };
        Diagnostic::new(
            "unknown-name",
            format!("`depths` names `{name}`, but `{}` {kind}", stream.key),
            &stream.span,
        )
    })
}

fn record(module: &mut Module, networks: &Networks, mut depths: impl Iterator<Item = usize>) {
    for network in networks.values() {
        let body = module.functions[&network.name].body.iter_mut();
        let declarations = body.filter(|operation| matches!(operation.kind, Kind::StreamConstruct));
        for (declaration, stream) in declarations.zip(&network.streams) {
            let own: Vec<_> = depths.by_ref().take(stream.channels().len()).collect();
            declaration.attributes.remove(Key::DEPTHS);
            if own.iter().any(|depth| *depth != stream.stream_type.depth) {
                declaration.attributes.set(Key::DEPTHS, Attribute::numbers("depths", own));
            }
        }
    }
}
