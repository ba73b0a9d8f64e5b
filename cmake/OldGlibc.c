// What the static C++ library, LLVM and LAPACK take from a glibc newer than 2.34, so that a build on Debian 12 also
// runs on RHEL 9 and Ubuntu 22.04. Each program and library has its own hidden copy.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/random.h>

#define HIDDEN __attribute__((visibility("hidden")))

double oldHypot(double x, double y);
__asm__(".symver oldHypot, hypot@GLIBC_2.2.5");
HIDDEN double __wrap_hypot(double x, double y) { return oldHypot(x, y); }

#if __GLIBC_PREREQ(2, 35)
HIDDEN uint32_t arc4random(void) {
  uint32_t value = 0;
  getentropy(&value, sizeof value);
  return value;
}

/// The search begins with the address in `dlfo_map_start`. The unwinder reads only `dlfo_eh_frame`.
static int findFrames(struct dl_phdr_info *object, size_t size, void *search) {
  struct dl_find_object *result = search;
  int holdsAddress = 0;
  result->dlfo_eh_frame = NULL;
  for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; ++segment) {
    uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_LOAD)
      holdsAddress |= (uintptr_t)result->dlfo_map_start - start < segment->p_memsz;
    else if (segment->p_type == PT_GNU_EH_FRAME)
      result->dlfo_eh_frame = (void *)start;
  }
  return holdsAddress;
}

extern HIDDEN const ElfW(Ehdr) __ehdr_start;

HIDDEN int _dl_find_object(void *address, struct dl_find_object *result) {
  // An exception seldom leaves the library that threw it, and the walk over all of them takes a lock.
  const ElfW(Ehdr) *header = &__ehdr_start;
  struct dl_phdr_info own = {.dlpi_addr = header->e_type == ET_DYN ? (uintptr_t)header : 0,
                             .dlpi_phdr = (const void *)((const char *)header + header->e_phoff),
                             .dlpi_phnum = header->e_phnum};
  result->dlfo_map_start = address;
  return findFrames(&own, sizeof own, result) || dl_iterate_phdr(findFrames, result) ? 0 : -1;
}
#endif
