#include "device/grid/expr_writer.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "core/error.h"
#include "core/rounding.h"

namespace proa::grid {

ExprWriter::ExprWriter(const Schedule& schedule, Variant variant, Arguments& arguments)
    : schedule_(schedule),
      nest_(schedule.nest),
      variant_(variant),
      index_dtype_(variant.is_wide ? DType::Int64 : DType::Int32),
      arguments_(arguments) {}

std::string ExprWriter::text() const {
  std::string shared;
  for (const std::string& type : shared_types_) {
    shared += format("  SHARED {} shared_{}[{}];\n", type, type, 2 * kGroupSize);
  }
  return out_.kernel(kGroupSize, arguments_.buffers.size(), arguments_.numbers.size(), shared);
}

std::string ExprWriter::shared_array(DType dtype) {
  return "shared_" + *shared_types_.insert(type_name(dtype)).first;
}

std::string ExprWriter::raw_number(const std::string& name, const Number& value) {
  const auto [place, is_new] = numbers_.try_emplace(name, numbers_.size());
  if (is_new) arguments_.numbers.push_back(value);
  return format("n{}", place->second);
}

std::string ExprWriter::number(const std::string& name, const Number& value) {
  return converted(raw_number(name, value), DType::Int64, index_dtype_);
}

std::string ExprWriter::variable(const std::string& type, const std::string& text) {
  const std::string name = format("v{}", variables_++);
  out_.line("{} {} = {};", type, name, text);
  return name;
}

std::string ExprWriter::let(const std::string& type, const std::string& text) {
  std::string& name = scope_.named[type + text];
  if (name.empty()) name = variable(type, text);
  return name;
}

void ExprWriter::block(const std::string& head, const Body& body) {
  Scope outer = scope_;
  out_.block(head, body);
  scope_ = std::move(outer);
}

void ExprWriter::count(const std::string& begin, const std::string& end,
                       const std::function<void(const std::string&)>& body) {
  // The underscore keeps it apart from the names of types.
  const std::string i = format("i{}_", variables_++);
  block(format("for ({} {} = {}; {} < {}; ++{})", index_type(), i, begin, i, end, i),
        [&] { body(i); });
}

std::pair<std::string, std::string> ExprWriter::divide(const std::string& position,
                                                       const std::string& name,
                                                       const Number& size) {
  const Number divisor = [size](const Sizes& sizes) { return std::max<int64_t>(size(sizes), 1); };
  const std::string by = number(name, divisor);
  std::string text = format("(u64){} / (u64){}", position, by);
  if (!variant_.is_wide) {
    // A multiplier of 33 bits, but for its top one, and above it the shift that completes it.
    const std::string inverse = raw_number("inverse of " + name, [divisor](const Sizes& sizes) {
      const auto d = static_cast<uint64_t>(divisor(sizes));
      const uint64_t shift = std::bit_width(d - 1);
      return static_cast<int64_t>(shift << 32 | ((((uint64_t{1} << shift) - d) << 32) / d + 1));
    });
    text = format("(mul_high((u32){}, (u32){}) + (u32){}) >> (u32)({} >> 32)", position, inverse,
                  position, inverse);
  }
  const std::string quotient = let(index_type(), text);
  return {quotient, let(index_type(), format("{} - {} * {}", position, quotient, by))};
}

void ExprWriter::at(std::span<const int> loops, const std::string& position, const Lanes& lanes,
                    const Body& body) {
  Scope outer = scope_;
  if (lanes.loop != kNoLoop) scope_.lanes = lanes;
  std::string rest = position;
  for (const int loop : std::views::reverse(loops)) {
    const int unit = lanes.unit(loop);
    std::string counter = loop == lanes.member_loop ? "0" : rest;
    if (loop != loops[0] && loop != lanes.member_loop) {
      std::tie(rest, counter) = divide(rest, format("extent {}", loop), [=](const Sizes& sizes) {
        return divide_up(sizes.extent(loop), unit);
      });
    }
    scope_.counters[loop] =
        unit == 1 ? counter : let(index_type(), format("{} * {}", counter, unit));
  }
  if (lanes.loop != kNoLoop && variant_.share == Variant::Share::Packed) {
    arguments_.conditions.emplace_back(
        [extent = nest_.loops[lanes.loop].extent, lanes](const Sizes& sizes) {
          return sizes.is_multiple(extent, lanes.count);
        });
  }
  body();
  outer.named = std::move(scope_.named);
  scope_ = std::move(outer);
}

int ExprWriter::lanes_of(ExprId id) const {
  const Lanes& lanes = scope_.lanes;
  const bool differs =
      schedule_.varies_with(id, lanes.loop) || schedule_.varies_with(id, lanes.member_loop);
  return differs ? lanes.size() : 1;
}

bool ExprWriter::is_ready(ExprId id) const {
  return std::ranges::all_of(schedule_.varied[id],
                             [&](int loop) { return scope_.counters.contains(loop); });
}

void ExprWriter::hoist(ExprId root) {
  // Indices are left to the plugin's compiler, since packs need only the first lane's.
  std::set<ExprId> needed{root};
  while (!needed.empty()) {
    const ExprId id = needed.extract(std::prev(needed.end())).value();
    if (schedule_.is_index[id]) continue;
    if (is_ready(id)) {
      for (int lane = 0; lane < lanes_of(id); ++lane) value(id, lane);
    } else {
      needed.insert(expr(id).operands.begin(), expr(id).operands.end());
    }
  }
}

void ExprWriter::load_ahead() {
  for (ExprId id = 0; id < std::ssize(nest_.exprs); ++id) {
    const bool waits = schedule_.key && expr(id).slot == nest_.stores[0].slot;
    if (expr(id).kind == Expr::Kind::Load && is_ready(id) && !waits) hoist(id);
  }
}

std::string ExprWriter::value(ExprId id, int lane) {
  const std::pair key(id, lanes_of(id) == 1 ? 0 : lane);
  if (!scope_.values.contains(key)) {
    std::string text = compute(id, key.second);
    scope_.values[key] = std::move(text);
  }
  return scope_.values[key];
}

std::string ExprWriter::value_as(DType dtype, ExprId id, int lane) {
  return converted(value(id, lane), dtype_of(id), dtype);
}

std::string ExprWriter::compute(ExprId id, int lane) {
  const Expr& e = expr(id);
  switch (e.kind) {
    case Expr::Kind::Constant: return literal(e.number, dtype_of(id));
    case Expr::Kind::Parameter:
      return number(format("parameter {}", e.slot),
                    [dim = nest_.parameters[e.slot]](const Sizes& sizes) {
                      return dim.evaluate(sizes.symbols);
                    });
    case Expr::Kind::Counter: {
      const Lanes& lanes = scope_.lanes;
      const int further = e.slot == lanes.loop ? lane / lanes.members : lane % lanes.members;
      const std::string first = scope_.counters.at(e.slot);
      return further == 0 ? first : let(index_type(), format("{} + {}", first, further));
    }
    case Expr::Kind::Apply: return let(type_name(dtype_of(id)), apply(id, lane));
    case Expr::Kind::Load: {
      const std::string text = nest_.is_number[e.slot] ? load_number(e, lane) : load(e, lane);
      return let(type_name(e.dtype), e.dtype == DType::Bool ? format("({}) != 0", text) : text);
    }
    case Expr::Kind::Reduce: {
      Totals totals = reduce(siblings(id), e.loops);
      scope_.values.merge(totals);
      return scope_.values.at({id, lane});
    }
    default: PROA_UNREACHABLE("a thread cannot compute %{} alone in\n{}", id, to_text(nest_));
  }
}

std::string ExprWriter::apply(ExprId id, int lane) {
  const Expr& e = expr(id);
  const bool is_narrow =
      std::ranges::all_of(e.operands, [&](ExprId x) { return schedule_.is_index[x]; }) &&
      (schedule_.is_index[id] || is_comparison(e.op) || e.op == ElementOp::Cast);
  std::vector<std::string> operands;
  for (const ExprId x : e.operands)
    operands.push_back(is_narrow ? value(x, lane) : value_as(expr(x).dtype, x, lane));
  // A narrow index is known not to overflow, and the compiler can use that.
  if (dtype_of(id) != e.dtype && (e.op == ElementOp::Add || e.op == ElementOp::Mul)) {
    return format("{} {} {}", operands[0], e.op == ElementOp::Add ? "+" : "*", operands[1]);
  }
  return applied(e.op, is_narrow ? index_dtype_ : expr(e.operands.back()).dtype, dtype_of(id),
                 operands);
}

/// The offset is added in the kernel, since it may lead out of the allocation.
std::string ExprWriter::pointer(int slot, DType dtype, const Dim& offset, int64_t alignment) {
  std::vector<Arguments::Buffer>& buffers = arguments_.buffers;
  const auto which =
      std::ranges::find(buffers, nest_.buffers[slot], &Arguments::Buffer::buffer) - buffers.begin();
  if (which == std::ssize(buffers)) buffers.push_back({nest_.buffers[slot]});
  buffers[which].alignment = std::max(buffers[which].alignment, alignment);
  std::string address = format("ADDRESS(b{})", which);
  if (!offset.is(0)) {
    const Number bytes = [offset](const Sizes& sizes) { return offset.evaluate(sizes.symbols); };
    address += " + " + raw_number(format("offset {} {}", which, spelling(offset)), bytes);
    if (alignment > 1)
      arguments_.conditions.emplace_back(
          [=](const Sizes& sizes) { return bytes(sizes) % alignment == 0; });
  }
  const std::string type = format("GLOBAL {}*", type_name(dtype));
  return let(type, format("({})({})", type, address));
}

std::optional<ExprWriter::Packs> ExprWriter::packs(int slot, DType dtype, ExprId index) {
  const Lanes& lanes = scope_.lanes;
  const int64_t step = schedule_.step(index, lanes.loop).value_or(0);
  const int64_t member_step = schedule_.step(index, lanes.member_loop).value_or(-1);
  const int64_t size = size_of(dtype);
  if (step <= 0 || (2 * lanes.members) % step != 0 || member_step < 0) return std::nullopt;
  const int length = static_cast<int>(std::min(step * lanes.count, 16 / size));
  // An array that starts a known way into a pack is read from the pack's start.
  const int64_t lead = nest_.offsets[slot].offset() & (length * size - 1);
  arguments_.conditions.emplace_back(
      [=](const Sizes& sizes) { return sizes.is_multiple(index, length); });
  const std::string base = pointer(slot, dtype, nest_.offsets[slot] - lead, length * size);
  Packs packs{pack_name(dtype, length), "", length};
  packs.first = format("((GLOBAL {}*)({} + {}))", packs.type, base, value(index));
  for (int lane = 0; lane < lanes.size(); ++lane) {
    packs.places.push_back(lead / size + lane / lanes.members * step +
                           lane % lanes.members * member_step);
  }
  return packs;
}

std::string ExprWriter::load(const Expr& load, int lane) {
  const ExprId index = load.operands[0], condition = load.operands.back();
  const bool is_guarded = load.operands.size() > 1;
  if (const auto whole = is_guarded && lanes_of(condition) > 1
                             ? std::nullopt
                             : packs(load.slot, load.dtype, index)) {
    const int64_t place = whole->places[lane];
    const std::string text = format("{}[{}]", whole->first, place / whole->length);
    std::string pack = is_guarded ? scope_.named[value(condition) + text] : let(whole->type, text);
    if (pack.empty()) {
      scope_.named[value(condition) + text] = pack = variable(whole->type, "{{0}}");
      out_.line("if ({}) {} = {};", value(condition), pack, text);
    }
    return format("{}.at[{}]", pack, place % whole->length);
  }
  const std::string base = pointer(load.slot, load.dtype, nest_.offsets[load.slot]);
  const std::string element = format("{}[{}]", base, value(index, lane));
  return is_guarded ? format("{} ? {} : 0", value(condition, lane), element) : element;
}

std::string ExprWriter::load_number(const Expr& load, int lane) {
  const int buffer = nest_.buffers[load.slot];
  const int64_t size = size_of(load.dtype);
  const auto part = [&](int64_t which) {
    const size_t known = numbers_.size();
    const std::string bits = raw_number(format("part {} of {} as {}", which, buffer, load.dtype),
                                        [](const Sizes&) { return 0; });
    if (numbers_.size() > known) arguments_.words.push_back({known, buffer, which * size, size});
    return from_bits(bits, load.dtype);
  };
  const Dim first = nest_.offsets[load.slot] / size;
  const Expr& index = expr(load.operands[0]);
  if (index.kind == Expr::Kind::Constant && first.constant()) {
    return part((first + index.number.integer()).is(1) ? 1 : 0);
  }
  const std::string start = number(format("start {}", load.slot), [first](const Sizes& sizes) {
    return first.evaluate(sizes.symbols);
  });
  return format("{} + {} == 1 ? {} : {}", start, value(load.operands[0], lane), part(1), part(0));
}

std::vector<std::string> ExprWriter::prepare(const Store& store) {
  const DType dtype = expr(store.value).dtype;
  const Lanes lanes = scope_.lanes;
  std::vector<std::string> values, statements;
  for (int lane = 0; lane < lanes.size(); ++lane)
    values.push_back(value_as(dtype, store.value, lane));
  const bool is_dense = schedule_.step(store.index, lanes.loop) == lanes.members &&
                        (lanes.members == 1 || schedule_.step(store.index, lanes.member_loop) == 1);
  const auto whole = is_dense ? packs(store.slot, dtype, store.index) : std::nullopt;
  if (whole && whole->places[0] == 0) {
    for (int first = 0; first < lanes.size(); first += whole->length) {
      std::string list = values[first];
      for (int next = 1; next < whole->length; ++next) list += ", " + values[first + next];
      statements.push_back(format("{}[{}] = {};", whole->first, first / whole->length,
                                  let(whole->type, "{{" + list + "}}")));
    }
    return statements;
  }
  const std::string base = pointer(store.slot, dtype, nest_.offsets[store.slot]);
  for (int lane = 0; lane < lanes.size(); ++lane) {
    statements.push_back(format("{}[{}] = {};", base, value(store.index, lane), values[lane]));
  }
  return statements;
}

}  // namespace proa::grid
