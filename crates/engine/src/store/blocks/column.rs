//! One column of a block: its distinct values, and for each row the position of its value among them.
//!
//! Before LZ4, it is the lengths of the values, the values in postcard's encoding, and then the positions. A position
//! takes one byte, or two if there are over 256 values. There are none if all rows differ or all are the same.

use foldhash::{HashMap, HashMapExt};
use serde::{Deserialize, Serialize};

/// The bytes are not what this version writes.
#[derive(Debug)]
pub struct Damaged;

impl From<postcard::Error> for Damaged {
    fn from(_: postcard::Error) -> Self {
        Self
    }
}

pub struct Column {
    bytes: Vec<u8>,
    /// Where each value starts in `bytes`, and where the last one ends.
    bounds: Vec<usize>,
    positions: Vec<u16>,
}

/// What was made of each distinct value of a column.
pub struct Values<'a, T> {
    values: Vec<T>,
    positions: &'a [u16],
}

impl<T> Values<'_, T> {
    pub fn of(&self, row: usize) -> &T {
        &self.values[usize::from(self.positions[row])]
    }
}

/// There may be at most 65,536 cells.
pub fn encode<T: Serialize>(cells: impl ExactSizeIterator<Item = T>) -> postcard::Result<Vec<u8>> {
    let (mut encoded, mut bounds) = (Vec::new(), Vec::with_capacity(cells.len() + 1));
    bounds.push(0);
    for cell in cells {
        encoded = postcard::to_extend(&cell, encoded)?;
        bounds.push(encoded.len());
    }
    let (mut known, mut values) = (HashMap::<&[u8], u16>::with_capacity(bounds.len()), Vec::new());
    let mut positions: Vec<u16> = Vec::with_capacity(bounds.len());
    for cell in bounds.windows(2).map(|bounds| &encoded[bounds[0]..bounds[1]]) {
        let repeated = positions.last().copied().filter(|&last| values.get(usize::from(last)) == Some(&cell));
        positions.push(repeated.unwrap_or_else(|| {
            *known.entry(cell).or_insert_with(|| {
                values.push(cell);
                (values.len() - 1) as u16
            })
        }));
    }
    let mut bytes = postcard::to_stdvec(&Vec::from_iter(values.iter().map(|value| value.len())))?;
    values.iter().for_each(|value| bytes.extend_from_slice(value));
    match position_width(values.len(), positions.len()) {
        0 => {}
        1 => bytes.extend(positions.iter().map(|&position| position as u8)),
        _ => bytes.extend(positions.iter().flat_map(|position| position.to_le_bytes())),
    }
    Ok(lz4_flex::block::compress_prepend_size(&bytes))
}

fn position_width(values: usize, rows: usize) -> usize {
    match values {
        _ if values == 1 || values == rows => 0,
        ..=256 => 1,
        _ => 2,
    }
}

impl Column {
    /// The result has a value for each of the `rows`.
    pub fn decode(compressed: &[u8], rows: u16) -> Result<Self, Damaged> {
        let bytes = lz4_flex::block::decompress_size_prepended(compressed).map_err(|_| Damaged)?;
        let (lengths, rest) = postcard::take_from_bytes::<Vec<u32>>(&bytes)?;
        let mut end = bytes.len() - rest.len();
        let mut bounds = vec![end];
        bounds.extend(lengths.iter().map(|&length| {
            end = end.saturating_add(length as usize);
            end
        }));
        let stored = bytes.get(end..).ok_or(Damaged)?;
        let positions: Vec<u16> = match position_width(lengths.len(), rows.into()) {
            0 if lengths.len() == 1 => vec![0; rows.into()],
            0 => (0..rows).collect(),
            1 => stored.iter().map(|&position| position.into()).collect(),
            _ => stored.as_chunks().0.iter().map(|&position| u16::from_le_bytes(position)).collect(),
        };
        let highest = positions.iter().copied().max().map_or(0, usize::from);
        if positions.len() != usize::from(rows) || highest >= lengths.len() {
            return Err(Damaged);
        }
        Ok(Self { bytes, bounds, positions })
    }

    pub fn cell<'a, T: Deserialize<'a>>(&'a self, row: usize) -> Result<T, Damaged> {
        self.value(self.positions[row].into())
    }

    /// Calls `make` once for each distinct value.
    pub fn map<'a, T: Deserialize<'a>, U>(
        &'a self,
        mut make: impl FnMut(T) -> U,
    ) -> Result<Values<'a, U>, Damaged> {
        self.map_encoded(|bytes| postcard::from_bytes(bytes).map(&mut make))
    }

    /// The same for a `make` that decodes only what it needs.
    pub fn map_encoded<'a, U>(
        &'a self,
        mut make: impl FnMut(&'a [u8]) -> postcard::Result<U>,
    ) -> Result<Values<'a, U>, Damaged> {
        let mut values = Vec::with_capacity(self.bounds.len());
        for bounds in self.bounds.windows(2) {
            values.push(make(&self.bytes[bounds[0]..bounds[1]])?);
        }
        Ok(Values { values, positions: &self.positions })
    }

    fn value<'a, T: Deserialize<'a>>(&'a self, position: usize) -> Result<T, Damaged> {
        Ok(postcard::from_bytes(&self.bytes[self.bounds[position]..self.bounds[position + 1]])?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_width_of_position_gives_its_cells_back() {
        for distinct in [1, 2, 256, 257, 999, 1000] {
            let cells = Vec::from_iter((0..1000_u32).map(|row| row * 7919 % distinct));
            let column = Column::decode(&encode(cells.iter()).unwrap(), 1000).unwrap();
            let doubled = column.map(|cell: u32| cell * 2).unwrap();
            for (row, &cell) in cells.iter().enumerate() {
                assert_eq!((column.cell::<u32>(row).unwrap(), *doubled.of(row)), (cell, cell * 2));
            }
        }
    }

    #[test]
    fn a_column_that_does_not_fit_its_rows_is_refused() {
        let encoded = encode([1, 2, 1].iter()).unwrap();
        assert!(Column::decode(&encoded, 3).is_ok());
        assert!(Column::decode(&encoded, 4).is_err());
        assert!(Column::decode(&encoded[..encoded.len() - 1], 3).is_err());
    }
}
