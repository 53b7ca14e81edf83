# Settings for Vigil's own programs: the tests, the samples and the benchmark.

option(VIGIL_GPU_CODE "Compile Vigil's own handlers with nvcc; OFF suits sanitizers" ON)
option(VIGIL_WARNINGS_AS_ERRORS "Fail on a compiler warning in Vigil's own code" OFF)

enable_language(C)
if(VIGIL_GPU_CODE)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # With CUDA 12, all-major would include GPUs that are too old.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 100 120
      CACHE STRING "GPU architectures to build for")
  endif()
  enable_language(CUDA)
endif()

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${VIGIL_WARNINGS_AS_ERRORS})
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")

# Adds files that define handlers to a target.
function(vigil_add_handlers target)
  target_sources(${target} PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  if(NOT VIGIL_GPU_CODE)
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  endif()
endfunction()

# Adds files that are compiled alone, at their best for this machine.
function(vigil_add_cpu_baselines target)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_sources(${target} PRIVATE ${ARGN})
  set(options -ffast-math)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    list(APPEND options -march=native -mprefer-vector-width=512)
  elseif(NOT CMAKE_CROSSCOMPILING)
    list(APPEND options -mcpu=native)
  endif()
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "${options}")
  target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
endfunction()
