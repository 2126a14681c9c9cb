# The shared library libproa, its headers and its CMake package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The header of named ops is written from the op table.
set(ops_header ${PROJECT_BINARY_DIR}/include/proa/ops.h)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/proa)
add_executable(write_ops_header ${PROJECT_SOURCE_DIR}/src/api/tools/write_ops_header.cpp)
target_compile_options(write_ops_header PRIVATE ${PROA_WARNINGS})
target_link_libraries(write_ops_header PRIVATE $<TARGET_OBJECTS:proa_ops> proa_ops)
add_custom_command(OUTPUT ${ops_header} COMMAND write_ops_header ${ops_header}
                   DEPENDS write_ops_header)

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/api/*.cpp)
add_library(proa_api SHARED ${sources} ${ops_header})
add_library(proa::proa ALIAS proa_api)
set_target_properties(proa_api PROPERTIES OUTPUT_NAME proa EXPORT_NAME proa
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
proa_export_folder(proa_api api PRIVATE)
target_include_directories(proa_api PUBLIC
                           "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include>")
target_compile_definitions(proa_api PRIVATE PROA_VERSION="${PROJECT_VERSION}")
target_compile_features(proa_api INTERFACE cxx_std_17)
target_link_libraries(proa_api PRIVATE proa INTERFACE Threads::Threads)
proa_export_only(proa_api "extern \"C++\" { proa::api::*; paddle_infer::*; };")
# The pool's workers never end, so their code must stay mapped.
target_link_options(proa_api PRIVATE LINKER:-z,nodelete)

# A wheel has its own copy of the engine, so there this is installed only by name.
set(component COMPONENT cpp)
if(SKBUILD)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/proa)
write_basic_package_version_file(proaConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS proa_api EXPORT proaTargets LIBRARY ${component}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE
        ${component})
install(EXPORT proaTargets NAMESPACE proa:: DESTINATION ${package} ${component})
install(FILES ${CMAKE_CURRENT_LIST_DIR}/proaConfig.cmake
              ${PROJECT_BINARY_DIR}/proaConfigVersion.cmake DESTINATION ${package} ${component})
