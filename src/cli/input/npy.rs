//! Reads NumPy's `.npy`, as a table with one column of vectors.

use std::io::{BufRead, Cursor, Read};

use half::f16;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::{Cell, Header, Table};
use crate::cli::Failure;
use crate::cli::lines::Place;
use crate::model::limits;

type Widen = fn(&[u8]) -> Vec<f32>;

fn each<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(value).collect()
}

/// The size of a value, and how to read a row of them.
fn reader(dtype: &DType) -> Option<(usize, Widen)> {
    let DType::Plain(plain) = dtype else { return None };
    let size = plain.num_bytes().filter(|_| plain.endianness() != Endianness::Big)?;
    let widen: Widen = match (plain.type_char(), size) {
        (TypeChar::Float, 2) => |row| each(row, |it| f16::from_le_bytes(it).into()),
        (TypeChar::Float, 4) => |row| each(row, f32::from_le_bytes),
        (TypeChar::Float, 8) => |row| each(row, |it| f64::from_le_bytes(it) as f32),
        (TypeChar::Uint, 1) => |row| each(row, |[it]| it.into()),
        (TypeChar::Int, 1) => |row| each(row, |[it]| it.cast_signed().into()),
        _ => return None,
    };
    Some((size, widen))
}

/// An array that is stored column by column, as that of a pandas frame is, has to be held in memory.
fn transposed(
    mut file: impl Read,
    rows: usize,
    dim: usize,
    size: usize,
) -> Result<Vec<u8>, Failure> {
    let mut columns = Vec::new();
    if Some(file.read_to_end(&mut columns)?) != rows.checked_mul(dim * size) {
        return Err("the file is not the size of its array".into());
    }
    let mut by_row = Vec::with_capacity(columns.len());
    for row in 0..rows {
        (0..dim)
            .for_each(|at| by_row.extend_from_slice(&columns[(at * rows + row) * size..][..size]));
    }
    Ok(by_row)
}

/// The number of rows, and the table.
pub fn read(
    mut file: Box<dyn BufRead>,
    takes_lone_vector: bool,
) -> Result<(usize, Table), Failure> {
    let header =
        NpyHeader::from_reader(&mut file).map_err(|it| format!("is not a .npy file: {it}"))?;
    let (size, widen) = reader(&header.dtype())
        .ok_or("the array must be of float16, float32, float64, uint8 or int8, little-endian; save it with .astype('<f4')")?;
    let (rows, dim) = match *header.shape() {
        [rows, dim] => (rows, dim),
        [dim] if takes_lone_vector => (1, dim),
        _ => return Err("the array must have two dimensions, with a vector in each row".into()),
    };
    if !(1..=limits::DIM as u64).contains(&dim) {
        return Err(format!("a row has {dim} values, and a vector has 1 to {}", limits::DIM).into());
    }
    if header.order() == Order::Fortran {
        file = Box::new(Cursor::new(transposed(file, rows as usize, dim as usize, size)?));
    }
    let (rows, mut bytes) = (rows as usize, vec![0; dim as usize * size]);
    let vectors = (0..=rows).filter_map(move |row| {
        let place = Place::Row(row);
        if row == rows {
            let has_more = file.by_ref().bytes().next().transpose().map_err(|it| place.blame(it));
            let extra = || place.blame("the file goes on after its array, and only one is read");
            return has_more.map(|more| more.map(|_| extra())).unwrap_or_else(Some).map(Err);
        }
        let read =
            file.read_exact(&mut bytes).map_err(|it| place.blame(format!("is cut short: {it}")));
        Some(read.map(|()| (place, vec![Cell::Vector(widen(&bytes))])))
    });
    Ok((rows, (Header { place: Place::Row(0), names: vec!["vector".into()] }, Box::new(vectors))))
}
