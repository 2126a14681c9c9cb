cmake_minimum_required(VERSION 3.22)
project(proa_opencl LANGUAGES CXX)

find_package(OpenCL 1.2 REQUIRED)
set(PROA_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/../../include
    CACHE PATH "The folder that holds proa/device_plugin.h")

# The prelude becomes a string literal.
file(READ prelude.cl PRELUDE)
file(CONFIGURE OUTPUT prelude.inc CONTENT "R\"cl(@PRELUDE@)cl\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.cl)

add_library(proa_opencl MODULE plugin.cpp)
set_target_properties(proa_opencl PROPERTIES CXX_STANDARD 20 CXX_VISIBILITY_PRESET hidden)
target_include_directories(proa_opencl PRIVATE ${PROA_INCLUDE_DIR} ${PROJECT_BINARY_DIR})
target_link_libraries(proa_opencl PRIVATE OpenCL::OpenCL)
if(PROJECT_IS_TOP_LEVEL)
  install(TARGETS proa_opencl DESTINATION proa_opencl)
endif()
