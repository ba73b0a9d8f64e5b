// The table of forms, for tests and for the manual.
#include "ptx2amd/PTX/Form.h"
#include "ptx2amd/PTX/Parse.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>

#include <set>

using namespace llvm;

namespace ptx2amd::ptx {
namespace {

void printRow(const Form &form, raw_ostream &out) {
  if (form.support != Support::Refused)
    out << form.name << '\t' << form.pattern << '\t' << form.sets << '\n';
}

/// The opcode and modifiers, with each set written out.
std::string spell(const Form &form, StringRef opcode) {
  std::string text = opcode.str();
  unsigned group = 0;
  for (const ModifierRule &rule : form.modifiers) {
    if (rule.group != group)
      text += std::string(group ? "}" : "") + (rule.group ? "{" : "");
    group = rule.group;
    text += rule.choices.size() == 1 ? "." + rule.choices.front().str() : ".(" + join(rule.choices, " ") + ")";
  }
  return text + (group ? "}" : "") + (form.anyModifiers ? ".*" : "");
}

void printInstruction(StringRef opcode, raw_ostream &out) {
  SetVector<std::string, std::vector<std::string>, std::set<std::string>> lines;
  for (const Form *form : formsOf(opcode)) {
    std::string status = form->support == Support::Refused ? "refused: " + form->reason.str()
                         : form->support == Support::Exact ? "exact"
                                                           : "approximate";
    lines.insert("| `" + spell(*form, opcode) + "` | " + status + " |\n");
  }
  out << join(lines, "");
}

} // namespace

void printForms(raw_ostream &out) {
  for (const Form &form : allForms())
    printRow(form, out);
}

void printFormsUsed(const Program &program, raw_ostream &out) {
  std::set<unsigned> used;
  for (const Function &function : program.functions)
    for (const Inst &inst : function.body)
      used.insert(inst.form().index);
  for (unsigned index : used)
    printRow(allForms()[index], out);
}

void printSupportTable(raw_ostream &out) {
  out << "# Instructions\n\n"
         "`ptx2amd --support-table` writes this page from the table that the compiler itself uses.\n\n"
         "- **exact**: the bits that the PTX manual defines.\n"
         "- **approximate**: within the manual's error bounds, but not always NVIDIA's bits.\n"
         "- **refused**: an error, for the kernels that reach it.\n\n"
         "[The page on the language](ptx.md#refusals) lists what else is refused.\n\n"
         "Braces mark what is optional, parentheses a choice, and `.*` any further modifiers.\n\n"
         "| Form | Support |\n|---|---|\n";
  std::set<StringRef> opcodes;
  for (const Form &form : allForms())
    opcodes.insert(form.opcodes.begin(), form.opcodes.end());
  for (StringRef opcode : opcodes)
    printInstruction(opcode, out);
}

} // namespace ptx2amd::ptx
