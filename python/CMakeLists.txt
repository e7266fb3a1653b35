# Puts an importable package in <build>/python/samebits.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_ROOT)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core NB_DOMAIN samebits NB_SUPPRESS_WARNINGS NOMINSIZE ${binding_sources})
target_link_libraries(_core PRIVATE samebits)
target_compile_definitions(_core PRIVATE SAMEBITS_VERSION="${PROJECT_VERSION}")
# Keeps our copies of static libraries apart from those of other modules in the process.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

set(package "${CMAKE_CURRENT_BINARY_DIR}/samebits")
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")

file(GLOB package_files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/samebits"
     samebits/*.py samebits/onnx/*.py samebits/*.pyi samebits/py.typed)
set(copies "")
foreach(name IN LISTS package_files)
  set(source "${CMAKE_CURRENT_SOURCE_DIR}/samebits/${name}")
  add_custom_command(OUTPUT "${package}/${name}" DEPENDS "${source}"
                     COMMAND "${CMAKE_COMMAND}" -E copy "${source}" "${package}/${name}")
  list(APPEND copies "${package}/${name}")
endforeach()
add_custom_target(python_package ALL DEPENDS _core ${copies})

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION samebits COMPONENT python)
else()
  # torch.compile finds its back ends in the metadata that a wheel would bring.
  set(metadata "${CMAKE_CURRENT_BINARY_DIR}/samebits-${PROJECT_VERSION}.dist-info")
  file(WRITE "${metadata}/METADATA"
       "Metadata-Version: 2.1\nName: samebits\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE "${metadata}/entry_points.txt"
       "[torch_dynamo_backends]\nsamebits = samebits._torch:backend\n")
endif()
