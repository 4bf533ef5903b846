//! What Linux says of this process's memory. Other systems say nothing, so there only reservations
//! and the indexes count, against a limit that the operator gives.

use std::fs::read_to_string;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

/// How long a reading of the resident size serves.
const FRESH: Duration = Duration::from_millis(1);

const ADDRESS_SPACE: [Resource; 2] = [Resource::As, Resource::Data];

/// The least of the machine's memory, and the limits of the process and its control groups.
pub fn available() -> Option<usize> {
    let machine = read_to_string("/proc/meminfo").ok().and_then(|text| {
        let kibibytes = text.strip_prefix("MemTotal:")?.split_whitespace().next()?;
        Some(kibibytes.parse::<usize>().ok()? * 1024)
    });
    // These count address space, of which thread stacks and the allocator take much.
    let process = ADDRESS_SPACE.map(|it| Some(getrlimit(it).current? as usize / 2));
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = group_limit(&groups, Path::new("/sys/fs/cgroup"));
    [machine, group].into_iter().chain(process).flatten().min()
}

/// Whether memory that is mapped counts against a limit even if it is never touched.
pub fn is_address_space_limited() -> bool {
    ADDRESS_SPACE.iter().any(|&limit| getrlimit(limit).current.is_some())
}

/// A group is bound by its ancestors too, and in a container only the root of the tree is there.
fn group_limit(groups: &str, mount: &Path) -> Option<usize> {
    let limit = |line: &str| {
        let (root, file, path) = match line.split_once(':')?.1.split_once(":/")? {
            ("", path) => (mount.to_owned(), "memory.max", path),
            ("memory", path) => (mount.join("memory"), "memory.limit_in_bytes", path),
            _ => return None,
        };
        let read = |path| read_to_string(root.join(path).join(file)).ok()?.trim().parse().ok();
        Path::new(path).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit).min()
}

/// Resident bytes that no file backs, and which the kernel therefore cannot take back.
pub fn resident() -> usize {
    static LAST: Mutex<Option<(Instant, usize)>> = Mutex::new(None);
    if let Some((_, bytes)) = LAST.lock().filter(|(time, _)| time.elapsed() < FRESH) {
        return bytes;
    }
    let pages = read_to_string("/proc/self/statm").ok().and_then(|text| {
        let mut counts = text.split(' ').skip(1).map_while(|count| count.parse::<usize>().ok());
        counts.next()?.checked_sub(counts.next()?)
    });
    LAST.lock().insert((Instant::now(), pages.unwrap_or(0) * rustix::param::page_size())).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_on_the_path_sets_the_limit() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("a/b/memory.max", "max\n"),
            ("a/memory.max", "3000\n"),
            ("other/memory.max", "1\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        let limit = |groups| group_limit(groups, mount.path());
        assert_eq!(limit("0::/a/b\n"), Some(3000));
        assert_eq!(limit("5:cpu:/other\n4:memory:/not/mounted\n0::/a/b\n"), Some(2000));
        assert_eq!(limit("0::/\n"), None);
    }
}
