# The plugin, and a fake driver to run it on. scripts/cuda builds this.
cmake_minimum_required(VERSION 3.22)
project(proa_cuda_tests LANGUAGES CXX)
option(PROA_WERROR "Treat warnings as errors" OFF)

include(../../cmake/toolchain.cmake)
add_compile_options(${PROA_WARNINGS})
add_subdirectory(../../plugins/cuda plugin)

add_library(cuda SHARED fake/driver.cpp fake/kernels.cpp fake/libraries.cpp fake/nccl.cpp)
set_target_properties(cuda PROPERTIES SOVERSION 1 CXX_VISIBILITY_PRESET default
                                      LIBRARY_OUTPUT_DIRECTORY fake)
target_compile_options(cuda PRIVATE -O1 -Wno-clobbered)
target_compile_definitions(cuda PRIVATE FAKE_FOLDER="${PROJECT_SOURCE_DIR}/fake")
target_include_directories(cuda SYSTEM PRIVATE ${PROA_CUDA_INCLUDE_DIR} ${PROA_CUDNN_INCLUDE_DIR})
# Once it is loaded as the driver, the plugin finds that it has these too.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/fake)
foreach(name nvrtc.so.13 nvrtc-builtins.so.0.0 cublasLt.so.13 cudnn.so.9 cufft.so.12 nccl.so.2)
  file(CREATE_LINK libcuda.so.1 ${PROJECT_BINARY_DIR}/fake/lib${name} SYMBOLIC)
endforeach()
