// Reads the rows of Forms.def.
#include "ptx2amd/PTX/Form.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/ErrorHandling.h>

#include <mutex>

using namespace llvm;

namespace ptx2amd::ptx {
namespace {

struct Row {
  const char *name;
  const char *pattern;
  const char *sets;
  Support support;
  const char *reason;
};

constexpr Row rows[] = {
#define PTX_FORM(name, pattern, sets, support) {#name, pattern, sets, Support::support, ""},
#define PTX_REFUSED(pattern, reason) {"", pattern, "", Support::Refused, reason},
#include "ptx2amd/PTX/Forms.def"
};

bool isInOpcodes(char c) { return isAlnum(c) || c == '_' || c == '|'; }

class RowReader {
public:
  explicit RowReader(Form &form) : form(form), rest(form.pattern.drop_while(isInOpcodes)) {}

  void read() {
    readSets();
    readModifiers();
    form.anyOperands = form.support == Support::Refused || accept("...");
    if (!form.anyOperands)
      readOperands();
  }

private:
  void require(bool condition, const Twine &what) const {
    if (!condition)
      reportFatalInternalError("Forms.def: " + what + " in \"" + form.pattern + "\"");
  }

  StringRef take(function_ref<bool(char)> belongs) {
    StringRef word = rest.take_while(belongs);
    rest = rest.drop_front(word.size());
    return word;
  }

  StringRef takeName() {
    return take([](char c) { return isAlnum(c) || c == '_'; });
  }

  bool accept(StringRef text) {
    rest = rest.ltrim();
    return rest.consume_front(text);
  }

  void readSets() {
    for (StringRef definition : split(form.sets, ';')) {
      auto [name, choices] = definition.split('=');
      SplitString(choices, sets[name.trim()]);
    }
  }

  void readModifiers() {
    unsigned groups = 0, group = 0;
    while (!rest.empty() && rest.front() != ' ') {
      if (rest.consume_front("{"))
        group = ++groups;
      else if (rest.consume_front("}"))
        group = 0;
      else if (rest.consume_front(".*"))
        form.anyModifiers = true;
      else
        readModifier(group);
    }
  }

  void readModifier(unsigned group) {
    require(rest.consume_front("."), "a modifier without its dot");
    StringRef word = take([](char c) { return isAlnum(c) || c == '_' || c == ':' || c == '|'; });
    ModifierRule &rule = form.modifiers.emplace_back();
    rule.group = group;
    if (auto set = sets.find(word); set != sets.end()) {
      rule.set = word;
      rule.choices = set->second;
    } else {
      word.split(rule.choices, '|');
    }
  }

  void readOperands() {
    using enum OperandRule::Joint;
    bool optional = false, bracketed = false;
    OperandRule::Joint joint = Comma;
    while (!(rest = rest.ltrim()).empty()) {
      if (accept("{")) {
        optional = true;
      } else if (accept("}")) {
        optional = false;
      } else if (accept(",")) {
        joint = bracketed ? InBrackets : Comma;
      } else if (accept("|")) {
        joint = Bar;
      } else if (accept("[")) {
        joint = OpensBrackets;
        bracketed = true;
      } else if (accept("]")) {
        bracketed = false;
      } else {
        readOperand(form.operands.emplace_back(OperandRule{.joint = joint, .optional = optional}));
      }
    }
  }

  void readOperand(OperandRule &rule) {
    using enum OperandRule::Role;
    rule.role = accept("=") ? Destination : accept("#") ? Constant : Source;
    rule.negatable = accept("-");
    accept("!");
    rule.name = takeName();
    require(!rule.name.empty(), "an operand without a name");
    rule.selectable = rest.consume_front(".sel");
    if (!rest.consume_front(":")) {
      require(rule.joint == OperandRule::Joint::OpensBrackets, "an operand without a type");
      rule.role = Address;
      rule.joint = OperandRule::Joint::Comma;
      return;
    }
    rule.type = takeName();
    if (rule.type == "label") {
      rule.role = Label;
      return;
    }
    require(Type::named(rule.type) || form.modifierIndex(rule.type) >= 0, "the unknown type " + rule.type);
    rule.doubled = rest.consume_front("*2");
    rule.widerAllowed = rest.consume_front("+");
    if (rest.consume_front("["))
      readShape(rule);
  }

  void readShape(OperandRule &rule) {
    using enum OperandRule::Shape;
    StringRef size = take([](char c) { return c != ']'; });
    rest = rest.drop_front();
    if (size.empty() || size == "/") {
      rule.shape = size.empty() ? Any : Pieces;
    } else if (to_integer(size, rule.count)) {
      rule.shape = Fixed;
    } else {
      require(form.modifierIndex(size) >= 0, "the unknown set " + size);
      rule.shape = FromSet;
      rule.countSet = size;
    }
  }

  Form &form;
  StringRef rest;
  StringMap<SmallVector<StringRef, 2>> sets;
};

/// A row is read in full when it is first wanted, since reading them all takes as long as compiling a small kernel.
struct Table {
  Table() {
    forms.reserve(std::size(rows));
    for (const Row &row : rows) {
      Form &form = forms.emplace_back(Form{row.name, row.pattern, row.sets, row.support, row.reason});
      form.index = forms.size() - 1;
      form.pattern.take_while(isInOpcodes).split(form.opcodes, '|');
    }
    for (bool refused : {false, true})
      for (const Form &form : forms)
        if (refused == (form.support == Support::Refused))
          for (StringRef opcode : form.opcodes)
            byOpcode[opcode].push_back(&form);
  }

  void complete(const Form &form) {
    std::call_once(completed[form.index], [&] { RowReader(forms[form.index]).read(); });
  }

  std::vector<Form> forms;
  std::once_flag completed[std::size(rows)];
  StringMap<std::vector<const Form *>> byOpcode;
};

Table &table() {
  static Table &table = *new Table;
  return table;
}

} // namespace

int Form::operandIndex(StringRef operand) const {
  const auto *found = find_if(operands, [&](const OperandRule &rule) { return rule.name == operand; });
  return found == operands.end() ? -1 : static_cast<int>(found - operands.begin());
}

int Form::modifierIndex(StringRef set) const {
  const auto *found = find_if(modifiers, [&](const ModifierRule &rule) { return rule.set == set; });
  return found == modifiers.end() ? -1 : static_cast<int>(found - modifiers.begin());
}

ArrayRef<Form> allForms() {
  for (const Form &form : table().forms)
    table().complete(form);
  return table().forms;
}

ArrayRef<const Form *> formsOf(StringRef opcode) {
  auto found = table().byOpcode.find(opcode);
  if (found == table().byOpcode.end())
    return {};
  for (const Form *form : found->second)
    table().complete(*form);
  return found->second;
}

} // namespace ptx2amd::ptx
