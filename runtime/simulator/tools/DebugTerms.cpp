#include "DebugTerms.h"

#include "DebugSession.h"

#include <llvm/Support/LEB128.h>

#include <algorithm>
#include <utility>

using llvm::DWARFDie;
using namespace llvm::dwarf;

namespace ptx2amd::sim {
namespace {

DWARFDie typeOf(DWARFDie entry) { return entry ? entry.getAttributeValueAsReferencedDie(DW_AT_type) : entry; }
u64 numberIn(DWARFDie entry, Attribute attribute) { return toUnsigned(entry.find(attribute), 0); }
bool hasTag(DWARFDie type, std::initializer_list<Tag> tags) { return type && llvm::is_contained(tags, type.getTag()); }
bool isReference(DWARFDie type) { return hasTag(type, {DW_TAG_reference_type, DW_TAG_rvalue_reference_type}); }
bool isPointer(DWARFDie type) { return hasTag(type, {DW_TAG_pointer_type}) || isReference(type); }
bool isRecord(DWARFDie type) { return hasTag(type, {DW_TAG_structure_type, DW_TAG_class_type, DW_TAG_union_type}); }

/// In damaged PTX a type may contain itself. This bounds how many are visited in one walk.
class Budget {
public:
  void spend() {
    if (!left--)
      refuseCommand("this type has too many parts");
  }

private:
  unsigned left = 1000;
};

DWARFDie plain(DWARFDie type) {
  for (Budget budget; hasTag(type, {DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type});
       budget.spend())
    type = typeOf(type);
  return type;
}

/// An array of several dimensions has a subrange for each. Past the first, a term's type is the next subrange.
DWARFDie firstDimension(DWARFDie type) { return hasTag(type, {DW_TAG_array_type}) ? type.getFirstChild() : type; }
bool isArray(DWARFDie type) { return hasTag(firstDimension(type), {DW_TAG_subrange_type}); }

u64 lengthOf(DWARFDie array) {
  DWARFDie range = firstDimension(array);
  return range.find(DW_AT_upper_bound) ? numberIn(range, DW_AT_upper_bound) + 1 : numberIn(range, DW_AT_count);
}

DWARFDie elementOf(DWARFDie array) {
  DWARFDie range = firstDimension(array);
  return hasTag(range.getSibling(), {DW_TAG_subrange_type}) ? range.getSibling() : plain(typeOf(range.getParent()));
}

u64 sizeOf(DWARFDie type) {
  u64 count = 1;
  for (Budget budget; isArray(type); budget.spend())
    count *= lengthOf(std::exchange(type, elementOf(type)));
  return count * (isPointer(type) ? sizeof(u64) : numberIn(type, DW_AT_byte_size));
}

bool isSigned(DWARFDie type) {
  if (hasTag(type, {DW_TAG_enumeration_type}) && !(type = plain(typeOf(type))))
    return true;
  return llvm::is_contained({DW_ATE_signed, DW_ATE_signed_char}, numberIn(type, DW_AT_encoding));
}

long double asReal(u64 bits, unsigned bytes) {
  return bytes == 8 ? std::bit_cast<double>(bits) : bytes == 4 ? std::bit_cast<float>(u32(bits)) : halfToFloat(bits);
}

Term pointer(u64 address, DWARFDie pointee) {
  return {.kind = Term::Kind::Pointer, .number = (long double)address, .pointee = pointee};
}

Term scalar(DWARFDie type, u64 bits) {
  u64 bytes = sizeOf(type);
  if (!bytes || bytes > sizeof bits || isArray(type) || isRecord(type))
    refuseCommand("a value of this type cannot be shown here");
  Term term = isPointer(type) ? pointer(bits, plain(typeOf(type)))
              : numberIn(type, DW_AT_encoding) == DW_ATE_float
                  ? Term{Term::Kind::Real, asReal(bits, bytes), bytes}
                  : Term::integer(isSigned(type) ? Term::Kind::Signed : Term::Kind::Unsigned, bits, bytes);
  term.type = type;
  return term;
}

u64 loadBits(const ThreadValues &view, u64 address, u64 count) {
  u64 bits = 0;
  std::ranges::copy(view.bytesAt(address, std::min<u64>(count, sizeof bits)), reinterpret_cast<std::byte *>(&bits));
  return bits;
}

Term load(const ThreadValues &view, DWARFDie type, u64 address) {
  Term term = isArray(type) || isRecord(type) ? Term{Term::Kind::Aggregate, 0, sizeOf(type), type}
                                              : scalar(type, loadBits(view, address, sizeOf(type)));
  term.address = address;
  return term;
}

/// DWARF 2 gives a member's offset as an expression that adds it.
u64 offsetOf(DWARFDie member) {
  auto place = member.find(DW_AT_data_member_location);
  auto block = place ? place->getAsBlock() : std::nullopt;
  return block && block->size() > 1 ? llvm::decodeULEB128(block->data() + 1, nullptr, block->end())
                                    : toUnsigned(place, 0);
}

struct Field {
  const char *name;
  DWARFDie entry;
  u64 address;

  Term load(const ThreadValues &view) const {
    Term term = sim::load(view, plain(typeOf(entry)), address);
    u64 width = numberIn(entry, DW_AT_bit_size);
    if (!width)
      return term;
    // DWARF 2 counts from the top bit.
    u64 first = 8 * term.bytes - numberIn(entry, DW_AT_bit_offset) - width;
    if (!term.isInteger() || !entry.find(DW_AT_bit_offset) || width > 64 || first >= 8 * term.bytes)
      refuseCommand("this bit field cannot be shown");
    u64 bits = bitField(term.bits(), first, width);
    return scalar(term.type, term.kind == Term::Kind::Signed ? signExtend(bits, width) : bits);
  }
};

/// With those of base classes and of members that have no name. A name that hides another comes later.
void listFields(DWARFDie record, u64 address, std::vector<Field> &fields, Budget &budget) {
  if (!isRecord(record))
    return;
  for (DWARFDie entry : childrenOf(record)) {
    if (!hasTag(entry, {DW_TAG_member, DW_TAG_inheritance}) || entry.find({DW_AT_declaration, DW_AT_virtuality}))
      continue;
    budget.spend();
    const char *name = entry.getTag() == DW_TAG_member ? entry.getShortName() : nullptr;
    if (name && !llvm::StringRef(name).starts_with("__b_")) // nvcc makes a base class a member with such a name.
      fields.push_back({name, entry, address + offsetOf(entry)});
    else
      listFields(plain(typeOf(entry)), address + offsetOf(entry), fields, budget);
  }
}

std::vector<Field> fieldsOf(const Term &record) {
  std::vector<Field> fields;
  Budget budget;
  listFields(record.type, record.address.value_or(0), fields, budget);
  return fields;
}

Term referent(const ThreadValues &view, const Term &term) {
  return isReference(term.type) ? term.element(view, 0) : term;
}

Term sourceTerm(const ThreadValues &view, std::string_view name, const SourceVariable &variable) {
  using enum SourceVariable::Home;
  DWARFDie type = plain(variable.type);
  if (variable.home == Constant || variable.home == Enumerator)
    return scalar(type, variable.offset);
  std::optional<u64> held;
  if (variable.home == Symbol)
    held = view.addressOfVariable(variable.holder);
  else if (auto value = variable.home == None ? std::nullopt : view.valueOf(variable.holder))
    held = value->bits;
  if (!held)
    refuseCommand("'" + std::string(name) + "' has no value here");
  return referent(view, variable.home == Register ? scalar(type, *held) : load(view, type, *held + variable.offset));
}

/// `room` counts down the parts that are shown.
std::string describeWithin(const ThreadValues &view, const Term &term, unsigned &room) {
  if (term.kind != Term::Kind::Aggregate)
    return term.kind == Term::Kind::Pointer ? format("0x%lx", term.bits())
           : term.kind == Term::Kind::Real  ? format("%.*Lg", term.bytes == 8 ? 17 : 9, term.number)
                                            : format("%.0Lf", term.number);
  constexpr u64 mostElements = 16;
  std::vector<Field> fields = fieldsOf(term);
  bool hasElements = isArray(term.type);
  u64 count = hasElements ? lengthOf(term.type) : fields.size(), shown = 0;
  std::string parts;
  for (; shown < (hasElements ? std::min(count, mostElements) : count) && room; ++shown) {
    --room;
    parts += hasElements ? ", " : format(", %s = ", fields[shown].name);
    parts += describeWithin(view, hasElements ? term.element(view, shown) : fields[shown].load(view), room);
  }
  if (shown < count || (hasElements && !count))
    parts += ", ...";
  return "{" + parts.erase(0, 2) + "}";
}

} // namespace

const SourceVariable *ThreadValues::sourceVariable(std::string_view name) const {
  auto found = scope.find(name);
  // The user may leave out the namespace.
  auto unqualified = [](std::string_view whole) { return whole.substr(whole.rfind(':') + 1); };
  if (found == scope.end())
    found = llvm::find_if(scope, [&](const auto &entry) { return unqualified(entry.first) == name; });
  return found == scope.end() ? nullptr : &found->second;
}

Term Term::integer(Kind kind, u64 bits, u64 bytes) {
  return {kind, kind == Kind::Unsigned ? (long double)(bits & lowBits(8 * bytes)) : signExtend(bits, 8 * bytes), bytes};
}

std::optional<Term> Term::constant(std::string_view name) {
  constexpr std::pair<std::string_view, u64> all[] = {{"false nullptr NULL", 0}, {"true", 1}, {"warpSize", 32}};
  for (auto [names, value] : all)
    if (isOneOf(name, names))
      return integer(Kind::Signed, value, sizeof(int));
  return {};
}

std::optional<Term> Term::memberOfThis(const ThreadValues &view, std::string_view name) {
  const SourceVariable *self = view.sourceVariable("this");
  auto isMeant = [&](const Field &field) { return name == field.name; };
  if (!self || llvm::none_of(fieldsOf({.type = plain(typeOf(plain(self->type)))}), isMeant))
    return {};
  return sourceTerm(view, "this", *self).element(view, 0).member(view, name);
}

Term Term::named(const ThreadValues &view, std::string_view name) {
  if (std::optional<Term> term = constant(name))
    return *term;
  if (const SourceVariable *variable = view.sourceVariable(name))
    return sourceTerm(view, name, *variable);
  if (std::optional<Term> term = memberOfThis(view, name))
    return *term;
  std::optional<RegisterValue> value = view.valueOf(name);
  if (!value)
    refuseCommand("the thread has not set " + std::string(name));
  return integer(Kind::Bits, value->bits, value->width == 1 ? sizeof(int) : value->width / 8);
}

Term Term::decayed() const { return isArray(type) ? pointer(*address, elementOf(type)) : *this; }

Term Term::advanced(u64 count) const { return pointer(bits() + count * stride(), pointee); }

u64 Term::stride() const { return std::max<u64>(sizeOf(pointee), 1); }

Term Term::pointerTo() const {
  if (!address)
    refuseCommand("this value is not in memory, so it has no address");
  return pointer(*address, type);
}

Term Term::element(const ThreadValues &view, u64 index) const {
  Term first = decayed();
  if (first.kind != Kind::Pointer)
    refuseCommand("only a pointer or an array of the source has elements");
  return load(view, first.pointee, first.advanced(index).bits());
}

std::optional<Term> Term::member(const ThreadValues &view, std::string_view name) const {
  std::vector<Field> fields = fieldsOf(*this);
  for (const Field &field : llvm::reverse(fields))
    if (name == field.name)
      return referent(view, field.load(view));
  return {};
}

Term Term::reloaded(const ThreadValues &view) const { return load(view, type, *address); }

u64 Term::bits() const {
  if (!isInteger() && kind != Kind::Pointer)
    refuseCommand("this needs an integer");
  return number < 0 ? u64(i64(number)) : u64(number);
}

long double Term::valueBeside(const Term &other) const {
  if (kind == Kind::Aggregate)
    refuseCommand("an array or a structure is not a number");
  return kind == Kind::Bits && other.kind == Kind::Real ? asReal(bits(), bytes) : number;
}

std::string Term::describe(const ThreadValues &view) const {
  unsigned room = 1000;
  return describeWithin(view, *this, room);
}

} // namespace ptx2amd::sim
