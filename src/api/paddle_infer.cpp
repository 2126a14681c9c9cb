#include "proa/paddle_infer.h"

#include <algorithm>
#include <climits>
#include <cstdio>

#include "core/error.h"
#include "device/plugin.h"
#include "model/predictor.h"

namespace paddle_infer {

using proa::DType;
using proa::ErrorKind;
using proa::fail;
using proa::Ints;
using proa::Packed;
namespace model = proa::model;

void detail::refuse(const std::string& feature) {
  fail(ErrorKind::Runtime, "{} is not available in proa", feature);
}

namespace {

/// By DataType.
constexpr std::array kDTypes{DType::Float32, DType::Int64,   DType::Int32,
                             DType::UInt8,   DType::Int8,    DType::Float16,
                             DType::Bool,    DType::Float64, DType::BFloat16};

DataType data_type(DType dtype) {
  const auto* found = std::ranges::find(kDTypes, dtype);
  if (found == kDTypes.end()) fail(ErrorKind::NotImplemented, "there is no DataType for {}", dtype);
  return static_cast<DataType>(found - kDTypes.begin());
}

int narrowed(int64_t size) {
  if (size > INT_MAX) fail(ErrorKind::Value, "the size {} does not fit in an int", size);
  return static_cast<int>(size);
}

template <class To, class From>
std::vector<std::vector<To>> lod_as(const std::vector<std::vector<From>>& lod) {
  std::vector<std::vector<To>> levels;
  for (const std::vector<From>& level : lod) levels.emplace_back(level.begin(), level.end());
  return levels;
}

PlaceType place_of(const proa::Device& device) {
  if (device.is_cpu()) return PlaceType::kCPU;
  if (device.kind() == "gpu") return PlaceType::kGPU;
  return device.kind() == "xpu" ? PlaceType::kXPU : PlaceType::kCUSTOM;
}

proa::Device& device_at(PlaceType place, const model::Predictor& predictor) {
  if (place == PlaceType::kCPU) return proa::cpu_device();
  if (place != place_of(predictor.device())) {
    fail(ErrorKind::Value,
         "a predictor on {} takes only its own place or PlaceType::kCPU, got place {}",
         predictor.device().name(), static_cast<int>(place));
  }
  return predictor.device();
}

void warn(const std::string& message) { std::fprintf(stderr, "proa: %s\n", message.c_str()); }

template <class Field>
auto by_name(std::span<const proa::program::Port> ports, const Field& field) {
  std::map<std::string, decltype(field(ports[0]))> fields;
  for (const auto& port : ports) fields[port.name] = field(port);
  return fields;
}

Ints declared_shape(const proa::program::Port& port) { return port.shape.value_or(Ints()); }
DataType declared_type(const proa::program::Port& port) { return data_type(port.dtype); }

}  // namespace

void Config::SetModel(const std::string& model_dir) {
  model_dir_ = model_dir;
  program_ = params_ = "";
  from_memory_ = false;
}

void Config::SetModel(const std::string& program, const std::string& params) {
  const model::ModelFiles files = model::find_model(program, params);
  SetModel("");
  program_ = files.program;
  params_ = files.parameters;
}

void Config::SetModelBuffer(const char* program, size_t program_size, const char* params,
                            size_t params_size) {
  program_.assign(program, program_size);
  params_.assign(params, params_size);
  from_memory_ = true;
}

std::string Config::Summary() const {
  return proa::format("model: {}\ncpu_math_thread: {}\n",
                      from_memory_ ? "in memory" : model_dir_ + program_,
                      threads_ > 0 ? proa::to_text(threads_) : "every core");
}

void Config::EnableUseGpu(uint64_t /*pool_mb*/, int device, Precision precision) {
  try {
    proa::device_count("gpu");
  } catch (const proa::Error& error) {
    warn(proa::format("the model runs on the CPU: {}", error.what()));
    return EnableCustomDevice("cpu");
  }
  EnableCustomDevice("gpu", device, precision);
}

void Config::EnableCustomDevice(const std::string& type, int device, Precision /*precision*/) {
  proa::open_device(type, device);
  device_kind_ = type;
  device_index_ = device;
}

void Config::EnableONNXRuntime() { warn("models run without ONNX Runtime"); }
void Config::EnableProfile() {
  warn("the predictor keeps no profile; `proa bench MODEL` times each step");
}

Tensor::Tensor(detail::Loaded loaded, std::string name, bool output)
    : loaded_(std::move(loaded)),
      name_(std::move(name)),
      port_(loaded_->find_port(name_, output)) {}

std::vector<int> Tensor::shape() const {
  const Ints sizes = loaded_->look(port_).array.shape;
  std::vector<int> shape(sizes.size());
  std::ranges::transform(sizes, shape.begin(), narrowed);
  return shape;
}

DataType Tensor::type() const { return data_type(loaded_->look(port_).array.dtype); }

PlaceType Tensor::place() const {
  const Packed array = loaded_->look(port_).array;
  return place_of(array.buffer ? *array.device : loaded_->device());
}

std::vector<std::vector<size_t>> Tensor::lod() const {
  return lod_as<size_t>(loaded_->look(port_).lod);
}

void Tensor::SetLoD(const std::vector<std::vector<size_t>>& lod) {
  loaded_->set_lod(port_, lod_as<int64_t>(lod));
}

void Tensor::Reshape(const std::vector<int>& shape) {
  loaded_->reshape(port_, Ints(shape.begin(), shape.end()));
}

void Tensor::copy_in(DataType type, const void* data) {
  Ints shape = loaded_->look(port_).array.shape;
  if (shape == Ints{0} && data) {
    fail(ErrorKind::Value, "the input '{}' has no shape: call Reshape before CopyFromCpu", name_);
  }
  loaded_->copy_in(port_, kDTypes[type], std::move(shape), data);
}

void* Tensor::allocate(DataType type, PlaceType place) {
  proa::Device& device = device_at(place, *loaded_);
  model::Batch batch = loaded_->look(port_);
  const Packed& array = batch.array;
  if (!batch.shared || !array.buffer || array.dtype != kDTypes[type] || array.device != &device) {
    batch.array = Packed::empty(kDTypes[type], array.shape, device);
  }
  // Work that is queued may still use the memory.
  finish_work(device);
  loaded_->feed(port_, {.array = array, .shared = true});
  return array.data();
}

void Tensor::share(DataType type, const void* data, const std::vector<int>& shape,
                   PlaceType place) {
  Packed array{.dtype = kDTypes[type],
               .shape = Ints(shape.begin(), shape.end()),
               .device = &device_at(place, *loaded_)};
  const int64_t bytes = proa::Geometry::row_major(array.dtype, array.shape).bytes();
  array.buffer = proa::Buffer::borrow(static_cast<std::byte*>(const_cast<void*>(data)), bytes, {});
  loaded_->feed(port_, {.array = std::move(array), .shared = true});
}

void Tensor::copy_out(DataType type, void* data) const {
  loaded_->copy_out(port_, kDTypes[type], data);
}

void* Tensor::elements(DataType type, PlaceType* place, int* size) const {
  const Packed array = loaded_->read(port_, kDTypes[type]);
  finish_work(*array.device);
  if (place) *place = place_of(*array.device);
  if (size) *size = narrowed(array.numel());
  return array.data();
}

Predictor::Predictor(const Config& config) {
  const auto load = [&] {
    if (config.from_memory_) return model::parse_model(config.program_, config.params_);
    const auto [program, parameters] = model::find_model(
        config.program_.empty() ? config.model_dir_ : config.program_, config.params_);
    return model::read_model(program, parameters);
  };
  loaded_ = std::make_shared<model::Predictor>(
      load(), config.threads_, proa::open_device(config.device_kind_, config.device_index_),
      config.bfloat16_);
}

std::vector<std::string> Predictor::GetInputNames() const { return loaded_->names(false); }
std::vector<std::string> Predictor::GetOutputNames() const { return loaded_->names(true); }
std::map<std::string, Ints> Predictor::GetInputTensorShape() const {
  return by_name(loaded_->declared(false), declared_shape);
}
std::map<std::string, Ints> Predictor::GetOutputTensorShape() const {
  return by_name(loaded_->declared(true), declared_shape);
}
std::map<std::string, DataType> Predictor::GetInputTypes() const {
  return by_name(loaded_->declared(false), declared_type);
}
std::map<std::string, DataType> Predictor::GetOutputTypes() const {
  return by_name(loaded_->declared(true), declared_type);
}
std::unique_ptr<Tensor> Predictor::GetInputHandle(const std::string& name) {
  return std::unique_ptr<Tensor>(new Tensor(loaded_, name, false));
}
std::unique_ptr<Tensor> Predictor::GetOutputHandle(const std::string& name) {
  return std::unique_ptr<Tensor>(new Tensor(loaded_, name, true));
}

bool Predictor::Run() {
  loaded_->run();
  return true;
}

std::unique_ptr<Predictor> Predictor::Clone() const {
  return std::unique_ptr<Predictor>(new Predictor(loaded_->clone()));
}

uint64_t Predictor::TryShrinkMemory() {
  loaded_->shrink_memory();
  return 0;
}

int GetNumBytesOfDataType(DataType type) { return narrowed(size_of(kDTypes.at(type))); }

std::string GetVersion() { return "version: 3.3.1\ncommit: proa-" PROA_VERSION "\nbranch: proa\n"; }

services::PredictorPool::PredictorPool(const Config& config, size_t size) {
  if (size == 0) fail(ErrorKind::Value, "PredictorPool: size must be at least 1, got 0");
  predictors_.push_back(std::make_unique<Predictor>(config));
  while (predictors_.size() < size) predictors_.push_back(predictors_[0]->Clone());
}

Predictor* services::PredictorPool::Retrieve(size_t index) {
  if (index >= predictors_.size()) {
    fail(ErrorKind::Value, "Retrieve: there are {} predictors, got {}", predictors_.size(), index);
  }
  return predictors_[index].get();
}

}  // namespace paddle_infer
