// Reads and runs mutated model files. Each must give an answer or a user's error.
//
// PROA_FUZZ_SEED is the first mutant's seed, and PROA_FUZZ_COUNT the number of them that are run;
// twenty times as many are read. PROA_FUZZ_MODELS is a folder of models to start from.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <random>
#include <sstream>

#include "../run/fuzzing.h"
#include "model/model.h"
#include "run/runner.h"

namespace proa::model {
namespace {

namespace fs = std::filesystem;

struct Files {
  std::string name, program, weights;
};

std::string contents_of(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

std::vector<Files> originals() {
  const char* folder = std::getenv("PROA_FUZZ_MODELS");
  std::vector<Files> all;
  for (fs::path path : fs::directory_iterator(folder ? folder : PROA_TEST_MODELS)) {
    if (path.extension() != ".json" && path.extension() != ".pdmodel") continue;
    all.push_back(
        {path.filename(), contents_of(path), contents_of(path.replace_extension(".pdiparams"))});
  }
  std::ranges::sort(all, {}, &Files::name);
  return all;
}

class Mutator {
 public:
  explicit Mutator(int64_t seed) : random_(seed) {}

  Files mutant(const std::vector<Files>& all) {
    Files files = all[below(all.size())];
    for (size_t count = below(4) == 0 ? 1 + below(4) : 1; count > 0; --count) {
      if (below(6) == 0) {
        change_bytes(!files.weights.empty() && below(2) == 0 ? files.weights : files.program);
      } else if (files.name.ends_with(".json")) {
        change_token(files.program);
      } else {
        change_field(files.program, 0);
      }
    }
    return files;
  }

 private:
  size_t below(size_t end) { return end > 0 ? random_() % end : 0; }

  /// Small, or too large for any memory.
  int64_t number() {
    constexpr int64_t kHuge[] = {INT64_MAX, INT64_MIN, int64_t{1} << 50, -(int64_t{1} << 31)};
    return below(8) == 0 ? kHuge[below(4)] : static_cast<int64_t>(below(below(2) ? 9 : 40)) - 3;
  }

  void change_bytes(std::string& bytes) {
    const size_t at = below(bytes.size());
    switch (below(4)) {
      case 0: bytes.resize(at); break;
      case 1: bytes.erase(at, below(16)); break;
      case 2: bytes.insert(at, bytes.substr(below(bytes.size()), below(64))); break;
      default: bytes.replace(at, 1, 1, static_cast<char>(random_()));
    }
  }

  /// A number, a string, a list or an object of JSON that starts with one of `starts`.
  std::pair<size_t, size_t> token(const std::string& text, const char* starts) {
    size_t start = below(text.size());
    do {
      start = text.find_first_of(starts, start + 1);
    } while (start != std::string::npos && !std::strchr(":,[", text[start - 1]));
    if (start == std::string::npos) return {text.size(), 0};
    size_t end = start;
    for (int depth = 0; end < text.size(); ++end) {
      depth += (text[end] == '[' || text[end] == '{') - (text[end] == ']' || text[end] == '}');
      if (depth < 0 || (depth == 0 && (text[end] == ',' || text[end] == ':'))) break;
    }
    return {start, end - start};
  }

  void change_token(std::string& text) {
    constexpr const char* kStarts[] = {"-0123456789", "-0123456789", "\"", "[", "{", "tf"};
    const size_t kind = below(std::size(kStarts));
    const auto [start, length] = token(text, kStarts[kind]);
    const auto [other, other_length] = token(text, kStarts[below(8) == 0 ? below(6) : kind]);
    text.replace(start, length, kind < 2 ? to_text(number()) : text.substr(other, other_length));
  }

  static std::string varint(uint64_t value) {
    std::string bytes;
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    return bytes + static_cast<char>(value);
  }

  struct Field {
    uint64_t tag;
    std::string bytes;
  };

  /// Nothing, if the bytes are not a protobuf message.
  static std::vector<Field> fields_of(std::string_view bytes) {
    const auto take_varint = [&] {
      uint64_t value = 0;
      for (int shift = 0, more = 1; more && !bytes.empty(); shift += 7, bytes.remove_prefix(1)) {
        value |= static_cast<uint64_t>(bytes[0] & 0x7F) << shift % 64;
        more = bytes[0] & 0x80;
      }
      return value;
    };
    std::vector<Field> fields;
    while (!bytes.empty()) {
      const uint64_t tag = take_varint(), wire = tag % 8;
      const uint64_t length = wire == 0 ? 0 : wire == 2 ? take_varint() : wire == 1 ? 8 : 4;
      if (tag / 8 > 21 || (wire > 2 && wire != 5) || length > bytes.size()) return {};
      fields.push_back({tag, wire == 0 ? varint(take_varint()) : std::string(bytes, 0, length)});
      bytes.remove_prefix(length);
    }
    return fields;
  }

  /// Keeps the lengths right, so that the mutant gets past the parser.
  void change_field(std::string& bytes, int depth) {
    std::vector<Field> fields = fields_of(bytes);
    if (fields.empty()) {
      // A name. Others tend to differ from it in one digit.
      const size_t digit = bytes.find_first_of("0123456789", below(bytes.size()));
      if (digit == std::string::npos) return change_bytes(bytes);
      bytes[digit] = static_cast<char>('0' + below(4));
      return;
    }
    // The first fields of a program are its blocks.
    Field& field =
        fields[below(depth == 0 && fields.size() > 2 ? fields.size() - 2 : fields.size())];
    if (depth > 0 && below(8) == 0) {
      below(2) == 0 ? void(field = Field(fields[below(fields.size())])) : void(field.tag = 0);
    } else if (field.tag % 8 == 0) {
      field.bytes = varint(number());
    } else if (field.tag % 8 == 2) {
      change_field(field.bytes, depth + 1);
    } else {
      field.bytes.back() = static_cast<char>(random_());
    }
    bytes.clear();
    for (const auto& [tag, content] : fields) {
      if (tag != 0) bytes += varint(tag) + (tag % 8 == 2 ? varint(content.size()) : "") + content;
    }
  }

  std::mt19937_64 random_;
};

/// A mutant's loop need not end, so each becomes one turn.
void unroll_loops(program::Block& block) {
  for (program::Instruction& instruction : block) {
    if (auto* loop = std::get_if<program::While>(&instruction.action)) {
      instruction.action = program::If{loop->condition, program::Block(std::move(loop->body))};
    }
    if (auto* branch = std::get_if<program::If>(&instruction.action)) {
      unroll_loops(branch->then);
      unroll_loops(branch->otherwise);
    }
  }
}

void run(Model model) {
  std::vector<Packed> inputs;
  for (const program::Port& port : model.program.inputs) {
    Ints shape = *port.shape;
    for (int64_t& size : shape) size = size < 0 || size > 40 ? 2 : size;
    const Packed& input = inputs.emplace_back(Packed::empty(port.dtype, shape));
    for (int64_t index = 0; index < input.numel(); ++index) {
      Scalar(index % 2).store(port.dtype, input.data() + index * size_of(port.dtype));
    }
  }
  unroll_loops(model.program.body);
  Runner(std::move(model.program), std::move(model.parameters)).run(std::move(inputs));
}

void try_mutants(int64_t count, const std::function<void(Model)>& use) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    std::signal(signal, print_report_and_die);
  }
  const std::vector<Files> all = originals();
  const int64_t first = setting("PROA_FUZZ_SEED", 0);
  int64_t refused = 0;
  for (int64_t seed = first; seed < first + count; ++seed) {
    const Files files = Mutator(seed).mutant(all);
    report = format("PROA_FUZZ_SEED={} PROA_FUZZ_COUNT=1, from {}\n", seed, files.name);
    try {
      use(parse_model(files.program, files.weights));
    } catch (const Error& error) {
      EXPECT_NE(error.kind(), ErrorKind::Internal) << report << error.what();
      ++refused;
    } catch (const std::exception& error) {
      ADD_FAILURE() << report << error.what();
    }
  }
  report.clear();
  // The fuzzer itself must stay sharp.
  if (count < 100) return;
  EXPECT_GT(refused, count / 10);
  EXPECT_LT(refused, count * 9 / 10);
}

TEST(Mutants, AreReadOrRefused) {
  try_mutants(20 * setting("PROA_FUZZ_COUNT", 300),
              [](const Model& model) { EXPECT_FALSE(to_text(model.program).empty()); });
}

TEST(Mutants, RunOrRaise) { try_mutants(setting("PROA_FUZZ_COUNT", 300), run); }

}  // namespace
}  // namespace proa::model
