// Paddle's model files, read.
#pragma once

#include <filesystem>
#include <string_view>

#include "program/program.h"
#include "run/packed.h"

namespace proa::model {

struct Model {
  program::Program program;
  /// The value of each of the program's parameters.
  std::vector<Packed> parameters;
};

/// A PIR `.json` or a `.pdmodel`, told apart by its contents, with its `.pdiparams`. That path may
/// be empty for a model without weights, or a directory with a file for each weight, of its name.
/// Each error names the file and the cause.
Model read_model(const std::filesystem::path& program_file,
                 const std::filesystem::path& parameters_file);
/// The same, from the files' contents.
Model parse_model(std::string_view program, std::string_view parameters);

}  // namespace proa::model
