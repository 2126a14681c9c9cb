// Discrete Fourier transforms, their frequencies and their shifts.
#include "ops/fft.h"

#include <algorithm>

#include "ops/arithmetic.h"
#include "ops/manipulation.h"
#include "ops/op.h"
#include "ops/promotion.h"

namespace proa::ops {
namespace {

/// Which side of a transform is real. The other side is then symmetric, so half of it is held.
enum class RealSide : uint8_t { Neither, Input, Output };

struct Transform {
  RealSide real;
  bool inverse;
};
constexpr Transform kFft{RealSide::Neither, false};
constexpr Transform kInverseFft{RealSide::Neither, true};
constexpr Transform kRealFft{RealSide::Input, false};
constexpr Transform kInverseRealFft{RealSide::Output, true};
constexpr Transform kHermitianFft{RealSide::Output, false};
constexpr Transform kInverseHermitianFft{RealSide::Input, true};

/// `x` cropped, or padded with zeros, to `size` along `axis`.
Value resized(const Value& x, int64_t axis, const Dim& size) {
  if (size.same(x.dim(axis))) return x;
  const Dims none(x.rank(), 0);
  Dims after = none;
  after[axis] = size - x.dim(axis);
  return prim::pad(x, none, after);
}

Value scaled(const Value& x, const Value& factor) {
  if (!is_complex(x.dtype())) return x * factor;
  return prim::complex(prim::real(x) * factor, prim::imag(x) * factor);
}

Value whole_transform(const Value& x, int64_t axis, const Dim& length, bool inverse) {
  const int64_t last = x.rank() - 1;
  const Value rows = prim::move_axis(resized(x, axis, length), axis, last);
  return prim::move_axis(length.is(0) ? rows : prim::fft(rows, inverse), last, axis);
}

/// The missing half would add the conjugate of each term, but for those that mirror themselves.
Value real_transform(const Value& half, int64_t axis, const Dim& length, bool inverse) {
  const Value terms = resized(half, axis, length / 2 + 1);
  const Value twice = prim::positions(terms.shape(), axis) * 2;
  const Value copies = prim::cast((twice > 0) & (twice < length), real_of(half.dtype())) + 1;
  return prim::real(whole_transform(scaled(terms, copies), axis, length, inverse));
}

Value normalized(const Value& x, const Dim& count, const std::string& norm, bool inverse) {
  checked_choice("norm", norm, {"backward", "forward", "ortho"});
  if (norm == (inverse ? "forward" : "backward")) return x;
  const Value size = prim::size_value(count, DType::Float64);
  const Value factor = 1 / (norm == "ortho" ? prim::sqrt(size) : size);
  return scaled(x, prim::cast(factor, real_of(x.dtype())));
}

/// Unnamed axes are the last ones, as many as there are lengths.
Ints transformed_axes(const Value& x, const std::optional<Dims>& s,
                      const std::optional<Ints>& axes) {
  require(x.rank() > 0, "x must have at least 1 axis, got shape []");
  Ints named = axes.value_or(all_axes(x.rank()));
  if (s && !axes && s->size() < named.size())
    named.erase(named.begin(), named.end() - std::ssize(*s));
  require(!named.empty(), "at least one axis is needed");
  if (s)
    require(s->size() == named.size(), "s needs one length for each of axes {}, got {}", named, *s);
  return checked_axes("axis", named, x.rank());
}

template <Transform kKind>
Value transform(const Value& x, const std::optional<Dims>& s, const std::optional<Ints>& named,
                const std::string& norm) {
  check_numeric("x", x);
  if (kKind.real == RealSide::Input) check_real("x", x);
  const Ints axes = transformed_axes(x, s, named);
  Dims lengths;
  for (const int64_t axis : axes) lengths.push_back(x.dim(axis));
  if (kKind.real == RealSide::Output) lengths.back() = (lengths.back() - 1) * 2;
  lengths = s.value_or(lengths);
  // An empty axis has an empty spectrum, as in Paddle, but no length of 0 may be asked for.
  const bool has_terms = std::ranges::all_of(lengths, [](const Dim& n) { return guard(n > 0); });
  require(has_terms || (!s && kKind.real != RealSide::Output),
          "each length must be positive, got {}", lengths);

  // The halved axis comes while the data is real: first on the way in, and last on the way out.
  Value z = prim::cast(x, complex_of(is_inexact(x.dtype()) ? x.dtype() : default_dtype()));
  const int64_t last = axes.back();
  if (kKind.real != RealSide::Output) z = whole_transform(z, last, lengths.back(), kKind.inverse);
  if (kKind.real == RealSide::Input) {
    const Dim half = lengths.back() / 2 + 1;
    z = lengths.back().is(0) ? resized(z, last, half) : prim::slice(z, last, {0, half});
  }
  for (size_t i = 0; i + 1 < axes.size(); ++i)
    z = whole_transform(z, axes[i], lengths[i], kKind.inverse);
  if (kKind.real == RealSide::Output) z = real_transform(z, last, lengths.back(), kKind.inverse);
  return normalized(z, has_terms ? product(lengths) : 1, norm, kKind.inverse);
}

template <Transform kKind>
Value along_one(const Value& x, const std::optional<Dim>& n, std::optional<int64_t> axis,
                const std::string& norm) {
  return transform<kKind>(x, n ? std::optional(Dims{*n}) : std::nullopt, Ints{axis.value_or(-1)},
                          norm);
}

template <Transform kKind>
Value along_two(const Value& x, const std::optional<Dims>& s, const std::optional<Ints>& axes,
                const std::string& norm) {
  require(x.rank() >= 2, "x must have at least 2 axes, got shape {}", x.shape());
  if (axes) require(axes->size() == 2, "axes must name 2 axes, got {}", *axes);
  return transform<kKind>(x, s, axes, norm);
}

PROA_OP(along_one<kFft>,
        "fft.fft(x|input, n=None, axis|dim=-1, norm='backward', name=None, *, out=None)",
        "The discrete Fourier transform along `axis`, for a signal of length `n`.");
PROA_OP(along_two<kFft>,
        "fft.fft2(x|input, s[]=None, axes[]|dim=[-2, -1], norm='backward', name=None, *, out=None)",
        "`fftn` over two axes.");
PROA_OP(transform<kFft>,
        "fft.fftn(x|input, s[]=None, axes[]|dim=None, norm='backward', name=None, *, out=None)",
        "`fft` over several axes, of lengths `s`.");

PROA_OP(along_one<kInverseFft>,
        "fft.ifft(x|input, n=None, axis|dim=-1, norm='backward', name=None, *, out=None)",
        "The inverse of `fft` along `axis`, for a signal of length `n`.");
PROA_OP(
    along_two<kInverseFft>,
    "fft.ifft2(x|input, s[]=None, axes[]|dim=[-2, -1], norm='backward', name=None, *, out=None)",
    "`ifftn` over two axes.");
PROA_OP(transform<kInverseFft>,
        "fft.ifftn(x|input, s[]=None, axes[]|dim=None, norm='backward', name=None, *, out=None)",
        "`ifft` over several axes, of lengths `s`.");

PROA_OP(along_one<kRealFft>,
        "fft.rfft(x|input, n=None, axis|dim=-1, norm='backward', name=None, *, out=None)",
        "The first half of the spectrum of real `x`, along `axis`, for a signal of length `n`."
        R"(

>>> paddle.fft.rfft(paddle.to_tensor([1.0, 0.0, -1.0, 0.0])).abs().tolist()
[0.0, 2.0, 0.0]
)");
PROA_OP(
    along_two<kRealFft>,
    "fft.rfft2(x|input, s[]=None, axes[]|dim=[-2, -1], norm='backward', name=None, *, out=None)",
    "`rfftn` over two axes.");
PROA_OP(transform<kRealFft>,
        "fft.rfftn(x|input, s[]=None, axes[]|dim=None, norm='backward', name=None, *, out=None)",
        "`rfft` over several axes, of lengths `s`. Only the last is halved.");

PROA_OP(along_one<kInverseRealFft>,
        "fft.irfft(x|input, n=None, axis|dim=-1, norm='backward', name=None, *, out=None)",
        "The real signal with the half spectrum `x`, along `axis`, for a signal of length `n`.");
PROA_OP(
    along_two<kInverseRealFft>,
    "fft.irfft2(x|input, s[]=None, axes[]|dim=[-2, -1], norm='backward', name=None, *, out=None)",
    "`irfftn` over two axes.");
PROA_OP(transform<kInverseRealFft>,
        "fft.irfftn(x|input, s[]=None, axes[]|dim=None, norm='backward', name=None, *, out=None)",
        "`irfft` over several axes, of lengths `s`. Only the last is halved.");

PROA_OP(along_one<kHermitianFft>,
        "fft.hfft(x|input, n=None, axis|dim=-1, norm='backward', name=None, *, out=None)",
        "The real spectrum of the half signal `x`, along `axis`, for a signal of length `n`.");
PROA_OP(
    along_two<kHermitianFft>,
    "fft.hfft2(x|input, s[]=None, axes[]|dim=[-2, -1], norm='backward', name=None, *, out=None)",
    "`hfftn` over two axes.");
PROA_OP(transform<kHermitianFft>,
        "fft.hfftn(x|input, s[]=None, axes[]|dim=None, norm='backward', name=None, *, out=None)",
        "`hfft` over several axes, of lengths `s`. Only the last is halved.");

PROA_OP(along_one<kInverseHermitianFft>,
        "fft.ihfft(x|input, n=None, axis|dim=-1, norm='backward', name=None, *, out=None)",
        "The half signal with the real spectrum `x`, along `axis`, for a signal of length `n`.");
PROA_OP(
    along_two<kInverseHermitianFft>,
    "fft.ihfft2(x|input, s[]=None, axes[]|dim=[-2, -1], norm='backward', name=None, *, out=None)",
    "`ihfftn` over two axes.");
PROA_OP(transform<kInverseHermitianFft>,
        "fft.ihfftn(x|input, s[]=None, axes[]|dim=None, norm='backward', name=None, *, out=None)",
        "`ihfft` over several axes, of lengths `s`. Only the last is halved.");

template <RealSide kReal>
Value saved_transform(const Value& x, const Ints& axes, const std::string& normalization,
                      bool forward, const std::optional<Dims>& s = std::nullopt) {
  return forward ? transform<Transform{kReal, false}>(x, s, axes, normalization)
                 : transform<Transform{kReal, true}>(x, s, axes, normalization);
}

}  // namespace

Value fft_c2c(const Value& x, const Ints& axes, const std::string& normalization, bool forward) {
  return saved_transform<RealSide::Neither>(x, axes, normalization, forward);
}
PROA_OP(fft_c2c, "_C_ops.fft_c2c(x, axes, normalization, forward)", "`fftn` or `ifftn`.");

Value fft_r2c(const Value& x, const Ints& axes, const std::string& normalization, bool forward,
              bool onesided) {
  if (!onesided) return fft_c2c(x, axes, normalization, forward);
  return saved_transform<RealSide::Input>(x, axes, normalization, forward);
}
PROA_OP(fft_r2c, "_C_ops.fft_r2c(x, axes, normalization, forward, onesided)",
        "`rfftn` or `ihfftn`; the whole spectrum unless `onesided`.");

Value fft_c2r(const Value& x, const Ints& axes, const std::string& normalization, bool forward,
              const Dim& last_size) {
  std::optional<Dims> lengths;
  if (guard(last_size != 0)) {
    lengths.emplace();
    for (const int64_t axis : transformed_axes(x, std::nullopt, axes))
      lengths->push_back(x.dim(axis));
    lengths->back() = last_size;
  }
  return saved_transform<RealSide::Output>(x, axes, normalization, forward, lengths);
}
PROA_OP(fft_c2r, "_C_ops.fft_c2r(x, axes, normalization, forward, last_dim_size=0)",
        "`hfftn` or `irfftn`.");

namespace {

template <bool kHalf>
Value frequencies(const Dim& n, const Operand& d, std::optional<DType> dtype) {
  require(n > 0, "n must be positive, got {}", n);
  const Value spacing = as_scalar("d", d, DType::Float64);
  prim::check(spacing != 0, spacing, ErrorKind::Value, "d must not be {}");
  const Value index = prim::iota(kHalf ? n / 2 + 1 : n);
  const Value cycles = kHalf ? index : prim::select(index * 2 < n, index, index - n);
  return prim::cast(prim::cast(cycles, DType::Float64) / (spacing * n),
                    inexact_of(dtype.value_or(default_dtype())));
}
PROA_OP(
    frequencies<false>,
    "fft.fftfreq(n, d=1.0, dtype=None, name=None, *, out=None, device=None, requires_grad=False)",
    "The frequency of each term of `fft`, for `n` samples that are `d` apart.");
PROA_OP(
    frequencies<true>,
    "fft.rfftfreq(n, d=1.0, dtype=None, name=None, *, out=None, device=None, requires_grad=False)",
    "The frequency of each term of `rfft`, for `n` samples that are `d` apart.");

template <int kDirection>
Value shift(const Value& x, const std::optional<Ints>& named) {
  const Ints axes = named ? checked_axes("axes", *named, x.rank()) : all_axes(x.rank());
  if (x.rank() == 0 || axes.empty()) return x;
  Dims shifts;
  for (const int64_t axis : axes) shifts.push_back(x.dim(axis) / 2 * kDirection);
  return roll(x, shifts, axes);
}
PROA_OP(shift<1>, "fft.fftshift(x|input, axes|dim=None, name=None)",
        "Rolls frequency 0 to the middle of `axes`, or of every axis.");
PROA_OP(shift<-1>, "fft.ifftshift(x|input, axes|dim=None, name=None)",
        "Undoes `fftshift`. The two differ on odd lengths.");

}  // namespace
}  // namespace proa::ops
