// Writes what one thread computes: a nest's expressions, their loads and the loops of reductions.
#pragma once

#include <map>
#include <set>

#include "device/grid/schedule.h"
#include "device/grid/source.h"

namespace proa::grid {

/// What a kernel's text asks of each launch.
struct Arguments {
  /// A part of one of the host's numbers, and the place among `numbers` that takes its bits.
  struct Word {
    size_t number;
    int buffer;
    int64_t offset, bytes;
  };
  struct Buffer {
    int buffer;
    int64_t alignment = 1;
  };

  std::vector<Buffer> buffers;
  std::vector<std::function<int64_t(const Sizes&)>> numbers;
  std::vector<Word> words;
  /// All must hold.
  std::vector<std::function<bool(const Sizes&)>> conditions;
};

class ExprWriter {
 public:
  using Number = std::function<int64_t(const Sizes&)>;
  using Body = std::function<void()>;

  ExprWriter(const Schedule& schedule, Variant variant, Arguments& arguments);

  Source& out() { return out_; }
  std::string text() const;
  /// The type of counters.
  std::string index_type() const { return type_name(index_dtype_); }

  /// A parameter, as an index. Those with one name are one.
  std::string number(const std::string& name, const Number& value);
  /// A variable that keeps the value of `text`, or one that may change.
  std::string let(const std::string& type, const std::string& text);
  std::string variable(const std::string& type, const std::string& text);
  /// `head { ... }`; what it computes is forgotten afterwards.
  void block(const std::string& head, const Body& body);
  /// A loop, whose body gets the counter.
  void count(const std::string& begin, const std::string& end,
             const std::function<void(const std::string&)>& body);

  /// Gives counters to `loops`, whose positions are numbered in order, in units of `lanes`. The
  /// body sees them.
  void at(std::span<const int> loops, const std::string& position, const Lanes& lanes,
          const Body& body);
  /// The quotient and the rest, of a position and a positive size.
  std::pair<std::string, std::string> divide(const std::string& position, const std::string& name,
                                             const Number& size);

  /// An index has `index_type`, and anything else its dtype.
  std::string value(ExprId id, int lane = 0);
  std::string value_as(DType dtype, ExprId id, int lane = 0);
  void define(ExprId id, const std::string& text) { scope_.values[{id, 0}] = text; }
  /// Computes now what `root` needs that no loop still to be opened will change.
  void hoist(ExprId root);
  /// Starts the loads that need no more loops, so that they are under way together. Those of what a
  /// scatter stores must wait their turn.
  void load_ahead();
  /// Computes a store's operands, and gives the statements that make it.
  std::vector<std::string> prepare(const Store& store);

  /// Computes a RowReduce, with barriers. The variables `lane` and `leader` are the thread's number
  /// in its team, and that of the team's first thread in the group.
  void reduce_row(ExprId id);
  /// An array that the group shares, of two elements for each thread.
  std::string shared_array(DType dtype);

 private:
  /// By reduction and lane.
  using Totals = std::map<std::pair<ExprId, int>, std::string>;
  struct Scope {
    std::map<int, std::string> counters;
    Lanes lanes;
    Totals values;
    /// Variables by their text.
    std::map<std::string, std::string> named;
  };
  /// Lane l is element `places[l]` of the packs that follow each other from `first`.
  struct Packs {
    std::string type, first;
    int length;
    std::vector<int64_t> places;
  };

  const Expr& expr(ExprId id) const { return nest_.exprs[id]; }
  DType dtype_of(ExprId id) const { return schedule_.is_index[id] ? index_dtype_ : expr(id).dtype; }
  int lanes_of(ExprId id) const;
  bool is_ready(ExprId id) const;
  std::string raw_number(const std::string& name, const Number& value);
  std::string compute(ExprId id, int lane);
  std::string apply(ExprId id, int lane);
  std::string load(const Expr& load, int lane);
  std::string load_number(const Expr& load, int lane);
  std::string pointer(int slot, DType dtype, const Dim& offset, int64_t alignment = 1);
  std::optional<Packs> packs(int slot, DType dtype, ExprId index);

  Totals siblings(ExprId id);
  /// Combines what `step` adds to the totals at each of `turns`. Sums go in runs of `run` turns.
  Totals fold(const Totals& like, const std::string& turns, int run, bool unrolls,
              const std::function<void(const std::string& turn, const Totals&)>& step);
  void add(const Totals& totals, const Totals& addends);
  Totals reduce(const Totals& like, std::span<const int> loops);
  void add_chunk(const Totals& totals, std::span<const int> loops, const std::string& chunk);

  const Schedule& schedule_;
  const LoopNest& nest_;
  Variant variant_;
  DType index_dtype_;
  Arguments& arguments_;
  Source out_;
  Scope scope_;
  std::map<std::string, size_t> numbers_;
  std::set<std::string> shared_types_;
  int variables_ = 0;
};

}  // namespace proa::grid
