#include "model/model.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "model/formats.h"
#include "model/limits.h"

namespace proa::model {
namespace {

enum class Contents : uint8_t { Pir, Legacy, Weights };

/// What a file holds, by its first bytes. Raises for what is often mistaken for a model's file.
Contents contents_of(std::string_view head) {
  using namespace std::string_view_literals;
  if (head.empty()) fail(ErrorKind::Value, "it is empty");
  if (head.starts_with("version https://git-lfs")) {
    fail(ErrorKind::Value, "it is a Git LFS pointer; run `git lfs pull` to fetch the file itself");
  }
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    fail(ErrorKind::Value,
         "it is a checkpoint, as paddle.save writes (.pdparams); export the model with "
         "paddle.jit.save, which writes a program and its .pdiparams");
  }
  if (head.starts_with("\0\0\0\0"sv)) return Contents::Weights;
  // A .pdmodel starts with its first block, whose index is 0. That tag is also a line feed.
  if (head[0] == '\n' && head.substr(0, 8).find("\x08\0"sv) != std::string_view::npos) {
    return Contents::Legacy;
  }
  if (head.starts_with("\xEF\xBB\xBF")) head.remove_prefix(3);
  const size_t start = head.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos || head[start] == '{') return Contents::Pir;
  fail(ErrorKind::Value, "it is not a Paddle model's file (.json, .pdmodel or .pdiparams)");
}

/// A file, or bytes that stand for one.
class Source {
 public:
  explicit Source(const std::filesystem::path& path) {
    std::error_code error;
    const std::filesystem::file_status status = std::filesystem::status(path, error);
    if (!error && !is_regular_file(status)) {
      fail(ErrorKind::Runtime, "it is {}",
           is_directory(status) ? "a directory" : "not a plain file");
    }
    if (!error) size_ = static_cast<int64_t>(file_size(path, error));
    if (error) fail(ErrorKind::Runtime, "{}", error.message());
    open(std::fopen(path.c_str(), "rbe"));
  }
  explicit Source(std::string_view bytes) : size_(std::ssize(bytes)) {
    open(fmemopen(const_cast<char*>(bytes.empty() ? "" : bytes.data()), bytes.size(), "rb"));
  }

  /// Up to `count` bytes from its start.
  std::string head(int64_t count) const {
    std::string bytes(std::min(count, size_), '\0');
    bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file()));
    std::fseek(file(), 0, SEEK_SET);
    return bytes;
  }
  Contents contents() const { return contents_of(head(64)); }
  std::FILE* file() const { return file_.get(); }
  int64_t size() const { return size_; }

 private:
  void open(std::FILE* file) {
    if (!file) fail(ErrorKind::Runtime, "{}", std::generic_category().message(errno));
    file_.reset(file);
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  int64_t size_ = 0;
};

Model read_program(const Source& source) {
  const Contents contents = source.contents();
  if (contents == Contents::Weights) {
    fail(ErrorKind::Value, "it holds weights, not a program; are the two files swapped?");
  }
  if (source.size() > kLargestProgram) {
    fail(ErrorKind::Value, "it has {} bytes, and the most for a program is {}", source.size(),
         kLargestProgram);
  }
  const auto read = contents == Contents::Pir ? read_pir : read_legacy;
  return Builder::build([&](Builder& builder) { read(source.head(source.size()), builder); });
}

/// Runs `read`, with the file's name in front of its errors.
void naming(const std::string& file, const std::function<void()>& read) {
  constexpr size_t kLongestCause = 4096;
  try {
    read();
  } catch (const Error& error) {
    std::string cause = error.what();
    // A corrupt name can be of any length, and need not be text.
    if (cause.size() > kLongestCause) cause = cause.substr(0, kLongestCause) + "...";
    if (!is_utf8(cause))
      std::ranges::replace_if(cause, [](char c) { return (c & 0x80) != 0; }, '?');
    fail(error.kind(), "cannot read {}: {}", file, cause);
  }
}

using Weights = std::vector<const program::Port*>;

/// In the order of their records, which is that of their names.
Weights weights_of(const Model& model) {
  Weights weights;
  for (const program::Port& port : model.program.parameters) {
    if (!port.name.empty()) weights.push_back(&port);
  }
  std::ranges::sort(weights, {}, &program::Port::name);
  return weights;
}

/// `file` is a path, or a file's contents.
void load(Model& model, const Weights& weights, const auto& file, const std::string& name) {
  // Paddle writes no .pdiparams for a model without weights.
  if (weights.empty()) return;
  if (file.empty()) fail(ErrorKind::Value, "the program has weights, and no .pdiparams was given");
  naming(name, [&] {
    const Source source(file);
    if (source.contents() != Contents::Weights) {
      fail(ErrorKind::Value, "it holds a program, not weights");
    }
    std::vector<Packed> values = read_weights(source.file(), source.size(), weights);
    for (size_t index = 0; index < weights.size(); ++index) {
      const auto place = weights[index] - model.program.parameters.data();
      model.program.parameters[place].dtype = values[index].dtype;
      model.parameters[place] = std::move(values[index]);
    }
  });
}

}  // namespace

Model read_model(const std::filesystem::path& program_file,
                 const std::filesystem::path& parameters_file) {
  Model model;
  naming(format("the program '{}'", program_file.string()),
         [&] { model = read_program(Source(program_file)); });
  const std::string path = parameters_file.string();
  if (std::error_code error; !is_directory(parameters_file, error)) {
    load(model, weights_of(model), parameters_file, format("the weights '{}'", path));
    return model;
  }
  for (const program::Port* weight : weights_of(model)) {
    const std::filesystem::path file = weight->name;
    const std::string name = format("the weight '{}' from the directory '{}'", weight->name, path);
    if (file.is_absolute() || std::ranges::count(file, "..") > 0) {
      fail(ErrorKind::Value, "cannot read {}: its name leads outside", name);
    }
    load(model, {weight}, parameters_file / file, name);
  }
  return model;
}

Model parse_model(std::string_view program, std::string_view parameters) {
  Model model;
  naming("the program", [&] { model = read_program(Source(program)); });
  load(model, weights_of(model), parameters, "the weights");
  return model;
}

}  // namespace proa::model
