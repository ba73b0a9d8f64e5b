// The text that the checker and the debugger read. Up to a form feed, the input is an expression, a suppressions file
// and a name to shorten. What follows is PTX, whose DWARF sections give the expression its variables.
#include "Fuzz.h"
#include "exec/Names.h"
#include "tools/DebugExpressions.h"
#include "tools/Filter.h"

#include <llvm/ADT/StringExtras.h>

using namespace ptx2amd::sim;

namespace {

/// Every register is set, and every address holds the first bytes of the input.
class AnyThread final : public ThreadValues {
public:
  AnyThread(const SourceScope &scope, std::string_view memory) : ThreadValues(scope), memory(memory) {}

  std::optional<std::array<u32, 3>> builtIn(std::string_view) const override { return {{0, 1, ~0u}}; }
  std::optional<RegisterValue> valueOf(std::string_view name) const override {
    unsigned width = std::array{1, 8, 16, 32, 64}[name.size() % 5];
    return RegisterValue{std::hash<std::string_view>()(name) & lowBits(width), width};
  }
  std::optional<u64> addressOfVariable(std::string_view name) const override { return name.size(); }
  std::span<const std::byte> bytesAt(u64, u64 count) const override {
    if (count > memory.size())
      stop(Fault::None, "too few bytes are there");
    return std::as_bytes(std::span(memory).first(count));
  }

private:
  std::string_view memory;
};

/// Returns false if the input was refused.
bool attempt(llvm::function_ref<void()> read) try {
  read();
  return true;
} catch (const Stop &) {
  return false;
}

} // namespace

void fuzz(std::string_view bytes) {
  auto [text, ptx] = llvm::StringRef(bytes).split('\f');
  bareName(shortened(text.str()));

  Filter filter;
  attempt([&] { filter.readIgnored(text.str()); });
  attempt([&] { filter.readSuppressions(text, "file"); });
  filter.suppresses(Finding::Leak, ptx);

  std::vector<std::string_view> lines;
  for (llvm::StringRef line : llvm::split(ptx, '\n'))
    lines.push_back(line);
  SourceVariables variables(lines);
  Expression expression;
  bool parses = attempt([&] { expression = parseExpression(text); });
  constexpr unsigned places = 4; // Keeps the fuzzer fast.
  for (unsigned line = 1; line <= lines.size(); line += lines.size() / places + 1) {
    SourceScope scope = variables.at(line);
    AnyThread thread(scope, bytes);
    if (parses)
      attempt([&] { expression(thread).describe(thread); });
    for (const auto &[name, variable] : scope)
      attempt([&] { Term::named(thread, name).describe(thread); });
  }
}
