// Keeps a preloaded library in each child of a process, whatever environment the child is given.
// The library defines FOLDER_VARIABLE, which tells it where to report, and FOLLOWING_VARIABLE, which takes the place of
// that where the library put itself back. Its constructor calls find_real_functions() and learn_where_we_are().
#include <dlfcn.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// ASan refuses to start behind a preloaded library. This holds even where a test sets ASAN_OPTIONS itself.
const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }

static char folder[PATH_MAX], library[PATH_MAX];

static size_t length_of(char* const* words) {
  size_t count = 0;
  while (words && words[count]) ++count;
  return count;
}

// By hand, since bash replaces getenv and its kin with its own.
static char** find_variable(char* const* variables, const char* name) {
  size_t size = strlen(name);
  for (; variables && *variables; ++variables)
    if (!strncmp(*variables, name, size) && (*variables)[size] == '=') return (char**)variables;
  return NULL;
}

static char* value_of(char* const* variables, const char* name) {
  char** entry = find_variable(variables, name);
  return entry ? *entry + strlen(name) + 1 : NULL;
}

static void drop_variable(const char* name) {
  char** entry = find_variable(environ, name);
  if (entry) memmove(entry, entry + 1, length_of(entry) * sizeof *entry);
}

// One that names another folder, or none, does so on purpose.
static int has_lost_us(char* const* variables) {
  const char *named = value_of(variables, FOLDER_VARIABLE), *preloaded = value_of(variables, "LD_PRELOAD");
  if (!*folder || (named && strcmp(named, folder))) return 0;
  return !named || !preloaded || !strstr(preloaded, library);
}

// `room` is on the stack, since a child of vfork must not allocate.
static char* const* following(char* const* variables, char** room, char* text) {
  if (!has_lost_us(variables)) return variables;
  char **own = find_variable(variables, "LD_PRELOAD"), **next = room;
  for (char* const* entry = variables; entry && *entry; ++entry)
    if (entry != own) *next++ = *entry;
  *next++ = text;
  text = stpcpy(stpcpy(stpcpy(text, own ? *own : "LD_PRELOAD="), own ? ":" : ""), library) + 1;
  *next++ = text;
  stpcpy(stpcpy(text, FOLLOWING_VARIABLE "="), folder);
  *next = NULL;
  return room;
}

#define FOLLOW(variables) \
  char* room[length_of(variables) + 3]; \
  char text[strlen(value_of(variables, "LD_PRELOAD") ?: "") + strlen(library) + strlen(folder) + 64]; \
  variables = following(variables, room, text)

// The process itself gets the environment that its parent meant it to have.
static void learn_where_we_are(void) {
  if (value_of(environ, "GPUDOCTOR_LOAD_TEST")) _exit(0);
  Dl_info self;
  const char* followed = value_of(environ, FOLLOWING_VARIABLE);
  if (!dladdr(folder, &self)) return;
  snprintf(library, sizeof library, "%s", self.dli_fname);
  snprintf(folder, sizeof folder, "%s", value_of(environ, FOLDER_VARIABLE) ?: followed ?: "");
  if (!followed) return;
  char *preloaded = value_of(environ, "LD_PRELOAD"), *last = preloaded ? strrchr(preloaded, ':') : NULL;
  if (last && !strcmp(last + 1, library)) *last = 0;
  else if (preloaded && !strcmp(preloaded, library)) drop_variable("LD_PRELOAD");
  drop_variable(FOLLOWING_VARIABLE);
}

// ---- Each way to start a program. The C library's own do not go through one another's public names

// The library may start another command in a program's place, which it puts in `words`.
enum { ADDED_WORDS = 5 };
static char* const* command_for(const char** path, char* const argv[], char** words);

static __typeof__(execve)*real_execve, *real_execvpe;
static __typeof__(fexecve)* real_fexecve;
static __typeof__(posix_spawn)*real_posix_spawn, *real_posix_spawnp;
static __typeof__(system)* real_system;
static __typeof__(popen)* real_popen;

// Called at load time, since a child of vfork must not take the loader's lock.
static void find_real_functions(void) {
  if (real_execve) return;
  real_execvpe = dlsym(RTLD_NEXT, "execvpe");
  real_fexecve = dlsym(RTLD_NEXT, "fexecve");
  real_posix_spawn = dlsym(RTLD_NEXT, "posix_spawn");
  real_posix_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
  real_system = dlsym(RTLD_NEXT, "system");
  real_popen = dlsym(RTLD_NEXT, "popen");
  real_execve = dlsym(RTLD_NEXT, "execve");
}

int execve(const char* path, char* const argv[], char* const envp[]) {
  find_real_functions();
  FOLLOW(envp);
  char* words[ADDED_WORDS + length_of(argv) + 1];
  argv = command_for(&path, argv, words);
  return real_execve(path, argv, envp);
}

int execvpe(const char* name, char* const argv[], char* const envp[]) {
  find_real_functions();
  FOLLOW(envp);
  return real_execvpe(name, argv, envp);
}

int fexecve(int file, char* const argv[], char* const envp[]) {
  find_real_functions();
  FOLLOW(envp);
  return real_fexecve(file, argv, envp);
}

int execv(const char* path, char* const argv[]) { return execve(path, argv, environ); }

int execvp(const char* name, char* const argv[]) { return execvpe(name, argv, environ); }

#define WITH_LISTED_ARGUMENTS(name, call) \
  int name(const char* path, const char* first, ...) { \
    size_t count = 1; \
    va_list rest; \
    va_start(rest, first); \
    for (const char* word = first; word; word = va_arg(rest, char*)) ++count; \
    va_end(rest); \
    char* argv[count]; \
    va_start(rest, first); \
    for (size_t at = 0; at < count; ++at) argv[at] = at ? va_arg(rest, char*) : (char*)first; \
    int result = call; \
    va_end(rest); \
    return result; \
  }

WITH_LISTED_ARGUMENTS(execl, execv(path, argv))
WITH_LISTED_ARGUMENTS(execlp, execvp(path, argv))
WITH_LISTED_ARGUMENTS(execle, execve(path, argv, va_arg(rest, char**)))

int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const argv[], char* const envp[]) {
  find_real_functions();
  FOLLOW(envp);
  char* words[ADDED_WORDS + length_of(argv) + 1];
  argv = command_for(&path, argv, words);
  return real_posix_spawn(pid, path, actions, attributes, argv, envp);
}

int posix_spawnp(pid_t* pid, const char* name, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const argv[], char* const envp[]) {
  find_real_functions();
  FOLLOW(envp);
  return real_posix_spawnp(pid, name, actions, attributes, argv, envp);
}

// These two take no environment, so their shell is told to set it. Both paths are plain words.
#define WITH_SHELL(command, call) \
  find_real_functions(); \
  char* longer = NULL; \
  const char* format = "export LD_PRELOAD=\"${LD_PRELOAD:+$LD_PRELOAD:}%s\" " FOLDER_VARIABLE "=%s; %s"; \
  if (command && has_lost_us(environ) && asprintf(&longer, format, library, folder, command) >= 0) command = longer; \
  __auto_type result = call; \
  free(longer); \
  return result

int system(const char* command) { WITH_SHELL(command, real_system(command)); }

FILE* popen(const char* command, const char* mode) { WITH_SHELL(command, real_popen(command, mode)); }
