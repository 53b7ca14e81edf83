# An outside project, which takes Vigil in the way that VIGIL_FROM names.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX CUDA)

set(watched CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD CMAKE_CUDA_ARCHITECTURES
            CMAKE_CUDA_FLAGS CMAKE_UNITY_BUILD)
foreach(variable IN LISTS watched)
  set(earlier_${variable} "${${variable}}")
endforeach()

if(VIGIL_FROM STREQUAL "package")
  # Projects that were written for the first release must go on building.
  find_package(vigil 0.1 REQUIRED)
elseif(VIGIL_FROM STREQUAL "git")
  include(FetchContent)
  FetchContent_Declare(vigil GIT_REPOSITORY ${VIGIL_URL} GIT_TAG ${VIGIL_COMMIT})
  FetchContent_MakeAvailable(vigil)
else()
  add_subdirectory(../.. vigil)
endif()

foreach(variable IN LISTS watched)
  if(NOT "${${variable}}" STREQUAL "${earlier_${variable}}")
    message(FATAL_ERROR "Vigil changed ${variable}")
  endif()
endforeach()
if(TARGET vigil-tests OR TARGET vigil-bench OR TARGET hello)
  message(FATAL_ERROR "Vigil builds its own programs when embedded")
endif()

add_library(scaler SHARED scaler.cu)
target_link_libraries(scaler PUBLIC vigil::vigil)

add_executable(app app.cpp)
target_link_libraries(app PRIVATE scaler vigil::measure)

if(VIGIL_FROM STREQUAL "package")
  vigil_add_image(weigher SOURCE ../../samples/c/handler.cu HANDLER Weigher REQUESTS Dot)
endif()
