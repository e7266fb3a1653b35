find_package(GTest REQUIRED)
find_library(MPFR_LIBRARY mpfr REQUIRED)
find_library(ISL_LIBRARY isl REQUIRED)

# Tests take longer to compile than to run.
add_compile_options($<$<CONFIG:Release>:-O1>)

# One program for each folder of tests/cpp. All of them may use what is in support/.
file(GLOB support CONFIGURE_DEPENDS cpp/support/*.cpp)
file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cpp cpp/*)
list(REMOVE_ITEM folders support)

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE cpp ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support INTERFACE samebits ${MPFR_LIBRARY} GTest::gmock GTest::gtest_main)
if(support)
  add_library(test_support_code STATIC ${support})
  target_include_directories(test_support_code PRIVATE cpp ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(test_support_code PUBLIC samebits GTest::gmock)
  target_link_libraries(test_support INTERFACE test_support_code)
endif()

set_source_files_properties(cpp/interp/tensor_test.cpp PROPERTIES
  COMPILE_DEFINITIONS CAPTURED_STEPS="${CMAKE_CURRENT_SOURCE_DIR}/cpp/interp/h100_steps.txt")

file(CONFIGURE OUTPUT nothing.cpp CONTENT "")
add_executable(test_headers EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/nothing.cpp)
target_link_libraries(test_headers PRIVATE test_support)
target_precompile_headers(test_headers PRIVATE <gmock/gmock.h> <gtest/gtest.h> <algorithm> <random> <span>)

foreach(folder IN LISTS folders)
  file(GLOB files CONFIGURE_DEPENDS cpp/${folder}/*.cpp)
  add_executable(test_${folder} ${files})
  target_link_libraries(test_${folder} PRIVATE test_support)
  target_precompile_headers(test_${folder} REUSE_FROM test_headers)
  add_test(NAME ${folder} COMMAND test_${folder})
  if(NOT DEFINED ENV{SAMEBITS_WGPU})
    set_tests_properties(${folder} PROPERTIES ENVIRONMENT SAMEBITS_WGPU=${PROJECT_BINARY_DIR}/libwgpu_native.so)
  endif()
endforeach()
target_link_libraries(test_compiler PRIVATE ${ISL_LIBRARY})

add_executable(accuracy accuracy/sweep.cpp accuracy/samples.cpp)
target_include_directories(accuracy PRIVATE cpp ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(accuracy PRIVATE samebits ${MPFR_LIBRARY})
add_test(NAME accuracy COMMAND accuracy 1021)

# Only Clang links it, in `make fuzz`.
add_executable(fuzz EXCLUDE_FROM_ALL fuzz/parsers.cpp)
target_include_directories(fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz PRIVATE samebits)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
