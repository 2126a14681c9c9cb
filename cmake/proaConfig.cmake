# What find_package(proa) reads. It defines the target proa::proa.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/proaTargets.cmake)
