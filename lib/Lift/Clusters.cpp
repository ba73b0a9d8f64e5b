// Decides which kernels are compiled for clusters of several blocks.
#include "ModuleLifter.h"
#include "ptx2amd/Base/ABI/Cluster.h"
#include "ptx2amd/Ops/ClusterOps.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/FormatVariadic.h>

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

using ops::Op;

bool namesCluster(const Instruction &inst) {
  std::optional<Op> op = ops::opOf(&inst);
  return op == Op::ClusterSize || op == Op::ClusterMap || op == Op::ClusterRank || cluster::isBarrier(inst) ||
         cluster::hasClusterScope(inst);
}

/// A cluster's blocks run together, so they may wait for each other through any memory.
bool mayWaitForPeers(const Instruction &inst) {
  return isa<LoadInst, AtomicRMWInst, AtomicCmpXchgInst>(inst) && (inst.isAtomic() || inst.isVolatile()) &&
         !inst.use_empty() && inst.getOperand(0)->getType()->getPointerAddressSpace() != AMDGPUAS::LOCAL_ADDRESS;
}

} // namespace

void ModuleLifter::noteClusters(const ptx::Function &source) {
  LiftedFunction &lifted = functions[&source];
  bool hasClusters = source.module->sm >= abi::firstTargetWithClusters;
  for (const Instruction &inst : instructions(lifted.code)) {
    lifted.seesExplicit |= ops::opOf(&inst) == Op::ClusterIsExplicit;
    lifted.seesPeers |= lifted.seesExplicit || namesCluster(inst) || (hasClusters && mayWaitForPeers(inst));
  }
}

void ModuleLifter::chooseClusters(ArrayRef<const ptx::Function *> reached, abi::Clusters &clusters) {
  for (const ptx::Function *function : reached) {
    clusters.seesPeers |= functions[function].seesPeers;
    clusters.seesExplicit |= functions[function].seesExplicit;
  }
  auto [x, y, z] = clusters.required;
  clusters.clustered = x ? clusters.needClusteredCode(clusters.required) : options.clusters && clusters.seesPeers;
  if (clusters.clustered)
    functions[reached.front()].code->addFnAttr(cluster::clusteredAttribute,
                                               x ? formatv("{0},{1},{2}", x, y, z).str() : "");
}

} // namespace ptx2amd::lifting
