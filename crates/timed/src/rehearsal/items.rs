//! The items of one channel, with the loops that wrote them. Each has only the fields that decide some control.

use super::linear::{Levels, Linear, MAX_LEVELS};

#[derive(Default)]
pub struct Items {
    /// Each with the number of its first item.
    pieces: Vec<(i128, Piece)>,
    length: i128,
}

enum Piece {
    /// Each item is the one before, with `steps` added.
    Run { first: Vec<Linear>, steps: Vec<i128>, length: i128 },
    /// The body is linear in the periods of its writer's level.
    Repeat { level: usize, periods: i128, body: Items },
}

impl Items {
    pub fn put(&mut self, item: Vec<Linear>) {
        self.push(Piece::Run { steps: vec![0; item.len()], first: item, length: 1 });
    }

    /// Joins runs where it can, so that a reader meets no seam between the rows of its writer.
    fn push(&mut self, piece: Piece) {
        let start = self.length;
        self.length += match &piece {
            Piece::Run { length, .. } => *length,
            Piece::Repeat { periods, body, .. } => periods * body.length,
        };
        if let Some((_, Piece::Run { first, steps, length })) = self.pieces.last_mut()
            && let Piece::Run { first: next, steps: next_steps, length: next_length } = &piece
        {
            let ends =
                first.iter().zip(&*steps).map(|(first, step)| *first + Linear::from(*step) * (*length - 1));
            let gaps = ends.zip(next).map(|(last, next)| (*next - last).as_constant());
            if let Some(gaps) = gaps.collect::<Option<Vec<_>>>()
                && (*length == 1 || gaps == *steps)
                && (*next_length == 1 || gaps == *next_steps)
            {
                (*steps, *length) = (gaps, *length + next_length);
                return;
            }
        }
        self.pieces.push((start, piece));
    }

    /// Appends what the periods of a level put, given what one does.
    pub fn put_periods(&mut self, mut body: Self, level: usize, periods: i128) {
        if let [(_, Piece::Run { first, steps, length })] = &mut body.pieces[..]
            && periods > 1
        {
            if *length == 1 {
                *steps = first.iter().map(|field| field.slopes[level]).collect();
            }
            if first.iter().zip(&*steps).all(|(field, step)| field.slopes[level] == step * *length) {
                *length *= periods;
                return self.put_periods(body, level, 1);
            }
        }
        if periods == 1 {
            body.keep_first_period(level);
            body.pieces.into_iter().for_each(|(_, piece)| self.push(piece));
        } else if body.length > 0 {
            self.push(Piece::Repeat { level, periods, body });
        }
    }

    fn keep_first_period(&mut self, level: usize) {
        for (_, piece) in &mut self.pieces {
            match piece {
                Piece::Run { first, .. } => first.iter_mut().for_each(|field| *field = field.at(level, 0)),
                Piece::Repeat { body, .. } => body.keep_first_period(level),
            }
        }
    }

    /// The fields of an item, for a reader with these levels. `None` if it was never put.
    pub fn get(&self, mut position: Linear, levels: &mut Levels) -> Option<impl Iterator<Item = Linear>> {
        let (mut items, mut writer_periods) = (self, [Linear::default(); MAX_LEVELS]);
        while position.base < items.length {
            let next = items.pieces.partition_point(|(start, _)| *start <= position.base);
            let (start, piece) = &items.pieces[next - 1];
            levels.confine(
                position,
                *start,
                items.pieces.get(next).map_or(items.length, |(end, _)| *end) - 1,
            );
            position.base -= start;
            match piece {
                Piece::Repeat { level, body, .. } => {
                    (writer_periods[*level], position) = levels.divide(position, body.length);
                    items = body;
                }
                Piece::Run { first, steps, .. } => {
                    return Some(first.iter().zip(steps).map(move |(field, step)| {
                        let terms = writer_periods.iter().zip(field.slopes).filter(|(_, slope)| *slope != 0);
                        terms.fold(position * *step + field.base.into(), |sum, (period, slope)| {
                            sum + *period * slope
                        })
                    }));
                }
            }
        }
        None
    }
}
