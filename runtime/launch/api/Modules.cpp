// The C API: modules, kernels and launches.
#include "Guard.h"
#include "core/Launch.h"

#include <algorithm>
#include <cstring>

using namespace ptx2amd;
using namespace ptx2amd::runtime;

namespace {

/// An unknown size becomes one that no real image reaches.
Bytes bytesAt(const void *start, size_t size) {
  return {static_cast<const std::byte *>(start), start ? std::min(size, size_t(1) << 40) : 0};
}

Dim3 sizeAt(const uint32_t *sides) { return {nonNull(sides), sides[1], sides[2]}; }

template <class Map> auto find(const Map &map, const char *what, const char *name) {
  auto found = map.find(&nonNull(name));
  if (found == map.end())
    throw Error(PTX2AMD_NOT_FOUND, "the module has no ", what, " '", name, "'");
  return found->second;
}

} // namespace

int ptx2amd_is_image(const void *image, size_t bytes) {
  return object::isCodeObject(bytesAt(image, bytes)) || object::isBundle(bytesAt(image, bytes));
}

ptx2amd_status ptx2amd_module_load(int device, const void *image, size_t bytes, ptx2amd_resolver resolve, void *user,
                                   ptx2amd_module *module) {
  return guard([&] {
    nonNull(module) = nullptr;
    *module = new ptx2amd_module_s(healthy(deviceAt(device)), bytesAt(image, bytes),
                                   [&](const char *name) { return resolve ? resolve(user, name) : nullptr; });
  });
}

ptx2amd_status ptx2amd_module_unload(ptx2amd_module module) {
  return guard([&] {
    nonNull(module).device.quiesce();
    delete module;
  });
}

ptx2amd_status ptx2amd_module_kernels(ptx2amd_module module, const ptx2amd_kernel **kernels, size_t *count) {
  return guard([&] {
    nonNull(kernels) = nonNull(module).kernels.data();
    nonNull(count) = module->kernels.size();
  });
}

ptx2amd_status ptx2amd_module_variables(ptx2amd_module module, const ptx2amd_variable **variables, size_t *count) {
  return guard([&] {
    nonNull(variables) = nonNull(module).variables.data();
    nonNull(count) = module->variables.size();
  });
}

ptx2amd_status ptx2amd_module_find_kernel(ptx2amd_module module, const char *name, ptx2amd_kernel *kernel) {
  return guard([&] { nonNull(kernel) = find(nonNull(module).kernelsByName, "kernel", name); });
}

ptx2amd_status ptx2amd_module_find_variable(ptx2amd_module module, const char *name,
                                            const ptx2amd_variable **variable) {
  return guard([&] { nonNull(variable) = find(nonNull(module).variablesByName, "variable", name); });
}

const ptx2amd_kernel_info *ptx2amd_kernel_get_info(ptx2amd_kernel kernel) { return kernel ? &kernel->info : nullptr; }

const char *ptx2amd_kernel_addressed(ptx2amd_kernel kernel, size_t index) {
  const std::vector<std::string> *names = kernel ? &kernel->module.object.launchInfo.addressed : nullptr;
  return names && index < names->size() ? (*names)[index].c_str() : nullptr;
}

ptx2amd_status ptx2amd_kernel_occupancy(ptx2amd_kernel kernel, uint32_t threads, uint32_t shared_bytes,
                                        uint32_t *blocks) {
  return guard([&] { nonNull(blocks) = occupancy(nonNull(kernel), threads, shared_bytes); });
}

ptx2amd_status ptx2amd_launch(ptx2amd_stream stream, ptx2amd_kernel kernel, const ptx2amd_launch_config *config,
                              const void *params, size_t bytes) {
  return ptx2amd_launch_clusters(stream, kernel, config, Dim3().data(), params, bytes);
}

ptx2amd_status ptx2amd_launch_clusters(ptx2amd_stream stream, ptx2amd_kernel kernel,
                                       const ptx2amd_launch_config *config, const uint32_t cluster[3],
                                       const void *params, size_t bytes) {
  return guard([&] {
    healthy(nonNull(stream).device);
    launch(*stream, nonNull(kernel), nonNull(config), bytesAt(params, bytes), sizeAt(cluster));
  });
}

ptx2amd_status ptx2amd_kernel_cluster_occupancy(ptx2amd_kernel kernel, uint32_t threads, uint32_t shared_bytes,
                                                const uint32_t cluster[3], uint32_t *clusters) {
  return guard([&] { nonNull(clusters) = residentClusters(nonNull(kernel), threads, shared_bytes, sizeAt(cluster)); });
}

ptx2amd_status ptx2amd_launch_args(ptx2amd_stream stream, ptx2amd_kernel kernel, const ptx2amd_launch_config *config,
                                   void *const *args) {
  return guard([&] {
    std::vector<std::byte> block(nonNull(kernel).info.param_bytes);
    for (size_t i = 0; i < kernel->params.size(); ++i) {
      require(args && args[i], "a pointer to a parameter is null");
      std::memcpy(block.data() + kernel->params[i].offset, args[i], kernel->params[i].bytes);
    }
    return ptx2amd_launch(stream, kernel, config, block.data(), block.size());
  });
}
