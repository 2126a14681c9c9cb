# Compiler and linker settings that every target shares.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# The host's arithmetic must round as the generated kernels do: no fused multiply-add unless asked.
add_compile_options(-ffp-contract=off -ffunction-sections -fdata-sections)
set(PROA_WARNINGS -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${PROA_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these inside its own standard library.
  list(APPEND PROA_WARNINGS -Wno-restrict -Wno-maybe-uninitialized -Wno-array-bounds
       -Wno-stringop-overflow -Wno-stringop-overread -Wno-free-nonheap-object)
endif()
add_link_options(LINKER:--gc-sections,--as-needed)

find_package(Threads REQUIRED)
find_program(PROA_CCACHE ccache)
if(PROA_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${PROA_CCACHE})
endif()
find_program(PROA_LLD ld.lld HINTS /usr/lib/llvm-19/bin)
if(PROA_LLD)
  cmake_path(GET PROA_LLD PARENT_PATH lld_folder)
  add_link_options(-B${lld_folder} -fuse-ld=lld)
endif()
