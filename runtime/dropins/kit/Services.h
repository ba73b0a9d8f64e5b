// What the other libraries need from libcuda beyond the documented API. Programs that are linked with our static
// cudart hold these layouts, so they only ever grow at the end.
#pragma once

#include "cuda/Api/Types.h"

#include <bit>
#include <initializer_list>
#include <type_traits>

namespace ptx2amd::kit {

/// An argument, reduced to what the trace prints.
struct Argument {
  enum Kind : uint8_t { Nothing, Int, Unsigned, Address, Text, Triple, Long, Real };
  Kind kind = Nothing;
  Kind pointee = Nothing; ///< Set where the call may return a scalar through this pointer.
  uint8_t pointeeBytes = 0;
  uint64_t values[3] = {};

  template <class T> static constexpr Kind kindOf() {
    if constexpr (std::is_pointer_v<T> || std::is_same_v<T, CUdeviceptr>)
      return Address;
    else if constexpr (std::is_enum_v<T> || std::is_same_v<T, int>)
      return Int;
    else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, char>)
      return std::is_unsigned_v<T> ? Unsigned : Long;
    else
      return Nothing;
  }

  Argument(const char *text) : kind(Text), values{reinterpret_cast<uintptr_t>(text)} {}
  Argument(dim3 size) : kind(Triple), values{size.x, size.y, size.z} {}
  Argument(double value) : kind(Real), values{std::bit_cast<uint64_t>(value)} {}
  Argument(float value) : Argument(double(value)) {}
  template <class T> Argument(T value) : kind(kindOf<T>()) {
    if constexpr (kindOf<T>() != Nothing)
      values[0] = uint64_t(value);
    using Pointee = std::remove_pointer_t<T>;
    if constexpr (std::is_pointer_v<T> && std::is_scalar_v<Pointee> && !std::is_const_v<Pointee>) {
      pointee = kindOf<Pointee>();
      pointeeBytes = sizeof(Pointee);
    }
  }
};

struct CallRecord {
  const char *name;
  const char *argumentNames; ///< As in the source: "(first, second)".
  std::initializer_list<Argument> arguments;
  const char *result;
  bool succeeded;
  uint64_t startNanoseconds;
};

/// cuGetExportTable returns it.
struct DriverServices {
  /// One for each length that the table has had. The driver answers all, and a library asks for the last.
  static constexpr CUuuid ids[] = {{"ptx2amd-calls-2"}, {"ptx2amd-calls-3"}};

  /// Returns the time if the trace or the checker is on, and this is the program's own call rather than a nested one,
  /// else 0.
  uint64_t (*beginTrace)();
  void (*endTrace)(const CallRecord &record);
  /// Sets whether stream 0 means the per-thread stream on this thread, and returns the old setting.
  bool (*exchangePerThreadDefault)(bool perThread);
  /// Prints a message on standard error, unless it has been printed before.
  void (*report)(const char *message);
  /// Calls `work` with the HIP stream, in this stream's order. Returns false if there is none, or during capture.
  bool (*runOnNativeStream)(CUstream stream, void (*work)(void *hipStream, void *user), void *user);

  /// Records, for the trace, what did the work of this thread's current call.
  void (*servedBy)(const char *provider);
  /// The target ID of a device, which must exist.
  const char *(*targetOf)(CUdevice device);
};

/// libcuda's own table, or else the one from the libcuda that this library has opened.
const DriverServices &services();

} // namespace ptx2amd::kit
