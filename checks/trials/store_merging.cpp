// Correct code in the pattern of GCC bug 108498: bit-field stores merged with a string store beside them.
#include <stdio.h>
#include <string.h>

struct Name { char text[16]; };
struct Record { unsigned kind : 3, level : 8, id : 21; Name name; unsigned crc; };

__attribute__((noinline)) void fill(Record* record) {
  record->level = 200;
  record->id = 7;
#if __cplusplus >= 201103L
  record->name = Name{"gpudoctor-probe"};
#else
  memcpy(record->name.text, "gpudoctor-probe", 16);
#endif
  record->crc = 0x12345678u;
}

int main() {
  Record record;
  memset(&record, 0, sizeof record);
  void (*volatile call)(Record*) = fill;
  call(&record);
  if (record.crc != 0x12345678u) {
    printf("stored 0x12345678 and read back 0x%08x\n", record.crc);
    return 1;
  }
  if (record.level != 200 || record.id != 7 || memcmp(record.name.text, "gpudoctor-probe", 16) != 0) {
    printf("stored a record and read back another\n");
    return 1;
  }
  return 0;
}
