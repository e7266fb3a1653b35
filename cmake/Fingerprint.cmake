# cmake -DSOURCE=folder -DVERSION=1.2.3 -DOUTPUT=file -P Fingerprint.cmake
# Writes a C++ string that names the compiler: its version, and a hash of its sources.
file(GLOB_RECURSE files ${SOURCE}/*.cpp ${SOURCE}/*.h ${SOURCE}/*.wgsl)
foreach(path IN LISTS files)
  file(SHA1 ${path} hash)
  string(SHA1 all "${all}${hash}")
endforeach()
string(SUBSTRING ${all} 0 12 all)
file(WRITE ${OUTPUT} "\"${VERSION}+${all}\"\n")
