/* A preloaded stand-in for a parallel file system in trouble.
 *
 * It has no file locks. Writes to files whose names match the pattern BAD_FILES go wrong if they
 * touch the byte at BAD_BYTE, or any byte without it: they fail with the errno BAD_ERRNO or, if that
 * is 0, they report success and do nothing. Reads of that byte fail if BAD_ERRNO is EIO.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static int matches(int descriptor, const char *pattern) {
    char link[32], name[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return pattern && readlink(link, name, sizeof name - 1) > 0 && !fnmatch(pattern, name, 0);
}

static int goes_wrong(int descriptor, off_t start, size_t length) {
    if (!matches(descriptor, getenv("BAD_FILES"))) return 0;
    const char *byte = getenv("BAD_BYTE");
    return !byte || (start <= atol(byte) && atol(byte) < start + (off_t)length);
}

static ssize_t outcome(size_t length) {
    errno = atoi(getenv("BAD_ERRNO"));
    return errno ? -1 : (ssize_t)length;
}

static size_t length_of(const struct iovec *vector, int count) {
    size_t length = 0;
    while (count--) length += vector[count].iov_len;
    return length;
}

static int skips_ahead(int descriptor, size_t length) {
    int saved = errno;
    off_t start = lseek(descriptor, 0, SEEK_CUR);
    errno = saved;
    return goes_wrong(descriptor, start, length) && lseek(descriptor, length, SEEK_CUR) >= 0;
}

ssize_t write(int descriptor, const void *data, size_t length) {
    return skips_ahead(descriptor, length) ? outcome(length) : NEXT(write)(descriptor, data, length);
}

ssize_t writev(int descriptor, const struct iovec *vector, int count) {
    size_t length = length_of(vector, count);
    return skips_ahead(descriptor, length) ? outcome(length) : NEXT(writev)(descriptor, vector, count);
}

ssize_t pwrite(int descriptor, const void *data, size_t length, off_t start) {
    if (goes_wrong(descriptor, start, length)) return outcome(length);
    return NEXT(pwrite)(descriptor, data, length, start);
}

ssize_t pwritev(int descriptor, const struct iovec *vector, int count, off_t start) {
    size_t length = length_of(vector, count);
    if (goes_wrong(descriptor, start, length)) return outcome(length);
    return NEXT(pwritev)(descriptor, vector, count, start);
}

ssize_t read(int descriptor, void *data, size_t length) {
    int is_lost = atoi(getenv("BAD_ERRNO")) == EIO && skips_ahead(descriptor, length);
    return is_lost ? outcome(length) : NEXT(read)(descriptor, data, length);
}

int fcntl(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if ((command == F_SETLK || command == F_SETLKW) && matches(descriptor, "*/data/*")) {
        errno = ENOSYS;
        return -1;
    }
    return NEXT(fcntl)(descriptor, command, argument);
}

int flock(int descriptor, int operation) {
    errno = ENOSYS;
    return -1;
}

__typeof__(pwrite64) pwrite64 __attribute__((alias("pwrite")));
__typeof__(fcntl64) fcntl64 __attribute__((alias("fcntl")));
