#include "compile/epilogue.h"

#include <array>

#include "core/text.h"

namespace proa {

std::string to_text(const Epilogue& epilogue) {
  constexpr std::array kNames{"scalar", "column", "element"};
  std::string text;
  for (size_t index = 0; index < epilogue.operands.size(); ++index) {
    text += format("{} {}\n", kNames[static_cast<size_t>(epilogue.operands[index])], index + 1);
  }
  return text + to_text(epilogue.exprs);
}

}  // namespace proa
