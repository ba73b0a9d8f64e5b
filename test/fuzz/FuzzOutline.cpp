// What the runtime does to PTX before the compiler sees it. What parses whole must parse after that too.
#include "Fuzz.h"
#include "cache/Outline.h"
#include "ptx2amd/Base/Cubin.h"
#include "ptx2amd/PTX/Parse.h"

using namespace ptx2amd;

static bool parses(const jit::Texts &texts, llvm::raw_ostream &messages) {
  Diagnostics diags(messages);
  std::vector<llvm::StringRef> files;
  for (const auto &text : texts)
    files.push_back(diags.addFile(llvm::MemoryBuffer::getMemBufferCopy(*text, "fuzz.ptx")));
  return ptx::parseProgram(files, diags) != nullptr;
}

void fuzz(std::string_view bytes) {
  // A form feed starts another file.
  auto [first, second] = llvm::StringRef(bytes).split('\f');
  container::neededMembers({{"first", first.str()}}, {{"second", second.str()}});
  jit::Texts texts, unfused;
  for (llvm::StringRef file : {first, second})
    if (!file.empty()) {
      texts.push_back(std::make_shared<std::string>(file));
      unfused.push_back(std::make_shared<std::string>(container::withoutContraction(file)));
    }
  jit::Outline outline(texts);
  std::vector<jit::Texts> derived = {unfused, outline.excerptForBase()};
  for (std::string_view kernel : llvm::ArrayRef(outline.kernels()).take_front(3))
    derived.push_back(outline.excerptFor(kernel));
  if (parses(texts, llvm::nulls()) && !llvm::all_of(derived, [](auto &one) { return parses(one, llvm::errs()); }))
    std::abort();
}
