#include "Relayout.h"

#include <llvm/ADT/SetVector.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

Type *wordType(Value *word) { return IntegerType::get(word->getContext(), word->getType()->getPrimitiveSizeInBits()); }

unsigned groupSize(const Request &request) { return std::min(request.together, request.to.size()); }

Type *groupType(const Request &request) {
  Type *word = wordType(request.words[0]);
  return groupSize(request) > 1 ? FixedVectorType::get(word, groupSize(request)) : word;
}

bool arePhisOfOneBlock(const Words &words) {
  return all_of(words, [&](Value *word) {
    return isa<PHINode>(word) && cast<PHINode>(word)->getParent() == cast<PHINode>(words[0])->getParent();
  });
}

/// The vector unit's operands take several times the registers, and so are made where they are needed.
bool isBulky(const Request &request) { return request.to.size() > 2 * request.from.size(); }

} // namespace

std::optional<unsigned> pairingDigit(const Product &product, const Plan &plan) {
  if (!plan.unit || product.op.c != Element::F16 || product.op.d != Element::F16)
    return std::nullopt;
  return positionOf(plan.layouts.c.registers, product.layouts.c.registers[0]);
}

Request operandOf(const Product &product, const Plan &plan, Role role) {
  bool isC = role == Role::C;
  Request request{product.words[role],
                  product.layouts[role],
                  plan.layouts[role],
                  isC && product.op.c == Element::F16,
                  product.extent(),
                  isC,
                  isC || !plan.unit ? plan.tileWords : plan.rowWords};
  if (isC && pairingDigit(product, plan)) {
    erase(request.to.registers, request.from.registers[0]);
    request.from = packedInto(request.words, request.from);
    request.halves = false;
    request.together = 1;
  }
  return request;
}

Request resultOf(const Product &product, const Plan &plan) {
  Request result = operandOf(product, plan, Role::C);
  result.words = product.results;
  result.halves = product.op.d == Element::F16 && !pairingDigit(product, plan);
  return result;
}

void Relayout::promise(const Request &results, Instruction *at) {
  IRBuilder<> b(at);
  Words placeholders;
  while (placeholders.size() < results.to.size())
    appendElements(b, b.CreateFreeze(PoisonValue::get(groupType(results))), placeholders);
  replaced.push_back(&everywhere.emplace(results, placeholders).first->first);
  carried.insert_range(results.words);
}

void Relayout::fulfil(WaveBuilder &b, const Request &results, const Words &values) {
  Words &known = everywhere[results];
  for (size_t first = 0; first < values.size(); first += results.together)
    promised.emplace_back(cast<Instruction>(join(b, ArrayRef(known).slice(first, results.together))),
                          join(b, ArrayRef(values).slice(first, results.together)));
  known = values;
}

Words Relayout::supply(Request request, Instruction *at) {
  for (Value *&word : request.words)
    word = stripCasts(word);
  if (auto found = everywhere.find(request); found != everywhere.end())
    return found->second;
  bool isReadLate = loads.lastsUntil(request.words, at);
  if (!request.halves && !isReadLate)
    if (std::optional<Words> words = loads.reload(request.words, request.from, request.to, request.extent))
      return everywhere[request] = *words;
  if (std::optional<Words> words = throughPhis(request))
    return *words;

  if (!isBulky(request))
    at = flow.hoist(at, request.words, request.extent);
  std::tuple key(request, at->getParent(), at->isTerminator());
  if (auto found = local.find(key); found != local.end())
    return found->second;
  std::optional<Words> words;
  if (isReadLate)
    words = loads.reload(request.words, request.from, request.to, request.extent, at);
  if (!words)
    words = inTwoParts(request, at);
  return local[key] = words ? *words : byMoves(request, at);
}

std::optional<Words> Relayout::throughPhis(const Request &request) {
  if (!arePhisOfOneBlock(request.words) || isBulky(request))
    return std::nullopt;
  auto *first = cast<PHINode>(request.words[0]);
  BasicBlock *block = first->getParent();
  if (!flow.entersTogether(block, request.extent))
    return std::nullopt;

  unsigned width = groupSize(request);
  std::vector<PHINode *> phis;
  Words words;
  IRBuilder<> b(block, block->getFirstInsertionPt());
  while (words.size() < request.to.size()) {
    phis.push_back(PHINode::Create(groupType(request), first->getNumIncomingValues(), "", first->getIterator()));
    appendElements(b, phis.back(), words);
  }
  const Request &stored = everywhere.emplace(request, words).first->first;
  if (request.accumulates && none_of(request.words, [&](Value *word) { return carried.contains(word); })) {
    replaced.push_back(&stored);
    carried.insert_range(request.words);
  }

  for (BasicBlock *from : SmallSetVector<BasicBlock *, 4>(llvm::from_range, first->blocks())) {
    Request incoming = request;
    for (Value *&word : incoming.words)
      word = cast<PHINode>(word)->getIncomingValueForBlock(from);
    Words values = supply(incoming, from->getTerminator());
    b.SetInsertPoint(from->getTerminator());
    for (auto [i, phi] : enumerate(phis)) {
      Value *value = join(b, ArrayRef(values).slice(i * width, width));
      for (auto edges = count(first->blocks(), from); edges > 0; --edges)
        phi->addIncoming(value, from);
    }
  }
  return words;
}

/// The parts of an operand may come from different places. A digit that stays in the registers divides it.
std::optional<Words> Relayout::inTwoParts(const Request &request, Instruction *at) {
  if (request.accumulates ||
      none_of(request.words, [&](Value *word) { return loads.originOf(word) != Origin::Registers; }))
    return std::nullopt;
  for (unsigned fromDigit = request.from.registers.size(); fromDigit-- > 0;) {
    std::optional<unsigned> toDigit = positionOf(request.to.registers, request.from.registers[fromDigit]);
    if (!toDigit)
      continue;
    Request part = request;
    part.from.registers.erase(part.from.registers.begin() + fromDigit);
    part.to.registers.erase(part.to.registers.begin() + *toDigit);
    std::array<Words, 2> parts;
    for (unsigned side : {0, 1}) {
      part.words = everyWith(request.words, fromDigit, side);
      parts[side] = supply(part, at);
    }
    Words words;
    std::array<size_t, 2> taken{};
    for (unsigned reg = 0; reg < request.to.size(); ++reg) {
      unsigned side = reg >> *toDigit & 1;
      words.push_back(parts[side][taken[side]++]);
    }
    return words;
  }
  return std::nullopt;
}

Words Relayout::byMoves(const Request &request, Instruction *at) {
  WaveBuilder b(at, target);
  SmallDenseMap<Value *, Value *> casts;
  Words words;
  for (Value *word : request.words) {
    Value *&integer = casts[word];
    words.push_back(integer = integer ? integer : b.CreateBitCast(word, wordType(word)));
  }
  if (request.halves)
    words = unpackHalves(b, words);
  return isBulky(request) || request.from == request.to
             ? lanes.convert(b, words, request.from, request.to)
             : crossings.enter(b, words, request.from, request.to, request.extent);
}

void Relayout::restore(const Request &request, const Words &values) {
  std::vector<SmallVector<Use *>> uses;
  SmallVector<Use *> all;
  for (Value *word : request.words)
    append_range(all, uses.emplace_back(usesOf(word, [&](const User *user) { return !carried.contains(user); })));
  if (all.empty())
    return;
  WaveBuilder b(flow.sink(cast<Instruction>(request.words[0])->getParent(), all, request.extent), target);
  Words words =
      request.from == request.to ? values : crossings.leave(b, values, request.from, request.to, request.extent);
  for (auto [word, ofWord] : zip(request.halves ? packHalves(b, words) : words, uses))
    for (Use *use : ofWord)
      use->set(b.CreateBitCast(word, use->get()->getType()));
}

void Relayout::finish() {
  for (auto [placeholder, value] : promised) {
    for (User *user : placeholder->users())
      if (isa<ExtractElementInst>(user) && isa<Instruction>(value))
        cast<Instruction>(user)->moveAfter(cast<Instruction>(value));
    placeholder->replaceAllUsesWith(value);
    placeholder->eraseFromParent();
  }
  for (const Request *request : replaced)
    restore(*request, everywhere[*request]);
  for (Value *word : carried)
    word->replaceAllUsesWith(PoisonValue::get(word->getType()));
}

} // namespace ptx2amd::matrix
