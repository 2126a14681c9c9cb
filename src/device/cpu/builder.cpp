// Registers, memory and control flow as LLVM IR. A bool is an i1, and a half float an i16.
#include "device/cpu/builder.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <array>
#include <map>

#include "core/error.h"
#include "device/cpu/instructions.h"

namespace proa::cpu {
namespace {

using llvm::BasicBlock;
using llvm::Intrinsic::ID;
namespace intrinsics = llvm::Intrinsic;

/// The function that this thread is writing.
struct Writer {
  llvm::Function& function;
  /// Writes before the body, where a value is visible to all of it.
  llvm::IRBuilder<> entry;
  llvm::IRBuilder<> body;
  std::map<std::pair<int, int>, llvm::Value*> arguments;
};
thread_local Writer* writer = nullptr;

llvm::IRBuilder<>& ir() {
  PROA_INVARIANT(writer != nullptr, "a register is used outside code_for");
  return writer->body;
}

bool has_float_type(DType dtype) { return is_float(dtype) && !is_half(dtype); }

llvm::Type* type_of(DType dtype, int lanes = 1) {
  PROA_INVARIANT(!is_complex(dtype), "a register cannot hold {}", dtype);
  llvm::Type* element = ir().getIntNTy(dtype == DType::Bool ? 1 : 8 * size_of(dtype));
  if (has_float_type(dtype)) element = size_of(dtype) == 4 ? ir().getFloatTy() : ir().getDoubleTy();
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

/// In memory a bool is a byte.
DType stored(DType dtype) { return dtype == DType::Bool ? DType::UInt8 : dtype; }
llvm::Align alignment(DType dtype) { return llvm::Align(size_of(dtype)); }

llvm::Constant* element_constant(Scalar number, DType dtype) {
  llvm::Type* type = type_of(dtype);
  if (has_float_type(dtype)) return llvm::ConstantFP::get(type, number.to(dtype).real());
  uint64_t bits = 0;
  number.store(dtype, reinterpret_cast<std::byte*>(&bits));
  return llvm::ConstantInt::get(type, bits);
}

llvm::Value* argument(int array, int slot, llvm::Type* type) {
  llvm::Value*& value = writer->arguments[{array, slot}];
  if (value == nullptr) {
    llvm::IRBuilder<>& entry = writer->entry;
    value = entry.CreateLoad(type,
                             entry.CreateConstGEP1_64(type, writer->function.getArg(array), slot));
  }
  return value;
}

/// `x` as a register of this dtype and width, which a literal or a scalar can become.
Reg conformed(const Reg& x, DType dtype, int lanes) {
  PROA_INVARIANT(x.defined(), "a register is undefined");
  if (x.is_literal()) return constant(*uniform_value(x), dtype, lanes);
  PROA_INVARIANT(x.dtype() == dtype, "expected a register of {}, got {}", dtype, x.dtype());
  return splat(x, lanes);
}
llvm::Value* index_value(const Reg& x) { return conformed(x, DType::Int64, 1).value(); }
llvm::Value* mask_value(const Reg& x, int lanes) {
  return conformed(x, DType::Bool, lanes).value();
}

/// Whether a mask leaves any lane out.
bool restricts(const Reg& mask) {
  if (!mask.defined()) return false;
  const std::optional<Scalar> uniform = uniform_value(mask);
  return !uniform || !uniform->truth();
}

llvm::Value* addresses(const Pointer& base, const Reg& offsets) {
  PROA_INVARIANT(is_integer(offsets.dtype()), "an offset cannot be {}", offsets.dtype());
  const Reg index = offsets.dtype() == DType::Int32 ? offsets : cast(offsets, DType::Int64);
  return ir().CreateGEP(type_of(stored(base.dtype)), base.value, index.value());
}

llvm::Value* bytes_to_store(const Pointer& to, const Reg& x, int lanes) {
  return cast(conformed(x, to.dtype, lanes), stored(to.dtype)).value();
}

BasicBlock* new_block() { return BasicBlock::Create(ir().getContext(), "", &writer->function); }

llvm::MDNode* weights(uint32_t if_true, uint32_t if_false) {
  return llvm::MDBuilder(ir().getContext()).createBranchWeights(if_true, if_false);
}

Reg joined(const Reg& a, BasicBlock* from_a, const Reg& b, BasicBlock* from_b) {
  llvm::PHINode* phi = ir().CreatePHI(a.value()->getType(), 2);
  phi->addIncoming(a.value(), from_a);
  phi->addIncoming(b.value(), from_b);
  return {phi, a.dtype(), a.lanes()};
}

Regs weighted_branch(const Reg& condition, const std::function<Regs()>& if_true,
                     const std::function<Regs()>& if_false, llvm::MDNode* odds) {
  if (const auto known = condition.known()) return *known != 0 ? if_true() : if_false();
  std::array<BasicBlock*, 2> blocks{new_block(), new_block()};
  ir().CreateCondBr(mask_value(condition, 1), blocks[0], blocks[1], odds);
  std::array<Regs, 2> sides;
  for (const int side : {0, 1}) {
    ir().SetInsertPoint(blocks[side]);
    sides[side] = side == 0 ? if_true() : if_false();
    blocks[side] = ir().GetInsertBlock();
  }
  PROA_INVARIANT(sides[0].size() == sides[1].size(), "a branch's sides give {} and {} registers",
                 sides[0].size(), sides[1].size());
  BasicBlock* after = new_block();
  Regs results;
  for (size_t i = 0; i < sides[0].size(); ++i) {
    const DType dtype = sides[sides[0][i].is_literal() ? 1 : 0][i].dtype();
    const int lanes = std::max(sides[0][i].lanes(), sides[1][i].lanes());
    for (const int side : {0, 1}) {
      ir().SetInsertPoint(blocks[side]);
      sides[side][i] = conformed(sides[side][i], dtype, lanes);
    }
    ir().SetInsertPoint(after);
    results.push_back(joined(sides[0][i], blocks[0], sides[1][i], blocks[1]));
  }
  for (BasicBlock* block : blocks) llvm::BranchInst::Create(after, block);
  ir().SetInsertPoint(after);
  return results;
}

llvm::Value* float_instruction(ElementOp op, llvm::ArrayRef<llvm::Value*> x) {
  const auto call = [&](ID id) { return ir().CreateIntrinsic(id, {x[0]->getType()}, x); };
  switch (op) {
    case ElementOp::Neg: return ir().CreateFNeg(x[0]);
    case ElementOp::Abs: return call(intrinsics::fabs);
    case ElementOp::Floor: return call(intrinsics::floor);
    case ElementOp::Ceil: return call(intrinsics::ceil);
    case ElementOp::Round: return call(intrinsics::roundeven);
    case ElementOp::Trunc: return call(intrinsics::trunc);
    case ElementOp::Sqrt: return call(intrinsics::sqrt);
    case ElementOp::Add: return ir().CreateFAdd(x[0], x[1]);
    case ElementOp::Sub: return ir().CreateFSub(x[0], x[1]);
    case ElementOp::Mul: return ir().CreateFMul(x[0], x[1]);
    case ElementOp::Div: return ir().CreateFDiv(x[0], x[1]);
    case ElementOp::Equal: return ir().CreateFCmpOEQ(x[0], x[1]);
    case ElementOp::Less: return ir().CreateFCmpOLT(x[0], x[1]);
    case ElementOp::LessEqual: return ir().CreateFCmpOLE(x[0], x[1]);
    case ElementOp::Fma: return call(intrinsics::fma);
    default: PROA_UNREACHABLE("no instruction does {} on floats", op);
  }
}

llvm::Value* integer_instruction(ElementOp op, bool is_signed, llvm::ArrayRef<llvm::Value*> x) {
  const auto call = [&](ID id) { return ir().CreateBinaryIntrinsic(id, x[0], x[1]); };
  switch (op) {
    case ElementOp::Neg: return ir().CreateNeg(x[0]);
    case ElementOp::Abs: return ir().CreateBinaryIntrinsic(intrinsics::abs, x[0], ir().getFalse());
    case ElementOp::Not: return ir().CreateNot(x[0]);
    case ElementOp::Add: return ir().CreateAdd(x[0], x[1]);
    case ElementOp::Sub: return ir().CreateSub(x[0], x[1]);
    case ElementOp::Mul: return ir().CreateMul(x[0], x[1]);
    case ElementOp::Div:
      return is_signed ? ir().CreateSDiv(x[0], x[1]) : ir().CreateUDiv(x[0], x[1]);
    case ElementOp::Max: return call(is_signed ? intrinsics::smax : intrinsics::umax);
    case ElementOp::Min: return call(is_signed ? intrinsics::smin : intrinsics::umin);
    case ElementOp::And: return ir().CreateAnd(x[0], x[1]);
    case ElementOp::Or: return ir().CreateOr(x[0], x[1]);
    case ElementOp::Xor: return ir().CreateXor(x[0], x[1]);
    case ElementOp::ShiftLeft: return ir().CreateShl(x[0], x[1]);
    case ElementOp::ShiftRight:
      return is_signed ? ir().CreateAShr(x[0], x[1]) : ir().CreateLShr(x[0], x[1]);
    case ElementOp::Equal: return ir().CreateICmpEQ(x[0], x[1]);
    case ElementOp::Less:
      return is_signed ? ir().CreateICmpSLT(x[0], x[1]) : ir().CreateICmpULT(x[0], x[1]);
    case ElementOp::LessEqual:
      return is_signed ? ir().CreateICmpSLE(x[0], x[1]) : ir().CreateICmpULE(x[0], x[1]);
    default: PROA_UNREACHABLE("no instruction does {} on integers", op);
  }
}

llvm::SmallVector<llvm::Value*> values_of(const Regs& registers) {
  llvm::SmallVector<llvm::Value*> values;
  for (const Reg& x : registers) values.push_back(x.value());
  return values;
}

/// Calls an external function or an intrinsic whose result is like its first operand.
Reg call(std::string_view name, const Regs& operands) {
  llvm::SmallVector<llvm::Type*> types;
  for (const Reg& x : operands) types.push_back(x.value()->getType());
  const llvm::FunctionCallee callee = writer->function.getParent()->getOrInsertFunction(
      name, llvm::FunctionType::get(types[0], types, false));
  return {ir().CreateCall(callee, values_of(operands)), operands[0].dtype(), operands[0].lanes()};
}

}  // namespace

void write_body(llvm::Function& function, const std::function<void()>& generate) {
  BasicBlock* entry = BasicBlock::Create(function.getContext(), "", &function);
  BasicBlock* body = BasicBlock::Create(function.getContext(), "", &function);
  Writer own{function, llvm::IRBuilder<>(entry), llvm::IRBuilder<>(body), {}};
  writer = &own;
  const std::unique_ptr<Writer, void (*)(Writer*)> finish(&own, [](Writer*) { writer = nullptr; });
  generate();
  own.entry.CreateBr(body);
  own.body.CreateRetVoid();
}

// Registers.

Reg Reg::literal(Scalar number) {
  Reg x = constant(number, number.dtype());
  x.is_literal_ = true;
  return x;
}

std::optional<int64_t> Reg::known() const {
  const std::optional<Scalar> number = uniform_value(*this);
  if (!number || lanes_ != 1 || is_float(dtype_)) return std::nullopt;
  return number->integer();
}

std::optional<Scalar> uniform_value(const Reg& x) {
  const auto* element = llvm::dyn_cast_or_null<llvm::Constant>(x.value());
  if (element != nullptr && x.lanes() > 1) element = element->getSplatValue();
  uint64_t bits = 0;
  if (const auto* integer = llvm::dyn_cast_or_null<llvm::ConstantInt>(element)) {
    bits = integer->getZExtValue();
  } else if (const auto* real = llvm::dyn_cast_or_null<llvm::ConstantFP>(element)) {
    bits = real->getValue().bitcastToAPInt().getZExtValue();
  } else {
    return std::nullopt;
  }
  return Scalar::load(x.dtype(), reinterpret_cast<const std::byte*>(&bits));
}

Pointer pointer_argument(int slot, DType dtype) {
  return {argument(0, slot, ir().getPtrTy()), dtype};
}

Reg integer_argument(int slot) { return {argument(1, slot, ir().getInt64Ty()), DType::Int64, 1}; }

Reg constant(Scalar number, DType dtype, int lanes) {
  return splat({element_constant(number, dtype), dtype, 1}, lanes);
}

Reg constants(std::span<const Scalar> numbers, DType dtype) {
  llvm::SmallVector<llvm::Constant*> elements;
  for (const Scalar& number : numbers) elements.push_back(element_constant(number, dtype));
  const auto lanes = static_cast<int>(elements.size());
  return {lanes == 1 ? elements[0] : llvm::ConstantVector::get(elements), dtype, lanes};
}

Reg splat(const Reg& x, int lanes) {
  if (x.lanes() == lanes) return x;
  PROA_INVARIANT(x.lanes() == 1, "expected {} lanes, got {}", lanes, x.lanes());
  return {ir().CreateVectorSplat(lanes, x.value()), x.dtype(), lanes};
}

Reg instruction(ElementOp op, const Regs& operands) {
  const auto x = values_of(operands);
  const DType dtype = operands.back().dtype();
  const int lanes = operands.back().lanes();
  if (op == ElementOp::Select) return {ir().CreateSelect(x[0], x[1], x[2]), dtype, lanes};
  PROA_INVARIANT(!is_half(dtype), "no instruction does {} on {}", op, dtype);
  return {
      is_float(dtype) ? float_instruction(op, x) : integer_instruction(op, !is_unsigned(dtype), x),
      is_comparison(op) ? DType::Bool : dtype, lanes};
}

Reg converted(const Reg& x, DType dtype) {
  const auto arithmetic_type = [&](DType of) {
    llvm::Type* type = type_of(of, x.lanes());
    if (of != DType::Float16) return type;
    return x.lanes() == 1 ? ir().getHalfTy() : type->getWithNewType(ir().getHalfTy());
  };
  llvm::Value* from = ir().CreateBitCast(x.value(), arithmetic_type(x.dtype()));
  llvm::Type* to = arithmetic_type(dtype);
  const auto opcode =
      llvm::CastInst::getCastOpcode(from, !is_unsigned(x.dtype()), to, !is_unsigned(dtype));
  return {ir().CreateBitCast(ir().CreateCast(opcode, from, to), type_of(dtype, x.lanes())), dtype,
          x.lanes()};
}

Reg bitcast(const Reg& x, DType dtype) {
  PROA_INVARIANT(type_of(x.dtype())->getScalarSizeInBits() == type_of(dtype)->getScalarSizeInBits(),
                 "cannot bitcast {} to {}", x.dtype(), dtype);
  return {ir().CreateBitCast(x.value(), type_of(dtype, x.lanes())), dtype, x.lanes()};
}

Reg intrinsic(std::string_view name, const Regs& operands) { return call(name, operands); }

Reg reinterpreted(const Reg& x, DType dtype) {
  const auto lanes = static_cast<int>(x.lanes() * size_of(x.dtype()) / size_of(dtype));
  return {ir().CreateBitCast(x.value(), type_of(dtype, lanes)), dtype, lanes};
}

Reg bfloat16_instruction(std::string_view name, const Regs& operands) {
  writer->function.addFnAttr("target-features", "+avx512bf16");
  const ID id = llvm::Function::lookupIntrinsicID(format("llvm.x86.avx512bf16.{}.512", name));
  llvm::Function* callee = intrinsics::getDeclaration(writer->function.getParent(), id);
  llvm::SmallVector<llvm::Value*> values;
  for (const Reg& x : operands) {
    values.push_back(ir().CreateBitCast(x.value(), callee->getArg(values.size())->getType()));
  }
  constexpr int kLanes = 16;
  return {ir().CreateBitCast(ir().CreateCall(callee, values), type_of(DType::Float32, kLanes)),
          DType::Float32, kLanes};
}

Pointer select(const Reg& condition, const Pointer& if_true, const Pointer& if_false) {
  return {ir().CreateSelect(mask_value(condition, 1), if_true.value, if_false.value),
          if_true.dtype};
}

Reg shuffled(const Reg& a, const Reg& b, const std::vector<int>& picks) {
  const auto vector = [&](const Reg& x) {
    llvm::Value* value = conformed(x, a.dtype(), a.lanes()).value();
    return a.lanes() == 1 ? ir().CreateVectorSplat(1, value) : value;
  };
  llvm::Value* picked = ir().CreateShuffleVector(vector(a), vector(b.defined() ? b : a), picks);
  const auto lanes = static_cast<int>(picks.size());
  return {lanes == 1 ? ir().CreateExtractElement(picked, uint64_t{0}) : picked, a.dtype(), lanes};
}

Reg lane(const Reg& x, int index) {
  if (x.lanes() == 1) return x;
  return {ir().CreateExtractElement(x.value(), index), x.dtype(), 1};
}

Reg lane_bits(const Reg& mask) {
  llvm::Value* bits =
      ir().CreateBitCast(mask_value(mask, mask.lanes()), ir().getIntNTy(mask.lanes()));
  return {ir().CreateZExt(bits, ir().getInt64Ty()), DType::Int64, 1};
}

Reg any(const Reg& mask) {
  if (mask.lanes() == 1) return mask;
  return {ir().CreateOrReduce(mask_value(mask, mask.lanes())), DType::Bool, 1};
}

// Memory.

Pointer Pointer::operator+(const Reg& elements) const {
  if (elements.known() == 0) return *this;
  return {addresses(*this, splat(elements, 1)), dtype};
}

Reg load(const Pointer& from, int lanes, const Reg& mask) {
  const DType dtype = stored(from.dtype);
  llvm::Type* type = type_of(dtype, lanes);
  if (!restricts(mask)) {
    return cast({ir().CreateAlignedLoad(type, from.value, alignment(dtype)), dtype, lanes},
                from.dtype);
  }
  if (mask.lanes() == 1) {
    return branch(
        mask, [&] { return Regs{load(from, lanes)}; },
        [&] { return Regs{constant(0, from.dtype, lanes)}; })[0];
  }
  llvm::Value* loaded =
      ir().CreateMaskedLoad(type, from.value, alignment(dtype), mask_value(mask, lanes),
                            llvm::Constant::getNullValue(type));
  return cast({loaded, dtype, lanes}, from.dtype);
}

void store(const Pointer& to, const Reg& x, const Reg& mask) {
  const int lanes = std::max(x.lanes(), mask.lanes());
  llvm::Value* value = bytes_to_store(to, x, lanes);
  if (restricts(mask) && mask.lanes() > 1) {
    ir().CreateMaskedStore(value, to.value, alignment(to.dtype), mask_value(mask, lanes));
  } else {
    when(restricts(mask) ? mask : true,
         [&] { ir().CreateAlignedStore(value, to.value, alignment(to.dtype)); });
  }
}

void stream(const Pointer& to, const Reg& x) {
  const llvm::Align whole(size_of(to.dtype) * x.lanes());
  llvm::Metadata* yes = llvm::ConstantAsMetadata::get(ir().getInt32(1));
  ir().CreateAlignedStore(bytes_to_store(to, x, x.lanes()), to.value, whole)
      ->setMetadata(llvm::LLVMContext::MD_nontemporal, llvm::MDNode::get(ir().getContext(), yes));
}

void fence() { ir().CreateFence(llvm::AtomicOrdering::SequentiallyConsistent); }

Reg gather(const Pointer& base, const Reg& offsets, const Reg& mask) {
  const int lanes = std::max(offsets.lanes(), mask.lanes());
  if (lanes == 1) return load(base + offsets, 1, mask);
  const DType dtype = stored(base.dtype);
  llvm::Type* type = type_of(dtype, lanes);
  llvm::Value* gathered = ir().CreateMaskedGather(
      type, addresses(base, splat(offsets, lanes)), alignment(dtype),
      mask.defined() ? mask_value(mask, lanes) : nullptr, llvm::Constant::getNullValue(type));
  return cast({gathered, dtype, lanes}, base.dtype);
}

void scatter(const Pointer& base, const Reg& offsets, const Reg& x, const Reg& mask) {
  const int lanes = std::max({offsets.lanes(), x.lanes(), mask.lanes()});
  if (lanes == 1) return store(base + offsets, x, mask);
  ir().CreateMaskedScatter(bytes_to_store(base, x, lanes), addresses(base, splat(offsets, lanes)),
                           alignment(base.dtype),
                           mask.defined() ? mask_value(mask, lanes) : nullptr);
}

void prefetch(const Pointer& address) {
  // To read, into every level of the data cache.
  ir().CreateIntrinsic(intrinsics::prefetch, {ir().getPtrTy()},
                       {address.value, ir().getInt32(0), ir().getInt32(3), ir().getInt32(1)});
}

Reg address_of(const Pointer& pointer) {
  return {ir().CreatePtrToInt(pointer.value, ir().getInt64Ty()), DType::Int64, 1};
}

Pointer stack_array(DType dtype, int64_t count) {
  llvm::Type* type = llvm::ArrayType::get(type_of(stored(dtype)), count);
  llvm::AllocaInst* array = writer->entry.CreateAlloca(type);
  array->setAlignment(llvm::Align(64));
  return {array, dtype};
}

// Control flow.

Regs loop(const Reg& begin, const Reg& end, const Reg& step, Regs carried,
          const std::function<void(const Reg&, Regs&)>& body, bool hot) {
  const Reg first(index_value(begin), DType::Int64, 1);
  const Reg enters = first < end;
  if (enters.known() == 0) return carried;
  for (Reg& x : carried) x = conformed(x, x.dtype(), x.lanes());
  const Regs initial = carried;
  const auto run_body = [&](const Reg& i) {
    body(i, carried);
    PROA_INVARIANT(carried.size() == initial.size(), "a loop changed how much it carries");
    for (size_t k = 0; k < carried.size(); ++k) {
      carried[k] = conformed(carried[k], initial[k].dtype(), initial[k].lanes());
    }
  };
  if (first.known() && end.known() && step.known() &&
      *end.known() - *first.known() <= *step.known()) {
    run_body(first);
    return carried;
  }

  // A guarded do-while, which is the form that LLVM's back end expects.
  const auto repeat = [&] {
    BasicBlock* before = ir().GetInsertBlock();
    BasicBlock* head = new_block();
    ir().CreateBr(head);
    ir().SetInsertPoint(head);
    const auto variable = [&](const Reg& start) {
      llvm::PHINode* phi = ir().CreatePHI(start.value()->getType(), 2);
      phi->addIncoming(start.value(), before);
      return phi;
    };
    llvm::PHINode* i = variable(first);
    std::vector<llvm::PHINode*> variables;
    for (Reg& x : carried) x = Reg(variables.emplace_back(variable(x)), x.dtype(), x.lanes());
    run_body({i, DType::Int64, 1});
    llvm::Value* next = ir().CreateNSWAdd(i, index_value(step));
    i->addIncoming(next, ir().GetInsertBlock());
    for (size_t k = 0; k < carried.size(); ++k) {
      variables[k]->addIncoming(carried[k].value(), ir().GetInsertBlock());
    }
    BasicBlock* after = new_block();
    ir().CreateCondBr(ir().CreateICmpSLT(next, index_value(end)), head, after,
                      hot ? weights(100000, 1) : nullptr);
    ir().SetInsertPoint(after);
    return carried;
  };
  return branch(enters, repeat, [&] { return initial; });
}

Regs branch(const Reg& condition, const std::function<Regs()>& if_true,
            const std::function<Regs()>& if_false) {
  return weighted_branch(condition, if_true, if_false, nullptr);
}

Regs rarely(const Reg& condition, const std::function<Regs()>& if_true, const Regs& otherwise) {
  return weighted_branch(condition, if_true, [&] { return otherwise; }, weights(1, 100000));
}

Regs usually(const Reg& condition, const std::function<Regs()>& if_true, const Regs& otherwise) {
  return weighted_branch(condition, if_true, [&] { return otherwise; }, weights(100000, 1));
}

Reg call_libm(std::string_view name, const Regs& operands) {
  const int lanes = operands[0].lanes();
  if (lanes == 1) return call(name, operands);
  // One call in a loop compiles faster than one for each lane.
  std::vector<Pointer> arrays;
  for (const Reg& x : operands) store(arrays.emplace_back(stack_array(x.dtype(), lanes)), x);
  loop(0, lanes, 1, [&](const Reg& i) {
    Regs scalars;
    for (const Pointer& array : arrays) scalars.push_back(load(array + i));
    store(arrays[0] + i, call(name, scalars));
  });
  return load(arrays[0], lanes);
}

}  // namespace proa::cpu
