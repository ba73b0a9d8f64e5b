#include "Atomics.h"

#include "OpTable.h"
#include "isa/SmallFloat.h"

namespace ptx2amd::sim {
namespace {

template <class T> using Word = std::conditional_t<sizeof(T) == 4, u32, u64>;

template <class T, auto f> u64 update(u64 old, u64 data, u64 second) {
  auto typed = [](u64 bits) { return std::bit_cast<T>(Word<T>(bits)); };
  if constexpr (std::is_invocable_v<decltype(f), T, T>)
    return std::bit_cast<Word<T>>(T(f(typed(old), typed(data))));
  else
    return std::bit_cast<Word<T>>(T(f(typed(old), typed(data), typed(second))));
}

template <class T, auto f> constexpr AtomicOp atomic{update<T, f>, sizeof(T)};

/// `names` are gfx11's without the type, then gfx9's, which add _x2 for 64 bits.
template <class T>
void addNames(OpTable<AtomicOp> &table, std::string_view names, char kind, std::string_view oldName, AtomicOp op) {
  while (!names.empty())
    table.add({{std::string(takeWord(names)) + format("_%c%zu", kind, 8 * sizeof(T)), op}});
  if (!oldName.empty())
    table.add({{std::string(oldName) + (sizeof(T) == 8 ? "_x2" : ""), op}});
}

template <class T> T least(T old, T x) { return std::min(old, x); }
template <class T> T greatest(T old, T x) { return std::max(old, x); }
template <class T> T sum(T old, T x) { return old + x; }
template <class T> T compareAndSwap(T old, T x, T expected) { return old == expected ? x : old; }

template <class T, class Float> void addWidth(OpTable<AtomicOp> &table) {
  using Signed = std::make_signed_t<T>;
  addNames<T>(table, "swap wrxchg storexchg", 'b', "swap", atomic<T, [](T, T x) { return x; }>);
  addNames<T>(table, "cmpswap cmpstore", 'b', "cmpswap", atomic<T, compareAndSwap<T>>);
  addNames<T>(table, "cmpst", 'b', "",
              atomic<T, [](T old, T expected, T x) { return compareAndSwap(old, x, expected); }>);
  addNames<T>(table, "and", 'b', "and", atomic<T, [](T old, T x) { return old & x; }>);
  addNames<T>(table, "or", 'b', "or", atomic<T, [](T old, T x) { return old | x; }>);
  addNames<T>(table, "xor", 'b', "xor", atomic<T, [](T old, T x) { return old ^ x; }>);
  addNames<T>(table, "mskor", 'b', "", atomic<T, [](T old, T mask, T x) { return (old & ~mask) | x; }>);
  addNames<T>(table, "add", 'u', "add", atomic<T, sum<T>>);
  addNames<T>(table, "sub", 'u', "sub", atomic<T, [](T old, T x) { return old - x; }>);
  addNames<T>(table, "rsub", 'u', "", atomic<T, [](T old, T x) { return x - old; }>);
  addNames<T>(table, "csub sub_clamp", 'u', "csub", atomic<T, [](T old, T x) { return old < x ? 0 : old - x; }>);
  addNames<T>(table, "cond_sub", 'u', "", atomic<T, [](T old, T x) { return old < x ? old : old - x; }>);
  addNames<T>(table, "wrap", 'b', "", atomic<T, [](T old, T x, T y) { return old < x ? old + y : old - x; }>);
  addNames<T>(table, "inc", 'u', "inc", atomic<T, [](T old, T x) { return old >= x ? 0 : old + 1; }>);
  addNames<T>(table, "dec", 'u', "dec", atomic<T, [](T old, T x) { return (!old || old > x ? x : old - 1); }>);
  addNames<T>(table, "min", 'u', "umin", atomic<T, least<T>>);
  addNames<T>(table, "max", 'u', "umax", atomic<T, greatest<T>>);
  addNames<T>(table, "min", 'i', "smin", atomic<Signed, least<Signed>>);
  addNames<T>(table, "max", 'i', "smax", atomic<Signed, greatest<Signed>>);
  addNames<T>(table, "add", 'f', "", atomic<Float, sum<Float>>);
  addNames<T>(table, "min min_num", 'f', "fmin", atomic<Float, pickNumber<false, Float>>);
  addNames<T>(table, "max max_num", 'f', "fmax", atomic<Float, pickNumber<true, Float>>);
  addNames<T>(table, "cmpswap cmpstore", 'f', "fcmpswap", atomic<Float, compareAndSwap<Float>>);
}

template <const FloatFormat &format> u32 sumOfPairs(u32 old, u32 x) {
  auto half = [&](unsigned shift) {
    return format.encode(format.decode(u16(old >> shift)) + format.decode(u16(x >> shift))) << shift;
  };
  return half(0) | half(16);
}

float flushedSum(float old, float x) { return flushed(flushed(old) + flushed(x)); }

template <class T> u64 exchange(T *place, Space space, AtomicOp::Update update, u64 data, u64 second, bool &changed) {
  T old = __atomic_load_n(place, __ATOMIC_SEQ_CST), value = update(old, data, second);
  if (space == Space::Lds) // One host thread runs the whole block.
    *place = value;
  else
    while (value != old && !__atomic_compare_exchange_n(place, &old, value, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
      value = update(old, data, second);
  changed |= value != old;
  return old;
}

} // namespace

const AtomicOp *findAtomic(std::string_view name) {
  static const auto &table = *[] {
    auto *all = new OpTable<AtomicOp>;
    all->add({{"add_f32", {update<float, sum<float>>, 4, update<float, flushedSum>}},
              {"pk_add_f16", {update<u32, sumOfPairs<halfFormat>>, 4}},
              {"pk_add_bf16", {update<u32, sumOfPairs<bfloatFormat>>, 4}}});
    addWidth<u32, float>(*all);
    addWidth<u64, double>(*all);
    return all;
  }();
  return table.find(name);
}

bool isPcieAtomic(std::string_view name) {
  consumeSuffix(name, "_x2");
  return isOneOf(name, "add add_u32 add_u64 swap swap_b32 swap_b64 cmpswap cmpswap_b32 cmpswap_b64");
}

u64 applyAtomically(std::byte *place, Space space, unsigned bytes, AtomicOp::Update update, u64 data, u64 second,
                    bool &changed) {
  return bytes == 4 ? exchange(reinterpret_cast<u32 *>(place), space, update, data, second, changed)
                    : exchange(reinterpret_cast<u64 *>(place), space, update, data, second, changed);
}

} // namespace ptx2amd::sim
