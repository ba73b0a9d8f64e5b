#include "SourceLines.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Object/ELFObjectFile.h>

#include <filesystem>
#include <fstream>
#include <mutex>

namespace ptx2amd::sim {

namespace {

/// A project's own headers may be in a folder called include too.
bool isInLibrary(const SourcePosition &position) {
  std::string_view file = position.file;
  bool isInstalled = file.starts_with("/usr/") || contains(file, "/bin/../") || contains(file, "/targets/") ||
                     contains(file, "/clang/");
  return (isInstalled && contains(file, "/include/")) || contains(file, "/site-packages/") ||
         contains(file, "/.julia/packages/") || file.ends_with("/no_toolkit.h");
}

} // namespace

bool SourcePosition::isUsers() const { return line && !isPtx() && !isInLibrary(*this); }

struct SourceLines::Reader {
  std::string_view elf;
  std::mutex mutex;
  std::unique_ptr<llvm::object::ObjectFile> object;
  std::unique_ptr<llvm::DWARFContext> dwarf;
  llvm::SmallVector<llvm::StringRef, 0> ptx;

  bool open() {
    if (dwarf)
      return true;
    auto ignore = [](llvm::Error error) { llvm::consumeError(std::move(error)); };
    if (llvm::Error error = llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(elf, "")).moveInto(object))
      ignore(std::move(error));
    else
      dwarf = llvm::DWARFContext::create(*object, llvm::DWARFContext::ProcessDebugRelocations::Ignore, nullptr, "",
                                         ignore, ignore);
    if (dwarf)
      for (const llvm::object::SectionRef &section : object->sections())
        if (llvm::expectedToOptional(section.getName()) == ".debug_ptx")
          llvm::expectedToOptional(section.getContents()).value_or("").split(ptx, '\n');
    return dwarf != nullptr;
  }

  std::string functionAt(u64 offset) const {
    for (llvm::object::ELFSymbolRef symbol : object->symbols())
      if (symbol.getELFType() == llvm::ELF::STT_FUNC &&
          offset - llvm::expectedToOptional(symbol.getValue()).value_or(0) < symbol.getSize())
        return llvm::expectedToOptional(symbol.getName()).value_or("").str();
    return "";
  }
};

SourceLines::SourceLines(std::string_view elf, u64 base) : reader(new Reader{elf}), base(base) {}
SourceLines::~SourceLines() = default;

std::vector<SourcePosition> SourceLines::at(u64 address) const {
  std::lock_guard lock(reader->mutex);
  std::vector<SourcePosition> positions;
  if (!reader->open())
    return positions;
  llvm::DIInliningInfo frames = reader->dwarf->getInliningInfoForAddress(
      {address - base}, {llvm::DILineInfoSpecifier::FileLineInfoKind::AbsoluteFilePath, llvm::DINameKind::LinkageName});
  for (unsigned i = 0; i < frames.getNumberOfFrames(); ++i)
    if (const llvm::DILineInfo &frame = frames.getFrame(i); frame.Line)
      positions.push_back({frame.FileName, frame.Line,
                           frame.FunctionName == llvm::DILineInfo::BadString ? "" : frame.FunctionName,
                           frame.Discriminator});
  return positions;
}

bool SourceLines::hasOwnLine(u64 address) const {
  std::lock_guard lock(reader->mutex);
  return reader->open() && reader->dwarf->getLineInfoForAddress({address - base}).value_or(llvm::DILineInfo()).Line;
}

std::vector<SourcePosition> SourceLines::near(u64 address) const {
  constexpr u64 reach = 64;
  std::vector<SourcePosition> positions = at(address);
  for (u64 back = 4; positions.empty() && back <= reach && functionAt(address - back) == functionAt(address); back += 4)
    positions = at(address - back);
  return positions;
}

std::string SourceLines::functionAt(u64 address) const {
  std::lock_guard lock(reader->mutex);
  return reader->open() ? reader->functionAt(address - base) : "";
}

SourcePosition SourceLines::inUserCode(u64 address) const {
  std::vector<SourcePosition> positions = at(address);
  if (positions.empty())
    return {};
  auto found = std::ranges::find_if(positions, &SourcePosition::isUsers);
  SourcePosition position =
      found != positions.end() ? *found : *std::find_if_not(positions.begin(), positions.end() - 1, isInLibrary);
  position.ptxLine = positions.front().ptxLine;
  return position;
}

std::set<unsigned> SourceLines::linesWithCode(const std::string &file) const {
  std::set<u64> addresses;
  if (std::lock_guard lock(reader->mutex); reader->open())
    for (const auto &unit : reader->dwarf->compile_units())
      if (const llvm::DWARFDebugLine::LineTable *table = reader->dwarf->getLineTableForUnit(unit.get()))
        for (const llvm::DWARFDebugLine::Row &row : table->Rows)
          addresses.insert(row.Address.Address);
  std::set<unsigned> lines;
  for (u64 address : addresses)
    for (const SourcePosition &position : at(base + address))
      if (file.empty() || position.isIn(file))
        lines.insert(position.line);
  return lines;
}

std::optional<std::string> SourceLines::textOf(const SourcePosition &position) const {
  if (std::string text = position.isPtx() ? ptxText(position.ptxLine) : ""; !text.empty())
    return text;
  std::error_code error;
  if (!position.line || !std::filesystem::is_regular_file(position.file, error))
    return {};
  std::ifstream stream(position.file);
  std::string text;
  for (unsigned i = 0; i < position.line; ++i)
    if (!std::getline(stream, text))
      return {};
  return text;
}

std::vector<std::string_view> SourceLines::ptx() const {
  std::lock_guard lock(reader->mutex);
  reader->open();
  return {reader->ptx.begin(), reader->ptx.end()};
}

std::string SourceLines::ptxText(unsigned line) const {
  constexpr size_t longest = 200;
  std::lock_guard lock(reader->mutex);
  if (!reader->open() || line - 1 >= reader->ptx.size())
    return "";
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(reader->ptx[line - 1].take_front(longest), words);
  return llvm::join(words, " ");
}

} // namespace ptx2amd::sim
