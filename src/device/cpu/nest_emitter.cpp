#include "device/cpu/nest_emitter.h"

#include <algorithm>

#include "device/cpu/expr_emitter.h"
#include "device/cpu/lanes.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

/// A block of a transposed load. Its rows are padded, so that they do not share cache sets.
constexpr int64_t kBlockRows = 64;
constexpr int64_t kBlockColumns = 128;
constexpr int64_t kBlockPitch = kBlockColumns + 16;

class NestEmitter {
 public:
  explicit NestEmitter(const NestSchedule& schedule)
      : schedule_(schedule),
        nest_(schedule.nest),
        exprs_(schedule, NestArguments::first_parameter(nest_.depth)) {}

  void emit() {
    emit_level(0);
    if (has_streamed_) when(must_cache() == 0, fence);
  }

 private:
  struct Bounds {
    Reg begin, end;
  };
  /// A store whose operands have been computed. The index is the first lane's, if its stride is
  /// known.
  struct Pending {
    Reg index, value;
  };

  static Reg must_cache() { return integer_argument(NestArguments::kMustCache); }

  Bounds bounds(int loop) {
    if (!nest_.loops[loop].parallel) return {0, exprs_.value(nest_.loops[loop].extent)};
    return {integer_argument(NestArguments::begin(loop)),
            integer_argument(NestArguments::end(loop))};
  }

  /// That takes in this level's own stores: a reduction's pass over a row must come before the loop
  /// that stores the row.
  void hoist_from_stores(int level) {
    for (const Store& store : nest_.stores) {
      if (store.depth < level) continue;
      exprs_.hoist(store.index);
      exprs_.hoist(store.value);
    }
  }

  void emit_level(int level) {
    if (level < nest_.depth) {
      hoist_from_stores(level);
      const int id = schedule_.order[level];
      const auto [begin, end] = bounds(id);
      if (id == schedule_.tile_loop) {
        emit_blocks({begin, end}, bounds(schedule_.vector_loop));
      } else if (id == schedule_.pair_loop) {
        emit_pair();
      } else if (schedule_.scan && level + 1 == nest_.depth) {
        emit_scan(nest_.exprs[*schedule_.scan], {begin, end});
      } else if (!schedule_.staged.empty() && level + 1 == nest_.depth) {
        emit_staged(id, {begin, end});
      } else if (id == schedule_.vector_loop && !schedule_.edge_tests.empty()) {
        emit_with_edges({begin, end});
      } else if (id == schedule_.vector_loop) {
        exprs_.vector_loop(id, begin, end, {}, [&](Regs&) { emit_level(level + 1); });
      } else {
        loop(begin, end, 1, [&](const Reg& i) {
          if (schedule_.picked_rows && id + 1 == schedule_.vector_loop) look_ahead(id, i, end);
          exprs_.at(id, i, [&] { emit_level(level + 1); });
        });
      }
    }
    const std::vector<Pending> pending = compute_stores(level);
    for (size_t which = 0; which < pending.size(); ++which) {
      if (nest_.stores[which].depth == level) write(nest_.stores[which], pending[which]);
    }
  }

  std::optional<int64_t> lane_stride(const Store& store) const {
    const ExprEmitter::Lanes& lanes = exprs_.lanes();
    return lanes.count == 1 ? 1 : schedule_.stride(store.index, lanes.loop).known;
  }

  std::vector<Pending> compute_stores(int level) {
    std::vector<Pending> pending(nest_.stores.size());
    for (size_t which = 0; which < pending.size(); ++which) {
      const Store& store = nest_.stores[which];
      if (store.depth != level) continue;
      pending[which] = {lane_stride(store) ? exprs_.first(store.index) : exprs_.value(store.index),
                        splat(exprs_.value(store.value), exprs_.lanes().count)};
    }
    return pending;
  }

  void write(const Store& store, const Pending& pending) {
    const auto& [index, x] = pending;
    const Reg& mask = exprs_.lanes().mask;
    const Pointer base = pointer_argument(store.slot, x.dtype());
    const std::optional<int64_t> stride = lane_stride(store);
    if (stride != 1) {
      const Reg steps = lane_numbers(DType::Int64, x.lanes()) * stride.value_or(0);
      return scatter(base, index + steps, x, mask);
    }
    const Pointer address = base + index;
    const int64_t bytes = x.lanes() * size_of(x.dtype());
    const bool is_cached = schedule_.is_loaded(store.slot) || schedule_.last_pass != kNoLoop;
    // Only vectors that follow each other closely fill a cache line before it leaves.
    if (mask.defined() || x.lanes() == 1 || bytes < 16 || is_cached ||
        schedule_.tile_loop != kNoLoop || x.dtype() == DType::Bool) {
      return cpu::store(address, x, mask);
    }
    has_streamed_ = true;
    const auto stored_by = [&](bool bypass) {
      return [&, bypass] {
        bypass ? stream(address, pending.value) : cpu::store(address, pending.value);
        return Regs();
      };
    };
    const Reg misfit = (address_of(address) & (bytes - 1)) | must_cache();
    branch(misfit != 0, stored_by(false), stored_by(true));
  }

  void emit_with_edges(const Bounds& range) {
    const int id = schedule_.vector_loop;
    const int lanes = schedule_.lanes;
    const auto body = [&] { emit_level(nest_.depth); };
    const bool can_repeat = std::ranges::none_of(
        nest_.stores, [&](const Store& store) { return schedule_.is_loaded(store.slot); });
    loop(range.begin, range.end, lanes, [&](const Reg& counter) {
      // A last, short vector steps back to be whole, and stores some elements again.
      const Reg whole =
          can_repeat ? larger(smaller(counter, range.end - lanes), range.begin) : counter;
      const Reg is_interior = (whole + lanes <= range.end) & exprs_.passes_edge_tests(whole);
      when(is_interior, [&] { exprs_.at({id, lanes, {}, true}, whole, body); });
      when(~is_interior, [&] {
        if (target().has_masks) {
          return exprs_.at({id, lanes, first_lanes(range.end - counter, lanes)}, counter, body);
        }
        loop(counter, smaller(counter + lanes, range.end), 1,
             [&](const Reg& single) { exprs_.at(id, single, body); });
      });
    });
  }

  void emit_staged(int id, const Bounds& range) {
    const int lanes = schedule_.lanes;
    std::vector<std::pair<ExprId, Pointer>> rooms;
    for (const ExprId staged : schedule_.staged) {
      rooms.emplace_back(staged, stack_array(nest_.exprs[staged].dtype, lanes));
    }
    loop(range.begin, range.end, lanes, [&](const Reg& counter) {
      const Reg count = smaller(range.end - counter, lanes);
      exprs_.at({id, lanes, first_lanes(count, lanes)}, counter, [&] {
        for (const auto& [staged, room] : rooms) store(room, splat(exprs_.value(staged), lanes));
      });
      const auto update = [&](const Reg& lane) {
        exprs_.at(id, counter + lane, [&] {
          for (const auto& [staged, room] : rooms) exprs_.define(staged, load(room + lane));
          emit_level(nest_.depth);
        });
      };
      when(count == lanes, [&] {
        for (int lane = 0; lane < lanes; ++lane) update(lane);
      });
      when(count < lanes, [&] { loop(0, count, 1, update); });
    });
  }

  void emit_pair() {
    std::vector<std::vector<Pending>> parts;
    for (const int64_t part : {0, 1}) {
      exprs_.at(schedule_.pair_loop, constant(part, DType::Int64),
                [&] { parts.push_back(compute_stores(nest_.depth)); });
    }
    for (size_t which = 0; which < nest_.stores.size(); ++which) {
      const Store& store = nest_.stores[which];
      const Pending& a = parts[0][which];
      const Pending& b = parts[1][which];
      if (lane_stride(store) == 2 &&
          schedule_.stride(store.index, schedule_.pair_loop).known == 1) {
        store_interleaved(pointer_argument(store.slot, a.value.dtype()) + a.index, a.value, b.value,
                          exprs_.lanes().mask);
      } else {
        write(store, a);
        write(store, b);
      }
    }
  }

  void emit_scan(const Expr& scan, const Bounds& range) {
    const Accumulator within(scan.combine, scan.dtype);
    const Accumulator between = within.wider();
    const auto step = [&](Regs& total) {
      const int lanes = exprs_.lanes().count;
      const Reg running = within.running(splat(exprs_.value(scan.operands[0]), lanes));
      exprs_.define(*schedule_.scan, within.combine(cast(total[0], scan.dtype), running));
      const Reg last = lanes == 1 ? running : lane(running, lanes - 1);
      total[0] = between.combine(total[0], cast(last, between.dtype()));
      emit_level(nest_.depth);
    };
    if (schedule_.vector_loop == scan.slot) {
      exprs_.vector_loop(scan.slot, range.begin, range.end, {between.nothing()}, step);
      return;
    }
    loop(range.begin, range.end, 1, {between.nothing()},
         [&](const Reg& i, Regs& total) { exprs_.at(scan.slot, i, [&] { step(total); }); });
  }

  /// The index of a transposed load at one row and column.
  Reg index_at(ExprId load, const Reg& row, const Reg& column) {
    Reg index;
    exprs_.at(schedule_.tile_loop, row, [&] {
      exprs_.at(schedule_.vector_loop, column,
                [&] { index = exprs_.value(nest_.exprs[load].operands[0]); });
    });
    return index;
  }

  /// Copies one tile of a transposed load, of at most `lanes` rows and columns, to `to`.
  void turn_tile(ExprId id, const Bounds& rows, const Bounds& columns, const Pointer& to) {
    const int lanes = schedule_.lanes;
    const Expr& expr = nest_.exprs[id];
    const Reg corner = index_at(id, rows.begin, columns.begin);
    const Reg stride = index_at(id, rows.begin, columns.begin + 1) - corner;
    const Pointer from = pointer_argument(expr.slot, expr.dtype) + corner;
    const Reg height = rows.end - rows.begin;
    const Reg width = columns.end - columns.begin;
    // With masks, a tile at an edge is still worth turning in registers unless it is a sliver.
    const bool has_masks = target().has_masks;
    const Reg in_registers = smaller(height, width) >= (has_masks ? lanes / 4 + 1 : lanes);
    when(in_registers, [&] {
      const Reg mask = has_masks ? first_lanes(height, lanes) : Reg();
      Regs vectors;
      Pointer next = from;
      for (int column = 1; column <= lanes; ++column) {
        vectors.push_back(load(next, lanes, mask));
        next = next + (has_masks ? select(column < width, stride, 0) : stride);
      }
      vectors = transposed(std::move(vectors));
      for (int row = 0; row < lanes; ++row) store(to + row * kBlockPitch, vectors[row]);
    });
    when(~in_registers, [&] {
      loop(0, width, 1, [&](const Reg& column) {
        loop(0, height, 1, [&](const Reg& row) {
          store(to + (row * kBlockPitch + column), load(from + (column * stride + row)));
        });
      });
    });
  }

  /// Each block of the transposed loads is turned over onto the stack, and then run row by row.
  /// Memory is so read and written in runs, which rows a power of two apart need.
  void emit_blocks(const Bounds& all_rows, const Bounds& all_columns) {
    const auto in_parts = [](const Bounds& range, int64_t size, const auto& body) {
      loop(range.begin, range.end, size,
           [&](const Reg& begin) { body(Bounds{begin, smaller(begin + size, range.end)}); });
    };
    const std::vector<ExprId>& loads = schedule_.transposed;
    const int64_t height = loads.size() == 1 ? kBlockRows : kBlockRows / 2;
    std::vector<Pointer> blocks;
    for (const ExprId id : loads) {
      blocks.push_back(stack_array(nest_.exprs[id].dtype, height * kBlockPitch));
    }
    const auto emit_block = [&](const Bounds& rows, const Bounds& columns) {
      const auto place = [&](size_t which, const Reg& row, const Reg& column) {
        return blocks[which] + ((row - rows.begin) * kBlockPitch + (column - columns.begin));
      };
      for (size_t which = 0; which < loads.size(); ++which) {
        in_parts(columns, schedule_.lanes, [&](const Bounds& across) {
          in_parts(rows, schedule_.lanes, [&](const Bounds& down) {
            turn_tile(loads[which], down, across, place(which, down.begin, across.begin));
          });
        });
      }
      loop(rows.begin, rows.end, 1, [&](const Reg& row) {
        exprs_.at(schedule_.tile_loop, row, [&] {
          hoist_from_stores(nest_.depth);
          exprs_.vector_loop(schedule_.vector_loop, columns.begin, columns.end, {}, [&](Regs&) {
            const Reg column = exprs_.counter(schedule_.vector_loop);
            for (size_t which = 0; which < loads.size(); ++which) {
              exprs_.define(loads[which], load(place(which, row, column), exprs_.lanes().count));
            }
            emit_level(nest_.depth);
          });
        });
      });
    };
    const auto emit_sliver = [&](const Bounds& rows, const Bounds& columns) {
      loop(columns.begin, columns.end, 1, [&](const Reg& column) {
        exprs_.at(schedule_.vector_loop, column, [&] {
          loop(rows.begin, rows.end, 1, [&](const Reg& row) {
            exprs_.at(schedule_.tile_loop, row, [&] { emit_level(nest_.depth); });
          });
        });
      });
    };
    const bool only_copies = nest_.stores.size() == 1 && nest_.stores[0].value == loads[0];
    in_parts(all_rows, height, [&](const Bounds& rows) {
      in_parts(all_columns, kBlockColumns, [&](const Bounds& columns) {
        if (!only_copies) return emit_block(rows, columns);
        // As when an image's three channels move last: most lanes would be idle.
        const Reg is_sliver = columns.end - columns.begin <= schedule_.lanes / 4;
        when(is_sliver, [&] { emit_sliver(rows, columns); });
        when(~is_sliver, [&] { emit_block(rows, columns); });
      });
    });
  }

  /// Rows that are picked by data are beyond the prefetcher, so the kernel looks a few ahead.
  void look_ahead(int row_loop, const Reg& row, const Reg& end) {
    constexpr int kRowsAhead = 8;
    const auto start_of = [&](const Reg& which) {
      Reg start;
      exprs_.at(row_loop, which, [&] {
        exprs_.at(schedule_.vector_loop, constant(0, DType::Int64),
                  [&] { start = exprs_.value(nest_.exprs[*schedule_.picked_rows].operands[0]); });
      });
      return start;
    };
    exprs_.set_rows_ahead(start_of(smaller(row + kRowsAhead, end - 1)) - start_of(row));
  }

  const NestSchedule& schedule_;
  const LoopNest& nest_;
  ExprEmitter exprs_;
  bool has_streamed_ = false;
};

}  // namespace

void emit_nest(const NestSchedule& schedule) { NestEmitter(schedule).emit(); }

}  // namespace proa::cpu
