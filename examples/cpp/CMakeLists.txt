# Builds the examples against an installed proa; see docs/cpp.md.
cmake_minimum_required(VERSION 3.16)
project(proa_examples LANGUAGES CXX)

find_package(proa REQUIRED)

foreach(example fit_and_predict paddle_predictor)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE proa::proa)
endforeach()
