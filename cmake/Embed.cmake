# Makes a text file of the source tree a C++ string literal, which `#include "embedded/NAME.inc"`
# gives.
function(embed path)
  get_filename_component(name ${path} NAME)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${PROJECT_SOURCE_DIR}/${path} text)
  file(CONFIGURE OUTPUT embedded/${name}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endfunction()
