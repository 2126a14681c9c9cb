// Reads a `.pdmodel`: its variables, its control flow, and each op by its row of legacy_ops.cpp.
#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <utility>

#include "model/formats.h"
#include "model/legacy_ops.h"
#include "ops/signature.h"

namespace proa::model {
namespace legacy {
namespace {

using List = Argument::List;

std::string lower_case(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

bool strip_brackets(std::string_view& name) {
  const bool found = name.size() > 2 && name.ends_with("[]");
  if (found) name.remove_suffix(2);
  return found;
}

bool is_literal(std::string_view source) {
  return std::isalpha(source[0]) == 0 || source == "True" || source == "False";
}

/// Names are unique across blocks, and each is one variable, however often it is assigned.
class Reader {
 public:
  Reader(std::string_view bytes, Builder& builder)
      : builder_(builder), blocks_(parse_blocks(bytes)), is_read_(blocks_.size()) {}

  void read_block(int64_t index) {
    if (index < 0 || index >= std::ssize(blocks_) || is_read_[index]) {
      fail(ErrorKind::Value, "it is corrupt: the block {} is missing or used twice", index);
    }
    is_read_[index] = true;
    for (const Declaration& declaration : blocks_[index].variables)
      declare(declaration, index == 0);
    for (const std::string_view bytes : blocks_[index].ops) {
      Op op = parse_op(bytes);
      builder_.read_op(op.type, [&] { read_op(op); });
    }
  }

 private:
  struct Named {
    Variable variable;
    bool is_defined = false;
  };

  void declare(const Declaration& declaration, bool is_outermost) {
    if (names_.contains(declaration.name)) return;
    Named& named = names_[declaration.name] = {builder_.add_variable()};
    declarations_[named.variable] = &declaration;
    if (declaration.kind == Declaration::Kind::Array) {
      builder_.add(program::ArrayAccess{program::ArrayAccess::Kind::Create, {}, named.variable});
      named.is_defined = true;
    } else if (declaration.kind == Declaration::Kind::Tensor && declaration.persistable &&
               is_outermost) {
      builder_.add_weight(port_of(named.variable));
      named.is_defined = true;
    }
  }

  const Declaration& declaration_of(Variable variable) const {
    static const Declaration& unknown = *new Declaration;
    const auto found = declarations_.find(variable);
    return found != declarations_.end() ? *found->second : unknown;
  }

  program::Port port_of(Variable variable) const {
    const Declaration& declared = declaration_of(variable);
    if (declared.kind != Declaration::Kind::Tensor || !declared.dtype) {
      fail(ErrorKind::NotImplemented, "'{}' is not a tensor of a supported dtype", declared.name);
    }
    return {std::string(declared.name), variable, *declared.dtype, declared.shape,
            declared.trainable};
  }

  Variable read(std::string_view name) const {
    const auto found = names_.find(name);
    if (found == names_.end() || !found->second.is_defined) {
      fail(ErrorKind::Value, "it reads the variable '{}' before it is defined", name);
    }
    return found->second.variable;
  }

  Variable write(std::string_view name) {
    const auto [found, is_new] = names_.try_emplace(name);
    if (is_new) found->second.variable = builder_.add_variable();
    found->second.is_defined = true;
    return found->second.variable;
  }

  static std::string_view only_name(const Slots& slots, std::string_view slot) {
    const auto found = slots.find(slot);
    if (found == slots.end() || found->second.size() != 1) {
      fail(ErrorKind::Value, "{} must be one variable", slot);
    }
    return found->second[0];
  }

  void read_op(Op& op) {
    const auto number = [&](std::string_view name) {
      return number_in(SavedOp{.attributes = op.attributes}.take(name), name);
    };
    const auto sub_block = [&] {
      return builder_.read_block([&] { read_block(number("sub_block").integer()); });
    };
    if (op.type == "feed") {
      builder_.add_input(number("col").integer(), port_of(write(only_name(op.outputs, "Out"))));
    } else if (op.type == "fetch" || op.type == "fetch_v2") {
      builder_.add_output(number("col").integer(), port_of(read(only_name(op.inputs, "X"))));
    } else if (op.type == "while") {
      builder_.add(program::While{read(only_name(op.inputs, "Condition")), sub_block()});
    } else if (op.type == "conditional_block" || op.type == "conditional_block_infer") {
      if (!number("is_scalar_condition").truth()) {
        fail(ErrorKind::NotImplemented, "a condition that is not a scalar is not supported");
      }
      builder_.add(program::If{read(only_name(op.inputs, "Cond")), sub_block()});
    } else if (op.type == "pylayer") {
      // Its forward pass, and perhaps its gradient.
      const Argument passes = op.attributes["blocks"];
      const List& blocks = list_in(passes, "blocks");
      builder_.read_inline([&] {
        read_block(number_in(blocks.empty() ? Argument{} : blocks[0], "its block").integer());
      });
    } else {
      read_plain(op);
    }
  }

  void read_plain(Op& op) {
    const auto [rename, name] = rename_of(op.type);
    if (!rename.rule && !Builder::knows(std::string(name))) {
      builder_.add_unknown();
      for (const auto& [slot, variables] : op.outputs) {
        for (const std::string_view variable : variables) write(variable);
      }
      return;
    }
    Call call{builder_,
              [this](Variable variable) -> const Declaration& { return declaration_of(variable); },
              {std::string(name), arguments_of(op, rename.arguments)}};
    for (const std::string_view wanted : ops::words_of(rename.results, ' ')) {
      const auto slot = std::ranges::find_if(op.outputs, [&](const auto& slot) {
        return lower_case(slot.first) == lower_case(wanted);
      });
      if (slot == op.outputs.end()) {
        call.op.results.push_back(program::kUnused);
        continue;
      }
      for (const std::string_view variable : slot->second)
        call.op.results.push_back(write(variable));
    }
    rename.rule ? rename.rule(call) : call.add();
  }

  /// Removes the slot or attribute `source`. A slot is a list if it must be, or if `is_list`.
  std::optional<Argument> take(Op& op, std::string_view source, bool is_list = false) const {
    if (const auto slot = op.inputs.extract(source)) {
      List items;
      for (const std::string_view name : slot.mapped()) items.push_back({read(name)});
      return is_list || items.size() > 1 ? Argument{items} : items[0];
    }
    const auto found = op.attributes.find(source);
    if (found == op.attributes.end()) return std::nullopt;
    return std::move(op.attributes.extract(found).mapped());
  }

  Attributes arguments_of(Op& op, std::string_view renamings) const {
    Attributes arguments;
    for (const std::string_view word : ops::words_of(renamings, ' ')) {
      const std::vector<std::string_view> sides = ops::words_of(word, '=');
      std::optional<Argument> chosen;
      for (std::string_view source : ops::words_of(sides[1], '|')) {
        const bool is_list = strip_brackets(source);
        const std::optional<Argument> found = is_literal(source)
                                                  ? argument_of(ops::parse_literal(source))
                                                  : take(op, source, is_list);
        if (found && (!chosen || is_empty(*chosen))) chosen = found;
      }
      if (word.find("==") != std::string_view::npos) {
        const std::optional<Argument> given = take(op, sides[0]);
        const double only = number_in(chosen, sides[0]).real();
        if (given && number_in(given, sides[0]).real() != only) {
          fail(ErrorKind::NotImplemented, "only {} is supported for {}", only, sides[0]);
        }
      } else if (chosen && sides[0] != "_") {
        arguments[std::string(sides[0])] = *chosen;
      }
    }
    while (!op.inputs.empty() || !op.attributes.empty()) {
      const std::string name(op.inputs.empty() ? op.attributes.begin()->first
                                               : op.inputs.begin()->first);
      const auto [argument, is_new] = arguments.emplace(lower_case(name), *take(op, name));
      if (!is_new) fail(ErrorKind::Value, "its argument {} is given twice", argument->first);
    }
    normalize(arguments);
    return arguments;
  }

  /// Old ways to say that an argument is not set.
  static void normalize(Attributes& arguments) {
    for (auto& [name, argument] : arguments) {
      const auto* word = std::get_if<std::string>(&argument.content);
      const auto* number = std::get_if<Scalar>(&argument.content);
      if (number && name == "dtype" && number->integer() == -1) argument = {};
      if (word && *word == "AnyLayout") argument = {"NCHW"};
    }
  }

  Builder& builder_;
  std::vector<Block> blocks_;
  std::vector<bool> is_read_;
  std::unordered_map<std::string_view, Named> names_;
  std::unordered_map<Variable, const Declaration*> declarations_;
};

}  // namespace
}  // namespace legacy

void read_legacy(std::string_view bytes, Builder& builder) {
  legacy::Reader(bytes, builder).read_block(0);
}

}  // namespace proa::model
