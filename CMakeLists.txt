cmake_minimum_required(VERSION 3.25)
project(vigil VERSION 0.2.0 DESCRIPTION "Microsecond round trips to a resident GPU kernel"
        LANGUAGES CXX)

option(VIGIL_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(VIGIL_BUILD_SAMPLES "Build the samples" ${PROJECT_IS_TOP_LEVEL})
option(VIGIL_BUILD_BENCH "Build vigil-bench" ${PROJECT_IS_TOP_LEVEL})
option(VIGIL_BUILD_SERVER "Build vigil-server" ${PROJECT_IS_TOP_LEVEL})
option(VIGIL_BUILD_PYTHON "Build the Python package" OFF)
option(VIGIL_INSTALL "Install the library and its programs" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Parsing fmt, JSON and Catch2 anew for each file would take most of the build.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
endif()

if(VIGIL_BUILD_TESTS OR VIGIL_BUILD_SAMPLES OR VIGIL_BUILD_BENCH)
  include(cmake/Programs.cmake)
endif()

if(SKBUILD)
  # pip brings neither Boost nor fmt.
  execute_process(COMMAND bash -c "source scripts/setup && install_library_headers \"$0\"" ${PROJECT_BINARY_DIR}/deps
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND CMAKE_PREFIX_PATH ${PROJECT_BINARY_DIR}/deps ${PROJECT_SOURCE_DIR}/.deps/env)
endif()

find_package(CUDAToolkit 12.8 REQUIRED)
add_subdirectory(src)

if(VIGIL_BUILD_TESTS)
  enable_testing()
endif()
if(VIGIL_BUILD_BENCH)
  add_subdirectory(bench)
endif()
if(VIGIL_BUILD_SERVER AND NOT SKBUILD)
  add_subdirectory(server)
endif()
if(VIGIL_BUILD_SAMPLES)
  add_subdirectory(samples)
endif()
if(VIGIL_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(VIGIL_BUILD_TESTS)
  add_subdirectory(tests)
endif()
if(VIGIL_INSTALL)
  include(cmake/Install.cmake)
endif()
