# The target proa_llvm: LLVM's code generator for the host, linked statically.
find_package(LLVM 19.1 CONFIG QUIET HINTS /usr/lib/llvm-19)
if(NOT LLVM_FOUND)
  message(FATAL_ERROR "proa needs LLVM 19 to build. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install llvm-19-dev\n"
                      "Elsewhere, install LLVM 19 with its static libraries, and set LLVM_DIR to "
                      "the folder that holds LLVMConfig.cmake.")
endif()

# Debian's LLVMSupport names z3, which proa never reaches, and a zstd package that llvm-19-dev does
# not install. Static zlib and zstd are preferred, so that the wheel needs neither.
set(support_libraries ${CMAKE_DL_LIBS} m LLVMDemangle)
foreach(name z zstd)
  find_library(PROA_LIB_${name} NAMES lib${name}.a ${name} lib${name}.so.1 REQUIRED)
  list(APPEND support_libraries ${PROA_LIB_${name}})
endforeach()
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${support_libraries}")

llvm_map_components_to_libnames(llvm_libraries runtimedyld ${LLVM_NATIVE_ARCH}codegen
                                ${LLVM_NATIVE_ARCH}desc ${LLVM_NATIVE_ARCH}info)
add_library(proa_llvm INTERFACE)
target_include_directories(proa_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(proa_llvm INTERFACE ${llvm_libraries})
# The kernel cache tells builds apart by this hash.
target_link_options(proa_llvm INTERFACE LINKER:--build-id)
