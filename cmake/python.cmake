# The extension proa._core. A build outside pip puts it beside the Python sources.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/python/*.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
proa_export_folder(_core python PRIVATE)
target_link_libraries(_core PRIVATE proa)
proa_export_only(_core "PyInit_*;")

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION proa)
  install(FILES ${PROJECT_SOURCE_DIR}/python/proa_launcher/startup/proa_alias.pth DESTINATION .)
else()
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/proa)
endif()

if(SKBUILD_STATE STREQUAL "wheel")
  # The type stubs come from the op table, so a copy of the package imports the new extension.
  set(staged ${PROJECT_BINARY_DIR}/stubs)
  add_custom_target(
    stubs ALL
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${staged}
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/python ${staged}
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:_core> ${staged}/proa
    COMMAND ${CMAKE_COMMAND} -E chdir ${staged} ${Python_EXECUTABLE} -m proa._stubs
    DEPENDS _core)
  install(DIRECTORY ${staged}/proa DESTINATION . FILES_MATCHING PATTERN *.pyi)
endif()
