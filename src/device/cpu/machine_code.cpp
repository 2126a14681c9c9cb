#include "device/cpu/machine_code.h"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/Memory.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <sys/mman.h>

#include <fstream>
#include <mutex>

#include "core/error.h"
#include "device/cpu/fork_gate.h"
#include "device/cpu/instructions.h"
#include "device/cpu/pages.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

constexpr const char* kEntryName = "kernel";

using LlvmGate = ForkGate<llvm::Module>;
[[maybe_unused]] const int fork_handlers = LlvmGate::install();

/// The least processor that has the target's instructions.
const char* baseline_processor() {
  const std::string& name = target().name;
  if (name == "neon") return "generic";
  return name == "avx512" ? "x86-64-v4" : name == "avx2" ? "x86-64-v3" : "x86-64";
}

/// A TargetMachine caches what it has worked out, without a lock, so each thread has its own.
llvm::TargetMachine& target_machine() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
  thread_local std::unique_ptr<llvm::TargetMachine> machine;
  if (!machine) {
    const std::string triple = llvm::sys::getProcessTriple();
    std::string error;
    const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, error);
    PROA_INVARIANT(found != nullptr, "{}", error);
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    machine.reset(found->createTargetMachine(triple, baseline_processor(), "", options,
                                             llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                             llvm::CodeGenOptLevel::Less));
  }
  return *machine;
}

llvm::Function& declare_entry(llvm::Module& module) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::get(context, 0);
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(context), {pointer, pointer}, false);
  auto* entry = llvm::Function::Create(type, llvm::Function::ExternalLinkage, kEntryName, module);
  entry->setDoesNotThrow();
  entry->addFnAttr("tune-cpu", host_processor());
  // Tuned for Intel, LLVM would otherwise split every 512-bit vector in two.
  entry->addFnAttr("prefer-vector-width", "512");
  entry->addFnAttr("min-legal-vector-width", "512");
  return *entry;
}

/// `what` is an object file or assembly. The module's IR goes to `listing`, if there is one.
std::string compile(const std::function<void()>& generate, llvm::CodeGenFileType what,
                    std::string* listing = nullptr) {
  llvm::TargetMachine& machine = target_machine();
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("", context);
  module.setDataLayout(machine.createDataLayout());
  module.setTargetTriple(machine.getTargetTriple().str());
  llvm::Function& entry = declare_entry(module);
  write_body(entry, generate);
  if (listing != nullptr) llvm::raw_string_ostream(*listing) << module;

  // The back end would crash on what the verifier refuses.
  std::string faults;
  llvm::raw_string_ostream fault_stream(faults);
  PROA_INVARIANT(!llvm::verifyFunction(entry, &fault_stream), "invalid kernel: {}", faults);

  llvm::SmallString<0> output;
  {
    llvm::raw_svector_ostream stream(output);
    llvm::legacy::PassManager passes;
    const bool refused = machine.addPassesToEmitFile(passes, stream, nullptr, what);
    PROA_INVARIANT(!refused, "LLVM cannot write code for {}", target().name);
    passes.run(module);
  }
  return std::string(output);
}

/// Places all of an object's sections in one run of pages. A kernel has no variables, so the whole
/// run becomes read-only and executable.
class Loader final : public llvm::RuntimeDyld::MemoryManager, public llvm::LegacyJITSymbolResolver {
 public:
  explicit Loader(int64_t bytes) : pages_(std::make_shared<Pages>(bytes)) {}
  const std::shared_ptr<Pages>& pages() const { return pages_; }

  uint8_t* allocateCodeSection(uintptr_t bytes, unsigned alignment, unsigned /*id*/,
                               llvm::StringRef /*name*/) override {
    const uint64_t start = llvm::alignTo(used_, std::max(alignment, 16U));
    used_ = start + bytes;
    if (std::cmp_greater(used_, pages_->bytes())) return nullptr;
    return reinterpret_cast<uint8_t*>(pages_->data() + start);
  }
  uint8_t* allocateDataSection(uintptr_t bytes, unsigned alignment, unsigned id,
                               llvm::StringRef name, bool /*read_only*/) override {
    return allocateCodeSection(bytes, alignment, id, name);
  }
  // No exception passes through a kernel.
  void registerEHFrames(uint8_t* /*frames*/, uint64_t /*address*/, size_t /*bytes*/) override {}
  void deregisterEHFrames() override {}
  bool finalizeMemory(std::string* /*error*/ = nullptr) override {
    llvm::sys::Memory::InvalidateInstructionCache(pages_->data(), used_);
    return mprotect(pages_->data(), pages_->bytes(), PROT_READ | PROT_EXEC) != 0;
  }

  llvm::JITSymbol findSymbol(const std::string& name) override {
    return {reinterpret_cast<uintptr_t>(dlsym(RTLD_DEFAULT, name.c_str())),
            llvm::JITSymbolFlags::Exported};
  }
  llvm::JITSymbol findSymbolInLogicalDylib(const std::string& /*name*/) override { return nullptr; }

 private:
  std::shared_ptr<Pages> pages_;
  uint64_t used_ = 0;
};

}  // namespace

std::string host_processor() {
  static std::once_flag once;
  static llvm::StringRef name;
  std::call_once(once, [] { name = llvm::sys::getHostCPUName(); });
  return name.str();
}

std::string compile_object(const std::function<void()>& generate, const std::string& dump_path) {
  const auto inside = LlvmGate::enter();
  if (!dump_path.empty()) {
    std::string listing;
    std::ofstream(dump_path + ".s")
        << compile(generate, llvm::CodeGenFileType::AssemblyFile, &listing);
    std::ofstream(dump_path + ".ll") << listing;
  }
  return compile(generate, llvm::CodeGenFileType::ObjectFile);
}

std::pair<Code, int64_t> load_object(std::string_view object) {
  const auto inside = LlvmGate::enter();
  auto file = llvm::object::ObjectFile::createObjectFile({object, kEntryName});
  PROA_INVARIANT(bool{file}, "cannot read a kernel: {}", llvm::toString(file.takeError()));
  // A stub takes no more room than the relocation that asks for it, nor padding than a header.
  Loader loader(std::ssize(object) + 256);
  llvm::RuntimeDyld linker(loader, loader);
  linker.loadObject(**file);
  if (!linker.hasError()) linker.resolveRelocations();
  PROA_INVARIANT(!linker.hasError(), "cannot link a kernel: {}", linker.getErrorString().str());
  if (loader.finalizeMemory()) {
    fail(ErrorKind::System, "cannot make a kernel executable: {}",
         std::generic_category().message(errno));
  }
  const auto entry =
      reinterpret_cast<decltype(Code::entry)>(linker.getSymbolLocalAddress(kEntryName));
  return {{entry, loader.pages()}, loader.pages()->bytes()};
}

}  // namespace proa::cpu
