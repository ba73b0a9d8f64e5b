#include "ptx2amd/Backend/Machine.h"

#include "BackEndPasses.h"
#include "Verification.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <linux/mman.h>
#include <malloc.h>
#include <sys/mman.h>

extern "C" char __executable_start[], etext[];

using namespace llvm;

namespace ptx2amd::backend {
namespace {

constexpr const char *llvmDefaults[] = {
    // Reading our own bitcode back would otherwise verify the whole module once more.
    "-disable-auto-upgrade-debug-info",
    // Straight-line strength reduction is quadratic. The useful passes of its group are in our own pipeline.
    "-amdgpu-scalar-ir-passes=0",
    // By default, lanes that add to one address are summed one at a time, in a loop.
    "-amdgpu-atomic-optimizer-strategy=DPP",
    // A rolled loop of medium size spends much of its time copying registers.
    "-unroll-partial-threshold=300",
    // These three bound searches that are long in unrolled code, and find nothing that NVIDIA's optimiser has left.
    "-dse-memoryssa-walklimit=20",
    "-licm-mssa-max-acc-promotion=64",
    "-scev-addops-inline-threshold=32",
    // In a function with fewer blocks, preparing for selection starts again from the top after many changes.
    "-cgpp-huge-func=1000",
};

const Triple &triple() {
  static const Triple amdhsa("amdgcn-amd-amdhsa");
  return amdhsa;
}

CodeGenOptLevel backEndLevel(unsigned optLevel) {
  // At its lowest level the back end keeps every value in scratch memory, and large kernels exceed the hardware's.
  return optLevel <= 1 ? CodeGenOptLevel::Less : optLevel == 2 ? CodeGenOptLevel::Default : CodeGenOptLevel::Aggressive;
}

bool checkWorkaroundId(StringRef id) {
  bool known = any_of(allWorkarounds(), [&](const Workaround *row) { return row->id == id; });
  if (!known)
    errs() << "ptx2amd: error: there is no workaround '" << id << "'; --list-workarounds shows them all\n";
  return known;
}

/// A compilation wanders over 70 MB of LLVM's code and tables, which in huge pages cost far fewer faults and misses of
/// the TLB. The pages are the file cache's, so one run gathers them for all. Linux declines where it cannot.
void keepCodeInHugePages() {
  madvise(__executable_start, etext - __executable_start, MADV_HUGEPAGE);
#ifdef MADV_COLLAPSE
  madvise(__executable_start, etext - __executable_start, MADV_COLLAPSE);
#endif
}

} // namespace

bool initializeLlvm(ArrayRef<std::string> options) {
#ifdef __GLIBC__
  // Each function's memory is freed as the next needs it. Handing it back in between costs a tenth of the time.
  mallopt(M_TOP_PAD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
#endif
  keepCodeInHugePages();
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();
  LLVMInitializeAMDGPUDisassembler();
  std::vector<const char *> words = {"ptx2amd"};
  append_range(words, llvmDefaults);
  if (!verification()) {
    errs() << "ptx2amd: error: PTX2AMD_VERIFY must be 0, 1 or all\n";
    return false;
  }
  if (verification() == Verification::EveryPass)
    words.push_back("-verify-machineinstrs");
  for (const std::string &option : options)
    words.push_back(option.c_str());
  return cl::ParseCommandLineOptions(words.size(), words.data(), "", &errs()) &&
         all_of(workaroundsTurnedOff(), checkWorkaroundId);
}

std::string dataLayout() { return triple().computeDataLayout(); }

std::string backEndFeatures(const Target &target) {
  std::string features = target.llvmFeatures();
  // v_fmac_f64 overwrites its addend, so each coefficient of a polynomial would first be copied to vector registers.
  features += ",-fmacf64-inst";
  for (const Workaround *row : allWorkarounds())
    if (!row->dropsFeature.empty() && worksAround(row->id))
      features += (",-" + row->dropsFeature).str();
  return features;
}

Machine::Machine(const Target &target, unsigned optLevel, TimeReport *times)
    : target(target), optLevel(optLevel), times(times) {
  std::string error;
  TargetOptions options;
  options.MCOptions.AsmVerbose = true;
  machine.reset(TargetRegistry::lookupTarget(triple(), error)
                    ->createTargetMachine(triple(), target.name, backEndFeatures(target), options, Reloc::PIC_,
                                          std::nullopt, backEndLevel(optLevel)));
}

Machine::~Machine() = default;

void Machine::adopt(Module &module) const {
  module.setTargetTriple(triple());
  module.setDataLayout(machine->createDataLayout());
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr("target-cpu", machine->getTargetCPU());
    function.addFnAttr("target-features", machine->getTargetFeatureString());
    function.addFnAttr("uniform-work-group-size", "true"); // A CUDA grid has no partial blocks.
  }
}

std::string Machine::emit(Module &module, CodeGenFileType kind) {
  SmallString<0> bytes;
  raw_svector_ostream stream(bytes);
  {
    BackEndPasses passes(module, *this, times);
    passes.add(new TargetLibraryInfoWrapperPass(triple()));
    // The IR verifier runs first, and again just before instruction selection, after the last of our steps on IR.
    machine->addPassesToEmitFile(passes, stream, nullptr, kind, /*DisableVerify=*/verification() == Verification::Off);
    passes.checkAnchors();
    passes.run(module);
  }
  return std::string(bytes);
}

} // namespace ptx2amd::backend
