/* Loaded with LD_PRELOAD, this kills the process just before its Nth change to a file.
 * N is in KILL_AT_STEP. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_int steps_taken;

static void take_step(void) {
    if (++steps_taken == atoi(getenv("KILL_AT_STEP"))) {
        kill(getpid(), SIGKILL);
    }
}

#define COUNTED(result, name, parameters, arguments)      \
    result name parameters {                              \
        result(*real) parameters = dlsym(RTLD_NEXT, #name); \
        take_step();                                      \
        return real arguments;                            \
    }

COUNTED(ssize_t, pwrite64, (int file, const void *bytes, size_t size, off64_t at), (file, bytes, size, at))
COUNTED(int, ftruncate64, (int file, off64_t size), (file, size))
COUNTED(int, fsync, (int file), (file))
COUNTED(int, fdatasync, (int file), (file))
COUNTED(int, rename, (const char *from, const char *to), (from, to))
COUNTED(int, unlink, (const char *path), (path))
