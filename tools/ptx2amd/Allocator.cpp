// With glibc's allocator a long function's instructions end up scattered, and every pass over them misses the cache.
// mimalloc keeps them together. It needs huge pages to be as fast on small inputs.
#if PTX2AMD_MIMALLOC
#include <mimalloc.h>

#include <new>

namespace {

void chooseHugePages(int, char **, char **) {
  mi_option_enable(mi_option_large_os_pages);
  mi_option_set(mi_option_eager_commit_delay, 0);
  mi_option_disable(mi_option_allow_decommit); // The next function would fault the same pages in again.
}

// This runs before any library's constructor can allocate.
[[gnu::used, gnu::section(".preinit_array")]] const auto beforeConstructors = &chooseHugePages;

void *allocate(size_t bytes, std::align_val_t alignment = {}) {
  while (true) {
    if (void *memory = size_t(alignment) ? mi_malloc_aligned(bytes, size_t(alignment)) : mi_malloc(bytes))
      return memory;
    std::new_handler handler = std::get_new_handler();
    if (!handler)
      throw std::bad_alloc();
    handler();
  }
}

void *tryToAllocate(size_t bytes, std::align_val_t alignment = {}) noexcept try {
  return allocate(bytes, alignment);
} catch (const std::bad_alloc &) {
  return nullptr;
}

} // namespace

// mimalloc's own `new` aborts when memory runs out. Every form is here, or a preloaded library would supply the others,
// and memory would go back to another allocator than it came from.
using std::align_val_t, std::nothrow_t;

void *operator new(size_t bytes) { return allocate(bytes); }
void *operator new(size_t bytes, align_val_t alignment) { return allocate(bytes, alignment); }
void *operator new(size_t bytes, const nothrow_t &) noexcept { return tryToAllocate(bytes); }
void *operator new(size_t bytes, align_val_t alignment, const nothrow_t &) noexcept {
  return tryToAllocate(bytes, alignment);
}
void operator delete(void *memory) noexcept { mi_free(memory); }
void operator delete(void *memory, size_t) noexcept { mi_free(memory); }
void operator delete(void *memory, align_val_t) noexcept { mi_free(memory); }
void operator delete(void *memory, size_t, align_val_t) noexcept { mi_free(memory); }
void operator delete(void *memory, const nothrow_t &) noexcept { mi_free(memory); }
void operator delete(void *memory, align_val_t, const nothrow_t &) noexcept { mi_free(memory); }

void *operator new[](size_t bytes) { return allocate(bytes); }
void *operator new[](size_t bytes, align_val_t alignment) { return allocate(bytes, alignment); }
void *operator new[](size_t bytes, const nothrow_t &) noexcept { return tryToAllocate(bytes); }
void *operator new[](size_t bytes, align_val_t alignment, const nothrow_t &) noexcept {
  return tryToAllocate(bytes, alignment);
}
void operator delete[](void *memory) noexcept { mi_free(memory); }
void operator delete[](void *memory, size_t) noexcept { mi_free(memory); }
void operator delete[](void *memory, align_val_t) noexcept { mi_free(memory); }
void operator delete[](void *memory, size_t, align_val_t) noexcept { mi_free(memory); }
void operator delete[](void *memory, const nothrow_t &) noexcept { mi_free(memory); }
void operator delete[](void *memory, align_val_t, const nothrow_t &) noexcept { mi_free(memory); }
#endif
