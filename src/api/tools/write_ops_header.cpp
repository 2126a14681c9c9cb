// Writes proa/ops.h, which has a function for each of Paddle's, to the path that it is given.
#include <algorithm>
#include <fstream>
#include <map>

#include "ops/signature.h"

namespace proa {
namespace {

constexpr std::string_view kStart = R"(// Every op as a function, written from the op table.
// Each takes the arguments of its Python declaration, by position or as arg("keyword", value).
#pragma once

#include "proa/call.h"
)";

std::string replaced(std::string_view text, char old, std::string_view with) {
  std::string result;
  for (const char& letter : text) result += letter == old ? with : std::string_view(&letter, 1);
  return result;
}

/// Overloads share one function, which takes as many arguments as any of them.
std::string function_for(std::string_view path, bool twin) {
  std::string comment, parameters, arguments;
  std::vector<ops::Parameter> longest;
  size_t required = SIZE_MAX;
  for (const ops::Op* op : ops::ops_at(path)) {
    const std::string_view declared = op->declaration.substr(op->declaration.find('('));
    comment += format("\n{}\n{}", declared, op->summary());
    std::vector<ops::Parameter> own = ops::parameters_of(*op);
    // Those at the end that only Python takes are left out.
    while (!own.empty() && own.back().role != ops::Parameter::Role::Op) own.pop_back();
    required = std::min<size_t>(
        required, std::ranges::count_if(own, [](const auto& one) { return !one.fallback; }));
    if (own.size() > longest.size()) longest = std::move(own);
  }
  for (size_t index = 0; index < longest.size(); ++index) {
    // The underscore keeps a name from being a keyword or a macro.
    const std::string name = format("{}_", longest[index].name());
    const char* comma = index > 0 ? ", " : "";
    parameters += format("{}const Argument& {}{}", comma, name, index < required ? "" : " = {}");
    arguments += comma + name;
  }
  if (twin) comment = "\nThe same, written into the first argument.";
  const std::string called = format("{}{}", path, twin ? "_" : "");
  return replaced(comment, '\n', "\n/// ") +
         format("\ninline Results {}({}) {\n  return call(\"{}\", {",
                called.substr(path.rfind('.') + 1), parameters, called) +
         arguments + "});\n}\n";
}

std::string header() {
  std::map<std::string, std::map<std::string_view, std::string>> namespaces;
  for (const ops::Op& op : ops::op_table()) {
    for (const std::string_view path : ops::paths_of(op)) {
      if (path.starts_with("_C_ops.") || path.starts_with("Tensor.")) continue;
      const std::string dotted = format(".{}", path);
      const std::string scope = replaced(dotted.substr(0, dotted.rfind('.')), '.', "::");
      std::string& text = namespaces[scope][path];
      const bool has_twin = (op.traits & ops::kInPlace) != 0;
      if (text.empty() || has_twin) text = function_for(path, false);
      if (has_twin) text += function_for(path, true);
    }
  }
  std::string text(kStart);
  for (const auto& [scope, functions] : namespaces) {
    text += "\nnamespace proa::api" + scope + " {\n";
    for (const auto& [path, function] : functions) text += function;
    text += "\n}\n";
  }
  return text;
}

}  // namespace
}  // namespace proa

int main(int argc, char** argv) {
  return argc == 2 && (std::ofstream(argv[1]) << proa::header()).flush() ? 0 : 1;
}
