//! The stall rule of [`alluvion_rtl::timing`] in the form that is cheapest to follow.
//!
//! Give each call the *position* that it would have if nothing ever stalled: the start of its
//! iteration plus its stage. It then happens some *delay* after that, and the rule comes to this: a call
//! is delayed as much as any that is earlier in the program and not later in position, and more if its
//! stream needs it.

use std::collections::VecDeque;

#[derive(Clone, Default)]
pub struct Stalls {
    /// The delay of every call still to come.
    pub floor: u64,
    /// Positions and the delay from each on, both rising. Only late calls leave these.
    pub ahead: VecDeque<(u64, u64)>,
    pub highest: u64,
}

impl Stalls {
    /// The least delay of the next call, whose iteration starts at `base`.
    #[inline(always)]
    pub fn delay(&mut self, base: u64, position: u64, late: bool) -> u64 {
        if self.ahead.is_empty() {
            self.floor
        } else {
            self.look_ahead(if late { base } else { position }, position)
        }
    }

    /// No call to come has a position before `passed`.
    fn look_ahead(&mut self, passed: u64, position: u64) -> u64 {
        while let Some((_, delay)) = self.ahead.pop_front_if(|(from, _)| *from <= passed) {
            self.floor = delay;
        }
        let last =
            self.ahead.iter().rev().take_while(|_| passed < position).find(|(from, _)| *from <= position);
        last.map_or(self.floor, |(_, delay)| *delay)
    }

    /// Records a call's delay, and gives the cycles that this adds to the whole run.
    #[inline(always)]
    pub fn hold(&mut self, position: u64, delay: u64, late: bool) -> u64 {
        if late {
            self.hold_from(position, delay);
        } else {
            self.floor = self.floor.max(delay);
            while self.ahead.pop_front_if(|(_, later)| *later <= delay).is_some() {}
        }
        let added = delay.saturating_sub(self.highest);
        self.highest += added;
        added
    }

    fn hold_from(&mut self, position: u64, delay: u64) {
        let place = self.ahead.iter().rposition(|(from, _)| *from <= position).map_or(0, |before| before + 1);
        if delay > place.checked_sub(1).map_or(self.floor, |before| self.ahead[before].1) {
            while self.ahead.get(place).is_some_and(|(_, later)| *later <= delay) {
                self.ahead.remove(place);
            }
            self.ahead.insert(place, (position, delay));
        }
    }
}
