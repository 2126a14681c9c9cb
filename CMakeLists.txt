cmake_minimum_required(VERSION 3.22)
project(proa VERSION 0.1.0 LANGUAGES C CXX) # LLVM's package runs C checks.

option(PROA_TESTS "Build the C++ tests" OFF)
option(PROA_PYTHON "Build the Python extension" ON)
option(PROA_LIBRARY "Build libproa, the C++ API" ON)
option(PROA_WERROR "Treat warnings as errors" OFF)

include(cmake/toolchain.cmake)
include(cmake/llvm.cmake)
include(cmake/parsers.cmake)
include(cmake/layers.cmake)

proa_layer(core)
proa_layer(graph USES core)
proa_layer(ops USES graph)
proa_layer(program USES ops)
proa_layer(compile USES graph)
proa_layer(device USES compile)
proa_layer(run USES program device)
proa_layer(model USES run)

target_link_libraries(proa_device PRIVATE proa_llvm Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(proa_device PUBLIC include)
target_link_libraries(proa_model PRIVATE proa_parsers)
# These layers run once per signature, never per call, so they are built small and quickly.
foreach(layer graph ops program compile)
  target_compile_options(proa_${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

# Nothing refers to an op's registration, so its objects are linked whole.
add_library(proa INTERFACE)
target_link_libraries(proa INTERFACE $<TARGET_OBJECTS:proa_ops> proa_model)

if(PROA_PYTHON)
  include(cmake/python.cmake)
endif()
if(PROA_LIBRARY)
  include(cmake/library.cmake)
endif()
if(PROA_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
