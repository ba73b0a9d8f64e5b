#include "Generator.h"

namespace ptx2amd::rng {
namespace {

std::shared_ptr<Generator> make(int type, Place place) {
  switch (type) {
  case 100:
  case 101:
    return makePseudorandom(Engine::Xorwow, place);
  case 121:
    return makePseudorandom(Engine::Mrg, place);
  case 141:
    return makeTwister(Engine::Mtgp32, place);
  case 142:
    return makeTwister(Engine::Mt19937, place);
  case 161:
    return makePseudorandom(Engine::Philox, place);
  case 200:
  case 201:
    return makeSobol(Engine::Sobol32, place);
  case 202:
    unsupported("CURAND_RNG_QUASI_SCRAMBLED_SOBOL32");
  case 203:
    return makeSobol(Engine::Sobol64, place);
  case 204:
    unsupported("CURAND_RNG_QUASI_SCRAMBLED_SOBOL64");
  default:
    throw Failure{typeError, "there is no generator of type " + std::to_string(type)};
  }
}

} // namespace

BuiltInKernels &kernels() {
  static auto &module = *new BuiltInKernels("rng");
  return module;
}

DeviceMemory::DeviceMemory(size_t bytes) {
  activeDevice();
  driver::cuMemAlloc_v2(&address, bytes);
  driver::cuPointerGetAttribute(&identity, CU_POINTER_ATTRIBUTE_BUFFER_ID, address);
}

DeviceMemory::~DeviceMemory() {
  try {
    // After a reset of the device, the address may be another allocation's.
    unsigned long long current = 0;
    driver::cuPointerGetAttribute(&current, CU_POINTER_ATTRIBUTE_BUFFER_ID, address);
    if (current == identity)
      driver::cuMemFree_v2(address);
  } catch (const DriverFailure &) {
    // The memory has gone with its context.
  }
}

void DeviceMemory::write(std::span<const std::byte> bytes) const {
  driver::cuMemcpyHtoD_v2(address, bytes.data(), bytes.size());
  synchronize(nullptr);
}

void Generator::setSeed(Word64) { throw Failure{typeError, "a quasirandom generator has no seed"}; }

void Generator::setDimensions(unsigned) { throw Failure{typeError, "a pseudorandom generator has no dimensions"}; }

void Generator::refuse(Ordering ordering) {
  invalid("this generator has no ordering " + std::to_string(int(ordering)));
}

void createGenerator(Generator **generator, int type, Place place) {
  if (!generator)
    throw Failure{library.roles.invalidHandle, "generator is null"};
  *generator = Generators::add(make(type, place));
}

void generate(Generator &generator, const Request &request) {
  if (request.distribution == Distribution::Bits && request.isWide != (generator.engine == Engine::Sobol64))
    throw Failure{typeError, "curandGenerateLongLong is for the 64-bit generators, and curandGenerate for the others"};
  if (!request.count)
    return;
  required(static_cast<char *>(request.results), "outputPtr");
  if (generator.place == Place::Host)
    services().servedBy("the host");
  generator.generate(request);
}

} // namespace ptx2amd::rng
