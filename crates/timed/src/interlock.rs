//! Makes native code find the conflicts at a loop's [`Interlock`].
//!
//! The code keeps the elements that the last few trips claimed, and looks there for each one that it checks.
//! It tells the engine how far back the nearest conflict was, and when the trip is over, that it has passed.

use alluvion_ir::{Affine, ArrayType, Binary, Builder, Kind, Operation, Predicate, Scalar, Value, walk};
use alluvion_rtl::timing::Interlock;

use crate::model::InterlockSites;

/// The variables of one run of a loop.
pub struct Watch {
    /// Trips count from one, so that zero is none.
    trip: Value,
    storages: Vec<Claims>,
    pass_site: usize,
    /// The interlock's.
    pub stage: usize,
}

/// The recent claims on one array or variable.
struct Claims {
    /// A ring with a place for each claim of each trip in flight.
    elements: Value,
    trips: Value,
    places: usize,
    next_place: Value,
    /// The last earlier trip that claimed what this one checks.
    rival: Value,
    /// For a conflict with the trip before, with the one before that, and so on.
    sites: std::ops::Range<usize>,
}

fn read(builder: &mut Builder, variable: Value) -> Value {
    builder.load(variable, Vec::new())
}

impl Watch {
    /// To stand just before the loop.
    pub fn new(builder: &mut Builder, nest: &Operation, sites: &InterlockSites) -> Self {
        let mut counts = vec![0; sites.conflicts.len()];
        walk(std::slice::from_ref(nest), &mut |operation| {
            if let Some(storage) = operation.attributes.get(Interlock::CLAIMS) {
                counts[storage as usize] += 1;
            }
        });
        let mut storages = Vec::new();
        for (sites, count) in sites.conflicts.iter().zip(counts) {
            let places = count * (sites.len() + 1);
            let [elements, trips] =
                [(); 2].map(|()| builder.allocate(ArrayType::new(Scalar::Index, [places]), None));
            let [next_place, rival] = [(); 2].map(|()| builder.variable(Scalar::Index, None));
            storages.push(Claims { elements, trips, places, next_place, rival, sites: sites.clone() });
        }
        Self {
            trip: builder.variable(Scalar::Index, None),
            storages,
            pass_site: sites.pass,
            stage: sites.stage,
        }
    }

    /// To stand before each operation of the loop.
    pub fn access(&self, builder: &mut Builder, operation: &Operation) {
        let (Kind::Load { array, indices } | Kind::Store { array, indices, .. }) = &operation.kind else {
            return;
        };
        let [checks, claims] = [Interlock::CHECKS, Interlock::CLAIMS]
            .map(|key| operation.attributes.get(key).map(|storage| &self.storages[storage as usize]));
        if checks.or(claims).is_none() {
            return;
        }
        let (shape, mut number) = (builder.values.array(*array).shape.clone(), Affine::default());
        for (axis, index) in indices.iter().enumerate() {
            number = if axis == 0 { index.clone() } else { number * shape[axis] as i64 + index.clone() };
        }
        let (element, trip) = (builder.apply(number), read(builder, self.trip));
        if let Some(own) = checks {
            own.check(builder, element, trip);
        }
        if let Some(own) = claims {
            own.claim(builder, element, trip);
        }
    }

    /// To stand before each call that comes after the interlock. `tell` sends a word with the site that it is given.
    pub fn tell_conflicts(&self, builder: &mut Builder, tell: &dyn Fn(&mut Builder, Affine)) {
        let trip = read(builder, self.trip);
        for own in &self.storages {
            let rival = read(builder, own.rival);
            let distance = Affine::from(trip) - Affine::from(rival);
            let exists = builder.compare_with(Predicate::NotEqual, rival, 0);
            let is_near = builder.compare_affine(
                Predicate::LessEqual,
                distance.clone(),
                (own.sites.len() as i64).into(),
            );
            let conflicts = builder.binary(Binary::And, exists, is_near);
            builder.if_then(conflicts, |builder| tell(builder, distance + (own.sites.start as i64 - 1)));
            builder.set(own.rival, 0);
        }
    }

    /// To stand before each trip, and after the loop.
    pub fn end_trip(&self, builder: &mut Builder, tell: &dyn Fn(&mut Builder, Affine)) {
        self.tell_conflicts(builder, tell);
        let trip = read(builder, self.trip);
        let has_begun = builder.compare_with(Predicate::NotEqual, trip, 0);
        builder.if_then(has_begun, |builder| tell(builder, (self.pass_site as i64).into()));
        let next = builder.binary_with(Binary::Add, trip, 1);
        builder.store(next, self.trip, Vec::new());
    }
}

impl Claims {
    fn check(&self, builder: &mut Builder, element: Value, trip: Value) {
        builder.for_range(None, 0.into(), (self.places as i64).into(), |builder, place| {
            let [claimed, claimant] =
                [self.elements, self.trips].map(|ring| builder.load(ring, vec![place.into()]));
            let is_same = builder.compare(Predicate::Equal, claimed, element);
            let is_earlier = builder.compare(Predicate::Less, claimant, trip);
            let conflicts = builder.binary(Binary::And, is_same, is_earlier);
            builder.if_then(conflicts, |builder| {
                let known = read(builder, self.rival);
                let latest = builder.binary(Binary::Maximum, known, claimant);
                builder.store(latest, self.rival, Vec::new());
            });
        });
    }

    fn claim(&self, builder: &mut Builder, element: Value, trip: Value) {
        let place = read(builder, self.next_place);
        builder.store(element, self.elements, vec![place.into()]);
        builder.store(trip, self.trips, vec![place.into()]);
        let next = builder.apply((Affine::from(place) + 1).modulo(self.places as i64));
        builder.store(next, self.next_place, Vec::new());
    }
}
