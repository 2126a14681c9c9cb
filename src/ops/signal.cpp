// Signals as overlapping frames, and the Fourier transforms of those.
#include "ops/check.h"
#include "ops/fft.h"
#include "ops/nn/pad.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

void check_length(std::string_view name, int64_t length) {
  require(length > 0 && length <= INT32_MAX, "{} must be from 1 to {}, got {}", name, INT32_MAX,
          length);
}

void check_end_axis(int64_t axis) {
  require(axis == 0 || axis == -1, "axis must be 0 or -1, got {}", axis);
}

/// [..., samples] to [..., frames, length].
Value frames_of(const Value& x, const Dim& length, int64_t hop) {
  check_length("hop_length", hop);
  require(guard(length > 0) && guard(length <= x.dim(-1)),
          "a frame must have from 1 to {} samples, got {}", x.dim(-1), length);
  return prim::unfold(x, {{x.rank() - 1, length, (x.dim(-1) - length) / hop + 1, hop}});
}

/// The adjoint of `frames_of`.
Value overlapped(const Value& frames, int64_t hop) {
  check_length("hop_length", hop);
  const int64_t axis = frames.rank() - 2;
  const Dim count = frames.dim(-2), length = frames.dim(-1);
  require(count * length > 0, "x must have frames that are not empty, got {} of {}", count, length);
  const Shape shape = spliced(frames.shape(), axis, axis + 2, {(count - 1) * hop + length});
  return prim::fold(frames, {{axis, length, count, hop}}, shape);
}

Value last_two_swapped(const Value& x) { return prim::move_axis(x, x.rank() - 1, x.rank() - 2); }

Value frame(const Value& x, const Dim& frame_length, int64_t hop_length, int64_t axis) {
  check_rank("x", x, 1, INT64_MAX);
  check_end_axis(axis);
  if (axis == -1) return last_two_swapped(frames_of(x, frame_length, hop_length));
  const Value frames = frames_of(prim::move_axis(x, 0, x.rank() - 1), frame_length, hop_length);
  return prim::move_axis(prim::move_axis(frames, x.rank(), 0), x.rank(), 0);
}
PROA_OP(frame, "signal.frame _C_ops.frame(x, frame_length, hop_length, axis=-1, name=None)",
        "Pieces of `x` that start `hop_length` apart: [..., length, frames] along the last axis, "
        "or [frames, length, ...] along the first.");

Value overlap_add(const Value& x, int64_t hop_length, int64_t axis) {
  check_rank("x", x, 2, INT64_MAX);
  check_end_axis(axis);
  const int64_t last = x.rank() - 1;
  const Value wide = prim::widen(x);
  const Value frames = axis == -1 ? last_two_swapped(wide)
                                  : prim::move_axis(prim::move_axis(wide, 0, last), 0, last);
  const Value signal = prim::cast(overlapped(frames, hop_length), x.dtype());
  return axis == -1 ? signal : prim::move_axis(signal, last - 1, 0);
}
PROA_OP(overlap_add, "signal.overlap_add _C_ops.overlap_add(x, hop_length, axis=-1, name=None)",
        "Adds frames, laid out as by `frame`, into one signal.");

/// The window in the middle of `n_fft` samples, in a dtype that also stands for `dtype`.
Value centred_window(const std::optional<Value>& given, std::optional<int64_t> win_length,
                     int64_t n_fft, DType dtype) {
  check_length("n_fft", n_fft);
  const int64_t length = win_length.value_or(n_fft), slack = n_fft - length;
  require(length > 0 && length <= n_fft, "win_length must be from 1 to {}, got {}", n_fft, length);
  const Value window = given.value_or(prim::full({length}, 1, dtype));
  require(window.rank() == 1 && guard(window.dim(0) == length),
          "window must have shape [{}], got {}", length, window.shape());
  return prim::pad(prim::cast(window, common_dtype(dtype, window.dtype())), {slack / 2},
                   {slack - slack / 2});
}

Value stft(const Value& x, int64_t n_fft, std::optional<int64_t> hop_length,
           std::optional<int64_t> win_length, const std::optional<Value>& window, bool center,
           const std::string& pad_mode, bool normalized, std::optional<bool> onesided) {
  check_inexact("x", x);
  check_rank("x", x, 1, 2);
  const Value weights = centred_window(window, win_length, n_fft, wide_of(x.dtype()));
  const bool is_real = !is_complex(weights.dtype());
  require(is_real || !onesided.value_or(false), "onesided needs a real x and a real window");
  Value signal = prim::cast(x, weights.dtype());
  if (center) {
    const Dim margin = n_fft / 2;
    const Value padded = pad(with_rank(signal, 3), {margin, margin}, pad_mode, 0, "NCL", true);
    signal = prim::squeeze(padded, all_axes(3 - x.rank()));
  }
  const Value frames = frames_of(signal, n_fft, hop_length.value_or(n_fft / 4)) * weights;
  return last_two_swapped(
      fft_r2c(frames, {-1}, normalized ? "ortho" : "backward", true, onesided.value_or(is_real)));
}
PROA_OP(
    stft,
    "signal.stft Tensor.stft(x, n_fft, hop_length=None, win_length=None, window=None, center=True, "
    "pad_mode='reflect', normalized=False, onesided=None, name=None)",
    "The spectrum of each frame of `x` times `window`, as [..., frequencies, frames]. Frames "
    "are `hop_length` apart, or else a quarter of `n_fft`; `center` pads half a frame at each "
    "end. A real signal gives half its spectrum, unless `onesided` is False."
    R"(

>>> paddle.signal.stft(paddle.randn([2, 1600]), n_fft=400, hop_length=160).shape
paddle.Size([2, 201, 11])
)");

Value istft(const Value& x, int64_t n_fft, std::optional<int64_t> hop_length,
            std::optional<int64_t> win_length, const std::optional<Value>& window, bool center,
            bool normalized, bool onesided, const std::optional<Dim>& length, bool return_complex) {
  if (!is_complex(x.dtype())) fail(ErrorKind::Type, "x must be complex, got {}", x.dtype());
  check_rank("x", x, 2, 3);
  const Value weights = centred_window(window, win_length, n_fft, real_of(x.dtype()));
  require(!return_complex || !onesided, "return_complex needs onesided=False");
  require(return_complex || !is_complex(weights.dtype()), "a complex window needs return_complex");
  const int64_t bins = onesided ? n_fft / 2 + 1 : n_fft, hop = hop_length.value_or(n_fft / 4);
  require(x.dim(-2) == bins, "x must have {} frequencies, got shape {}", bins, x.shape());

  const Value spectra = prim::cast(last_two_swapped(x), complex_of(weights.dtype()));
  const std::string norm = normalized ? "ortho" : "backward";
  const Value frames = return_complex ? fft_c2c(spectra, {-1}, norm, false)
                                      : fft_c2r(spectra, {-1}, norm, false, n_fft);
  const Value signal = overlapped(frames * prim::cast(weights, frames.dtype()), hop);
  const int64_t margin = center ? n_fft / 2 : 0;
  const Dim rest = signal.dim(-1) - margin;
  if (length) require(*length >= 0, "length must not be negative, got {}", *length);
  const Range kept{margin, length ? min(*length, rest) : rest - margin};
  const Value cover =
      prim::slice(overlapped(prim::expand(weights * weights, {x.dim(-1), n_fft}), hop), 0, kept);
  prim::check(~(prim::abs(cover) < 1e-11), prim::iota(kept.count), ErrorKind::Value,
              "no window covers sample {}, so the nonzero overlap-add (NOLA) condition fails");
  return prim::slice(signal, signal.rank() - 1, kept) / prim::cast(cover, signal.dtype());
}
PROA_OP(istft,
        "signal.istft Tensor.istft(x, n_fft, hop_length=None, win_length=None, window=None, "
        "center=True, "
        "normalized=False, onesided=True, length=None, return_complex=False, name=None)",
        "The signal whose `stft` is nearest to `x`, cut to at most `length` samples.");

}  // namespace
}  // namespace proa::ops
