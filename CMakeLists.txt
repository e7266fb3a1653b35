cmake_minimum_required(VERSION 3.22)
project(samebits VERSION 0.1.0 LANGUAGES CXX)

option(SAMEBITS_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The interpreter defines every bit, so the host compiler may not contract its arithmetic.
add_compile_options(-ffp-contract=off -fno-semantic-interposition
                    -Wall -Wextra -Wno-missing-field-initializers)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_library(ASMJIT_LIBRARY NAMES libasmjit.a asmjit REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(samebits STATIC ${sources})
add_library(samebits::samebits ALIAS samebits)
target_include_directories(samebits PUBLIC include PRIVATE src)
target_link_libraries(samebits PRIVATE fmt::fmt ${ASMJIT_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

if(SAMEBITS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
