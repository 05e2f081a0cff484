//! Cuts a product into tiles that each fit one multiplier block.
//!
//! ```text
//! uint24 * uint24, on blocks of 25 x 18    ->    a * b[0:17] + (a * b[17:24] << 17)
//! ```

use alluvion_ir::Scalar;

use crate::part::Multiplier;

/// Some neighbouring bits of a factor. Only the highest piece has the factor's sign.
#[derive(Clone, Copy)]
pub struct Piece {
    pub place: u32,
    pub scalar: Scalar,
}

/// The product of a piece of each factor.
#[derive(Clone, Copy)]
pub struct Tile {
    pub pieces: [Piece; 2],
    pub is_logic: bool,
}

impl Tile {
    pub fn place(&self) -> u32 {
        self.pieces[0].place + self.pieces[1].place
    }
}

/// Whether the low `width` bits of a product are too little work for a block.
pub fn suits_logic(multiplier: &Multiplier, factors: [Scalar; 2], width: u32) -> bool {
    let [left, right] = factors.map(|factor| factor.width().min(width));
    let partial_bits: u32 = (0..left).map(|row| right.min(width - row)).sum();
    left.min(right) < multiplier.min_factor_bits
        || partial_bits <= multiplier.max_logic_bits
        || width.min(left + right) < multiplier.min_product_bits
}

/// The tiles that reach the low `width` bits. Each factor takes the side of the blocks that needs fewer of them.
pub fn cut_into_tiles(multiplier: &Multiplier, factors: [Scalar; 2], width: u32) -> Vec<Tile> {
    let [long, short] = multiplier.factor_bits;
    let ways = [[long, short], [short, long]].map(|sides| tiles_of(multiplier, factors, sides, width));
    ways.into_iter().min_by_key(|tiles| (blocks_among(tiles), tiles.len())).expect("there are two")
}

pub fn count_blocks(multiplier: &Multiplier, factors: [Scalar; 2], width: u32) -> usize {
    blocks_among(&cut_into_tiles(multiplier, factors, width))
}

fn blocks_among(tiles: &[Tile]) -> usize {
    tiles.iter().filter(|tile| !tile.is_logic).count()
}

fn tiles_of(multiplier: &Multiplier, factors: [Scalar; 2], sides: [u32; 2], width: u32) -> Vec<Tile> {
    // A signed block gives up one bit to take an unsigned piece.
    let is_unsigned = multiplier.has_unsigned_mode && factors.iter().all(|factor| !factor.is_signed());
    let [lefts, rights] =
        [0, 1].map(|side| pieces(factors[side], sides[side], sides[side] - u32::from(!is_unsigned)));
    let mut tiles = Vec::new();
    for left in lefts {
        for &right in rights.iter().filter(|right| left.place + right.place < width) {
            let kept = width - left.place - right.place;
            let is_logic = suits_logic(multiplier, [left.scalar, right.scalar], kept);
            tiles.push(Tile { pieces: [left, right], is_logic });
        }
    }
    tiles
}

fn pieces(factor: Scalar, signed_bits: u32, unsigned_bits: u32) -> Vec<Piece> {
    let top_bits = if factor.is_signed() { signed_bits } else { unsigned_bits };
    let (mut place, mut pieces) = (0, Vec::new());
    while factor.width() - place > top_bits {
        pieces.push(Piece { place, scalar: Scalar::unsigned(unsigned_bits) });
        place += unsigned_bits;
    }
    pieces.push(Piece { place, scalar: Scalar::integer(factor.width() - place, factor.is_signed()) });
    pieces
}
