//! A file that is read twice: for its lines, and then to copy all but some of them.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use crate::cli::{Failure, lines};

const BYTES_A_THREAD: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Where a line is. Its bytes include its ending.
pub struct Place {
    pub number: usize,
    pub bytes: Range<u64>,
}

impl Place {
    pub fn blame(&self, error: impl Display) -> Failure {
        lines::at_line(self.number, error)
    }
}

trait Rereadable: Read + Seek {}
impl<T: Read + Seek> Rereadable for T {}

pub struct Input {
    reader: Box<dyn Rereadable>,
    pub length: u64,
    /// As far as the last pass read.
    pub lines: usize,
    /// A file on disk, and when it was last written before it was opened.
    on_disk: Option<(File, SystemTime)>,
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path == "-" {
            return Self::hold(io::stdin().lock());
        }
        let file = File::open(path)?;
        let about = file.metadata()?;
        if !about.is_file() {
            return Self::hold(file);
        }
        let on_disk = Some((file.try_clone()?, about.modified()?));
        Ok(Self { reader: Box::new(file), length: about.len(), lines: 0, on_disk })
    }

    /// A pipe cannot be read twice, and a temporary file would leave its text on the disk.
    fn hold(mut pipe: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        let length = pipe.read_to_end(&mut bytes)? as u64;
        Ok(Self { reader: Box::new(Cursor::new(bytes)), length, lines: 0, on_disk: None })
    }

    /// Gives `visit` the lines, some at a time and without any byte order mark, until it has an
    /// answer.
    pub fn in_batches<T>(
        &mut self,
        mut visit: impl FnMut(Vec<(Place, &[u8])>) -> Result<Option<T>, Failure>,
    ) -> Result<Option<T>, Failure> {
        let mut buffer = vec![0; BYTES_A_THREAD * rayon::current_num_threads()];
        let (mut offset, mut number) = (0, 0);
        while offset < self.length {
            let size = (self.length - offset).min(buffer.len() as u64) as usize;
            self.reader.seek(io::SeekFrom::Start(offset))?;
            self.reader.read_exact(&mut buffer[..size])?;
            let is_last = offset + size as u64 == self.length;
            let ends = memchr::memchr_iter(b'\n', &buffer[..size]).map(|at| at + 1);
            let unended = (is_last && buffer[size - 1] != b'\n').then_some(size);
            let (mut lines, mut start) = (Vec::new(), 0);
            for end in ends.chain(unended) {
                let line = &buffer[start..end];
                let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
                number += 1;
                // The file's own mark is no part of its first line, so it outlasts that.
                let from = if number == 1 { end - line.len() } else { start };
                lines.push((
                    Place { number, bytes: offset + from as u64..offset + end as u64 },
                    line,
                ));
                start = end;
            }
            (offset, self.lines) = (offset + start as u64, number);
            if lines.is_empty() {
                buffer.resize(2 * buffer.len(), 0);
            } else if let Some(answer) = visit(lines)? {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    /// Copies all but the `gaps`, which are in order.
    pub fn copy_without(
        mut self,
        gaps: impl Iterator<Item = Range<u64>>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.check_unchanged()?;
        self.reader.rewind()?;
        let (mut reader, mut at) = (BufReader::with_capacity(1 << 16, &mut self.reader), 0);
        for gap in gaps.chain(std::iter::once(self.length..self.length)) {
            io::copy(&mut reader.by_ref().take(gap.start - at), out)?;
            reader.seek_relative((gap.end - gap.start) as i64)?;
            at = gap.end;
        }
        self.check_unchanged()?;
        out.flush()
    }

    fn check_unchanged(&self) -> io::Result<()> {
        let Some((file, modified)) = &self.on_disk else { return Ok(()) };
        let now = file.metadata()?;
        if (now.len(), now.modified()?) == (self.length, *modified) {
            return Ok(());
        }
        Err(io::Error::other("the file changed while it was being read"))
    }
}
