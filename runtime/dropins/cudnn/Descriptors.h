// The handle, and the descriptors of the legacy API.
#pragma once

#include "Convolution.h"

#include <typeinfo>

namespace ptx2amd::dnn {

struct Handle {
  CUstream stream = nullptr;
};

/// cudnnDataType_t.
enum class TypeCode : int { Float = 0, Double = 1, Half = 2, BFloat16 = 9, Last = 21 };
/// cudnnTensorFormat_t.
enum class Format : int { ChannelsFirst, ChannelsLast, Vectors };

/// Fails for the types that no kernel has.
DataType typeOf(TypeCode code);

/// Any type may be described. It is refused when it is used.
struct TensorDescriptor {
  TypeCode code = TypeCode::Float;
  Format format = Format::ChannelsFirst;
  std::vector<Axis> axes;

  void set(TypeCode type, std::span<const int> sizes, std::span<const int> strides);
  void set(TypeCode type, std::span<const int> sizes, Format order);
  Tensor shape() const;
};
struct FilterDescriptor : TensorDescriptor {};

struct ConvolutionDescriptor {
  Geometry geometry;
  TypeCode compute = TypeCode::Float;
  int groups = 1, mathType = 0;
};

/// cudnnConvolutionFwdAlgoPerf_t, and the two like it.
struct Performance {
  int algorithm, status;
  float milliseconds;
  size_t bytes;
  int isDeterministic, mathType, reserved[3];
};

struct PoolingDescriptor {
  Pooling pooling{};
  int rank = 0;
};

struct SamplerDescriptor {
  DataType type = DataType::F32;
  std::vector<Index> sizes;
};

struct CtcDescriptor {
  int takesSoftmax = 0, keepsImpossibleGradients = 0, longestLabel = 256;
};

struct DropoutDescriptor {
  float probability = 0;
  void *states = nullptr;
  unsigned long long seed = 0;
};

/// A program may pass a descriptor from one of cuDNN's sonames to another, each with its own copy of this code. So a
/// tag before the object says that it is live, where other libraries have a table.
template <typename T> struct Tagged {
  static size_t liveTag() { return typeid(T).hash_code(); }
  static Tagged *around(T *object) {
    auto *tagged = object ? reinterpret_cast<Tagged *>(reinterpret_cast<size_t *>(object) - 1) : nullptr;
    if (!tagged || tagged->tag != liveTag())
      invalid("a handle or descriptor is null, is of another kind, or has been destroyed");
    return tagged;
  }
  ~Tagged() { tag = 0; }

  volatile size_t tag = liveTag();
  T object{};
};

template <typename T> T &at(T *descriptor) { return Tagged<T>::around(descriptor)->object; }

template <typename T> void create(T **descriptor) {
  T *&result = required(descriptor, "the pointer to the result");
  result = &(new Tagged<T>)->object;
}

template <typename T> void destroy(T *descriptor) {
  if (descriptor)
    delete Tagged<T>::around(descriptor);
}

inline Buffer bufferAt(const void *data, DataType type, const char *name) {
  return {&required(static_cast<char *>(const_cast<void *>(data)), name), type};
}

template <typename Descriptor> Tensor tensorAt(Descriptor *descriptor, const void *data, const char *name) {
  Tensor shape = at(descriptor).shape();
  return {bufferAt(data, shape.type, name), shape.axes};
}

/// A number on the host.
double elementAt(const void *element, DataType type, const char *name);
/// A factor for a tensor of that type.
inline double factorAt(const void *factor, DataType type, const char *name) {
  return elementAt(factor, arithmeticOf(type), name);
}

inline Blend blendOf(const void *alpha, const void *beta, DataType type) {
  return {factorAt(alpha, type, "alpha"), factorAt(beta, type, "beta")};
}

/// Checks a setting that counts from 0.
template <typename T> T oneOf(T value, T last, const char *name) {
  if (int(value) < 0 || value > last)
    invalid(std::string(name) + " has no setting " + std::to_string(int(value)));
  return value;
}

/// The caller's array of that many numbers.
std::span<const int> arrayAt(const int *values, int count, const char *name);

inline void run(Handle *handle, const Work::Task &task, Space workspace = {}) {
  Work::run(at(handle).stream, workspace, task);
}

} // namespace ptx2amd::dnn
