# proa_layer(NAME [USES layer...]) makes the library proa_NAME from src/NAME.
#
# src/ is on no include path. Each layer exports a folder that holds one link, to its own sources,
# so including a header of a layer that is not used, directly or not, fails to compile.
function(proa_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" USES)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  add_library(proa_${name} STATIC ${sources})
  proa_export_folder(proa_${name} ${name} PUBLIC)
  list(TRANSFORM layer_USES PREPEND proa_)
  target_link_libraries(proa_${name} PUBLIC ${layer_USES})
endfunction()

function(proa_export_folder target name scope)
  set(exported ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${exported})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${exported}/${name} SYMBOLIC)
  target_include_directories(${target} ${scope} ${exported})
  target_compile_options(${target} PRIVATE ${PROA_WARNINGS})
endfunction()

# Another LLVM in the process (PoCL's, Numba's) must never see this one's symbols.
function(proa_export_only target symbols)
  set(script ${PROJECT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${symbols} local: *; };")
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL,--version-script=${script})
endfunction()
