//! Keeps the C library's heaps small.

/// By default glibc keeps a heap for each thread, and soon puts even large buffers there. Each heap
/// then stays as large as the largest request that its thread has seen. Call this before any thread
/// starts.
pub fn keep_heaps_small() {
    // SAFETY: it only sets the allocator's parameters.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        // With fewer, the threads that decode, store and export a backlog wait for each other.
        libc::mallopt(libc::M_ARENA_MAX, 8);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
        // Small blocks that are kept apart have to be merged again after every large payload.
        libc::mallopt(libc::M_MXFAST, 0);
    }
}

/// glibc keeps freed memory for itself until it is asked.
pub fn give_back_free_memory() {
    // SAFETY: it takes the allocator's own locks, and touches only what is free.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let _ = unsafe { libc::malloc_trim(0) };
}
