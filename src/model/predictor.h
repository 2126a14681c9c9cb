// A model behind named inputs and outputs, which any thread may fill, run and read.
#pragma once

#include <memory>
#include <mutex>

#include "model/model.h"
#include "run/tensor.h"

namespace proa::model {

struct ModelFiles {
  std::filesystem::path program, parameters;
};
/// From a program and its parameters, a folder and the files' prefix, or a folder that holds one
/// model. Raises if there is no such program.
ModelFiles find_model(const std::filesystem::path& first, const std::filesystem::path& second = {});

/// What stands at an input or an output. Its array has no buffer until it is filled.
struct Batch {
  Packed array;
  Lod lod;
  /// The elements stay the caller's, who may change them between runs.
  bool shared = false;
};

/// It needs the runtime's lock. If the batch is `shared`, a later write to `x` changes it.
Batch batch_of(const Tensor& x, bool shared);
/// It takes over the buffer, which must be row-major.
Tensor tensor_of(Batch batch);

/// Ports are numbered with the inputs first, then the outputs. Each keeps a batch for each thread
/// (see model/predictor_slot.h). Only a run on tensors needs the runtime's lock.
class Predictor {
 public:
  /// Runs take at most `threads` threads; with 0, as many as the process does. Inputs may be on any
  /// device, and outputs are on this one. See Runner for `allows_bfloat16`.
  Predictor(Model model, int threads, Device& device = cpu_device(), bool allows_bfloat16 = false);
  ~Predictor();
  /// It has ports and state of its own, and shares the weights, the plans and the code.
  std::shared_ptr<Predictor> clone() const;

  Device& device() const;
  std::span<const program::Port> declared(bool outputs) const;
  std::vector<std::string> names(bool outputs) const;
  /// Looks first among the outputs or the inputs, and then among the others.
  size_t find_port(std::string_view name, bool output) const;

  /// Its array may lack the elements, which `read` gives.
  Batch look(size_t port) const;
  /// Keeps the elements if there are as many.
  void reshape(size_t port, Ints shape);
  void set_lod(size_t port, Lod lod);
  /// Takes the array as it is. The port keeps its LoD, unless the batch has one.
  void feed(size_t port, Batch batch);
  /// Feeds a copy of row-major elements.
  void copy_in(size_t port, DType dtype, Ints shape, const void* elements);

  void run();
  /// Feeds all inputs, runs, and gives all outputs. It lets go of the lock meanwhile.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

  /// The elements are shared with the port. These two raise if they have another dtype.
  Packed read(size_t port, DType dtype);
  void copy_out(size_t port, DType dtype, void* elements);
  /// The elements are the caller's alone, in the host's memory.
  Packed take(size_t port);

  /// Frees what ended threads have left and recent runs have not needed.
  void shrink_memory();

 private:
  class Engine;
  struct Ports;
  /// The parameters that the model assigns. If there are any, runs take turns.
  struct State {
    std::vector<Packed> values;
    std::mutex turn;
  };
  Predictor(const Predictor& original);

  Packed read(size_t port);
  void change_input(size_t port, const std::function<void(Batch&)>& change);
  std::vector<Batch> run_fed(std::vector<Batch> inputs,
                             const std::vector<std::weak_ptr<const void>>& readers);

  State state_;
  std::shared_ptr<const Engine> engine_;
  int threads_;
  std::unique_ptr<Ports> ports_;
};

}  // namespace proa::model
