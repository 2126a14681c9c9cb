cmake_minimum_required(VERSION 3.22)
project(proa_cuda LANGUAGES CXX)

set(PROA_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/../../include
    CACHE PATH "The folder that holds proa/device_plugin.h")

# A toolkit's headers, or else those of NVIDIA's Python packages. Only CUDA 13 has the folder cccl.
find_path(PROA_CUDA_INCLUDE_DIR cccl/cuda/version
          PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include NO_DEFAULT_PATH)
find_path(PROA_CUDA_INCLUDE_DIR cuda.h PATH_SUFFIXES nvidia/cu13/include REQUIRED)
find_path(PROA_CUDNN_INCLUDE_DIR cudnn.h
          HINTS ${PROA_CUDA_INCLUDE_DIR} PATH_SUFFIXES nvidia/cudnn/include REQUIRED)

# The prelude becomes a string literal.
file(READ prelude.cuh PRELUDE)
file(CONFIGURE OUTPUT prelude.inc CONTENT "R\"cu(@PRELUDE@)cu\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.cuh)

add_library(proa_gpu MODULE src/compiler.cpp src/conv.cpp src/device.cpp src/fft.cpp
            src/library.cpp src/matmul.cpp src/plugin.cpp src/routine.cpp)
set_target_properties(proa_gpu PROPERTIES CXX_STANDARD 20 CXX_VISIBILITY_PRESET hidden)
target_include_directories(proa_gpu PRIVATE ${PROA_INCLUDE_DIR} ${PROJECT_BINARY_DIR})
target_include_directories(proa_gpu SYSTEM
                           PRIVATE ${PROA_CUDA_INCLUDE_DIR} ${PROA_CUDNN_INCLUDE_DIR})
# None of NVIDIA's libraries is linked, so a direct call of one must not build.
target_link_libraries(proa_gpu PRIVATE ${CMAKE_DL_LIBS})
target_link_options(proa_gpu PRIVATE LINKER:--no-undefined)
if(PROJECT_IS_TOP_LEVEL)
  install(TARGETS proa_gpu DESTINATION proa_cuda)
endif()
