// AMD's metadata and the launch note, from MessagePack to structures.
#include "MessagePack.h"
#include "ptx2amd/Base/Elf.h"

#include <algorithm>
#include <elf.h>

namespace ptx2amd::object {
namespace {

constexpr uint32_t amdMetadataNote = 32;
constexpr uint32_t oldestVersion = 4;
/// Far above what any device takes. It keeps a damaged size from becoming an allocation.
constexpr uint32_t maxArgumentBytes = 1 << 20;

template <class Read> auto readEach(const Node &array, Read read) {
  std::vector<decltype(read(array))> items;
  for (const Node &item : array.asArray())
    items.push_back(read(item));
  return items;
}

std::array<uint32_t, 3> readShape(const Node &node) {
  if (node.isNil())
    return {};
  const std::vector<Node> &sides = node.asArray();
  if (sides.size() != 3)
    throw FormatError("a block shape in its metadata does not have three sides");
  return {sides[0].asU32(), sides[1].asU32(), sides[2].asU32()};
}

template <class Field> void checkLayout(const std::string &kernel, const std::vector<Field> &fields, uint32_t bytes) {
  auto outside = [&](const Field &field) { return uint64_t(field.offset) + field.size > bytes; };
  if (bytes > maxArgumentBytes || std::ranges::any_of(fields, outside))
    throw FormatError("the arguments of '" + kernel + "' are out of range");
}

Entry readEntry(const Node &node) {
  auto readArgument = [](const Node &argument) {
    return Argument{argument[".value_kind"].asString(), argument[".offset"].asU32(), argument[".size"].asU32()};
  };
  Entry entry{.name = node[".name"].asString(),
              .descriptor = node[".symbol"].asString(),
              .arguments = readEach(node[".args"], readArgument),
              .argumentBytes = node[".kernarg_segment_size"].asU32(),
              .ldsBytes = node[".group_segment_fixed_size"].asU32(),
              .scratchBytes = node[".private_segment_fixed_size"].asU32(),
              .maxThreads = node[".max_flat_workgroup_size"].asU32(),
              .waveSize = node[".wavefront_size"].asU32(),
              .vgprs = node[".vgpr_count"].asU32(),
              .sgprs = node[".sgpr_count"].asU32(),
              .spilledVgprs = node[".vgpr_spill_count"].asU32(),
              .spilledSgprs = node[".sgpr_spill_count"].asU32(),
              .requiredBlock = readShape(node[".reqd_workgroup_size"]),
              .dynamicStack = node[".uses_dynamic_stack"].asBool()};
  checkLayout(entry.name, entry.arguments, entry.argumentBytes);
  return entry;
}

abi::Param readParam(const Node &node) { return {node["offset"].asU32(), node["size"].asU32()}; }

abi::Variant readVariant(const Node &node) {
  abi::Variant variant;
  variant.entry = node["entry"].asString();
  variant.maxThreads = node["maxThreads"].asU32();
  variant.globalShared = node["globalShared"].asU32();
  variant.overflows = node["overflows"].asBool();
  variant.ignoresDynamicShared = node["ignoresDynamicShared"].asBool();
  variant.widthUnit = std::max(node["widthUnit"].asU32(), 1u);
  variant.mapping = node["mapping"].asString();
  return variant;
}

abi::Clusters readClusters(const Node &node) {
  if (node.isNil())
    return {};
  return {.required = readShape(node["required"]),
          .maxBlocks = node["maxBlocks"].asU32(),
          .mustBeExplicit = node["mustBeExplicit"].asBool(),
          .fillGrid = node["fillGrid"].asBool(),
          .seesPeers = node["seesPeers"].asBool(),
          .seesExplicit = node["seesExplicit"].asBool(),
          .clustered = node["clustered"].asBool()};
}

abi::Kernel readKernel(const Node &node) {
  abi::Kernel kernel;
  kernel.name = node["name"].asString();
  kernel.params = readEach(node["params"], readParam);
  kernel.paramBytes = node["paramBytes"].asU32();
  kernel.usesAtomics = node["usesAtomics"].asBool();
  kernel.deviceRuntime = node["deviceRuntime"].asU32();
  kernel.indirectParams = node["indirectParams"].asBool();
  kernel.maxThreads = node["maxThreads"].asU32();
  kernel.requiredBlock = readShape(node["requiredBlock"]);
  kernel.staticShared = node["staticShared"].asU32();
  kernel.ptxVersion = node["ptxVersion"].asU32();
  kernel.sm = node["sm"].asU32();
  kernel.variants = readEach(node["variants"], readVariant);
  kernel.refusal = node["refusal"].asString();
  kernel.clusters = readClusters(node["clusters"]);
  checkLayout(kernel.name, kernel.params, kernel.paramBytes);
  return kernel;
}

abi::Variable readVariable(const Node &node) {
  return {node["name"].asString(), node["size"].asU64(), node["constant"].asBool(), node["managed"].asBool()};
}

std::string readName(const Node &node) { return node.asString(); }

abi::LaunchInfo readLaunchInfo(const Node &node) {
  abi::LaunchInfo info;
  info.version = node["version"].asU32();
  if (info.version < 1 || info.version > abi::noteVersion)
    throw FormatError("its launch note has version " + std::to_string(info.version) + ", and this runtime reads 1 to " +
                      std::to_string(abi::noteVersion) + "; compile it again with this ptx2amd");
  info.kernels = readEach(node["kernels"], readKernel);
  info.variables = readEach(node["variables"], readVariable);
  info.imports = readEach(node["imports"], readName);
  info.addressed = readEach(node["addressed"], readName);
  info.source = node["source"].asString();
  info.optLevel = node["optLevel"].asU32();
  return info;
}

abi::Kernel describeNativeKernel(const Entry &entry) {
  abi::Kernel kernel;
  kernel.name = entry.name;
  for (const Argument &argument : entry.arguments)
    if (!argument.hidden())
      kernel.params.push_back({argument.offset, argument.size});
  kernel.paramBytes = entry.explicitBytes();
  kernel.maxThreads = entry.maxThreads;
  kernel.requiredBlock = entry.requiredBlock;
  kernel.staticShared = entry.ldsBytes;
  abi::Variant &variant = kernel.variants.emplace_back();
  variant.entry = entry.name;
  variant.maxThreads = entry.maxThreads;
  variant.mapping = "native";
  return kernel;
}

} // namespace

uint32_t Entry::explicitBytes() const {
  uint32_t end = 0;
  for (const Argument &argument : arguments)
    if (!argument.hidden())
      end = std::max(end, argument.offset + argument.size);
  return end;
}

const Entry *CodeObject::findEntry(std::string_view name) const {
  auto found = std::ranges::find(entries, name, &Entry::name);
  return found == entries.end() ? nullptr : &*found;
}

bool isCodeObject(Bytes image) { return container::elfMachine(asText(image)) == EM_AMDGPU; }

CodeObject readCodeObject(Bytes image) {
  if (!isCodeObject(image))
    throw FormatError("it is not an AMDGPU code object");
  container::ElfFile elf(asText(image));
  if (elf.type != ET_DYN)
    throw FormatError("it has not been linked");
  uint32_t version = elf.abiVersion + 2;
  if (version < oldestVersion)
    throw FormatError("it is a version " + std::to_string(version) + " code object; 4 or later is needed");
  std::optional<std::string_view> metadataNote = elf.findNote("AMDGPU", amdMetadataNote);
  if (!metadataNote)
    throw FormatError("it has no AMDGPU metadata");
  Node metadata = Node::parse(*metadataNote);
  CodeObject object{.bytes = asBytes(elf.bytes),
                    .target = targetAfterTriple(metadata["amdhsa.target"].asString()),
                    .version = version,
                    .entries = readEach(metadata["amdhsa.kernels"], readEntry)};
  if (object.target.empty())
    throw FormatError("its metadata names no target");

  if (std::optional<std::string_view> note = elf.findNote(abi::noteOwner, abi::noteType)) {
    object.launchInfo = readLaunchInfo(Node::parse(*note));
    object.hasLaunchNote = true;
  } else {
    for (const Entry &entry : object.entries)
      object.launchInfo.kernels.push_back(describeNativeKernel(entry));
  }
  for (const container::ElfFile::Symbol &symbol : elf.symbols(SHT_DYNSYM)) {
    if (symbol.type != STT_OBJECT || !symbol.section || symbol.name.ends_with(".kd"))
      continue;
    object.dataSymbols.emplace_back(symbol.name);
    if (!object.hasLaunchNote && !symbol.name.starts_with("__hip_cuid_"))
      object.launchInfo.variables.push_back(
          {std::string(symbol.name), symbol.size, !(symbol.section->flags & SHF_WRITE)});
  }
  return object;
}

} // namespace ptx2amd::object
