# A wheel gets the program beside the Python package. Any other installation gets the program, the
# library, its headers and the files that `find_package(samebits)` reads.

if(SKBUILD)
  install(TARGETS samebits_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/samebits)
install(TARGETS samebits_cli)
install(TARGETS samebits EXPORT samebits-targets)
install(CODE "include(\"${PROJECT_SOURCE_DIR}/cmake/Prelink.cmake\")
  cmake_path(APPEND CMAKE_INSTALL_PREFIX \"${CMAKE_INSTALL_LIBDIR}\" OUTPUT_VARIABLE folder)
  prelink(\"\$ENV{DESTDIR}\${folder}/libsamebits.a\" \"${CMAKE_LINKER}\" \"${CMAKE_OBJCOPY}\" \"${CMAKE_AR}\")")
install(DIRECTORY include/samebits DESTINATION include)
install(EXPORT samebits-targets NAMESPACE samebits:: DESTINATION ${package_folder})
write_basic_package_version_file(samebits-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/samebits-config.cmake ${PROJECT_BINARY_DIR}/samebits-config-version.cmake
        DESTINATION ${package_folder})
