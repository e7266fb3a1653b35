# Also builds on its own, against an installed samebits: see docs/install.md.
cmake_minimum_required(VERSION 3.22)
project(samebits_examples LANGUAGES CXX)

if(NOT TARGET samebits::samebits)
  find_package(samebits REQUIRED)
endif()

foreach(example backend serve softmax)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE samebits::samebits)
endforeach()
