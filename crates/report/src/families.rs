//! Gathers the instances of a mapped kernel, and the channels of an array of streams, so that a report's size
//! follows the source and not the hardware.

use alluvion_timed::Profile;
use indexmap::IndexMap;

#[derive(Clone)]
pub struct Family {
    pub name: String,
    /// Positions among the profile's kernels, or among its streams.
    pub members: Vec<usize>,
    /// Each member's place in the mapping, along the axes in which they differ.
    pub places: Vec<Vec<usize>>,
}

pub struct Families {
    pub kernels: Vec<Family>,
    pub streams: Vec<Family>,
    /// For each instance, and for each channel.
    pub of_kernel: Vec<usize>,
    pub of_stream: Vec<usize>,
}

/// Takes `cell_1_2` or `cell_1_2#3` apart.
fn stem_and_place(name: &str) -> (&str, Vec<usize>) {
    let (mut stem, mut place) = (name, Vec::new());
    while let Some((rest, Ok(number))) = stem.rsplit_once(['_', '#']).map(|(rest, last)| (rest, last.parse()))
    {
        stem = rest;
        place.insert(0, number);
    }
    (stem, place)
}

impl Family {
    pub fn single(name: &str, member: usize) -> Self {
        Self { name: name.into(), members: vec![member], places: vec![Vec::new()] }
    }

    /// How many members there are along each axis, if they fill a box.
    pub fn shape(&self) -> Option<Vec<usize>> {
        let extent = |axis: usize| self.places.iter().map(|place| place[axis] + 1).max().unwrap_or(1);
        let shape: Vec<_> = (0..self.places[0].len()).map(extent).collect();
        let size = shape.iter().try_fold(1usize, |size, extent| size.checked_mul(*extent));
        (size == Some(self.members.len())).then_some(shape)
    }

    /// Such as `32×32` or `×4`, and nothing for one member.
    pub fn size(&self) -> String {
        match self.shape().as_deref() {
            Some([]) => String::new(),
            Some(shape @ [_, _, ..]) => shape.iter().map(usize::to_string).collect::<Vec<_>>().join("×"),
            _ => format!("×{}", crate::words::grouped(self.members.len() as u64)),
        }
    }

    fn drop_constant_axes(&mut self) {
        let varies = |axis: &usize| self.places.iter().any(|place| place[*axis] != self.places[0][*axis]);
        let axes: Vec<_> = (0..self.places[0].len()).filter(varies).collect();
        for place in self.places.iter_mut() {
            *place = axes.iter().map(|axis| place[*axis]).collect();
        }
    }
}

impl Families {
    pub fn new(profile: &Profile) -> Self {
        let (mut kernels, mut of_kernel) = (IndexMap::<_, Family>::new(), Vec::<usize>::new());
        let mut places = Vec::<Vec<usize>>::new();
        for (number, kernel) in profile.kernels.iter().enumerate() {
            let own_name = kernel.name.rsplit('.').next().unwrap_or_default();
            let (stem, own) = stem_and_place(own_name);
            let place =
                kernel.parent.iter().flat_map(|parent| &places[*parent]).chain(&own).copied().collect();
            // The line tells the kernels `stage_1` and `stage_2` from two instances of `stage`.
            let key =
                (kernel.parent.map(|parent| of_kernel[parent]), stem, own.len(), kernel.span.position());
            let entry = kernels.entry(key);
            of_kernel.push(entry.index());
            places.push(place);
            let family = entry.or_insert(Family { name: own_name.into(), members: vec![], places: vec![] });
            family.members.push(number);
            family.places.push(places[number].clone());
            while family.name != stem && !is_prefix(&family.name, own_name) {
                family.name.truncate(family.name.rfind(['_', '#']).unwrap_or(0));
            }
        }
        let parents: Vec<_> = kernels.keys().map(|key| key.0.filter(|parent| *parent > 0)).collect();
        let mut kernels: Vec<_> = kernels.into_values().collect();
        for (family, parent) in parents.into_iter().enumerate() {
            kernels[family].drop_constant_axes();
            if let Some(parent) = parent {
                kernels[family].name = format!("{}.{}", kernels[parent].name, kernels[family].name);
            }
        }

        let (mut streams, mut of_stream) = (IndexMap::<_, Family>::new(), Vec::new());
        for (number, stream) in profile.streams.iter().enumerate() {
            let stem = stream.name.split('[').next().unwrap_or_default();
            let entry = streams.entry((stem, stream.span.position()));
            of_stream.push(entry.index());
            let family = entry.or_insert(Family { name: stem.into(), members: vec![], places: vec![] });
            family.places.push(vec![family.members.len()]);
            family.members.push(number);
        }
        streams.values_mut().for_each(Family::drop_constant_axes);
        Self { kernels, streams: streams.into_values().collect(), of_kernel, of_stream }
    }
}

fn is_prefix(prefix: &str, name: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '#']))
}
