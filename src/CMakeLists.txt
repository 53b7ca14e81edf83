find_package(Threads REQUIRED)
# Header-only packages of Boost come without a CMake configuration.
find_path(VIGIL_BOOST_INCLUDE_DIR boost/lockfree/stack.hpp REQUIRED)
find_package(fmt 9 REQUIRED)

# Static, because a kernel's address means something only to the CUDA runtime that it is linked with.
add_library(vigil STATIC
  allocation.cpp background.cpp channel_pool.cpp client.cpp copy_lane.cpp crew.cpp
  cuda_backend.cpp cuda_calls.cpp device.cpp errand.cpp host_backend.cpp in_flight_report.cpp
  keeper.cpp kernel_fit.cpp launch_pad.cpp launch_thread.cpp memory_block.cpp messages.cpp
  process.cpp reclaimer.cpp runtime_core.cpp runtime_handle.cpp runtime_memory.cpp settings.cpp
  staged_copy.cpp start.cpp view.cpp waiter.cpp)
add_library(vigil::vigil ALIAS vigil)

set_target_properties(vigil PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(vigil PUBLIC cxx_std_20)
target_include_directories(vigil PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/device>)

# Boost and fmt are compiled in, so an installed Vigil needs neither.
target_include_directories(vigil SYSTEM PRIVATE ${VIGIL_BOOST_INCLUDE_DIR})
target_link_libraries(vigil
  PUBLIC CUDA::cudart_static Threads::Threads
  PRIVATE $<BUILD_INTERFACE:fmt::fmt-header-only>)

# Left as warnings, calls across execution spaces make nvcc drop a handler's body. The standard is
# a flag because CMake before 3.25.2 does not know cuda_std_20.
target_compile_options(vigil INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-std=c++20;--expt-relaxed-constexpr;--diag-error=20011,20013,20014,20015>")

add_library(vigil_measure STATIC
  measure/contest.cpp measure/handler_clock.cpp measure/sampler.cpp measure/table.cpp)
add_library(vigil::measure ALIAS vigil_measure)
set_target_properties(vigil_measure PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME measure)
target_link_libraries(vigil_measure
  PUBLIC vigil
  PRIVATE $<BUILD_INTERFACE:fmt::fmt-header-only>)
