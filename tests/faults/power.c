// Loaded into the gateway with LD_PRELOAD. For each file that the gateway syncs, it keeps FILE.synced with only what
// has been synced, which is all that a disk must have after a power cut.

#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_FILES = 16 };

// What has happened to a file since its last sync.
struct changes {
    off_t start, end, shortest;
};

static const struct changes UNCHANGED = {INT64_MAX, 0, INT64_MAX};

// `original` is never closed, since that would release SQLite's locks on the file.
static struct file {
    dev_t device;
    ino_t inode;
    int original, copy;
    struct changes changes;
} files[MOST_FILES];

static int file_count;
static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER, sync_lock = PTHREAD_MUTEX_INITIALIZER;

static long must(long result) {
    if (result < 0) {
        perror("power.c");
        abort();
    }
    return result;
}

// The caller holds one of the locks.
static struct file *find(const struct stat *status) {
    for (int index = 0; index < file_count; index++)
        if (files[index].device == status->st_dev && files[index].inode == status->st_ino) return &files[index];
    return NULL;
}

static void note(int descriptor, struct changes more) {
    struct stat status;
    must(fstat(descriptor, &status));
    pthread_mutex_lock(&files_lock);
    struct file *file = find(&status);
    if (file) {
        if (more.start < file->changes.start) file->changes.start = more.start;
        if (more.end > file->changes.end) file->changes.end = more.end;
        if (more.shortest < file->changes.shortest) file->changes.shortest = more.shortest;
    }
    pthread_mutex_unlock(&files_lock);
}

static void copy(const struct file *file, off_t start, off_t end) {
    static char buffer[1 << 16];
    while (start < end) {
        size_t wanted = end - start < (off_t)sizeof buffer ? (size_t)(end - start) : sizeof buffer;
        long length = must(pread(file->original, buffer, wanted, start));
        if (length == 0) return;
        start += must(syscall(SYS_pwrite64, file->copy, buffer, length, start));
    }
}

// An earlier process may have left anything unsynced, so the first sync of a file copies all of it.
static void sync_first(int descriptor, const struct stat *status) {
    char link[32], path[PATH_MAX] = "", partial[PATH_MAX + 16], synced[PATH_MAX + 16];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    must(readlink(link, path, sizeof path - 1));
    snprintf(partial, sizeof partial, "%s.partial", path);
    snprintf(synced, sizeof synced, "%s.synced", path);
    must(MOST_FILES - 1 - file_count);
    struct file file = {status->st_dev, status->st_ino, must(open(link, O_RDONLY)),
                        must(open(partial, O_WRONLY | O_CREAT | O_TRUNC, 0600)), UNCHANGED};
    pthread_mutex_lock(&files_lock);
    files[file_count++] = file;
    pthread_mutex_unlock(&files_lock);
    copy(&file, 0, INT64_MAX);
    must(rename(partial, synced));
}

static void sync_again(struct file *file) {
    pthread_mutex_lock(&files_lock);
    struct changes changes = file->changes;
    file->changes = UNCHANGED;
    pthread_mutex_unlock(&files_lock);
    if (changes.shortest != INT64_MAX) must(syscall(SYS_ftruncate, file->copy, changes.shortest));
    copy(file, changes.start, changes.end);
}

int fsync(int descriptor) {
    struct stat status;
    must(fstat(descriptor, &status));
    if (!S_ISREG(status.st_mode)) return 0;
    pthread_mutex_lock(&sync_lock);
    struct file *file = find(&status);
    if (file)
        sync_again(file);
    else
        sync_first(descriptor, &status);
    pthread_mutex_unlock(&sync_lock);
    return 0;
}

int fdatasync(int descriptor) { return fsync(descriptor); }

ssize_t write(int descriptor, const void *bytes, size_t length) {
    ssize_t written = syscall(SYS_write, descriptor, bytes, length);
    off_t end = written > 0 ? lseek(descriptor, 0, SEEK_CUR) : 0;
    if (end > 0) note(descriptor, (struct changes){end - written, end, INT64_MAX});
    return written;
}

ssize_t pwrite(int descriptor, const void *bytes, size_t length, off_t start) {
    ssize_t written = syscall(SYS_pwrite64, descriptor, bytes, length, start);
    if (written > 0) note(descriptor, (struct changes){start, start + written, INT64_MAX});
    return written;
}

int ftruncate(int descriptor, off_t length) {
    int result = syscall(SYS_ftruncate, descriptor, length);
    if (result == 0) note(descriptor, (struct changes){INT64_MAX, 0, length});
    return result;
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t length, off64_t start) {
    return pwrite(descriptor, bytes, length, start);
}

int ftruncate64(int descriptor, off64_t length) { return ftruncate(descriptor, length); }
