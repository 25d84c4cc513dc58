// Loaded into confined processes, through LD_PRELOAD. The kernel refuses their writes, and this does what it does not:
// it notes each refused path, keeps modes and times as they are, and moves files where Landlock 1 cannot.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <utime.h>

// A folder of this process's own, in the scratch folder.
#define FOLDER_VARIABLE "GPUDOCTOR_CONFINED"
#define FOLLOWING_VARIABLE "GPUDOCTOR_STILL_CONFINED"
#include "following.h"

#define REAL(name) \
  static __typeof__(name)* real; \
  if (!real) real = dlsym(RTLD_NEXT, #name)

static char writable[PATH_MAX], log_file[PATH_MAX];

__attribute__((constructor)) static void start(void) {
  find_real_functions();
  learn_where_we_are();
  if (!*folder || !realpath(folder, writable)) return;
  strrchr(writable, '/')[1] = 0;
  snprintf(log_file, sizeof log_file, "%s/refused", folder);
  REAL(setenv);
  real("TMPDIR", folder, 0);
}

static char* const* command_for(const char** path, char* const argv[], char** words) { return argv; }

static char* absolute(char whole[2 * PATH_MAX], int at, const char* path) {
  char link[32];
  if (!path) path = "";
  snprintf(link, sizeof link, at == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/%d", at);
  ssize_t size = *path == '/' ? 0 : readlink(link, whole, PATH_MAX - 1);
  whole[size = size < 0 ? 0 : size] = 0;
  if (*path) snprintf(whole + size, PATH_MAX, "%s%s", size ? "/" : "", path);
  return whole;
}

// Of a file that exists. With AT_SYMLINK_NOFOLLOW among the flags, a link is judged by where it lies.
static int is_outside(int at, const char* path, int flags) {
  char whole[2 * PATH_MAX], real[PATH_MAX + 1];
  absolute(whole, at, path);
  if (!*writable || *whole != '/') return 0;
  if ((flags & AT_SYMLINK_NOFOLLOW) && readlink(whole, real, 1) > 0) strrchr(whole, '/')[1] = 0;
  if (!realpath(whole, real)) return 0;
  strcat(real, "/");
  return strncmp(real, writable, strlen(writable)) && strncmp(real, "/dev/", 5);
}

static void note(int at, const char* path) {
  char whole[2 * PATH_MAX];
  int cause = errno, log = syscall(SYS_openat, AT_FDCWD, log_file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (log >= 0) {
    absolute(whole, at, path);
    write(log, whole, strlen(whole) + 1);
    close(log);
  }
  errno = cause;
}

// ---- Writes that the kernel refuses

#define NOTING(name, parameters, arguments, at) \
  int name parameters { \
    REAL(name); \
    int result = real arguments; \
    if (result < 0 && errno == EACCES) note(at, path); \
    return result; \
  }

NOTING(creat, (const char* path, mode_t mode), (path, mode), AT_FDCWD)
NOTING(creat64, (const char* path, mode_t mode), (path, mode), AT_FDCWD)
NOTING(mkdir, (const char* path, mode_t mode), (path, mode), AT_FDCWD)
NOTING(mkdirat, (int at, const char* path, mode_t mode), (at, path, mode), at)
NOTING(mkstemp, (char* path), (path), AT_FDCWD)
NOTING(mkstemp64, (char* path), (path), AT_FDCWD)
NOTING(mkstemps, (char* path, int suffix), (path, suffix), AT_FDCWD)
NOTING(mkostemp, (char* path, int flags), (path, flags), AT_FDCWD)
NOTING(remove, (const char* path), (path), AT_FDCWD)
NOTING(rmdir, (const char* path), (path), AT_FDCWD)
NOTING(unlink, (const char* path), (path), AT_FDCWD)
NOTING(unlinkat, (int at, const char* path, int flags), (at, path, flags), at)
NOTING(link, (const char* old, const char* path), (old, path), AT_FDCWD)
NOTING(linkat, (int from, const char* old, int at, const char* path, int flags), (from, old, at, path, flags), at)
NOTING(symlink, (const char* old, const char* path), (old, path), AT_FDCWD)
NOTING(symlinkat, (const char* old, int at, const char* path), (old, at, path), at)
NOTING(truncate, (const char* path, off_t size), (path, size), AT_FDCWD)
NOTING(truncate64, (const char* path, off64_t size), (path, size), AT_FDCWD)

// A file that is thrown away stands in for a new one in /tmp, where Makefiles put the output of their feature tests.
static int after_refused_open(int at, const char* path) {
  char whole[2 * PATH_MAX];
  note(at, path);
  int is_temporary = !strncmp(absolute(whole, at, path), "/tmp/", 5) && !strchr(whole + 5, '/') && access(whole, F_OK);
  errno = EACCES;
  return is_temporary || value_of(environ, "GPUDOCTOR_DISCARD") ? syscall(SYS_memfd_create, "refused", 0) : -1;
}

#define OPENING(name, parameters, arguments, at) \
  int name parameters { \
    REAL(name); \
    va_list rest; \
    va_start(rest, flags); \
    mode_t mode = va_arg(rest, mode_t); \
    va_end(rest); \
    int result = real arguments; \
    int is_refused = result < 0 && errno == EACCES && (flags & (O_WRONLY | O_RDWR | O_CREAT)); \
    return is_refused ? after_refused_open(at, path) : result; \
  }

OPENING(open, (const char* path, int flags, ...), (path, flags, mode), AT_FDCWD)
OPENING(open64, (const char* path, int flags, ...), (path, flags, mode), AT_FDCWD)
OPENING(openat, (int at, const char* path, int flags, ...), (at, path, flags, mode), at)
OPENING(openat64, (int at, const char* path, int flags, ...), (at, path, flags, mode), at)

#define OPENING_STREAM(name) \
  FILE* name(const char* path, const char* mode) { \
    REAL(name); \
    FILE* stream = real(path, mode); \
    int file = !stream && errno == EACCES && strpbrk(mode, "wa+") ? after_refused_open(AT_FDCWD, path) : -1; \
    return file < 0 ? stream : fdopen(file, mode); \
  }

OPENING_STREAM(fopen)
OPENING_STREAM(fopen64)

// The C library's own ignore TMPDIR.
FILE* tmpfile(void) { return fdopen(syscall(SYS_memfd_create, "tmpfile", 0), "w+"); }
FILE* tmpfile64(void) { return tmpfile(); }

// ---- Changes that the kernel lets through

#define GUARDING(name, parameters, arguments, at, path, flags) \
  int name parameters { \
    REAL(name); \
    if (!is_outside(at, path, flags)) return real arguments; \
    note(at, path); \
    errno = EACCES; \
    return -1; \
  }

GUARDING(chmod, (const char* path, mode_t mode), (path, mode), AT_FDCWD, path, 0)
GUARDING(fchmodat, (int at, const char* path, mode_t mode, int flags), (at, path, mode, flags), at, path, flags)
GUARDING(chown, (const char* path, uid_t user, gid_t group), (path, user, group), AT_FDCWD, path, 0)
GUARDING(fchownat, (int at, const char* path, uid_t user, gid_t group, int flags), (at, path, user, group, flags), at,
         path, flags)
GUARDING(utime, (const char* path, const struct utimbuf* times), (path, times), AT_FDCWD, path, 0)
GUARDING(utimes, (const char* path, const struct timeval times[2]), (path, times), AT_FDCWD, path, 0)
GUARDING(utimensat, (int at, const char* path, const struct timespec times[2], int flags), (at, path, times, flags), at,
         path, flags)

// ---- Renaming

// Landlock 1 takes each folder for a file system of its own. mv copes with that, and CMake and Python do not.
static int after_failed_rename(int from, const char* old, int at, const char* path) {
  int cause = errno, status = 1;
  char source[2 * PATH_MAX], target[2 * PATH_MAX];
  char *words[] = {"mv", "-fT", absolute(source, from, old), absolute(target, at, path), NULL}, *nothing[] = {NULL};
  pid_t mover;
  if (cause == EACCES || cause == EXDEV) {
    if (is_outside(from, old, AT_SYMLINK_NOFOLLOW)) note(from, old);
    else if (cause == EACCES) note(at, path);
    else if (!posix_spawn(&mover, "/bin/mv", NULL, NULL, words, nothing)) waitpid(mover, &status, 0);
  }
  errno = cause;
  return status ? -1 : 0;
}

int rename(const char* old, const char* path) {
  REAL(rename);
  return real(old, path) ? after_failed_rename(AT_FDCWD, old, AT_FDCWD, path) : 0;
}

int renameat(int from, const char* old, int at, const char* path) {
  REAL(renameat);
  return real(from, old, at, path) ? after_failed_rename(from, old, at, path) : 0;
}

// mv's own call. It copies by itself.
int renameat2(int from, const char* old, int at, const char* path, unsigned flags) {
  int result = syscall(SYS_renameat2, from, old, at, path, flags), cause = errno;
  if (result && cause == EACCES) is_outside(from, old, AT_SYMLINK_NOFOLLOW) ? note(from, old) : note(at, path);
  errno = cause;
  return result;
}
