cmake_minimum_required(VERSION 3.22)
project(samebits VERSION 0.1.0 LANGUAGES CXX)

option(SAMEBITS_TESTS "Build the C++ tests" OFF)
option(SAMEBITS_PYTHON "Build the Python module" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The kernels are generated, so more than -O2 only makes the library larger and its build longer.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# The interpreter defines every bit, so the host compiler may not contract its arithmetic.
add_compile_options(-ffp-contract=off -ffunction-sections -fdata-sections
                    -Wall -Wextra -Wno-missing-field-initializers)
# Unique symbols could not be hidden in the installed library.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
add_compile_definitions(ASMJIT_STATIC)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
set(SAMEBITS_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")
if(SAMEBITS_SANITIZE)
  add_compile_options(-O1 -fsanitize=${SAMEBITS_SANITIZE} -fno-sanitize-recover=all -w)
  add_link_options(-fsanitize=${SAMEBITS_SANITIZE})
else()
  add_link_options(LINKER:--exclude-libs,ALL)  # It would hide a sanitizer's allocator too.
endif()

include(cmake/Dependencies.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
include(cmake/Embed.cmake)
foreach(prelude integers floats replay)
  embed(src/emit/wgsl/${prelude}.wgsl)
endforeach()
embed(src/export/samebits.js)
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS src/*.cpp src/*.h src/*.wgsl)
set(fingerprint ${PROJECT_BINARY_DIR}/embedded/fingerprint.inc)
set(take_fingerprint ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}/src -DVERSION=${PROJECT_VERSION}
    -DOUTPUT=${fingerprint} -P ${PROJECT_SOURCE_DIR}/cmake/Fingerprint.cmake)
execute_process(COMMAND ${take_fingerprint})  # For the linters, which need no build.
add_custom_command(OUTPUT ${fingerprint} DEPENDS ${hashed} COMMAND ${take_fingerprint} VERBATIM)
add_library(samebits STATIC ${fingerprint} ${sources} ${bundled_objects})
add_library(samebits::samebits ALIAS samebits)
# The interpreters' inner loops vectorise in every build. None of these options changes a result.
set_source_files_properties(src/interp/primitives.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fopenmp-simd;-fno-math-errno;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)
# Readers, writers and provers are over a third of the code and little of the time.
set(cold_sources)
foreach(pattern artifact/* emit/wgsl/* export/* io/safetensors onnx/* prove/*
    conform/certificate conform/conform conform/guarded_run conform/laws conform/page
    conform/programs conform/random_program conform/schedules
    runtime/choices runtime/disk_cache runtime/drawing runtime/report runtime/targets
    runtime/tensor_probe runtime/timeline runtime/tuning runtime/webgpu_probe runtime/webgpu_traits)
  file(GLOB found src/${pattern}.cpp)
  if(NOT found)
    message(FATAL_ERROR "There is no src/${pattern}.cpp to compile for size.\n"
                        "  Fix: bring this list up to date.")
  endif()
  list(APPEND cold_sources ${found})
endforeach()
set_source_files_properties(${cold_sources} PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-Os> SKIP_PRECOMPILE_HEADERS ON)
# Reading these would be a quarter of the build. The linters go without, and so find a missing include.
target_precompile_headers(samebits PRIVATE <algorithm> <array> <bitset> <cmath> <functional> <map>
  <memory> <mutex> <optional> <ranges> <set> <span> <string> <unordered_map> <variant> <vector>)
target_compile_features(samebits PUBLIC cxx_std_20)
target_include_directories(samebits
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE src ${PROJECT_BINARY_DIR})
target_link_libraries(samebits PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(cli)
if(SAMEBITS_PYTHON)
  add_subdirectory(python)
endif()
if(SAMEBITS_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
  add_executable(overhead EXCLUDE_FROM_ALL bench/overhead.cpp)
  target_link_libraries(overhead PRIVATE samebits)
endif()

include(cmake/Install.cmake)
