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
  struct Place {
    std::string position, is_inside;
  };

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

  /// One past the end is at `first`, so that the loads of all can start before any test.
  std::vector<Place> places_from(const std::string& first, const std::string& step,
                                 const std::string& end, int count) {
    std::vector<Place> places{{first, "1"}};
    for (int which = 1; which < count; ++which) {
      const std::string position = format("{} + {} * {}", first, which, step);
      const std::string is_inside = exprs_.let("u8", format("{} < {}", position, end));
      places.push_back(
          {exprs_.let(index_, format("{} ? {} : {}", is_inside, position, first)), is_inside});
    }
    return places;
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
    if (!schedule_.shared.empty()) write_items();
    const auto is_outside = [&](const Store& store) { return store.depth < nest_.depth; };
    if (!schedule_.shared.empty() && std::ranges::none_of(nest_.stores, is_outside)) return;
    exprs_.block("if (lane == 0 && part == 0)", [&] {
      schedule_.key ? write_scatter(schedule_.ordered)
                    : write(prepare_stores(schedule_.shared.empty()));
    });
  }

  void write_items() {
    hoist();
    const std::string items = size("items", &Sizes::items), parts = size("parts", &Sizes::parts);
    const int at_once = schedule_.items_at_once(share_);
    const auto at = [&](const std::string& item, const ExprWriter::Body& body) {
      exprs_.at(schedule_.shared, item, schedule_.lanes(share_), body);
    };
    const std::string head =
        format("for ({} item = part * team * {} + lane; item < {}; item += {} * team * {})", index_,
               at_once, items, parts, at_once);
    // Most threads come round once, so they should not pay to count the rounds.
    out_.line("#pragma unroll 1");
    exprs_.block(head, [&] {
      if (schedule_.key) return at("item", [&] { write_scatter(schedule_.ordered); });
      const std::vector<Place> places = places_from("item", "team", items, at_once);
      for (const Place& place : places) at(place.position, [&] { exprs_.load_ahead(); });
      std::vector<std::vector<std::string>> stores;
      for (const Place& place : places)
        at(place.position, [&] { stores.push_back(prepare_stores(true)); });
      for (int which = 0; which < at_once; ++which) {
        exprs_.block(format("if ({})", places[which].is_inside), [&] { write(stores[which]); });
      }
    });
  }

  /// Every group goes through all of the updates in order, and makes those that it owns.
  void write_scatter(std::span<const int> loops) {
    hoist();
    const std::string extent = exprs_.value(nest_.loops[loops[0]].extent);
    const auto at = [&](const std::string& turn, const ExprWriter::Body& body) {
      exprs_.at(loops.first(1), turn, {}, body);
    };
    if (loops.size() > 1) {
      return exprs_.count("0", extent, [&](const std::string& turn) {
        at(turn, [&] { write_scatter(loops.subspan(1)); });
      });
    }
    const int at_once = schedule_.unrolls(share_) ? kChunk : 1;
    const std::string owners = format("(1u << {})", shift("owners", &Sizes::owners));
    exprs_.block(format("for ({} turn = 0; turn < {}; turn += {})", index_, extent, at_once), [&] {
      std::vector<Place> places = places_from("turn", "1", extent, at_once);
      std::string any = "0";
      for (Place& place : places) {
        at(place.position, [&] {
          // Fibonacci hashing, since keys are multiples of a stride.
          const std::string owner =
              format("mul_high((u32){} * 2654435769u, {})", exprs_.value(*schedule_.key), owners);
          place.is_inside = exprs_.let(
              "u8", format("{} & ({} == (GROUP_ID & ({} - 1)))", place.is_inside, owner, owners));
        });
        any += " | " + place.is_inside;
      }
      exprs_.block(format("if ({})", any), [&] {
        for (const Place& place : places) at(place.position, [&] { exprs_.load_ahead(); });
        for (const Place& place : places) {
          exprs_.block(format("if ({})", place.is_inside),
                       [&] { at(place.position, [&] { write(prepare_stores(true)); }); });
        }
      });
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
