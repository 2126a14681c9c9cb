#include "ops/matrices/lapack.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <mutex>
#include <numeric>
#include <utility>

#include "graph/extern.h"
#include "ops/linalg.h"

namespace proa::ops {
namespace {

using enum Routine;

/// LAPACK counts in 32 bits: a matrix's elements, and a workspace of several times k * k.
constexpr int64_t kMostElements = std::numeric_limits<int>::max(), kMostValues = 16384;

void* find_in_system(const std::string& name) {
  static void* const library = dlopen("liblapack.so.3", RTLD_NOW | RTLD_LOCAL);
  void* function = library ? dlsym(library, (name + "_").c_str()) : nullptr;
  if (!function)
    fail(ErrorKind::Runtime, "it needs {} of liblapack.so.3, which is not installed", name);
  return function;
}

void* (*find_function)(const std::string&) = find_in_system;

/// The multiplications under which plain loops beat a call of the library, which takes locks.
constexpr int64_t kMostPlainWork = 2048;

/// While one lasts, OpenBLAS uses no threads of its own. For a small matrix they cost more than
/// they gain, and their spinning fights the pool's, which shares out the batch.
class OneThread {
 public:
  /// Through any function of the library. Other libraries are left as they are.
  explicit OneThread(void* function) {
    const std::lock_guard held(mutex_);
    static const auto get = find<int()>(function, "get");
    static const auto set = find<void(int)>(function, "set");
    set_ = get ? set : nullptr;
    if (!set_ || users_++ > 0) return;
    before_ = get();
    set_(1);
  }
  ~OneThread() {
    const std::lock_guard held(mutex_);
    if (set_ && --users_ == 0) set_(before_);
  }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;

 private:
  template <class Function>
  static Function* find(void* beside, std::string_view verb) {
    Dl_info place{};
    void* library = dladdr(beside, &place) ? dlopen(place.dli_fname, RTLD_LAZY) : nullptr;
    for (const char* prefix : {"scipy_", ""}) {
      const std::string name = format("{}openblas_{}_num_threads", prefix, verb);
      if (void* found = dlsym(library, name.c_str())) return reinterpret_cast<Function*>(found);
    }
    return nullptr;
  }

  static inline std::mutex mutex_;
  static inline int users_ = 0, before_ = 1;
  void (*set_)(int);
};

/// Fortran takes everything by address, and then the length of each letter.
template <class... Arguments>
void fortran(void* function, Arguments&&... arguments) {
  const auto address = []<class A>(A& argument) -> const void* {
    if constexpr (std::is_pointer_v<A>) {
      return argument;
    } else {
      return &argument;
    }
  };
  using Function = void (*)(decltype(address(arguments))..., size_t, size_t, size_t, size_t);
  reinterpret_cast<Function>(function)(address(arguments)..., 1, 1, 1, 1);
}

/// One matrix through one routine. Matrices lie by columns, and the results end to end.
template <class T>
class Job {
 public:
  using Real = decltype(std::real(T()));
  static constexpr bool kComplex = !std::is_same_v<T, Real>;

  Job(std::span<void* const> functions, std::span<const Item> items)
      : functions_(functions),
        items_(items),
        m(static_cast<int>(items[0].shape[1])),
        n(static_cast<int>(items[0].shape[0])),
        given_(reinterpret_cast<const T*>(items[0].data), int64_t{m} * n),
        next_(reinterpret_cast<T*>(items.back().data)) {}

  void run(Routine routine) {
    const int64_t parts = kComplex || routine == Eig || routine == EigenValues ? 2 : 1;
    const int64_t reals = items_.back().shape[0] * parts;
    Real* all = reinterpret_cast<Real*>(next_);
    std::fill_n(all, reals, Real());
    const auto is_finite = [](T x) {
      return std::isfinite(std::real(x)) && std::isfinite(std::imag(x));
    };
    const auto columns = static_cast<int>(items_[items_.size() - 2].shape[0]);
    const bool is_plain =
        (routine == Lu || routine >= Lower) && int64_t{m} * k * columns <= kMostPlainWork;
    std::optional<OneThread> one_thread;
    if (!is_plain && elements() <= kLargeItemElements) one_thread.emplace(functions_[0]);
    // The routines that iterate would print a complaint, end the process or never end.
    if (routine >= Svd && routine <= EigenValues && !std::ranges::all_of(given_, is_finite)) {
      info_ = -1;
    } else if (routine == Lu) {
      is_plain ? plain_lu() : lu();
    } else if (routine == Cholesky) {
      fortran(functions_[0], 'L', n, copied(given_), rows_, info_);
    } else if (routine <= FullQr) {
      qr(routine == FullQr ? m : k);
    } else if (routine <= SingularValues) {
      svd(routine == Svd ? 'S' : routine == FullSvd ? 'A' : 'N');
    } else if (routine <= HermitianValues) {
      eigh(routine == Eigh);
    } else if (routine <= EigenValues) {
      eig(routine == Eig);
    } else {
      T* b = copied({reinterpret_cast<const T*>(items_[1].data), static_cast<size_t>(m) * columns});
      const bool is_lower = routine == Lower || routine == UnitLower,
                 is_unit = routine >= UnitLower;
      is_plain ? substitute(b, columns, is_lower, is_unit)
               : fortran(functions_[0], 'L', is_lower ? 'L' : 'U', 'N', is_unit ? 'U' : 'N', m,
                         columns, T(1), given_.data(), rows_, b, rows_);
    }
    all[reals - parts] = static_cast<Real>(info_);
  }

 private:
  int64_t elements() const {
    int64_t total = 0;
    for (const Item& item : items_) {
      total += std::reduce(item.shape.begin(), item.shape.end(), int64_t{1}, std::multiplies());
    }
    return total;
  }
  T* take(int64_t count) { return std::exchange(next_, next_ + count); }
  T* copied(std::span<const T> matrix) {
    std::ranges::copy(matrix, next_);
    return take(std::ssize(matrix));
  }
  /// What an empty matrix has for a basis.
  T* identity(int rows, int columns) {
    T* matrix = take(int64_t{rows} * columns);
    for (int64_t at = 0; at < std::min(rows, columns); ++at) matrix[at * (rows + 1)] = 1;
    return matrix;
  }
  /// Calls once to ask how much room is wanted, and again with that.
  void with_workspace(const std::function<void(T* work, int length)>& call) {
    T wanted = 1;
    call(&wanted, -1);
    std::vector<T> work(static_cast<size_t>(std::real(wanted) * 1.001) + 1);
    call(work.data(), static_cast<int>(work.size()));
  }

  void lu() {
    std::vector<int> swaps(k);
    fortran(functions_[0], m, n, copied(given_), rows_, swaps.data(), info_);
    std::ranges::transform(swaps, take(k), [](int row) { return static_cast<Real>(row); });
  }

  void plain_lu() {
    T *a = copied(given_), *swaps = take(k);
    const auto size = [](T x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); };
    for (int64_t step = 0; step < k; ++step) {
      T* column = a + step * m;
      const int64_t pivot = std::ranges::max_element(column + step, column + m, {}, size) - column;
      swaps[step] = static_cast<Real>(pivot + 1);
      if (column[pivot] == T()) {
        if (info_ == 0) info_ = static_cast<int>(step + 1);
        continue;
      }
      for (int64_t j = 0; j < n; ++j) std::swap(a[j * m + step], a[j * m + pivot]);
      for (int64_t i = step + 1; i < m; ++i) column[i] /= column[step];
      for (int64_t j = step + 1; j < n; ++j) {
        for (int64_t i = step + 1; i < m; ++i) a[j * m + i] -= column[i] * a[j * m + step];
      }
    }
  }

  void substitute(T* b, int64_t columns, bool is_lower, bool is_unit) const {
    for (int64_t turn = 0; turn < m; ++turn) {
      const int64_t step = is_lower ? turn : m - 1 - turn;
      const int64_t begin = is_lower ? step + 1 : 0, end = is_lower ? m : step;
      for (T* x = b; x < b + columns * m; x += m) {
        if (!is_unit) x[step] /= given_[step * m + step];
        for (int64_t i = begin; i < end; ++i) x[i] -= given_[step * m + i] * x[step];
      }
    }
  }

  void qr(int columns) {
    T* q = take(int64_t{m} * columns);
    T* r = copied(given_);
    std::vector<T> scales(k + 1);
    if (k > 0)
      with_workspace([&](T* work, int length) {
        fortran(functions_[0], m, n, r, rows_, scales.data(), work, length, info_);
      });
    std::copy_n(r, int64_t{m} * k, q);
    with_workspace([&](T* work, int length) {
      fortran(functions_[1], m, columns, k, q, rows_, scales.data(), work, length, info_);
    });
  }

  void svd(char job) {
    const int left = job == 'N'   ? 0
                     : job == 'A' ? m
                                  : k,
              right = job == 'N'   ? 0
                      : job == 'A' ? n
                                   : k;
    T *s = take(k), *u = identity(m, left), *vh = identity(right, n);
    if (k == 0) return;
    std::vector<T> a(given_.begin(), given_.end());
    const size_t size = k, longer = std::max(m, n);
    std::vector<Real> values(size),
        reals(!kComplex    ? 0
              : job == 'N' ? 7 * size
                           : size * std::max(5 * size + 7, 2 * (longer + size) + 1));
    std::vector<int> integers(8 * size);
    with_workspace([&](T* work, int length) {
      const auto call = [&](auto... more) {
        fortran(functions_[0], job, m, n, a.data(), rows_, values.data(), u, rows_, vh,
                std::max(right, 1), work, length, more..., integers.data(), info_);
      };
      kComplex ? call(reals.data()) : call();
    });
    std::ranges::copy(values, s);
  }

  void eigh(bool has_vectors) {
    T* w = take(n);
    std::vector<T> a(given_.begin(), given_.end());
    const int real_count = kComplex && has_vectors ? 1 + 5 * n + 2 * n * n : n + 1,
              integer_count = 3 + 5 * n;
    std::vector<Real> values(n), reals(real_count);
    std::vector<int> integers(integer_count);
    with_workspace([&](T* work, int length) {
      const auto call = [&](auto... more) {
        fortran(functions_[0], has_vectors ? 'V' : 'N', 'L', n, a.data(), rows_, values.data(),
                work, length, more..., integers.data(), integer_count, info_);
      };
      kComplex ? call(reals.data(), real_count) : call();
    });
    std::ranges::copy(values, w);
    if (has_vectors) copied(a);
  }

  void eig(bool has_vectors) {
    const char job = has_vectors ? 'V' : 'N';
    auto *w = reinterpret_cast<std::complex<Real>*>(next_), *v = w + n;
    std::vector<T> a(given_.begin(), given_.end()), packed(!kComplex && has_vectors ? a.size() : 1);
    std::vector<Real> parts(2 * n + 1);
    with_workspace([&](T* work, int length) {
      if (kComplex)
        return fortran(functions_[0], 'N', job, n, a.data(), rows_, w, packed.data(), 1, v, rows_,
                       work, length, parts.data(), info_);
      fortran(functions_[0], 'N', job, n, a.data(), rows_, parts.data(), parts.data() + n,
              packed.data(), 1, packed.data(), rows_, work, length, info_);
    });
    // Two conjugate vectors come as their real part and then the first one's imaginary part.
    for (int64_t column = 0; !kComplex && info_ == 0 && column < n; ++column) {
      const Real rise = parts[n + column];
      w[column] = {parts[column], rise};
      for (int64_t row = 0; has_vectors && row < n; ++row) {
        const auto at = [&](int64_t shift) {
          return std::real(packed[(column + shift) * n + row]);
        };
        v[column * n + row] = {at(rise < 0 ? -1 : 0), rise == 0 ? 0 : rise > 0 ? at(1) : -at(0)};
      }
    }
  }

  std::span<void* const> functions_;
  std::span<const Item> items_;
  const int m, n, k = std::min(m, n), rows_ = std::max(m, 1);
  std::span<const T> given_;
  T* next_;
  int info_ = 0;
};

std::vector<std::string> names_for(Routine routine, bool is_complex) {
  if (routine == Lu) return {"getrf"};
  if (routine == Cholesky) return {"potrf"};
  if (routine <= FullQr) return {"geqrf", is_complex ? "ungqr" : "orgqr"};
  if (routine <= SingularValues) return {"gesdd"};
  if (routine <= HermitianValues) return {is_complex ? "heevd" : "syevd"};
  return {routine <= EigenValues ? "geev" : "trsm"};
}

/// `last` is the number of columns of the last operand.
std::vector<Shape> result_shapes(Routine routine, const Dim& m, const Dim& n, const Dim& last) {
  const Dim k = min(m, n);
  switch (routine) {
    case Lu: return {{m, n}, {k}, {}};
    case Qr: return {{m, k}, {m, n}, {}};
    case FullQr: return {{m, m}, {m, n}, {}};
    case Svd: return {{k}, {m, k}, {k, n}, {}};
    case FullSvd: return {{k}, {m, m}, {n, n}, {}};
    case Eigh:
    case Eig: return {{n}, {n, n}, {}};
    case SingularValues:
    case HermitianValues:
    case EigenValues: return {{k}, {}};
    default: return {{m, last}, {}};
  }
}

std::string extern_name(Routine routine) {
  return format("LAPACK's {}, form {}", names_for(routine, false)[0], static_cast<int>(routine));
}

}  // namespace

std::optional<Routine> routine_named(std::string_view name) {
  for (int code = 0; code <= static_cast<int>(UnitUpper); ++code) {
    if (name == extern_name(static_cast<Routine>(code))) return static_cast<Routine>(code);
  }
  return std::nullopt;
}

void use_lapack(void* (*find)(const std::string& name)) { find_function = find; }

Values lapack(Routine routine, const Values& operands, const FactorRule& rule) {
  const Value& x = operands[0];
  const DType dtype = x.dtype();
  const Shape batch = batch_of(x);
  const std::vector<Shape> shapes =
      result_shapes(routine, x.dim(-2), x.dim(-1), operands.back().dim(-1));
  const auto check_size = [](const Shape& shape) {
    require(product(shape) <= kMostElements,
            "a matrix of shape {} has more elements than LAPACK can count", shape);
  };
  check_size({x.dim(-2), x.dim(-1)});
  std::ranges::for_each(shapes, check_size);
  if (routine >= Svd && routine <= HermitianValues) {
    require(shapes[0][0] <= kMostValues, "x may have at most {} rows or columns, got shape {}",
            kMostValues, x.shape());
  }
  std::vector<void*> functions;
  for (const std::string& name : names_for(routine, is_complex(dtype))) {
    functions.push_back(
        find_function("sdcz"[static_cast<int>(dtype) - static_cast<int>(DType::Float32)] + name));
  }

  Values by_columns;
  for (const Value& operand : operands) {
    const Value items =
        prim::reshape(transposed(operand), {product(batch), operand.dim(-1), operand.dim(-2)});
    by_columns.push_back(is_complex(dtype) ? prim::as_real(items) : items);
  }
  const bool gives_complex = is_complex(dtype) || routine == Eig || routine == EigenValues;
  const auto type = [=](const Values& inputs) {
    Type all{real_of(dtype), {inputs[0].dim(0), 0}};
    for (const Shape& shape :
         result_shapes(routine, inputs[0].dim(2), inputs[0].dim(1), inputs.back().dim(1))) {
      all.shape[1] += product(shape);
    }
    if (gives_complex) all.shape.push_back(2);
    return all;
  };
  const auto run = [=](std::span<const Item> items) {
    if (dtype == DType::Float32) return Job<float>(functions, items).run(routine);
    if (dtype == DType::Float64) return Job<double>(functions, items).run(routine);
    if (dtype == DType::Complex64) return Job<std::complex<float>>(functions, items).run(routine);
    Job<std::complex<double>>(functions, items).run(routine);
  };
  const auto apart = [=](const Value& parts) {
    const Value all = gives_complex ? prim::as_complex(parts) : parts;
    Values results;
    Dim start;
    for (const Shape& shape : shapes) {
      Shape whole = batch;
      whole.insert(whole.end(), shape.rbegin(), shape.rend());
      const Value result = prim::reshape(prim::slice(all, 1, {start, product(shape)}), whole);
      results.push_back(shape.size() == 2 ? transposed(result) : result);
      start += product(shape);
    }
    return results;
  };
  return apart(prim::keep(prim::with_gradient(
      make<Extern>(by_columns, extern_name(routine), type, run), operands,
      [=](const Value& out, const Value& grad) { return rule(apart(out), apart(grad)); })));
}

}  // namespace proa::ops
