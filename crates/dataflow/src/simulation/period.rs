//! Notices that a run has reached a steady state, so that the rest of that state can be skipped.

use std::rc::Rc;

/// Each watcher sees the period of one more level of loops.
const WATCHERS: usize = 3;

/// How far one run of a loop has come.
#[derive(Clone, Copy, Default)]
pub struct Trips {
    pub left: u64,
    /// Differs between two runs of the loop.
    pub began: usize,
}

impl Trips {
    /// How often what happened between two states can happen again, given each loop in both. `None` for never.
    pub fn periods<'state>(loops: impl Iterator<Item = (&'state Self, &'state Self)>) -> Option<u64> {
        let allowed = |(then, now): (&Self, &Self)| {
            if then.began == now.began { now.left.saturating_sub(1) / (then.left - now.left) } else { 0 }
        };
        loops.filter(|(then, now)| then.left != now.left).map(allowed).min().filter(|periods| *periods > 0)
    }

    pub fn skip(&mut self, then: &Self, periods: u64) {
        self.left -= periods * (then.left - self.left);
    }
}

/// Finds a period by comparing with a state that it renews at doubling intervals.
struct Watcher<State> {
    seen: Option<State>,
    age: usize,
    patience: usize,
}

impl<State> Watcher<State> {
    fn new() -> Self {
        Self { seen: None, age: 0, patience: 0 }
    }
}

pub struct Watchers<State>([Watcher<Rc<State>>; WATCHERS]);

impl<State> Default for Watchers<State> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Watcher::new()))
    }
}

impl<State: Clone> Watchers<State> {
    /// Offers `jump` the state and some earlier ones, until it says that it has skipped ahead.
    pub fn watch(&mut self, state: &mut State, mut jump: impl FnMut(&mut State, &State) -> bool) {
        let (mut copy, mut tried) = (None, None);
        for level in 0..WATCHERS {
            let watcher = &mut self.0[level];
            if let Some(seen) = &watcher.seen
                && tried.replace(Rc::as_ptr(seen)) != Some(Rc::as_ptr(seen))
                && jump(state, seen)
            {
                self.0[..=level].fill_with(Watcher::new);
                return;
            }
            watcher.age += 1;
            if watcher.age > watcher.patience {
                let seen = Some(copy.get_or_insert_with(|| Rc::new(state.clone())).clone());
                *watcher = Watcher { seen, age: 0, patience: 2 * watcher.patience + 1 };
            }
        }
    }
}
