use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Huge pages would bloat the heap, so the allocator has switched them off for the whole
    // process. The indexes ask for their own, and are only slower without them.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    // Left alone, the allocator returns freed memory only when more is allocated.
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(Duration::from_secs(1));
            mimalloc::collect(true);
        }
    });
    nearveil::cli::main()
}
