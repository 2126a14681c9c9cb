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
