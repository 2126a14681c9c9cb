// Paddle's C++ predictor, under Paddle's names. It is C++11, as many of its programs are.
// Errors are std::runtime_error, and leave the predictor usable.
#pragma once

#include <cassert>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

namespace proa {
namespace model {
class Predictor;
}
}  // namespace proa

#pragma GCC visibility push(default)

namespace paddle_infer {

enum DataType { FLOAT32, INT64, INT32, UINT8, INT8, FLOAT16, BOOL, FLOAT64, BFLOAT16 };
enum class PlaceType { kUNK = -1, kCPU, kGPU, kXPU, kIPU, kCUSTOM };
enum class PrecisionType { kFloat32, kInt8, kHalf, kBf16 };

namespace detail {

using Loaded = std::shared_ptr<proa::model::Predictor>;

// A pointer of any other type does not compile.
constexpr DataType type_of(const float* /*data*/) { return FLOAT32; }
constexpr DataType type_of(const double* /*data*/) { return FLOAT64; }
constexpr DataType type_of(const int64_t* /*data*/) { return INT64; }
constexpr DataType type_of(const int32_t* /*data*/) { return INT32; }
constexpr DataType type_of(const int8_t* /*data*/) { return INT8; }
constexpr DataType type_of(const uint8_t* /*data*/) { return UINT8; }
constexpr DataType type_of(const bool* /*data*/) { return BOOL; }

[[noreturn]] void refuse(const std::string& feature);

}  // namespace detail

/// proa has none of Paddle's passes, so there are none to delete.
class PassStrategy {
 public:
  void DeletePass(const std::string& /*name*/) {}
  void AppendPass(const std::string& /*name*/) {}
  void ClearPasses() {}
  std::vector<std::string> AllPasses() const { return {}; }
};

/// Which model to load, and on which device or threads. No other setting changes a result.
class Config {
  using Names = std::unordered_set<std::string>;
  using Shapes = std::map<std::string, std::vector<int>>;

 public:
  using Precision = PrecisionType;

  Config() = default;
  explicit Config(const std::string& model_dir) { SetModel(model_dir); }
  Config(const std::string& program, const std::string& params) { SetModel(program, params); }

  /// A folder that holds one model.
  void SetModel(const std::string& model_dir);
  /// A model's two files, or a folder and their prefix.
  void SetModel(const std::string& program, const std::string& params);
  void SetProgFile(const std::string& path) { program_ = path; }
  void SetParamsFile(const std::string& path) { params_ = path; }
  /// The contents of the two files, which are copied.
  void SetModelBuffer(const char* program, size_t program_size, const char* params,
                      size_t params_size);
  const std::string& model_dir() const { return model_dir_; }
  const std::string& prog_file() const { return program_; }
  const std::string& params_file() const { return params_; }
  bool model_from_memory() const { return from_memory_; }

  /// The most threads that the predictor's runs take. Without this, they use every core.
  void SetCpuMathLibraryNumThreads(int count) { threads_ = count; }
  int cpu_math_library_num_threads() const { return threads_ > 0 ? threads_ : 1; }
  std::string Summary() const;

  /// With no GPU at all it says why on standard error, and the model runs on the CPU.
  void EnableUseGpu(uint64_t pool_mb, int device = 0, Precision precision = Precision::kFloat32);
  /// The device of a plugin. On any device, the model keeps its own dtypes.
  void EnableCustomDevice(const std::string& type, int device = 0,
                          Precision precision = Precision::kFloat32);
  template <class... Options>
  void EnableXpu(const Options&... /*tuning*/) {
    EnableCustomDevice("xpu", xpu_index_);
  }
  void SetXpuDeviceId(int device = 0) {
    xpu_index_ = device;
    if (use_xpu()) EnableXpu();
  }
  void DisableGpu() {
    if (use_gpu()) EnableCustomDevice("cpu");
  }
  bool use_gpu() const { return device_kind_ == "gpu"; }
  bool use_xpu() const { return device_kind_ == "xpu"; }
  bool use_custom_device() const { return device_kind_ != "cpu" && !use_gpu() && !use_xpu(); }
  std::string custom_device_type() const { return use_custom_device() ? device_kind_ : ""; }
  int gpu_device_id() const { return use_gpu() ? device_index_ : 0; }
  int custom_device_id() const { return use_custom_device() ? device_index_ : 0; }

  // These tune Paddle's engines. The model keeps its own dtypes.
  void EnableONEDNN() { onednn_ = true; }
  void DisableONEDNN() { onednn_ = false; }
  bool onednn_enabled() const { return onednn_; }
  void EnableMKLDNN() { onednn_ = true; }
  void DisableMKLDNN() { onednn_ = false; }
  bool mkldnn_enabled() const { return onednn_; }
  void SetOnednnCacheCapacity(int /*capacity*/) {}
  void SetMkldnnCacheCapacity(int /*capacity*/) {}
  void EnableOnednnBfloat16() { bfloat16_ = true; }
  void EnableMkldnnBfloat16() { bfloat16_ = true; }
  void EnableOnednnInt8(const Names& /*ops*/ = {}) {}
  void EnableMkldnnInt8(const Names& /*ops*/ = {}) {}
  void DisableOnednnFcPasses() {}
  void DisableMkldnnFcPasses() {}
  void SetONEDNNOp(const Names& /*ops*/) {}
  void SetMKLDNNOp(const Names& /*ops*/) {}
  void SetBfloat16Op(const Names& /*ops*/) {}
  void SwitchIrOptim(int on = 1) { ir_optim_ = on != 0; }
  bool ir_optim() const { return ir_optim_; }
  void SwitchIrDebug(int /*on*/ = 1, const std::vector<std::string>& /*passes*/ = {}) {}
  void SwitchUseFeedFetchOps(int /*on*/ = 1) {}
  void SwitchSpecifyInputNames(bool /*on*/ = true) {}
  void EnableNewIR(bool on = true) { new_ir_ = on; }
  bool new_ir_enabled() const { return new_ir_; }
  void EnableNewExecutor(bool on = true) { new_executor_ = on; }
  bool new_executor_enabled() const { return new_executor_; }
  void EnableMemoryOptim(bool on = true) { memory_optim_ = on; }
  bool enable_memory_optim() const { return memory_optim_; }
  void DisableGlogInfo() { quiet_ = true; }
  bool glog_info_disabled() const { return quiet_; }
  void SetOptimizationLevel(int /*level*/) {}
  void SetOptimCacheDir(const std::string& /*folder*/) {}
  void EnableSaveOptimModel(bool /*on*/) {}
  void UseOptimizedModel(bool /*on*/ = true) {}
  void EnableCINN() {}
  void EnableCustomPasses(const std::vector<std::string>& /*passes*/, bool /*only*/ = false) {}
  void EnableOpenVINOEngine(Precision /*precision*/) {}
  void DisableONNXRuntime() {}
  void DeletePass(const std::string& /*name*/) {}
  PassStrategy* pass_builder() const { return &passes_; }

  // These say on standard error that the model runs without them, as in Paddle's CPU build.
  void EnableONNXRuntime();
  void EnableORTOptimization() { EnableONNXRuntime(); }
  void EnableProfile();

  // These raise.
  void EnableTensorRtEngine(int64_t /*workspace*/ = 0, int /*batch*/ = 1, int /*subgraph*/ = 3,
                            Precision /*precision*/ = Precision::kFloat32, bool /*saved*/ = false,
                            bool /*calibrated*/ = true, bool /*graph*/ = false) {
    detail::refuse("TensorRT");
  }
  void CollectShapeRangeInfo(const std::string& /*path*/) {
    detail::refuse("TensorRT's file of shape ranges");
  }

  // These only tune accelerators.
  bool tensorrt_engine_enabled() const { return false; }
  void EnableCUDNN() {}
  void EnableGpuMultiStream() {}
  void EnableLowPrecisionIO(bool /*on*/ = true) {}
  void EnableTensorRTMemoryOptim(bool /*on*/ = true, int /*group*/ = 0) {}
  void EnableTunedTensorRtDynamicShape(const std::string& /*path*/ = "", bool /*build*/ = true) {}
  void SetTRTDynamicShapeInfo(const Shapes& /*least*/, const Shapes& /*most*/,
                              const Shapes& /*usual*/, bool /*no_half*/ = false) {}
  void Exp_DisableTensorRtOPs(const std::vector<std::string>& /*ops*/) {}
  void Exp_DisableMixedPrecisionOps(const Names& /*ops*/) {}
  void Exp_EnableMixedPrecisionOps(const Names& /*ops*/) {}

 private:
  friend class Predictor;

  std::string model_dir_, program_, params_;
  bool from_memory_ = false;
  std::string device_kind_ = "cpu";
  int device_index_ = 0, xpu_index_ = 0, threads_ = 0;
  bool onednn_ = true, ir_optim_ = true;
  bool new_ir_ = false, new_executor_ = false, memory_optim_ = false, quiet_ = false;
  bool bfloat16_ = false;
  mutable PassStrategy passes_;
};

/// One input or output of a predictor. It serves for every run, on any thread.
class Tensor {
 public:
  const std::string& name() const { return name_; }
  std::vector<int> shape() const;
  DataType type() const;
  /// That of its elements, or else the predictor's.
  PlaceType place() const;
  std::vector<std::vector<size_t>> lod() const;

  /// Sets the shape of the elements that the next three calls take.
  void Reshape(const std::vector<int>& shape);
  template <class T>
  void CopyFromCpu(const T* data) {
    copy_in(detail::type_of(data), data);
  }
  /// Elements for the caller to fill in. Each run reads them as they are then. Here and below,
  /// `place` is the CPU or the predictor's.
  template <class T>
  T* mutable_data(PlaceType place) {
    return static_cast<T*>(allocate(detail::type_of(static_cast<T*>(nullptr)), place));
  }
  /// Each run reads `data` as it is then, so it must outlive them.
  template <class T>
  void ShareExternalData(const T* data, const std::vector<int>& shape, PlaceType place) {
    share(detail::type_of(data), data, shape, place);
  }
  /// Outputs that follow this input row by row get the same LoD.
  void SetLoD(const std::vector<std::vector<size_t>>& lod);

  /// `T` must be the type of the elements.
  template <class T>
  void CopyToCpu(T* data) const {
    copy_out(detail::type_of(data), data);
  }
  /// The elements where they are, to read until this thread's next run.
  template <class T>
  T* data(PlaceType* place, int* size) const {
    return static_cast<T*>(elements(detail::type_of(static_cast<T*>(nullptr)), place, size));
  }

 private:
  friend class Predictor;
  Tensor(detail::Loaded loaded, std::string name, bool output);

  void copy_in(DataType type, const void* data);
  void* allocate(DataType type, PlaceType place);
  void share(DataType type, const void* data, const std::vector<int>& shape, PlaceType place);
  void copy_out(DataType type, void* data) const;
  void* elements(DataType type, PlaceType* place, int* size) const;

  detail::Loaded loaded_;
  std::string name_;
  size_t port_;
};

/// A loaded model. Threads may share one: each gets the answers to its own inputs.
class Predictor {
 public:
  explicit Predictor(const Config& config);

  std::vector<std::string> GetInputNames() const;
  std::vector<std::string> GetOutputNames() const;
  /// As the model declares them, with -1 for any size.
  std::map<std::string, std::vector<int64_t>> GetInputTensorShape() const;
  std::map<std::string, std::vector<int64_t>> GetOutputTensorShape() const;
  std::map<std::string, DataType> GetInputTypes() const;
  std::map<std::string, DataType> GetOutputTypes() const;
  std::unique_ptr<Tensor> GetInputHandle(const std::string& name);
  std::unique_ptr<Tensor> GetOutputHandle(const std::string& name);

  /// Returns true, or else raises.
  bool Run();
  /// One with handles of its own, which shares the weights and the compiled code.
  std::unique_ptr<Predictor> Clone() const;
  /// Frees memory that recent runs have not needed. It is quick, and returns 0.
  uint64_t TryShrinkMemory();
  void ClearIntermediateTensor() { TryShrinkMemory(); }

 private:
  explicit Predictor(detail::Loaded loaded) : loaded_(std::move(loaded)) {}

  detail::Loaded loaded_;
};

inline std::shared_ptr<Predictor> CreatePredictor(const Config& config) {
  return std::make_shared<Predictor>(config);
}
int GetNumBytesOfDataType(DataType type);
std::string GetVersion();
inline std::tuple<int, int, int> GetTrtCompileVersion() { return {}; }
inline std::tuple<int, int, int> GetTrtRuntimeVersion() { return {}; }

namespace services {

/// A predictor and its clones.
class PredictorPool {
 public:
  explicit PredictorPool(const Config& config, size_t size = 1);

  Predictor* Retrieve(size_t index);
  /// Paddle's spelling until 2.6.
  Predictor* Retrive(size_t index) { return Retrieve(index); }

 private:
  std::vector<std::unique_ptr<Predictor>> predictors_;
};

}  // namespace services
}  // namespace paddle_infer

namespace paddle {
using AnalysisConfig = paddle_infer::Config;
using PaddleDType = paddle_infer::DataType;
using PaddlePlace = paddle_infer::PlaceType;
}  // namespace paddle

#pragma GCC visibility pop
