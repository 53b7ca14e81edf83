find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(fmt 9 REQUIRED)

# What needs no GPU, so that tests can reach it.
add_library(bench_analysis STATIC
  machine/doctor.cpp report/compare.cpp report/drift_verdict.cpp report/result.cpp
  report/result_file.cpp report/sweep_verdict.cpp)
target_include_directories(bench_analysis INTERFACE .)
target_link_libraries(bench_analysis
  PUBLIC vigil::measure nlohmann_json::nlohmann_json fmt::fmt-header-only)

if(NOT VIGIL_GPU_CODE)
  return()
endif()

# Only the header: the library is loaded at run time.
find_path(VIGIL_NVML_INCLUDE_DIR nvml.h HINTS ${CUDAToolkit_INCLUDE_DIRS}
  PATH_SUFFIXES targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include REQUIRED)
set_source_files_properties(machine/nvml.cpp
  PROPERTIES COMPILE_OPTIONS "-idirafter;${VIGIL_NVML_INCLUDE_DIR}")

add_custom_target(bench_version BYPRODUCTS version.hpp
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
          -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/version.hpp
          -P ${PROJECT_SOURCE_DIR}/cmake/WriteVersion.cmake VERBATIM)

add_executable(vigil-bench
  main.cpp run_command.cpp terminal.cpp
  machine/facts.cpp machine/nvml.cpp
  many/variants.cpp
  methods/neighbour.cpp methods/vigil_methods.cpp
  processes/child_process.cpp processes/jobs.cpp
  scenarios/bench_run.cpp scenarios/compiled_model.cpp scenarios/drift.cpp scenarios/many.cpp scenarios/neighbours.cpp
  scenarios/processes.cpp scenarios/round_trips.cpp scenarios/stalls.cpp scenarios/sustained.cpp scenarios/sweep.cpp
  scenarios/throughput.cpp scenarios/wide.cpp
  selftest/selftest.cpp)
vigil_add_handlers(vigil-bench
  methods/handlers.cu methods/launch_baselines.cu methods/resident_baselines.cu
  methods/stall_handlers.cu methods/streaming.cu wide/empty.cu wide/lstm.cu wide/mlp.cu
  wide/teams.cu many/lstm.cu many/mlp.cu many/trees.cu processes/crashing.cu
  selftest/handlers.cu)
vigil_add_cpu_baselines(vigil-bench ../samples/workloads/lstm/cpu.cpp ../samples/workloads/mlp/cpu.cpp
  ../samples/workloads/trees/cpu.cpp)
add_dependencies(vigil-bench bench_version)
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
set_source_files_properties(run_command.cpp
  PROPERTIES COMPILE_DEFINITIONS VIGIL_CUDA_ARCHITECTURES="${architectures}")
target_include_directories(vigil-bench PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(vigil-bench PRIVATE bench_analysis CLI11::CLI11 CUDA::cublas ${CMAKE_DL_LIBS})
set_target_properties(vigil-bench PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
