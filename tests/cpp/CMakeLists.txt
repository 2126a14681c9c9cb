# One test program per layer, from the folder of that name.
find_package(GTest REQUIRED)

foreach(layer core graph compile device run model)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_test ${sources})
    target_compile_options(${layer}_test PRIVATE ${PROA_WARNINGS} -O1)
    target_link_libraries(${layer}_test PRIVATE $<IF:$<IN_LIST:${layer},run$<SEMICOLON>model>,proa,proa_${layer}>
                                                GTest::gtest_main)
    add_test(NAME ${layer} COMMAND ${layer}_test)
  endif()
endforeach()
target_compile_definitions(model_test PRIVATE PROA_TEST_MODELS="${PROJECT_SOURCE_DIR}/tests/models")

# The public API sees libproa alone. Its examples are built as a user would, against the package.
if(PROA_LIBRARY)
  set(models ${PROJECT_SOURCE_DIR}/tests/inference/models)
  file(GLOB sources CONFIGURE_DEPENDS api/*.cpp)
  add_executable(api_test ${sources})
  target_compile_options(api_test PRIVATE ${PROA_WARNINGS} -O0)
  target_compile_definitions(api_test PRIVATE PROA_MODELS="${models}")
  target_link_libraries(api_test PRIVATE proa::proa GTest::gtest_main)
  add_test(NAME api COMMAND api_test)
  add_test(NAME examples COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/api/check_package ${PROJECT_BINARY_DIR})
  set_tests_properties(examples PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
endif()

# The code generators again, for the instruction sets that this machine would not choose.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(target avx2 sse2)
    foreach(layer device run)
      add_test(NAME ${layer}_${target} COMMAND ${layer}_test)
      set_tests_properties(${layer}_${target} PROPERTIES ENVIRONMENT PROA_CPU_TARGET=${target}
                                                         LABELS target)
    endforeach()
  endforeach()
endif()

# The tests that can take an accelerator: that of TEST_DEVICE, or else OpenCL's first.
find_package(OpenCL 1.2)
if(OpenCL_FOUND)
  add_subdirectory(${PROJECT_SOURCE_DIR}/plugins/opencl opencl)
  target_compile_options(proa_opencl PRIVATE ${PROA_WARNINGS} -O0)
  foreach(layer device run)
    add_test(NAME ${layer}_accelerator
             COMMAND sh -c [[TEST_DEVICE=${TEST_DEVICE:-opencl} exec "$0" "$@"]]
                     $<TARGET_FILE:${layer}_test> --gtest_filter=Grid*:Fuzz.KernelsAgree*)
    set_tests_properties(${layer}_accelerator PROPERTIES LABELS accelerator ENVIRONMENT_MODIFICATION
                         PROA_PLUGIN_PATH=path_list_append:${CMAKE_CURRENT_BINARY_DIR}/opencl)
  endforeach()
endif()
