#include "ptx2amd/Backend/CodeObject.h"

#include <llvm/Object/ELF.h>
#include <llvm/Support/EndianStream.h>

using namespace llvm;
using msgpack::DocNode;
using msgpack::Document;

namespace ptx2amd::backend {
namespace {

using ElfFile = object::ELF64LEFile;
constexpr StringLiteral amdOwner = "AMDGPU";
constexpr StringLiteral kernelsKey = "amdhsa.kernels";

/// Joins the lists of kernels, and otherwise keeps the first value.
int mergeNodes(DocNode *existing, DocNode added, DocNode key) {
  return key.isString() && key.getString() == kernelsKey ? existing->getArray().size() : 0;
}

void appendNote(raw_ostream &out, StringRef owner, uint32_t type, Document &document) {
  std::string contents;
  document.writeToBlob(contents);
  support::endian::Writer(out, endianness::little)
      .write<uint32_t>({uint32_t(owner.size() + 1), uint32_t(contents.size()), type});
  (out << owner).write_zeros(4 - owner.size() % 4);
  (out << contents).write_zeros(-contents.size() % 4);
}

/// Points the object's one note section at new contents.
void replaceNotes(std::string &object, StringRef notes) {
  size_t offset = alignTo(object.size(), 4);
  object.resize(offset);
  object += notes;
  for (const ElfFile::Elf_Shdr &found : cantFail(cantFail(ElfFile::create(object)).sections())) {
    if (found.sh_type != ELF::SHT_NOTE || !(found.sh_flags & ELF::SHF_ALLOC))
      continue;
    ElfFile::Elf_Shdr section = found;
    section.sh_offset = offset;
    section.sh_size = notes.size();
    std::memcpy(&object[reinterpret_cast<const char *>(&found) - object.data()], &section, sizeof section);
  }
}

DocNode makeMap(Document &document, std::initializer_list<std::pair<StringRef, DocNode>> fields) {
  msgpack::MapDocNode map = document.getMapNode();
  for (const auto &[key, value] : fields)
    map[key] = value;
  return map;
}

template <typename Range, typename Encode> DocNode makeArray(Document &document, const Range &items, Encode encode) {
  msgpack::ArrayDocNode array = document.getArrayNode();
  for (const auto &item : items)
    array.push_back(encode(item));
  return array;
}

/// Lists each kernel again under this suffix, and returns the new entries.
std::vector<msgpack::MapDocNode> addAliases(Document &metadata, StringRef suffix) {
  msgpack::ArrayDocNode &kernels = metadata.getRoot().getMap()[kernelsKey].getArray(true);
  std::vector<msgpack::MapDocNode> aliases;
  for (size_t index = 0, count = kernels.size(); index < count; ++index) {
    msgpack::MapDocNode &alias = aliases.emplace_back(metadata.getMapNode());
    for (auto &[key, value] : kernels[index].getMap())
      alias[key] = value;
    alias[".name"] = metadata.getNode((alias[".name"].getString() + suffix).str(), /*Copy=*/true);
    kernels.push_back(alias);
  }
  return aliases;
}

/// See abi::guardSuffix and abi::splitSuffix.
void addGuardsAndSplitAliases(Document &metadata) {
  for (msgpack::MapDocNode &guard : addAliases(metadata, abi::guardSuffix))
    guard[".symbol"] = metadata.getNode((guard[".name"].getString() + ".kd").str(), /*Copy=*/true);
  for (msgpack::MapDocNode &alias : addAliases(metadata, abi::splitSuffix)) {
    if (DocNode size = alias[".kernarg_segment_size"]; size.getUInt())
      alias[".args"] = makeArray(metadata, std::array{size}, [&](DocNode bytes) {
        return makeMap(
            metadata,
            {{".offset", metadata.getNode(0u)}, {".size", bytes}, {".value_kind", metadata.getNode("by_value")}});
      });
  }
}

/// Builds the launch note's document, which refers to the strings of the LaunchInfo.
struct LaunchNoteEncoder {
  Document &document;

  template <typename T> DocNode operator()(const T &value) const {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>)
      return document.getNode(value);
    else
      return makeArray(document, value, *this);
  }

#define FIELD(name) {#name, (*this)(value.name)}
  DocNode operator()(const abi::Param &value) const { return makeMap(document, {FIELD(offset), FIELD(size)}); }
  DocNode operator()(const abi::Variant &value) const {
    return makeMap(document, {FIELD(entry), FIELD(maxThreads), FIELD(mapping), FIELD(globalShared), FIELD(overflows),
                              FIELD(ignoresDynamicShared), FIELD(widthUnit)});
  }
  DocNode operator()(const abi::Clusters &value) const {
    return makeMap(document, {FIELD(required), FIELD(maxBlocks), FIELD(mustBeExplicit), FIELD(fillGrid),
                              FIELD(seesPeers), FIELD(seesExplicit), FIELD(clustered)});
  }
  DocNode operator()(const abi::Kernel &value) const {
    return makeMap(document, {FIELD(name), FIELD(params), FIELD(paramBytes), FIELD(indirectParams), FIELD(usesAtomics),
                              FIELD(maxThreads), FIELD(requiredBlock), FIELD(staticShared), FIELD(ptxVersion),
                              FIELD(sm), FIELD(variants), FIELD(refusal), FIELD(deviceRuntime), FIELD(clusters)});
  }
  DocNode operator()(const abi::Variable &value) const {
    return makeMap(document, {FIELD(name), FIELD(size), FIELD(constant), FIELD(managed)});
  }
  DocNode operator()(const abi::LaunchInfo &value) const {
    DocNode source = document.getNode(MemoryBufferRef(value.source, "")); // As binary data.
    return makeMap(document, {FIELD(version),
                              FIELD(kernels),
                              FIELD(variables),
                              FIELD(imports),
                              {"source", source},
                              FIELD(optLevel),
                              FIELD(addressed)});
  }
#undef FIELD
};

} // namespace

void readAmdMetadata(StringRef object, Document &document) {
  ElfFile file = cantFail(ElfFile::create(object));
  for (const ElfFile::Elf_Shdr &section : cantFail(file.sections())) {
    if (section.sh_type != ELF::SHT_NOTE)
      continue;
    Error error = Error::success();
    for (const ElfFile::Elf_Note &note : file.notes(section, error))
      if (note.getName() == amdOwner && note.getType() == ELF::NT_AMDGPU_METADATA)
        document.readFromBlob(note.getDescAsStringRef(4), /*Multi=*/false, mergeNodes);
    cantFail(std::move(error));
  }
}

void writeNotes(MutableArrayRef<std::string> objects, const abi::LaunchInfo &info) {
  Document metadata, launchNote;
  for (const std::string &object : objects)
    readAmdMetadata(object, metadata);
  addGuardsAndSplitAliases(metadata);
  launchNote.getRoot() = LaunchNoteEncoder{launchNote}(info);

  std::string notes;
  raw_string_ostream out(notes);
  appendNote(out, amdOwner, ELF::NT_AMDGPU_METADATA, metadata);
  appendNote(out, abi::noteOwner, abi::noteType, launchNote);
  for (std::string &object : objects)
    replaceNotes(object, &object == &objects.front() ? StringRef(notes) : "");
}

} // namespace ptx2amd::backend
