//! A growable array for the large, randomly read parts of an index.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::{MmapMut, MmapOptions};

use crate::memory;

/// Below this a slab stays on the heap, so that a small collection takes no huge page.
const MAPPED_FROM_BYTES: usize = 1 << 20;
const FIRST_MAPPING: usize = 128 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// Like a `Vec`, but once large it lives in its own mapping: that gets huge pages (fewer TLB
/// misses), costs nothing for room not yet touched, and returns to the system when dropped.
pub struct Slab<T> {
    heap: Vec<T>,
    mapped: Option<MmapMut>,
    len: usize,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { heap: Vec::new(), mapped: None, len: 0 }
    }
}

impl<T: Pod> Slab<T> {
    pub fn zeroed(len: usize) -> Self {
        let mut slab = Self::default();
        slab.grow(len);
        slab
    }

    /// Appends `count` zeroed values and returns them.
    pub fn grow(&mut self, count: usize) -> &mut [T] {
        let start = self.len;
        let bytes = (start + count) * size_of::<T>();
        match &self.mapped {
            None if bytes < MAPPED_FROM_BYTES => self.heap.resize(start + count, T::zeroed()),
            Some(mapped) if bytes <= mapped.len() => {}
            _ if memory::is_address_space_limited() => self.move_to_mapping(bytes + bytes / 2),
            // Moving stalls queries, so leave room enough to make it rare.
            _ => self.move_to_mapping((bytes * 8).max(FIRST_MAPPING)),
        }
        self.len += count;
        &mut self[start..]
    }

    /// Faults in the room for `count` more values. Clearing a huge page can take milliseconds,
    /// which is better spent before a lock is taken than inside it.
    pub fn prepare_for(&self, count: usize) {
        let start = (self.len * size_of::<T>()).next_multiple_of(HUGE_PAGE);
        let end = (self.len + count) * size_of::<T>();
        #[cfg(target_os = "linux")]
        if let Some(mapped) = self.mapped.as_ref().filter(|it| start < end && end <= it.len()) {
            let _ = mapped.advise_range(memmap2::Advice::PopulateWrite, start, end - start);
        }
    }

    pub fn push(&mut self, value: T) {
        self.grow(1)[0] = value;
    }

    pub fn extend(&mut self, values: &[T]) {
        self.grow(values.len()).copy_from_slice(values);
    }

    pub fn memory_bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    fn move_to_mapping(&mut self, bytes: usize) {
        let mut mapped = MmapOptions::new()
            .len(bytes.next_multiple_of(HUGE_PAGE))
            .no_reserve_swap()
            .map_anon()
            .unwrap_or_else(|_| std::alloc::handle_alloc_error(std::alloc::Layout::new::<T>()));
        // Only advice: a kernel without huge pages refuses it, and nothing else changes.
        #[cfg(target_os = "linux")]
        let _ = mapped.advise(memmap2::Advice::HugePage);
        let held: &[u8] = bytemuck::cast_slice(self);
        mapped[..held.len()].copy_from_slice(held);
        (self.heap, self.mapped) = (Vec::new(), Some(mapped));
    }
}

impl<T: Pod> Deref for Slab<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match &self.mapped {
            Some(mapped) => bytemuck::cast_slice(&mapped[..self.len * size_of::<T>()]),
            None => &self.heap,
        }
    }
}

impl<T: Pod> DerefMut for Slab<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.mapped {
            Some(mapped) => bytemuck::cast_slice_mut(&mut mapped[..self.len * size_of::<T>()]),
            None => &mut self.heap,
        }
    }
}
