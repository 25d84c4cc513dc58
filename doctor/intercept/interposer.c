// Loaded into every process of a watched build, through LD_PRELOAD. A process that may be a compiler or a build tool
// asks gpudoctor what to do before its main() starts. server.py describes the messages.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <termios.h>

#define FOLDER_VARIABLE "GPUDOCTOR_WATCH"
#define FOLLOWING_VARIABLE "GPUDOCTOR_FOLLOW"
#include "../system/following.h"

#define STAND_IN "gpudoctor-stand-in"
#define OUTPUT_KEPT 65536

static const char* base_name(const char* path) {
  const char* slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

static int is_one_of(const char* name, const char* const* names) {
  while (*names && strcmp(name, *names)) ++names;
  return *names != NULL;
}

// Only a rough test, which spares all other programs the question.
static int is_of_interest(const char* path) {
  static const char* const tools[] = {"cmake", "meson", "make",  "gmake",    "ninja",  "ninja-build", "buildcache",
                                      "scons", "cargo", "bazel", "bazelisk", "docker", "podman",      NULL};
  const char* name = base_name(path);
  return strstr(name, "cc") || strstr(name, "++") || strstr(name, "clang") || is_one_of(name, tools);
}

static int is_python_build(char* const* argv) {
  static const char* const scripts[] = {"setup.py", "_in_process.py", "scons", "scons.py", "SCons", NULL};
  for (int at = 1; !strncmp(base_name(argv[0]), "python", 6) && at < 4 && argv[at]; ++at)
    if (is_one_of(base_name(argv[at]), scripts)) return 1;
  return 0;
}

// ---- Starting a shell in a program's place

// A launcher is often linked statically, and then never loads this library. clang takes longer to load than all else
// here, and would be loaded twice. So a shell is started in their place, and asks for them.
static int needs_stand_in(const char* path, char* const argv[]) {
  static const char* const launchers[] = {"ccache", "sccache", "buildcache", NULL};
  static const char* const clangs[] = {"clang", "clang++", NULL};
  const char* name = base_name(path);
  size_t stem = strcspn(name, "-");
  int is_clang = is_one_of(name, clangs) || (!strncmp(name, "clang", 5) && name[stem] && atoi(name + stem + 1) > 0);
  // Without a slash the caller is searching PATH, and has to hear that a program is missing.
  return (is_clang || is_one_of(name, launchers)) && argv[0] && strchr(path, '/') && !access(path, X_OK);
}

// The script matters only if the shell does not load this library, as beneath a compiler call.
static char* const* command_for(const char** path, char* const argv[], char** words) {
  if (!needs_stand_in(*path, argv)) return argv;
  const char* start[ADDED_WORDS] = {"sh", "-c", "p=$1; shift 2; exec \"$p\" \"$@\"", STAND_IN, *path};
  *path = "/bin/sh";
  memcpy(words, start, sizeof start);
  memcpy(words + ADDED_WORDS, argv, (length_of(argv) + 1) * sizeof *argv);
  return words;
}

// ---- Talking to gpudoctor

static int write_all(int file, const void* data, size_t size, int is_socket) {
  for (const char* rest = data; size;) {
    ssize_t done = is_socket ? send(file, rest, size, MSG_NOSIGNAL) : write(file, rest, size);
    struct pollfd writable = {file, POLLOUT, 0};
    if (done > 0) rest += done, size -= done;
    else if (errno == EAGAIN) poll(&writable, 1, -1);
    else if (errno != EINTR) return 0;
  }
  return 1;
}

static int read_all(int file, void* data, size_t size) {
  for (char* rest = data; size;) {
    ssize_t done = read(file, rest, size);
    if (done > 0) rest += done, size -= done;
    else if (done == 0 || errno != EINTR) return 0;
  }
  return 1;
}

static int send_message(int server, const char* data, uint32_t size) {
  return write_all(server, &size, sizeof size, 1) && write_all(server, data, size, 1);
}

static int connect_to_server(void) {
  // By way of the folder's descriptor, since a socket's own path may be only 107 bytes long.
  struct sockaddr_un address = {AF_UNIX, ""};
  int place = open(folder, O_PATH | O_CLOEXEC), opened = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", place);
  int failed = connect(opened, (struct sockaddr*)&address, sizeof address);
  // Above 2, in case a standard stream is closed.
  int server = failed ? -1 : fcntl(opened, F_DUPFD_CLOEXEC, 3);
  close(place);
  close(opened);
  return server;
}

static void put_words(FILE* message, char* const* words) {
  fprintf(message, "%zu%c", length_of(words), 0);
  for (; *words; ++words) fprintf(message, "%s%c", *words, 0);
}

static int errors_are_discarded(void) {
  struct stat status;
  return !fstat(2, &status) && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3);
}

// The fields of the answer, or NULL if gpudoctor is no longer there.
static char** ask(int server, const char* path, const char* executable, char** argv) {
  char *data = NULL, place[PATH_MAX];
  size_t length = 0;
  FILE* message = open_memstream(&data, &length);
  if (!message) return NULL;
  fprintf(message, "%s%c%s%c%s%c%d%c", getcwd(place, sizeof place) ? place : "/", 0, path, 0, executable, 0,
          errors_are_discarded(), 0);
  put_words(message, environ);
  put_words(message, argv);
  fclose(message);
  uint32_t size;
  int answered = send_message(server, data, length) && read_all(server, &size, sizeof size);
  free(data);
  if (!answered || !(data = malloc(size)) || !read_all(server, data, size)) return NULL;
  char** fields = calloc(size + 1, sizeof *fields);
  for (size_t at = 0, count = 0; fields && at < size; at += strlen(data + at) + 1) fields[count++] = data + at;
  return fields;
}

// ---- Running a compiler, and telling how it ended

// Two ends for the compiler's errors. Where ours is a terminal, theirs is one too, so that it keeps its colours.
static int open_error_channel(int ends[2]) {
  struct termios mode;
  struct winsize window;
  if (fcntl(2, F_GETFD) < 0) return 0;
  if (tcgetattr(2, &mode)) return !pipe2(ends, O_CLOEXEC);
  ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  if (ends[0] < 0 || grantpt(ends[0]) || unlockpt(ends[0])) return 0;
  if ((ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0) return 0;
  mode.c_oflag &= ~OPOST;
  tcsetattr(ends[1], TCSANOW, &mode);
  if (!ioctl(2, TIOCGWINSZ, &window)) ioctl(ends[1], TIOCSWINSZ, &window);
  return 1;
}

static struct { int32_t status; char output[OUTPUT_KEPT]; } ending;
static size_t output_size;

// Passes on what has arrived. Returns whether more can come.
static int relay(int channel) {
  char chunk[8192];
  ssize_t size;
  while ((size = read(channel, chunk, sizeof chunk)) > 0) {
    // Warnings come first and the error last, so once the room is used up, its second half is a moving window.
    if (output_size + size > OUTPUT_KEPT) {
      memmove(ending.output + OUTPUT_KEPT / 2, ending.output + OUTPUT_KEPT / 2 + size,
              output_size - OUTPUT_KEPT / 2 - size);
      output_size -= size;
    }
    memcpy(ending.output + output_size, chunk, size);
    output_size += size;
    write_all(2, chunk, size, 0);
  }
  return size < 0 && (errno == EAGAIN || errno == EINTR);
}

static _Noreturn void become(const char* path, char** argv) {
  char* const* variables = environ;
  FOLLOW(variables);
  real_execve(path, argv, variables);
  if (errno == ENOEXEC) execvp(path, argv);  // a script with no first line
  dprintf(2, "%s: %s\n", path, strerror(errno));
  _exit(127);
}

static _Noreturn void end_as(int status) {
  if (WIFSIGNALED(status)) {
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    prctl(PR_SET_DUMPABLE, 0);  // a core file of the compiler is enough
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
  }
  _exit(WEXITSTATUS(status));
}

static _Noreturn void supervise(int server, const char* path, char** argv) {
  static const int numbers[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
  sigset_t handled, before;
  sigemptyset(&handled);
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; ++i) sigaddset(&handled, numbers[i]);
  int ends[2] = {-1, -1}, relays = open_error_channel(ends), signals = signalfd(-1, &handled, SFD_CLOEXEC);
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &handled, &before);
  pid_t parent = getpid(), child = signals < 0 ? -1 : fork();
  if (child <= 0) {
    // If no child can be had, this process is the compiler, and only its ending goes unseen.
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)) _exit(1);
    if (child == 0 && relays) dup2(ends[1], 2);
    sigprocmask(SIG_SETMASK, &before, NULL);
    become(path, argv);
  }
  close(ends[1]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  // The end of its errors is not awaited: a daemon that it started may keep them open.
  struct pollfd sources[] = {{relays ? ends[0] : -1, POLLIN, 0}, {signals, POLLIN, 0}};
  while (waitpid(child, &ending.status, WNOHANG) == 0) {
    struct signalfd_siginfo received;
    if (poll(sources, 2, -1) <= 0) continue;
    if (sources[0].revents && !relay(sources[0].fd)) sources[0].fd = -1;
    // What the terminal sends reaches the child by itself.
    if (sources[1].revents && read_all(signals, &received, sizeof received) && received.ssi_signo != SIGCHLD &&
        received.ssi_code != SI_KERNEL)
      kill(child, received.ssi_signo);
  }
  if (sources[0].fd >= 0) relay(sources[0].fd);
  send_message(server, (char*)&ending, sizeof ending.status + (ending.status ? output_size : 0));
  end_as(ending.status);
}

// ---- Having a build tool's targets examined as it ends

static struct { pid_t pid; int server; ino_t socket; } held;

// A failure here stops whatever the build would do next with stale code, such as installing it.
static void report_end(int status, void* unused) {
  struct stat now;
  char verdict;
  // The tool may have closed the socket, and a child of fork exits this way too.
  if (getpid() != held.pid || fstat(held.server, &now) || now.st_ino != held.socket) return;
  int32_t as_waited_for = W_EXITCODE(status & 0xff, 0);
  fflush(NULL);
  if (send_message(held.server, (char*)&as_waited_for, sizeof as_waited_for) && read_all(held.server, &verdict, 1))
    _exit(1);
}

static void hold(int server) {
  struct stat status;
  held.pid = getpid();
  held.server = fcntl(server, F_DUPFD_CLOEXEC, 100);
  if (fstat(held.server, &status)) return;
  held.socket = status.st_ino;
  on_exit(report_end, NULL);
}

static void obey(int server, char** answer) {
  const char* verb = *answer++;
  for (int count = atoi(*answer++); count--; ++answer) strchr(*answer, '=') ? putenv(*answer) : unsetenv(*answer);
  const char* named = getenv(FOLDER_VARIABLE);
  if (named && !*named) *folder = 0;
  if (!strcmp(verb, "refuse")) _exit(1);
  if (!strcmp(verb, "hold")) hold(server);
  if (!strcmp(verb, "exec")) become(answer[0], answer + 1);
  if (!strcmp(verb, "supervise")) supervise(server, answer[0], answer + 1);
}

__attribute__((constructor)) static void start(int argc, char** argv) {
  find_real_functions();
  learn_where_we_are();
  const char* path = (const char*)getauxval(AT_EXECFN);
  if (!*folder || !path || argc < 1) return;
  int saved_errno = errno, stands_in = argc > ADDED_WORDS && !strcmp(argv[3], STAND_IN);
  char executable[PATH_MAX] = "";
  if (stands_in) path = argv[ADDED_WORDS - 1], argv += ADDED_WORDS;
  else if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0) *executable = 0;
  // CMake's Makefiles run `cmake -E` several times for each file.
  int is_cmake_chore = !strcmp(base_name(path), "cmake") && argv[1] && !strcmp(argv[1], "-E");
  if (!is_cmake_chore && (is_of_interest(path) || is_of_interest(executable) || is_python_build(argv))) {
    int server = connect_to_server();
    char** answer = server < 0 ? NULL : ask(server, path, executable, argv);
    if (answer) obey(server, answer);
    if (server >= 0) close(server);
  }
  if (stands_in) become(path, argv);
  errno = saved_errno;
}
