//! What only sled has to get right: restarts, what a crash leaves, damage and erasure.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Disk, append, commit, read_all, row, sealed};
use crate::store::parcels::{self, Family};
use crate::store::{DataDir, Repository, StoreError, StoredCollection, files};

const SECRET: &[u8] = b"a marked secret";

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let within = |path: PathBuf| if path.is_dir() { files_under(&path) } else { vec![path] };
    files::list(folder).unwrap().into_iter().flat_map(within).collect()
}

fn holds_secret(folder: &Path) -> bool {
    let holds = |path| fs::read(path).unwrap().windows(SECRET.len()).any(|run| run == SECRET);
    files_under(folder).into_iter().any(holds)
}

/// Hard links to the files under `folder`. They show what merely unlinking would leave behind.
fn link_files(disk: &Disk, folder: &Path) -> PathBuf {
    let links = disk.root.path().join("links");
    fs::create_dir(&links).unwrap();
    for (at, path) in files_under(folder).into_iter().enumerate() {
        fs::hard_link(path, links.join(at.to_string())).unwrap();
    }
    links
}

fn is_zeroed(folder: &Path) -> bool {
    files_under(folder).iter().all(|path| fs::read(path).unwrap().iter().all(|&byte| byte == 0))
}

/// Writes to a closed store's database as a commit does before its marker.
fn write_unmarked(disk: &Disk, family: Family, rows: &[(u64, Vec<u8>)]) {
    let db = sled::open(disk.generation(1).join("sled")).unwrap();
    for (key, value) in parcels::pack(family, rows.iter().map(|(at, it)| (*at, &it[..]))) {
        db.insert(key, value).unwrap();
    }
    db.flush().unwrap();
}

#[test]
fn a_restart_finds_rows_checkpoint_and_manifest() {
    let disk = Disk::new();
    let store = disk.create();
    let rows = append(&*store, &[10, 9000, 10]);
    store.save_checkpoint(&sealed(b"trained")).unwrap();
    let (extent, store) = (store.extent(), disk.restart(&*store));
    assert_eq!((store.extent(), read_all(&*store, 0..9)), (extent, rows));
    assert_eq!(store.load_checkpoint().unwrap().unwrap(), b"trained");
    assert_eq!(disk.folder().manifest().unwrap(), b"first");
}

/// sled never syncs its blob files.
#[test]
fn no_size_of_row_makes_a_blob() {
    let disk = Disk::new();
    let mut store = disk.create();
    for sizes in [&[4 << 20][..], &[4090; 1500], &[40; 50_000]] {
        append(&*store, sizes);
        (0..30).for_each(|_| drop(append(&*store, &[4000])));
        store.save_checkpoint(&sealed(&row(0, 2 << 20).1)).unwrap();
        assert_eq!(files_under(&disk.generation(1).join("sled/blobs")), [""; 0].map(PathBuf::from));
        store = disk.restart(&*store);
    }
}

#[test]
fn unmarked_rows_are_discarded_and_noted_until_a_purge() {
    let disk = Disk::new();
    let store = disk.create();
    let mut rows = append(&*store, &[10, 10]);
    store.close().unwrap();
    write_unmarked(&disk, Family::Rows, &[row(2, 20_000), row(3, 50), row(4, 50)]);

    let store = disk.folder().open().unwrap();
    assert_eq!((store.extent().head, store.extent().has_debris), (2, true));
    // Shorter rows at the same numbers must not be joined to parts of the discarded ones.
    rows.extend(append(&*store, &[5000, 10, 10, 10]));
    let store = disk.restart(&*store);
    assert!(read_all(&*store, 0..9) == rows);
    assert!(store.extent().has_debris);
    assert!(!store.successor(b"second").unwrap().extent().has_debris);
}

#[test]
fn an_unmarked_checkpoint_is_discarded() {
    let disk = Disk::new();
    let store = disk.create();
    store.save_checkpoint(&sealed(b"first")).unwrap();
    store.close().unwrap();
    write_unmarked(&disk, Family::Checkpoints, &[row(2, 20_000)]);

    let store = disk.folder().open().unwrap();
    assert_eq!(store.load_checkpoint().unwrap().unwrap(), b"first");
    store.save_checkpoint(&sealed(b"second")).unwrap();
    assert_eq!(store.load_checkpoint().unwrap().unwrap(), b"second");
}

#[test]
fn a_head_file_may_lag_sled_but_not_lead_it() {
    let disk = Disk::new();
    let (store, head) = (disk.create(), disk.generation(1).join("head"));
    append(&*store, &[10; 3]);
    store.close().unwrap();
    assert_eq!(fs::read(&head).unwrap(), 3u64.to_le_bytes());

    fs::write(&head, 4u64.to_le_bytes()).unwrap();
    assert!(matches!(disk.folder().open(), Err(StoreError::Damaged(_))));
    fs::write(&head, 1u64.to_le_bytes()).unwrap();
    assert_eq!(disk.folder().open().unwrap().extent().head, 3);
}

#[test]
fn a_missing_database_is_damage_and_not_an_empty_collection() {
    let disk = Disk::new();
    let store = disk.create();
    append(&*store, &[10]);
    store.close().unwrap();
    fs::remove_dir_all(disk.generation(1).join("sled")).unwrap();
    assert!(matches!(disk.folder().open(), Err(StoreError::Damaged(_))));
}

#[test]
fn a_half_written_snapshot_does_not_block_opening() {
    let disk = Disk::new();
    let store = disk.create();
    let rows = append(&*store, &[10]);
    store.close().unwrap();
    let leftover = disk.generation(1).join("sled/snap.00000000FFFFFFFF.generating");
    fs::write(&leftover, b"cut short").unwrap();
    assert_eq!(read_all(&*disk.folder().open().unwrap(), 0..9), rows);
    assert!(!leftover.exists());
}

#[test]
fn after_a_disk_error_only_reads_work_until_it_reopens() {
    let disk = Disk::new();
    let store = disk.create();
    let mut rows = append(&*store, &[10]);
    store.stop_writes();
    assert!(matches!(commit(&*store, 1..2, &[row(1, 10)]), Err(StoreError::Failed)));
    assert_eq!(read_all(&*store, 0..9), rows);
    store.reopen().unwrap();
    rows.extend(append(&*store, &[10]));
    assert_eq!(read_all(&*store, 0..9), rows);
}

#[test]
fn a_write_larger_than_the_disk_has_no_room() {
    let disk = Disk::new();
    let store = disk.create();
    store.check_room(1).unwrap();
    assert!(matches!(store.check_room(1 << 60), Err(StoreError::Full)));
}

#[test]
fn a_restart_opens_the_promoted_generation_and_erases_the_other() {
    for is_promoted in [false, true] {
        let disk = Disk::new();
        let store = disk.create();
        let next = store.successor(b"second").unwrap();
        let (old_rows, new_rows) = (append(&*store, &[10]), append(&*next, &[20, 20]));
        if is_promoted {
            next.promote().unwrap();
        }
        next.close().unwrap();
        let rows = read_all(&*disk.restart(&*store), 0..9);
        assert_eq!(rows, if is_promoted { new_rows } else { old_rows });
        assert_eq!(disk.folder().manifest().unwrap() == b"second", is_promoted);
        assert_eq!([1, 2].map(|it| disk.generation(it).exists()), [!is_promoted, is_promoted]);
    }
}

#[test]
fn an_erased_generation_is_overwritten() {
    let disk = Disk::new();
    let store = disk.create();
    commit(&*store, 0..1, &[(0, SECRET.to_vec())]).unwrap();
    let next = store.successor(b"second").unwrap();
    assert!(next.erase_others().is_err(), "it would erase the generation that a restart opens");
    next.promote().unwrap();
    store.close().unwrap();

    let links = link_files(&disk, &disk.generation(1));
    assert!(holds_secret(&links));
    next.erase_others().unwrap();
    assert!(is_zeroed(&links));
    assert!(!holds_secret(disk.root.path()) && !disk.generation(1).exists());
}

#[test]
fn a_dropped_collection_is_overwritten() {
    let disk = Disk::new();
    let store = disk.create();
    commit(&*store, 0..1, &[(0, SECRET.to_vec())]).unwrap();
    let links = link_files(&disk, disk.folder().path());
    assert!(holds_secret(&links));
    store.erase_collection().unwrap();
    assert!(is_zeroed(&links));
    assert!(files::list(&disk.root.path().join("data/collections")).unwrap().is_empty());
}

#[test]
fn a_start_clears_unfinished_collections_and_nothing_else() {
    let disk = Disk::new();
    let (_store, id) = (disk.create(), "ab".repeat(16));
    let folders = [format!("{id}.new"), format!("{id}.dropped"), "notes.new".into()]
        .map(|name| disk.root.path().join("data/collections").join(name));
    folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
    assert_eq!(disk.data.collections().unwrap().len(), 1);
    disk.data.clear_leftovers().unwrap();
    assert_eq!(folders.map(|folder| folder.exists()), [false, false, true]);
    assert!(disk.generation(1).exists());
}

#[test]
fn a_data_folder_has_one_user_at_a_time() {
    let Disk { data, root } = Disk::new();
    let path = root.path().join("data");
    assert!(matches!(DataDir::open(&path), Err(StoreError::InUse)));
    drop(data);
    DataDir::open(&path).unwrap();
}
