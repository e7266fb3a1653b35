file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
add_executable(samebits_cli ${cli_sources})
target_link_libraries(samebits_cli PRIVATE samebits)
target_compile_definitions(samebits_cli PRIVATE SAMEBITS_VERSION="${PROJECT_VERSION}")
# Flags and JSON take long to optimise, and no time to run.
target_compile_options(samebits_cli PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(samebits_cli PROPERTIES
  OUTPUT_NAME samebits RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
