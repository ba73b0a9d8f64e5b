// Module-level directives and function headers.
#include "Check.h"
#include "Expression.h"
#include "Parser.h"
#include "ptx2amd/PTX/Parse.h"
#include "ptx2amd/Support/Activity.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>

using namespace llvm;

namespace ptx2amd::ptx {
namespace {

constexpr unsigned newestVersion = 95;
constexpr uint64_t kernelParamLimit = 512 << 10;

constexpr Error<StringRef> missingHeader{"missing-header",
                                         "a PTX file starts with .version and .target; {0} is missing"};
constexpr Error<StringRef> badVersion{"bad-version", "'{0}' is not a version such as 8.5"};
constexpr Warning<StringRef, unsigned, unsigned> newVersion{
    "new-version",
    "PTX {0} is newer than {1}.{2}, the newest that ptx2amd knows; whatever is new in it will be refused"};
constexpr Error<StringRef> badTarget{"bad-target", "unknown PTX target '{0}'"};
constexpr Error<> addressSize{"address-size",
                              "only 64-bit addresses are supported, as AMD GPUs have no others; build with -m64"};
constexpr Error<StringRef> badClusters{"bad-clusters", "{0}"};
constexpr Error<StringRef> definedTwice{"defined-twice", "'{0}' is defined twice"};
constexpr Error<StringRef> conflicting{"conflicting-declaration", "'{0}' does not match its earlier declaration"};
constexpr Note<> earlier{"", "the other one is here"};
constexpr Error<StringRef> notFunction{"not-function", "'{0}' is not a function"};
constexpr Error<StringRef> badParameter{"bad-parameter", "a parameter here must be in {0}"};
constexpr Error<> badAlias{"bad-alias", "an alias must be a declared function, and stand for a defined one like it"};
constexpr Error<StringRef, uint64_t> tooManyParams{
    "parameter-limit", "the parameters of '{0}' are larger than the limit of {1} KiB; pass a pointer instead"};

uint64_t bytesOf(ArrayRef<const Variable *> params) {
  uint64_t end = 0;
  for (const Variable *param : params)
    end = alignTo(end, param->align) + param->size;
  return end;
}

} // namespace

std::unique_ptr<Program> parseProgram(ArrayRef<StringRef> texts, Diagnostics &diags) {
  unsigned errors = diags.errorCount();
  auto program = std::make_unique<Program>();
  unsigned lines = 0;
  Totals totals;
  for (StringRef text : texts) {
    Parser(*program, program->modules.emplace_back(Module{.text = text, .linesBefore = lines}), totals, diags)
        .parseModule();
    lines += text.count('\n') + !text.ends_with("\n");
  }
  if (diags.errorCount() == errors)
    link(*program, diags);
  return diags.errorCount() == errors ? std::move(program) : nullptr;
}

void Parser::statement(void (Parser::*parse)()) {
  Token first = in.peek();
  try {
    (this->*parse)();
  } catch (const SyntaxError &) {
    if (in.at(Token::End) || in.diags.errorCount() > Diagnostics::errorLimit)
      throw;
    in.recover(first);
  }
}

void Parser::parseModule() {
  try {
    parseHeader();
    while (!in.at(Token::End))
      statement(&Parser::parseTopLevel);
  } catch (const SyntaxError &) {
    return; // It has been reported, and nothing after it is worth reading.
  }
}

void Parser::parseHeader() {
  auto require = [&](StringRef directive) {
    if (in.at(Token::Preprocessor) || in.at(Token::Invalid))
      in.failExpected(directive);
    if (!in.accept(directive))
      in.fail(in.peek().text, missingHeader, directive);
  };
  require(".version");
  StringRef version = in.expect(Token::Number, "a version").text;
  uint8_t major = 0, minor = 0;
  if (!to_integer(version.split('.').first, major, 10) || !to_integer(version.split('.').second, minor, 10))
    in.fail(version, badVersion, version);
  module.version = major * 10 + minor;
  if (module.version > newestVersion)
    in.diags.report(rangeOf(version), newVersion, version, newestVersion / 10, newestVersion % 10);
  require(".target");
  parseTarget();
}

void Parser::parseTarget() {
  do {
    StringRef name = in.expect(Token::Name, "a target such as sm_80").text, number = name;
    mapsDoubles |= name == "map_f64_to_f32";
    if (is_contained({"debug", "map_f64_to_f32", "texmode_unified", "texmode_independent"}, name))
      continue;
    if (!(number.consume_front("sm_") || number.consume_front("compute_")) ||
        !to_integer(number.rtrim("af"), module.sm, 10))
      in.fail(name, badTarget, name);
  } while (in.accept(","));
}

void Parser::parseTopLevel() {
  if (in.accept(";") || parseAnnotation())
    return;
  if (in.accept(".target"))
    return parseTarget();
  if (in.accept(".alias"))
    return parseAlias();
  if (Token first = in.peek(); in.accept(".address_size")) {
    if (parseLiteral(in) != 64)
      in.diags.report(rangeOf(in.since(first)), addressSize);
    return;
  }
  Linkage linkage = parseLinkage();
  if (in.at(".entry") || in.at(".func"))
    return parseFunction(linkage);
  parseVariables(linkage);
}

Linkage Parser::parseLinkage() {
  Linkage linkage = StringSwitch<Linkage>(in.peek().text)
                        .Case(".extern", Linkage::Extern)
                        .Case(".visible", Linkage::Visible)
                        .Case(".weak", Linkage::Weak)
                        .Case(".common", Linkage::Common)
                        .Default(Linkage::Internal);
  if (linkage != Linkage::Internal)
    in.advance();
  return linkage;
}

void Parser::parseFunction(Linkage linkage) {
  Function &declared = program.functions.emplace_back("");
  declared.module = &module;
  declared.linkage = linkage;
  declared.isKernel = in.advance().text == ".entry";
  if (Variable ignored(""); in.accept(".attribute"))
    parseAttributes(ignored);
  if (!declared.isKernel)
    declared.signature.results = parseParameters(true);
  declared.name = in.expect(Token::Name, "the function's name").text;
  Activity activity("parse", declared.isKernel ? "kernel" : "function", declared.name);
  declared.signature.params = parseParameters(true);
  if (declared.isKernel && bytesOf(declared.signature.params) > kernelParamLimit)
    in.diags.report(rangeOf(declared.name), tooManyParams, declared.name, kernelParamLimit >> 10);
  parseFunctionDirectives(declared);
  if (declared.requiredCluster[0] && declared.maxClusterBlocks)
    in.diags.report(rangeOf(declared.name), badClusters, ".maxclusterrank cannot go with .reqnctapercluster");
  if (declared.blocksAreClusters && !(declared.requiredCluster[0] && declared.requiredThreads[0]))
    in.diags.report(rangeOf(declared.name), badClusters, ".blocksareclusters needs .reqnctapercluster and .reqntid");
  declared.defined = in.at("{");
  declareSymbol(declared);
  if (!declared.defined) {
    if (!in.at(Token::Dotted)) // ptxas lets a declaration go without it.
      in.expect(";");
    return;
  }

  function = &declared;
  scopes.enter();
  scope_exit leave([&] {
    scopes.leave();
    function = nullptr;
  });
  for (const Variable *formal : concat<const Variable *>(declared.signature.results, declared.signature.params)) {
    auto &variable = const_cast<Variable &>(*formal);
    if (variable.space == Space::Param)
      scopes.declare(variable.name, {&variable});
    else if (declared.isKernel)
      in.diags.report(rangeOf(variable.name), badParameter, ".param");
    else
      scopes.declare(variable.name, {nullptr, variable.type, variable.lanes,
                                     variable.firstRegister = numberRegister(variable.type, variable.lanes)});
  }
  parseBlock();
  checkControlFlow(declared, in.diags);
}

std::vector<const Variable *> Parser::parseParameters(bool named) {
  std::vector<const Variable *> params;
  if (!in.accept("(") || in.accept(")"))
    return params;
  do {
    StringRef space = in.peek().text;
    Variable &param = program.variables.emplace_back(parseQualifiers());
    if (named || in.at(Token::Name))
      param.name = in.expect(Token::Name, "the parameter's name").text;
    parseExtents(param);
    if (param.space != Space::Param && (param.space != Space::Reg || param.isArray))
      in.fail(space, badParameter, param.isArray ? ".param" : ".param or .reg");
    param.defined = true;
    params.push_back(&param);
  } while (in.accept(","));
  in.expect(")");
  return params;
}

std::array<uint32_t, 3> Parser::parseDimensions() {
  std::array<uint32_t, 3> sizes{1, 1, 1};
  size_t count = 0;
  do
    sizes[count++] = parseBounded(in, 1 << 16, "a dimension");
  while (count < sizes.size() && in.accept(","));
  return sizes;
}

void Parser::parseFunctionDirectives(Function &declared) {
  constexpr StringLiteral hints[] = {".maxnreg",      ".minnctapersm",         ".maxnctapersm",   ".local_maxnreg",
                                     ".abi_preserve", ".abi_preserve_control", ".minperctamemory"};
  for (;;) {
    Token first = in.peek();
    if (in.accept(".maxntid")) {
      declared.maxThreads = parseDimensions();
    } else if (in.accept(".reqntid")) {
      declared.requiredThreads = parseDimensions();
    } else if (in.accept(".reqnctapercluster")) {
      declared.requiredCluster = parseDimensions();
    } else if (in.accept(".maxclusterrank")) {
      declared.maxClusterBlocks = parseBounded(in, UINT32_MAX, "a number of blocks");
    } else if (in.accept(".explicitcluster")) {
      declared.explicitCluster = true;
    } else if (in.accept(".blocksareclusters")) {
      declared.blocksAreClusters = true;
    } else if (is_contained(hints, first.text)) {
      in.advance();
      parseInteger(in);
    } else if (in.accept(".language")) {
      do
        in.expect(in.at(Token::Number) ? Token::Number : Token::String, "a language");
      while (in.accept(","));
    } else if (in.accept(".pragma")) {
      parsePragma();
    } else if (!in.accept(".noreturn")) {
      return;
    }
  }
}

Function &Parser::expectFunction() {
  StringRef name = in.expect(Token::Name, "a function").text;
  Binding *binding = scopes.find(name);
  if (!binding)
    in.fail(name, undeclared, name);
  if (!isa_and_present<Function>(binding->symbol))
    in.fail(name, notFunction, name);
  return cast<Function>(*binding->symbol);
}

void Parser::parseAlias() {
  Token first = in.peek();
  Function &alias = expectFunction();
  in.expect(",");
  Function &aliasee = expectFunction();
  aliased.insert(&aliasee);
  if (alias.resolved().defined || aliasee.target || aliased.contains(&alias) || !compatible(alias, aliasee))
    in.fail(in.since(first), badAlias);
  in.expect(";");
  alias.target = &aliasee;
  alias.defined = true;
}

/// A name at module scope may be declared many times, and defined once.
void Parser::declareSymbol(Symbol &symbol) {
  Binding *binding = scopes.find(symbol.name);
  if (!binding || !binding->symbol) {
    scopes.declare(symbol.name, {&symbol});
    module.symbols.push_back(&symbol);
    return;
  }
  Symbol &known = *binding->symbol;
  if (!compatible(known, symbol) || (known.defined && symbol.defined)) {
    in.diags.report(rangeOf(symbol.name), compatible(known, symbol) ? definedTwice : conflicting, symbol.name);
    in.diags.report(rangeOf(known.name), earlier);
  } else if (symbol.defined) {
    if (symbol.linkage == Linkage::Internal && known.linkage != Linkage::Extern)
      symbol.linkage = known.linkage;
    known.target = binding->symbol = &symbol;
    module.symbols.push_back(&symbol);
  } else {
    symbol.target = &known;
  }
}

} // namespace ptx2amd::ptx
