#include "device/cpu/contraction/left_operand.h"

#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {

LeftOperand::LeftOperand(const Site& site, const Product& product, int64_t rows, int64_t depth)
    : product_(product), strides_(product.a) {
  using enum Conversion::Pairs;
  const bool has_pairs = product.encoding.kind == Encoding::Pairs;
  const bool along_rows = product.a.column == 1;
  if (!has_pairs && product.left.is(product.dtype)) return;
  if (has_pairs && product.left.is(DType::BFloat16) && along_rows && product.a.row % 2 == 0 &&
      product.terms % 2 == 0) {
    strides_.row /= 2;
    return;
  }
  // An odd number of cache lines spreads the copy's lines over the sets of the cache.
  const int64_t line = kCacheLine / size_of(product.dtype);
  pitch_ = (divide_up(along_rows ? depth : rows, line) | 1) * line;
  bytes_ = pitch_ * (along_rows ? rows : depth) * size_of(product.dtype);
  const Conversion conversion(product.left, product.dtype,
                              !has_pairs   ? None
                              : along_rows ? OfColumns
                                           : OfRows);
  strides_ = along_rows ? Product::Strides{pitch_, 1} : Product::Strides{1, pitch_};
  packer_.emplace(conversion, along_rows ? product.a.row : product.a.column,
                  along_rows ? 1 : product.a.row, &site);
}

LeftOperand::Blocks::Blocks(const LeftOperand& operand, const std::byte* a)
    : operand_(operand), a_(a) {
  if (operand.is_copied()) copy_.emplace(operand.bytes_);
}

const std::byte* LeftOperand::Blocks::at(Interval rows, Interval depth) {
  const Product& product = operand_.product_;
  const Interval terms = product.terms_in(depth);
  const std::byte* first = a_ + (rows.begin * product.a.row + terms.begin * product.a.column) *
                                    size_of(product.left.stored);
  if (!copy_) return first;
  if (rows != copied_rows_ || depth != copied_depth_) {
    const bool along_rows = product.a.column == 1;
    operand_.packer_->run(first, (along_rows ? rows : terms).size(),
                          (along_rows ? terms : rows).size(), copy_->data(), operand_.pitch_);
    copied_rows_ = rows, copied_depth_ = depth;
  }
  return copy_->data();
}

}  // namespace proa::cpu
