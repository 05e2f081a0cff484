//! How many cycles an instance has been busy by each of some cycles.

/// Points after which they are thinned out.
const MAX_POINTS: usize = 192;

/// Between two points, the busy cycles are spread about evenly.
#[derive(Clone, Default)]
pub struct Timeline {
    pub points: Vec<(u64, u64)>,
    /// Stalls shorter than this may leave no point.
    pub resolution: u64,
}

impl Timeline {
    pub fn add(&mut self, cycle: u64, busy: u64) {
        let last = self.points.last().copied();
        let point = last.map_or((cycle, busy), |last| (cycle.max(last.0), busy.max(last.1)));
        if last != Some(point) {
            if self.points.len() == MAX_POINTS {
                self.thin_out();
            }
            self.points.push(point);
        }
    }

    /// Keeps both ends of every long stretch, and at most half of the points.
    fn thin_out(&mut self) {
        let span = self.points[MAX_POINTS - 1].0 - self.points[0].0;
        self.resolution = (2 * self.resolution).min(span).max(span / (MAX_POINTS as u64 / 4) + 1);
        let mut kept = 1;
        for position in 1..MAX_POINTS {
            let (point, next) = (self.points[position], self.points.get(position + 1));
            if next.is_none_or(|next| next.0 - self.points[kept - 1].0 >= self.resolution) {
                self.points[kept] = point;
                kept += 1;
            }
        }
        self.points.truncate(kept);
    }
}
