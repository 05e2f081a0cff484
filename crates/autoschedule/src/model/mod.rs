//! Predicts the cycles and the area of each way to tile a band.

mod banks;
mod menu;
mod timing;

use std::rc::Rc;

pub use banks::{ArrayCost, Banks, Counts, array_cost, common_banks};
pub use menu::{Menu, STEERING_TABLES, Sizing};
use smallvec::SmallVec;
pub use timing::Order;

use crate::amounts::Amounts;
use crate::survey::{AxisSet, MAX_AXES, members};

/// How many trips of each axis run side by side.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lanes(pub [u16; MAX_AXES]);

impl Lanes {
    pub const SINGLE: Self = Self([1; MAX_AXES]);

    pub fn of(self, axis: usize) -> usize {
        self.0[axis].into()
    }

    pub fn along(self, axes: AxisSet) -> f64 {
        members(axes).map(|axis| f64::from(self.0[axis])).product()
    }

    pub fn count(self) -> f64 {
        self.along(AxisSet::MAX)
    }

    /// With single lanes along the other axes.
    fn restricted(self, axes: AxisSet) -> Self {
        Self(std::array::from_fn(|axis| if axes >> axis & 1 == 1 { self.0[axis] } else { 1 }))
    }
}

/// One way to tile a band, and what comes of it.
pub struct Shape {
    pub lanes: Lanes,
    /// The initiation interval to ask for, and the one to expect.
    pub asked_interval: usize,
    pub interval: usize,
    /// Whether a slightly longer recurrence would lengthen that.
    pub is_tight: bool,
    pub order: Order,
    /// Whether it changes the order of a float sum.
    pub reassociates: bool,
    /// Over all the band's runs.
    pub cycles: f64,
    pub trips: f64,
    /// The copies of each kind of unit.
    pub units: SmallVec<[(usize, f64); 2]>,
    /// What it takes beside those and the arrays.
    pub logic: Amounts,
    /// Its operations once it is unrolled.
    pub size: f64,
    /// What each array that it uses must have.
    pub banks: SmallVec<[Rc<Banks>; 4]>,
}

impl Shape {
    /// Whether it needs no primitive. The hardware compiler then chooses the order itself.
    pub fn is_plain(&self) -> bool {
        self.lanes == Lanes::SINGLE && self.asked_interval == 1
    }
}
