#include "Analysis.h"
#include "ptx2amd/Support/Names.h"

#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>

#include <set>

using namespace llvm;

namespace ptx2amd::inspect {
namespace {

constexpr int reportVersion = 1;

struct Loop {
  uint64_t address = 0, lastAddress = 0;
  size_t instructions = 0;
  std::optional<double> cycles;
  SourceLine place;
};

/// One entry of one kernel, for one target.
struct Row {
  Target target;
  const abi::Kernel &kernel;
  const abi::Variant &variant;
  const object::Entry &entry;
  Occupancy occupancy;
  size_t instructions = 0;
  std::vector<std::pair<StringRef, unsigned>> mix;
  std::vector<Loop> loops;
  std::set<std::tuple<std::string, unsigned, std::string>> findings; ///< File, line and text.
};

Loop describeLoop(const Listing &listing, ArrayRef<DecodedInstruction> body) {
  Loop loop{body.front().address, body.back().address, body.size(), listing.cyclesPerIteration(body)};
  for (auto one = body.rbegin(); one != body.rend() && !loop.place.line; ++one)
    loop.place = listing.lineAt(one->address);
  return loop;
}

void addRows(const object::CodeObject &code, ArrayRef<Finding> findings, std::vector<Row> &rows) {
  Listing listing(code);
  Target target = targetOf(code);
  StringMap<FunctionSymbol> functions;
  for (const FunctionSymbol &function : listing.functions())
    functions[function.name] = function;
  for (const abi::Kernel &kernel : code.launchInfo.kernels) {
    for (const abi::Variant &variant : kernel.variants) {
      const object::Entry *entry = code.findEntry(variant.entry);
      if (!entry)
        throw object::FormatError("AMD's metadata lacks the entry '" + variant.entry + "'");
      std::vector<DecodedInstruction> body = listing.decode(functions.lookup(variant.entry));
      Row row{target, kernel, variant, *entry, occupancyOf(*entry, target), body.size(), instructionMix(body)};
      for (ArrayRef<DecodedInstruction> loop : innerLoops(body))
        row.loops.push_back(describeLoop(listing, loop));
      for (const Finding &finding : findings)
        if (finding.kernel == kernel.name && finding.target == code.target)
          row.findings.emplace(finding.file, finding.line, finding.text);
      rows.push_back(std::move(row));
    }
  }
}

StringRef mappingOf(const Row &row) {
  if (!row.variant.mapping.empty())
    return row.variant.mapping;
  return row.entry.waveSize == 32 ? "one warp per wave" : "two warps per wave";
}

void printTable(const Row &row, raw_ostream &out) {
  auto field = [&](StringRef name) -> raw_ostream & { return out << formatv("  {0,-14}", name); };
  const object::Entry &entry = row.entry;
  out << formatv("{0} on {1}, for blocks of up to {2} threads\n", readableName(row.kernel.name), row.target.id(),
                 row.variant.maxThreads);
  field("Registers") << formatv("{0} vector, {1} scalar\n", entry.vgprs, entry.sgprs);
  field("LDS") << entry.ldsBytes << " bytes\n";
  field("Scratch") << entry.scratchBytes << " bytes" << (entry.dynamicStack ? ", and a stack sized at launch\n" : "\n");
  field("Spills") << formatv("{0} vector, {1} scalar", entry.spilledVgprs, entry.spilledSgprs)
                  << (entry.spilledVgprs && entry.maxThreads > 256 ? "; smaller blocks get more registers\n" : "\n");
  field("Occupancy") << formatv("{0} of {1} waves on each SIMD, limited by {2}", row.occupancy.waves,
                                row.target.wavesPerSimd, row.occupancy.limit);
  out << (row.occupancy.limit == "LDS" ? formatv(" at {0} threads\n", row.occupancy.blockThreads).str() : "\n");
  field("Warps") << mappingOf(row) << '\n';
  field("Instructions") << row.instructions;
  const char *separator = ": ";
  for (auto [kind, count] : row.mix)
    if (count)
      out << std::exchange(separator, ", ") << count << ' ' << kind;
  out << '\n';
  for (const Loop &loop : row.loops) {
    field("Inner loop") << (loop.place.line ? formatv("{0}:{1}", loop.place.file, loop.place.line).str()
                                            : formatv("at {0:x}", loop.address).str());
    out << ": " << loop.instructions << " instructions";
    out << (loop.cycles ? formatv(", an estimated {0:f0} cycles (llvm-mca)\n", *loop.cycles).str() : "\n");
  }
  for (const auto &[file, line, text] : row.findings)
    field("Note") << (line ? formatv("{0}:{1}: ", file, line).str() : "") << text << '\n';
}

std::string utf8(StringRef text) { return json::isUTF8(text) ? text.str() : json::fixUTF8(text); }

json::Object toJson(const Row &row) {
  json::Object mix;
  for (auto [kind, count] : row.mix)
    mix[kind] = count;
  json::Array loops, notes;
  for (const Loop &loop : row.loops) {
    json::Object one{{"address", loop.address},
                     {"lastAddress", loop.lastAddress},
                     {"instructions", loop.instructions},
                     {"estimatedCycles", loop.cycles}};
    if (loop.place.line) {
      one["file"] = utf8(loop.place.file);
      one["line"] = loop.place.line;
    }
    loops.push_back(std::move(one));
  }
  for (const auto &[file, line, text] : row.findings)
    notes.push_back(json::Object{{"file", utf8(file)}, {"line", line}, {"text", utf8(text)}});
  const object::Entry &entry = row.entry;
  return json::Object{{"name", utf8(row.kernel.name)},
                      {"entry", utf8(entry.name)},
                      {"target", row.target.id()},
                      {"maxThreads", row.variant.maxThreads},
                      {"widthUnit", row.variant.widthUnit},
                      {"vgprs", entry.vgprs},
                      {"sgprs", entry.sgprs},
                      {"ldsBytes", entry.ldsBytes},
                      {"scratchBytes", entry.scratchBytes},
                      {"dynamicStack", entry.dynamicStack},
                      {"spilledVgprs", entry.spilledVgprs},
                      {"spilledSgprs", entry.spilledSgprs},
                      {"occupancy", row.occupancy.waves},
                      {"maxOccupancy", row.target.wavesPerSimd},
                      {"occupancyLimit", row.occupancy.limit},
                      {"mapping", utf8(mappingOf(row))},
                      {"instructions", row.instructions},
                      {"mix", std::move(mix)},
                      {"innerLoops", std::move(loops)},
                      {"notes", std::move(notes)}};
}

} // namespace

void printReport(ArrayRef<object::CodeObject> codes, ArrayRef<Finding> findings, ReportFormat format,
                 raw_ostream &out) {
  std::vector<Row> rows;
  for (const object::CodeObject &code : codes)
    addRows(code, findings, rows);
  if (format == ReportFormat::Table) {
    interleave(rows, out, [&](const Row &row) { printTable(row, out); }, "\n");
    return;
  }
  json::Array kernels;
  for (const Row &row : rows)
    kernels.push_back(toJson(row));
  out << formatv("{0:2}\n", json::Value(json::Object{{"version", reportVersion}, {"kernels", std::move(kernels)}}));
}

} // namespace ptx2amd::inspect
