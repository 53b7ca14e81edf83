# Builds the examples that examples.py has written beside the build folder, each on its own.
cmake_minimum_required(VERSION 3.25)
project(examples LANGUAGES C CXX CUDA)

find_package(vigil REQUIRED)
link_libraries(vigil::vigil vigil::measure)

file(GLOB parts ${PROJECT_BINARY_DIR}/../parts/*)
if(parts)
  add_library(parts OBJECT ${parts})
endif()

file(GLOB programs ${PROJECT_BINARY_DIR}/../programs/*)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
endforeach()
