#include "device/grid/nest_source.h"

#include <algorithm>
#include <bit>

namespace proa::grid {
namespace {

class NestWriter {
 public:
  NestWriter(const Schedule& schedule, Variant variant, Arguments& arguments)
      : schedule_(schedule),
        nest_(schedule.nest),
        share_(variant.share),
        exprs_(schedule, variant, arguments),
        out_(exprs_.out()),
        index_(exprs_.index_type()) {}

  std::string write() {
    if (schedule_.has_teams()) {
      write_rows();
    } else {
      out_.line("const i32 lane = THREAD_ID, team = {};", kGroupSize);
      out_.line("const {} part = GROUP_ID{};", index_,
                schedule_.key ? " >> " + shift("owners", &Sizes::owners) : "");
      write_row();
    }
    return exprs_.text();
  }

 private:
  std::string size(const char* name, int64_t Sizes::* member) {
    return exprs_.number(name, [member](const Sizes& sizes) { return sizes.*member; });
  }
  std::string shift(const char* name, int64_t Sizes::* member) {
    return exprs_.number(name, [member](const Sizes& sizes) {
      return std::countr_zero(static_cast<uint64_t>(sizes.*member));
    });
  }

  /// A team past the end works on the last row and stores nothing, since all must reach each
  /// barrier.
  void write_rows() {
    const std::string team_shift = shift("team", &Sizes::team),
                      teams = size("teams", &Sizes::teams);
    out_.line("const i32 team = 1 << {}, lane = THREAD_ID & (team - 1), leader = THREAD_ID - lane;",
              team_shift);
    out_.line("const {} group_teams = {} >> {};", index_, kGroupSize, team_shift);
    exprs_.block(format("for ({} first = GROUP_ID * group_teams;;)", index_), [&] {
      out_.line("const {} own = first + (leader >> {});", index_, team_shift);
      std::string row = exprs_.let(index_, format("own < {} ? own : {} - 1", teams, teams)),
                  part = "0";
      if (!schedule_.shared.empty())
        std::tie(row, part) =
            exprs_.divide(row, "parts", [](const Sizes& sizes) { return sizes.parts; });
      out_.line("const {} part = {};", index_, part);
      exprs_.at(schedule_.rows, row, {}, [&] {
        if (schedule_.scan) return write_scan(nest_.exprs[*schedule_.scan], teams);
        for (const ExprId pass : schedule_.passes) exprs_.reduce_row(pass);
        exprs_.block(format("if (own < {})", teams), [&] { write_row(); });
      });
      out_.line("first += GROUP_COUNT * group_teams;");
      out_.line("if (first >= {}) break;", teams);
    });
  }

  void hoist() {
    for (const Store& store : nest_.stores) {
      exprs_.hoist(store.index);
      exprs_.hoist(store.value);
    }
  }

  std::vector<std::string> prepare_stores(bool innermost) {
    std::vector<std::string> statements;
    for (const Store& store : nest_.stores) {
      if ((store.depth == nest_.depth) != innermost) continue;
      std::ranges::move(exprs_.prepare(store), std::back_inserter(statements));
    }
    return statements;
  }

  void write(const std::vector<std::string>& statements) {
    for (const std::string& statement : statements) out_.line("{}", statement);
  }

  void write_row() {
    const auto alone = [&](const ExprWriter::Body& body) {
      exprs_.block("if (lane == 0 && part == 0)", body);
    };
    if (schedule_.shared.empty()) return alone([&] { write_in_turn(schedule_.ordered); });
    hoist();
    const std::string items = size("items", &Sizes::items);
    const int at_once = schedule_.items_at_once(share_);
    const std::string head =
        format("for ({} item = part * team * {} + lane; item < {}; item += {} * team * {})", index_,
               at_once, items, size("parts", &Sizes::parts), at_once);
    exprs_.block(head, [&] {
      const Lanes lanes = schedule_.lanes(share_);
      if (!schedule_.ordered.empty())
        return exprs_.at(schedule_.shared, "item", lanes,
                         [&] { write_in_turn(schedule_.ordered); });
      // All loads come first, so that they are under way together. One past the end repeats the
      // first.
      std::vector<std::vector<std::string>> stores;
      const auto is_inside = [&](int which) {
        return format("item + {} * team < {}", which, items);
      };
      for (int which = 0; which < at_once; ++which) {
        const std::string item = which == 0
                                     ? "item"
                                     : exprs_.let(index_, format("{} ? item + {} * team : item",
                                                                 is_inside(which), which));
        exprs_.at(schedule_.shared, item, lanes, [&] { stores.push_back(prepare_stores(true)); });
      }
      write(stores[0]);
      for (int which = 1; which < at_once; ++which) {
        exprs_.block(format("if ({})", is_inside(which)), [&] { write(stores[which]); });
      }
    });
    if (std::ranges::any_of(nest_.stores,
                            [&](const Store& store) { return store.depth < nest_.depth; })) {
      alone([&] { write(prepare_stores(false)); });
    }
  }

  void write_in_turn(std::span<const int> loops) {
    const auto store = [&] { write(prepare_stores(true)); };
    if (loops.empty() && !schedule_.key) return store();
    if (loops.empty()) {
      const std::string owners = "(1u << " + shift("owners", &Sizes::owners) + ")";
      // Fibonacci hashing, since keys are multiples of a stride.
      return exprs_.block(
          format("if (mul_high((u32){} * 2654435769u, {}) == (GROUP_ID & ({} - 1)))",
                 exprs_.value(*schedule_.key), owners, owners),
          store);
    }
    hoist();
    exprs_.count("0", exprs_.value(nest_.loops[loops[0]].extent), [&](const std::string& turn) {
      exprs_.at(loops.first(1), turn, {}, [&] { write_in_turn(loops.subspan(1)); });
    });
  }

  /// Each thread totals a run of the row, and goes through it again from the total of those before.
  void write_scan(const Expr& scan, const std::string& teams) {
    const bool rounds = scan.combine == Combine::Sum || scan.combine == Combine::Product;
    const DType dtype = rounds && is_float(scan.dtype) ? DType::Float64 : scan.dtype;
    const std::string nothing = literal(identity(scan.combine, dtype), dtype),
                      array = exprs_.shared_array(dtype);
    const std::string extent = exprs_.value(nest_.loops[scan.slot].extent);
    const auto add = [&](const std::string& x) {
      out_.line("total = {};", combined(scan.combine, dtype, "total", x));
    };
    const auto run = [&](const ExprWriter::Body& then) {
      exprs_.count("begin", "end", [&](const std::string& turn) {
        exprs_.at({&scan.slot, 1}, turn, {}, [&] {
          add(exprs_.value_as(dtype, scan.operands[0]));
          then();
        });
      });
    };
    hoist();
    out_.line("const {} run = ({} + team - 1) >> {}, begin = lane * run;", index_, extent,
              shift("team", &Sizes::team));
    out_.line("const {} end = own >= {} ? 0 : begin + run < {} ? begin + run : {};", index_, teams,
              extent, extent);
    out_.line("{} total = {};", type_name(dtype), nothing);
    exprs_.block("if (lane + 1 < team)", [&] { run([] {}); });
    out_.line("{}[THREAD_ID] = total;", array);
    out_.line("BARRIER();");
    out_.line("total = {};", nothing);
    exprs_.count("0", "lane",
                 [&](const std::string& other) { add(format("{}[leader + {}]", array, other)); });
    out_.line("BARRIER();");
    run([&] {
      exprs_.define(*schedule_.scan,
                    exprs_.variable(type_name(scan.dtype), converted("total", dtype, scan.dtype)));
      write(prepare_stores(true));
    });
  }

  const Schedule& schedule_;
  const LoopNest& nest_;
  Variant::Share share_;
  ExprWriter exprs_;
  Source& out_;
  std::string index_;
};

}  // namespace

std::string nest_source(const Schedule& schedule, Variant variant, Arguments& arguments) {
  return NestWriter(schedule, variant, arguments).write();
}

}  // namespace proa::grid
