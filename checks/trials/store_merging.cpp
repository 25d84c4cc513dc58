// Correct code in the pattern of GCC bug 108498: bit-field stores merged with a string store beside them.
// Which sizes of string go wrong depends on the width of the vectors, so several are tried. It is C++98 too.
#include <stdio.h>
#include <string.h>

#define TEN "0123456789"

#define PATTERN(SIZE, TEXT)                                                                     \
  struct Name##SIZE { char text[SIZE]; };                                                       \
  struct Record##SIZE { unsigned kind : 3, level : 8, id : 21; Name##SIZE name; unsigned crc; }; \
  static const Name##SIZE name##SIZE = {TEXT};                                                  \
  __attribute__((noinline)) void fill##SIZE(Record##SIZE* record) {                             \
    record->level = 200;                                                                        \
    record->id = 7;                                                                             \
    record->name = name##SIZE;                                                                  \
    record->crc = 0x12345678u;                                                                  \
  }

PATTERN(12, TEN "a")
PATTERN(16, TEN "abcde")
PATTERN(28, TEN TEN "abcdefg")
PATTERN(32, TEN TEN TEN "a")
PATTERN(60, TEN TEN TEN TEN TEN "abcdefghi")
PATTERN(64, TEN TEN TEN TEN TEN TEN "abc")

template <class Record, class Name>
bool is_right(void (*fill)(Record*), const Name& name) {
  Record record;
  memset(&record, 0, sizeof record);
  void (*volatile call)(Record*) = fill;
  call(&record);
  if (record.crc != 0x12345678u) {
    printf("stored 0x12345678 and read back 0x%08x\n", record.crc);
    return false;
  }
  if (record.level != 200 || record.id != 7 || memcmp(record.name.text, name.text, sizeof name.text) != 0) {
    printf("stored a record and read back another\n");
    return false;
  }
  return true;
}

int main() {
  return !(is_right(fill16, name16) && is_right(fill12, name12) && is_right(fill28, name28) &&
           is_right(fill32, name32) && is_right(fill60, name60) && is_right(fill64, name64));
}
