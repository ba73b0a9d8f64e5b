// Doubles products along one axis at a time: two that share A become one with twice the N, two that share B one with
// twice the M, and one that feeds another's C one with twice the K.
#include "Products.h"
#include "Subnormals.h"

#include <llvm/ADT/EquivalenceClasses.h>
#include <llvm/ADT/SetVector.h>

#include <set>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

/// Products further apart than this many instructions stay apart.
constexpr unsigned searchLimit = 4000;

bool isSameKind(const Product &x, const Product &y) {
  return x.op == y.op && x.route == y.route && x.layouts == y.layouts && x.scaledSums == y.scaledSums;
}

class Fuser {
public:
  explicit Fuser(std::vector<Product> &products) : products(products) {}

  /// Returns whether anything was joined.
  bool doubleAlong(Axis axis, function_ref<bool(const Product &)> wanted) {
    owners.clear();
    for (Product &product : products)
      owners[product.front] = &product;
    if (axis == Axis::K)
      joinChains(wanted);
    else
      joinSiblings(axis, wanted);
    size_t before = products.size();
    erase_if(products, [](const Product &product) { return !product.front; });
    return products.size() < before;
  }

private:
  void joinSiblings(Axis axis, function_ref<bool(const Product &)> wanted);
  void joinChains(function_ref<bool(const Product &)> wanted);
  bool bringTogether(Product &first, Product &second, bool chained);
  void merge(Product &low, Product &high, Axis axis);

  std::vector<Product> &products;
  DenseMap<Instruction *, Product *> owners; ///< By `front`.
};

bool comesSoonAfter(const Instruction *early, const Instruction *late) {
  for (unsigned distance = 0; early && distance < searchLimit; ++distance, early = early->getNextNode())
    if (early == late)
      return true;
  return false;
}

/// Moves `first`, and whatever depends on it before `second`, to just after `second`. A chained `first` is used by
/// `second` alone and stays where it is. Both products get the range of the whole.
bool Fuser::bringTogether(Product &first, Product &second, bool chained) {
  SmallSetVector<Value *, 32> moving;
  auto take = [&](Instruction *from, Instruction *to) {
    for (Instruction &inst : make_range(from->getIterator(), std::next(to->getIterator())))
      moving.insert(&inst);
  };
  auto isMoving = [&](Value *value) { return moving.contains(stripCasts(value)); };
  auto needsMoving = [&](const Product &product) {
    return any_of(product.words.a, isMoving) || any_of(product.words.b, isMoving) || any_of(product.words.c, isMoving);
  };
  Instruction *back = second.back;
  if (!chained) {
    take(first.front, first.back);
    for (Instruction *inst = first.back->getNextNode(); inst != second.front; inst = inst->getNextNode()) {
      if (Product *other = owners.lookup(inst)) {
        if (needsMoving(*other))
          take(other->front, other->back);
        inst = other->back;
      } else if (any_of(inst->operands(), [&](Value *operand) { return moving.contains(operand); })) {
        if (inst->mayReadOrWriteMemory() || (isa<CallInst>(inst) && cast<CallInst>(inst)->isConvergent()))
          return false;
        moving.insert(inst);
      }
    }
    if (needsMoving(second))
      return false;
    for (Value *inst : reverse(moving))
      cast<Instruction>(inst)->moveAfter(second.back);
    back = first.back;
  }
  owners.erase(first.front);
  first.front = second.front;
  first.back = second.back = back;
  return true;
}

void Fuser::merge(Product &low, Product &high, Axis axis) {
  Digit digit{axis, static_cast<uint8_t>(Log2_32(low.op.shape[axis]))};
  low.op.shape[axis] *= 2;
  for (Role role : {Role::A, Role::B, Role::C})
    if (outerAxis(role) == axis || innerAxis(role) == axis) {
      append_range(low.words[role], high.words[role]);
      low.layouts[role].registers.push_back(digit);
    }
  if (axis == Axis::K)
    low.results.clear();
  append_range(low.results, high.results);
  owners[low.front] = &low;
  high.front = nullptr;
}

// Pairs go by the order in which their differing operands first appear, so that every row of a tile pairs alike, even
// where the code walks the tile back and forth.
void Fuser::joinSiblings(Axis axis, function_ref<bool(const Product &)> wanted) {
  Role shared = axis == Axis::N ? Role::A : Role::B;
  Role differing = axis == Axis::N ? Role::B : Role::A;
  std::map<Words, unsigned> ranks, familyOf;
  std::vector<std::vector<std::pair<unsigned, Product *>>> families;
  for (Product &product : products) {
    if (!wanted(product))
      continue;
    unsigned family = familyOf.try_emplace(product.words[shared], familyOf.size()).first->second;
    families.resize(familyOf.size());
    families[family].emplace_back(ranks.try_emplace(product.words[differing], ranks.size()).first->second, &product);
  }
  for (auto &family : families) {
    sort(family);
    for (size_t i = 0; i + 1 < family.size(); ++i) {
      Product &low = *family[i].second;
      Product &high = *family[i + 1].second;
      if (!isSameKind(low, high))
        continue;
      if (comesSoonAfter(low.back, high.front)
              ? bringTogether(low, high, /*chained=*/false)
              : comesSoonAfter(high.back, low.front) && bringTogether(high, low, /*chained=*/false)) {
        merge(low, high, axis);
        ++i;
      }
    }
  }
}

void Fuser::joinChains(function_ref<bool(const Product &)> wanted) {
  std::map<Words, Product *> producers;
  DenseMap<Value *, unsigned> uses;
  for (Product &product : products) {
    producers[product.results] = &product;
    for (Role role : {Role::A, Role::B, Role::C})
      for (Value *word : product.words[role])
        ++uses[word];
  }
  auto feedsOneProduct = [&](Value *result) {
    return uses[result] == 1 && all_of(result->users(), [&](User *user) {
             auto *call = dyn_cast<CallInst>(user);
             return call && call->getParent() == cast<Instruction>(result)->getParent() &&
                    call->getCalledFunction() ==
                        cast<CallInst>(cast<Instruction>(result)->getOperand(0))->getCalledFunction();
           });
  };
  auto loadedAlike = [](Value *x, Value *y) { return isa<PHINode>(x) == isa<PHINode>(y); };
  for (Product &second : products) {
    auto found = producers.find(second.words.c);
    if (found == producers.end() || !second.front)
      continue;
    Product &first = *found->second;
    if (first.front && wanted(first) && isSameKind(first, second) && all_of(first.results, feedsOneProduct) &&
        loadedAlike(first.words.a[0], second.words.a[0]) && loadedAlike(first.words.b[0], second.words.b[0]) &&
        bringTogether(first, second, /*chained=*/true))
      merge(first, second, Axis::K);
  }
}

/// The K at which a product fills the widest instruction for its types, or gains from being longer.
unsigned fullK(const Target &target, const Product &product) {
  Op op = product.op;
  op.shape.k = ~0U;
  const Unit *large = op.shape.m >= 32 && op.shape.n >= 32 && product.settled ? findUnit(target, op, 32) : nullptr;
  const Unit &unit = *(large ? large : findUnit(target, op, 16));
  if (flushesSubnormals(target, op)) // Each product has a test, and most a pass over their accumulators.
    return 32;
  // Borrowed lanes hand the result back after each product, so fewer are better.
  if (product.route == Route::WholeWave)
    return 2 * unit.k;
  // A fragment spread over 64 lanes gives each only half of a widest load, and touches as many cache lines.
  bool widensLoads = op.wmma && target.waveSize() == 64 && op.a != Element::F64 &&
                     (product.origins.a == Origin::AlongK || product.origins.b == Origin::AlongK);
  return std::max(unit.k, widensLoads ? 64 / unit.size * 128 / bitsOf(op.a) : 0);
}

} // namespace

void findSettled(std::vector<Product> &products, const Flow &flow) {
  // One accumulator register, through all the products and phis that carry it.
  EquivalenceClasses<Value *> chains;
  DenseSet<const Value *> links;
  SmallVector<Value *> pending;
  for (const Product &product : products) {
    links.insert(product.front);
    chains.insert(product.results[0]);
    if (isa<Instruction>(product.words.c[0]))
      chains.unionSets(product.results[0], product.words.c[0]);
    pending.push_back(product.results[0]);
  }
  std::vector<std::pair<Value *, const Loop *>> escapes;
  while (!pending.empty()) {
    Value *value = pending.pop_back_val();
    for (User *user : value->users()) {
      if (isa<PHINode, BitCastInst, SelectInst>(user)) {
        chains.unionSets(value, user);
        if (links.insert(user).second)
          pending.push_back(user);
      } else if (!links.contains(user)) {
        escapes.emplace_back(value, flow.loops.getLoopFor(cast<Instruction>(user)->getParent()));
      }
    }
  }
  std::set<std::pair<Value *, const Loop *>> escaping;
  for (auto [value, loop] : escapes)
    escaping.emplace(chains.getLeaderValue(value), loop);
  // A chain settles if it is long, or stays in a loop that nothing else reads it in.
  constexpr unsigned longChain = 16;
  DenseMap<Value *, unsigned> lengths;
  for (const Product &product : products) {
    Value *chain = chains.getLeaderValue(product.results[0]);
    const Loop *loop = flow.loops.getLoopFor(product.front->getParent());
    lengths[chain] += loop && !escaping.contains({chain, loop}) ? longChain : 1;
  }
  for (Product &product : products)
    product.settled =
        product.route == Route::Together && lengths[chains.getLeaderValue(product.results[0])] >= longChain;
}

void fuse(std::vector<Product> &products, const Target &target) {
  Fuser fuser(products);
  auto grow = [&](Axis axis, function_ref<unsigned(const Product &)> goal) {
    while (fuser.doubleAlong(axis, [&](const Product &product) {
      return product.route != Route::Vector && product.op.shape[axis] < goal(product);
    })) {
    }
  };
  auto tile = [&](const Product &product) { return product.settled && findUnit(target, product.op, 32) ? 32U : 16U; };
  grow(Axis::N, tile);
  grow(Axis::M, [&](const Product &product) { return product.op.shape.n >= 32 ? tile(product) : 16; });
  // An operand that lies across K is read in wider pieces the more tiles there are.
  grow(Axis::N, [](const Product &product) {
    return product.origins.b != Origin::AcrossK ? 0 : product.settled ? 64 : 32;
  });
  // A wgmma goes through all of B, which would otherwise stay in registers until the next one.
  grow(Axis::M, [](const Product &product) {
    return product.inWarpgroup || (product.settled && product.origins.a == Origin::AcrossK) ? 64 : 0;
  });
  // Saturation, and rounding to f16, apply after each product.
  grow(Axis::K, [&](const Product &product) {
    return product.op.saturate || product.op.d == Element::F16 ? 0 : fullK(target, product);
  });
}

} // namespace ptx2amd::matrix
