// Correct code in the patterns of gcc's known wrong-code bugs. It runs the one whose rule is named in its argument,
// and prints the value that it got and the right one. It is C++98 too.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOT_INLINED __attribute__((noinline))

// The optimiser must not know the inputs.
static volatile int zero = 0;

struct Result {
  unsigned long seen, wanted;
};

namespace bit_field_call {

struct Flags {
  unsigned int ready : 1, dirty : 1, shared : 1;
};

static NOT_INLINED void clear_neighbours(Flags* flags) {
  flags->ready = 0;
  flags->shared = 0;
}

static NOT_INLINED Flags* make_dirty() {
  Flags* flags = static_cast<Flags*>(malloc(sizeof(Flags)));
  flags->dirty = 1;
  clear_neighbours(flags);
  return flags;
}

static NOT_INLINED Flags* make_clean() {
  Flags* flags = static_cast<Flags*>(malloc(sizeof(Flags)));
  flags->dirty = 0;
  clear_neighbours(flags);
  return flags;
}

// Fresh memory may hold either value by chance. The allocator hands the same block out again, so it cannot hold both.
static Result run() {
  Flags* flags = make_dirty();
  Result result = {flags->dirty, 1};
  free(flags);
  if (result.seen != result.wanted) return result;
  flags = make_clean();
  Result second = {flags->dirty, 0};
  free(flags);
  return second;
}

}  // namespace bit_field_call

namespace by_value_merge {

const int kWords = 2, kSets = 4;

struct Bits {
  unsigned words[kWords];
};

struct Set {
  Bits members;
};

// One operand is reached through the outer struct, and the other through the inner one.
static inline Set joined(Set own, const Set* other) {
  const Bits* added = &other->members;
  for (int word = 0; word < kWords; ++word) own.members.words[word] |= added->words[word];
  return own;
}

NOT_INLINED Result run() {
  Set sets[kSets];
  memset(sets, 0, sizeof sets);
  sets[0].members.words[0] = 7;
  for (int i = 1; i < kSets; ++i) sets[i] = joined(sets[i], &sets[i - 1]);
  Result result = {sets[kSets - 1].members.words[0], 7};
  return result;
}

}  // namespace by_value_merge

namespace empty_copy {

NOT_INLINED void start_text(char* text, const char* first, bool has_first) {
  text[0] = 0;
  memcpy(text, first, has_first ? 1 : 0);
}

static Result run() {
  char text[2] = {char('x' + zero), 0};
  void (*volatile call)(char*, const char*, bool) = start_text;
  call(text, "y", zero != 0);
  Result result = {(unsigned long)text[0], 0};
  return result;
}

}  // namespace empty_copy

namespace tail_copy {

const int kField = 40;

// The count that strncpy gets is larger than the buffer, which is right for a string with an end.
NOT_INLINED void write_digits(char* field, unsigned long number) {
  char buffer[24];
  char* start = buffer + sizeof buffer;
  *--start = 0;
  for (; number; number /= 10) *--start = char('0' + number % 10);
  strncpy(field, start, kField);
}

static Result run() {
  char field[kField];
  void (*volatile call)(char*, unsigned long) = write_digits;
  call(field, 123456789 + zero);
  // Not the digits themselves, since what overwrites them differs from run to run.
  Result result = {memcmp(field, "123456789", 10) == 0, 1};
  return result;
}

}  // namespace tail_copy

int main(int count, char** arguments) {
  const char* rule = count == 2 ? arguments[1] : "";
  Result result;
  if (strcmp(rule, "gcc-bit-field-call") == 0) result = bit_field_call::run();
  else if (strcmp(rule, "gcc-by-value-merge") == 0) result = by_value_merge::run();
  else if (strcmp(rule, "gcc-empty-copy") == 0) result = empty_copy::run();
  else if (strcmp(rule, "gcc-tail-copy") == 0) result = tail_copy::run();
  else return 2;
  printf("seen %lu wanted %lu\n", result.seen, result.wanted);
  return 0;
}
