// A parameter that contractions read while no gradient is recorded, packed once for all of them.
#pragma once

#include <map>
#include <mutex>

#include "device/weight.h"
#include "run/tensor.h"

namespace proa {

struct Trace;

/// Its forms keep their addresses, so plans outlast a write to the parameter. Their memory goes at
/// the write, and they are filled again at the next lease. If a test then has another answer,
/// a new weight takes its place.
class ParameterWeight final : public Weight {
 public:
  explicit ParameterWeight(int64_t bytes) : bytes_(bytes) {}

  /// Makes the storage's `weight` hold its present elements, for as long as the result lasts. Null
  /// if there is no room, and the storage is then never packed.
  static std::shared_ptr<void> lease(const TensorState& x);

  /// Whether calls should take it, in this lease. They do not while writes keep coming too soon.
  bool is_packed() const { return !!elements_; }
  /// No two ever have the same.
  int64_t id() const { return id_; }
  int64_t bytes() const override { return bytes_; }
  const std::byte* in_form(const Form& form) override;
  bool passes(const Test& test) override;

 private:
  struct Kept {
    std::shared_ptr<std::byte> memory;
    Form form;
  };
  bool has_same_answers(const std::byte* elements) const;
  void end_lease();

  static inline int64_t last_id_ = 0;
  const int64_t id_ = ++last_id_, bytes_;
  std::mutex mutex_;
  /// Empty unless it is packed.
  Buffer elements_;
  bool is_leased_ = false;
  /// The uses in this lease, and how many leases in a row before it had few.
  int64_t uses_ = 0, brief_leases_ = 0;
  std::map<std::string, Kept> forms_;
  std::map<std::string, std::pair<Test, bool>> answers_;
};

/// Of the parameters that are packed now.
int64_t packed_parameter_bytes();
/// Whether a call that multiplies by `x` should take it as a Weight.
bool may_be_weight(const TensorState& x);
/// The input that the trace's only contraction multiplies by, or -1.
int weight_input_of(const Trace& trace);

}  // namespace proa
