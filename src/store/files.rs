//! File operations that must survive a power cut, or leave nothing behind.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Kept free beyond any need that is known, since sled does not open on a full disk.
pub const SPARE_BYTES: u64 = 32 << 20;

/// Makes a file's contents, or a folder's list of names, durable.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), sync)
}

/// Makes a folder, and its parents, that only this user can enter.
pub fn create_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync_parent(path)
}

pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    sync_parent(path)
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_parent(to)
}

pub fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// Every regular file under `folder`, smallest first. Links are not followed.
fn files_under(folder: &Path) -> io::Result<Vec<(fs::Metadata, PathBuf)>> {
    let mut files = Vec::new();
    for path in list(folder)? {
        match fs::symlink_metadata(&path)? {
            metadata if metadata.is_dir() => files.extend(files_under(&path)?),
            metadata if metadata.is_file() => files.push((metadata, path)),
            _ => {}
        }
    }
    files.sort_by_key(|(metadata, _)| metadata.len());
    Ok(files)
}

pub fn bytes_under(folder: &Path) -> io::Result<u64> {
    Ok(files_under(folder)?.iter().map(|(metadata, _)| metadata.blocks() * 512).sum())
}

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail * disk.f_frsize)
}

/// Fails as a full disk does, unless the disk of `path` has room for `bytes`.
pub fn check_free(path: &Path, bytes: u64) -> io::Result<()> {
    if free_bytes(path)? >= bytes { Ok(()) } else { Err(io::ErrorKind::StorageFull.into()) }
}

pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    create_folder(to)?;
    for (_, path) in files_under(from)? {
        let target = to.join(path.strip_prefix(from).expect("it was listed there"));
        fs::create_dir_all(target.parent().expect("it was joined to a folder"))?;
        fs::copy(path, target)?;
    }
    Ok(())
}

pub fn zero(file: File) -> io::Result<()> {
    let mut zeros = io::repeat(0).take(file.metadata()?.len());
    let mut file = io::BufWriter::with_capacity(1 << 20, file);
    io::copy(&mut zeros, &mut file)?;
    file.into_inner()?.sync_data()
}

/// Zeroes every file under `folder`, and then removes it: unlinking alone leaves the bytes on
/// the disk. Small files go first, and so the keys before the rows.
pub fn shred(folder: &Path) -> io::Result<()> {
    for (_, path) in files_under(folder)? {
        zero(File::options().write(true).open(path)?)?;
    }
    fs::remove_dir_all(folder)?;
    sync_parent(folder)
}
