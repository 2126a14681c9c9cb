# The two header-only libraries that read model files: JSON and protobuf.
find_path(PROA_JSON_FOLDER nlohmann/json.hpp)
find_path(PROA_PROTOZERO_FOLDER protozero/pbf_reader.hpp)
if(NOT PROA_JSON_FOLDER OR NOT PROA_PROTOZERO_FOLDER)
  message(FATAL_ERROR "proa needs the headers of nlohmann-json and protozero. On Debian or Ubuntu:\n"
                      "  sudo apt-get install nlohmann-json3-dev libprotozero-dev")
endif()
add_library(proa_parsers INTERFACE)
target_include_directories(proa_parsers SYSTEM INTERFACE ${PROA_JSON_FOLDER}
                                                         ${PROA_PROTOZERO_FOLDER})
