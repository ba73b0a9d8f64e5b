#include "SourceVariables.h"

#include "exec/Names.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/DebugInfo/DWARF/DWARFDebugAbbrev.h>
#include <llvm/DebugInfo/DWARF/LowLevel/DWARFExpression.h>
#include <llvm/Support/MemoryBuffer.h>

using namespace llvm;

namespace ptx2amd::sim {

SmallVector<DWARFDie> childrenOf(DWARFDie parent) {
  SmallVector<DWARFDie> children;
  for (DWARFDie child = parent.getFirstChild(); child && !child.isNULL(); child = child.getSibling())
    children.push_back(child);
  return children;
}

/// LLVM trusts the length of a block, and would read the next value from wherever that points.
static bool staysInBounds(DWARFUnit &unit) {
  DWARFDataExtractor data = unit.getDebugInfoExtractor();
  const DWARFAbbreviationDeclarationSet *shapes = unit.getAbbreviations();
  u64 offset = unit.getOffset() + unit.getHeaderSize(), end = std::min<u64>(unit.getNextUnitOffset(), data.size());
  while (shapes && offset < end) {
    u64 start = offset, code = data.getULEB128(&offset);
    if (!code && offset > start)
      continue;
    const DWARFAbbreviationDeclaration *shape = shapes->getAbbreviationDeclaration(code);
    if (!shape)
      return false;
    for (const auto &attribute : shape->attributes())
      if (u64 before = offset; !DWARFFormValue::skipValue(attribute.Form, data, &offset, unit.getFormParams()) ||
                               offset < before || offset > end)
        return false;
  }
  return shapes;
}

/// Assembles one PTX file's sections. A label in code stands for its line, so DWARF's addresses are lines of the PTX.
class SourceVariables::Module {
public:
  void read(StringRef line, unsigned number) {
    SmallVector<StringRef> words;
    SplitString(line.split("//").first, words, " \t\r,;[]{");
    if (words.empty())
      return;
    if (words[0] == ".section" && words.size() > 1) {
      section = is_contained(words, "}") ? nullptr : &sections[words[1].drop_front()];
    } else if (words[0] == "}") {
      section = nullptr;
    } else if (words[0].ends_with(":")) {
      values[words[0].drop_back()] = section ? section->size() : number;
    } else if (unsigned bits; section && words[0].starts_with(".b") && !words[0].drop_front(2).getAsInteger(10, bits)) {
      for (StringRef word : drop_begin(words))
        append(word, std::min(bits, 64u) / 8);
    } else if (words[0].starts_with("ld.param.") && words.size() == 3) {
      parameters.try_emplace(words[2], words[1]);
    }
  }

  void finish() {
    for (const Reference &reference : references) {
      auto [first, subtracted] = reference.text.split('-');
      auto [name, added] = first.split('+');
      u64 value = valueOf(name) + valueOf(added) - valueOf(subtracted);
      std::memcpy(reference.section->data() + reference.offset, &value, reference.bytes);
    }
    for (const auto &[name, bytes] : sections)
      buffers[name] = MemoryBuffer::getMemBuffer(bytes, name, /*RequiresNullTerminator=*/false);
    dwarf = DWARFContext::create(buffers, sizeof(u64), /*isLittleEndian=*/true, consumeError, consumeError);
    for (const auto &unit : dwarf->compile_units())
      if (DWARFDie top = staysInBounds(*unit) ? unit->getUnitDIE(/*ExtractUnitDIEOnly=*/false) : DWARFDie())
        units.push_back(top);
  }

  void collect(unsigned line, SourceScope &found) const {
    for (DWARFDie top : units)
      collect(top, line, "", found);
  }

private:
  struct Reference {
    std::string *section;
    size_t offset;
    unsigned bytes;
    StringRef text;
  };
  static constexpr u64 firstSymbol = u64(1) << 40;

  void append(StringRef word, unsigned bytes) {
    i64 value = 0;
    if (word.getAsInteger(0, value))
      references.push_back({section, section->size(), bytes, word});
    section->append(reinterpret_cast<const char *>(&value), bytes);
  }

  u64 valueOf(StringRef word) {
    if (u64 number = 0; word.empty() || word.starts_with(".debug_") || !word.getAsInteger(0, number))
      return number;
    auto [entry, isNew] = values.try_emplace(word, firstSymbol + symbols.size());
    if (isNew)
      symbols.push_back(word);
    return entry->second;
  }

  /// nvcc gives a namespace's variables by their symbols, and invents a namespace for those that are private to a file.
  static std::string sourceName(const char *given) {
    std::string name = bareName(demangled(given));
    return name.starts_with("_INTERNAL_") ? StringRef(name).split("::").second.str() : name;
  }

  static std::optional<i64> constantOf(DWARFDie entry) {
    std::optional<DWARFFormValue> value = entry.find(dwarf::DW_AT_const_value);
    if (auto block = value ? value->getAsBlock() : std::nullopt; block && block->size() <= sizeof(i64)) {
      i64 bits = 0;
      copy(*block, reinterpret_cast<u8 *>(&bits));
      return bits;
    }
    return value && value->isFormClass(DWARFFormValue::FC_Constant) ? std::optional<i64>(value->getRawUValue())
                                                                    : std::nullopt;
  }

  /// Inner scopes come last, so that their names hide the outer ones'.
  void collect(DWARFDie scope, unsigned line, const std::string &prefix, SourceScope &found) const {
    for (DWARFDie child : childrenOf(scope))
      if (child.getTag() == dwarf::DW_TAG_enumeration_type)
        for (DWARFDie enumerator : childrenOf(child))
          if (const char *name = enumerator.getShortName())
            found[prefix + name] = {child, SourceVariable::Home::Enumerator, "", constantOf(enumerator).value_or(0)};
    for (DWARFDie child : childrenOf(scope))
      if (child.getTag() == dwarf::DW_TAG_variable || child.getTag() == dwarf::DW_TAG_formal_parameter)
        if (const char *name = child.getShortName())
          found[prefix + sourceName(name)] = describe(child, line);
    for (DWARFDie child : childrenOf(scope))
      if (const char *name = child.getShortName(); child.getTag() == dwarf::DW_TAG_namespace)
        collect(child, line, name ? prefix + name + "::" : prefix, found);
      else if (child.addressRangeContainsAddress(line))
        collect(child, line, "", found);
  }

  SourceVariable describe(DWARFDie entry, unsigned line) const {
    SourceVariable variable;
    if (auto type = entry.findRecursively(dwarf::DW_AT_type))
      variable.type = entry.getAttributeValueAsReferencedDie(*type);
    if (std::optional<i64> value = constantOf(entry))
      return {variable.type, SourceVariable::Home::Constant, "", *value};
    if (auto locations = expectedToOptional(entry.getLocations(dwarf::DW_AT_location)))
      for (const DWARFLocationExpression &location : *locations)
        if (!location.Range || (location.Range->LowPC <= line && line < location.Range->HighPC))
          locate(variable, location.Expr);
    return variable;
  }

  void locate(SourceVariable &variable, ArrayRef<u8> bytes) const {
    using enum SourceVariable::Home;
    for (const DWARFExpression::Operation &step :
         DWARFExpression(DataExtractor(bytes, /*IsLittleEndian=*/true, sizeof(u64)), sizeof(u64))) {
      u8 code = step.isError() ? 0 : step.getCode();
      if (code == dwarf::DW_OP_regx || code == dwarf::DW_OP_bregx) {
        variable.home = code == dwarf::DW_OP_regx ? Register : AtRegister;
        variable.offset = code == dwarf::DW_OP_regx ? 0 : step.getRawOperand(1);
        variable.holder.clear();
        for (u64 letters = step.getRawOperand(0); letters; letters >>= 8) // A register's number spells its name.
          variable.holder.insert(0, 1, char(letters));
      } else if (code == dwarf::DW_OP_addr && step.getRawOperand(0) - firstSymbol < symbols.size()) {
        StringRef symbol = symbols[step.getRawOperand(0) - firstSymbol];
        variable.home = parameters.contains(symbol) ? Register : Symbol;
        variable.holder = parameters.contains(symbol) ? parameters.at(symbol) : symbol;
      } else if (code == dwarf::DW_OP_plus_uconst && variable.home != Register) {
        variable.offset += step.getRawOperand(0);
      } else if (code != dwarf::DW_OP_stack_value) {
        variable.home = None;
        return;
      }
    }
  }

  StringMap<std::string> sections;
  std::string *section = nullptr;
  std::vector<Reference> references;
  StringMap<u64> values;
  std::vector<StringRef> symbols;
  StringMap<StringRef> parameters; // The register that each is first loaded into.
  StringMap<std::unique_ptr<MemoryBuffer>> buffers;
  std::unique_ptr<DWARFContext> dwarf;
  std::vector<DWARFDie> units;
};

SourceVariables::SourceVariables(std::span<const std::string_view> ptxLines) {
  Module *module = nullptr;
  for (unsigned number = 0; StringRef line : ptxLines) {
    ++number;
    if (line.ltrim().starts_with(".version"))
      module = (byFirstLine[number] = std::make_unique<Module>()).get();
    if (module)
      module->read(line, number);
  }
  for (auto &[first, each] : byFirstLine)
    each->finish();
}

SourceVariables::~SourceVariables() = default;

SourceScope SourceVariables::at(unsigned ptxLine) const {
  SourceScope found;
  if (auto after = byFirstLine.upper_bound(ptxLine); after != byFirstLine.begin())
    std::prev(after)->second->collect(ptxLine, found);
  return found;
}

} // namespace ptx2amd::sim
