set(CMAKE_UNITY_BUILD OFF)

function(add_sample_tests name)
  add_test(NAME "host: sample ${name}" COMMAND ${name})
  # OpenMP's threads are opaque to ThreadSanitizer.
  set_tests_properties("host: sample ${name}" PROPERTIES LABELS host
    ENVIRONMENT "CUDA_VISIBLE_DEVICES=-1;OMP_NUM_THREADS=$<IF:$<BOOL:${VIGIL_GPU_CODE}>,2,1>")
  if(VIGIL_GPU_CODE)
    add_test(NAME "gpu: sample ${name}" COMMAND ${name})
    set_tests_properties("gpu: sample ${name}" PROPERTIES LABELS gpu RESOURCE_LOCK gpu
      SKIP_REGULAR_EXPRESSION "host back end;bytes of shared memory for its state")
  endif()
endfunction()

# Further arguments are further sources.
function(add_sample name)
  add_executable(${name} ${name}/main.cpp ${ARGN})
  vigil_add_handlers(${name} ${name}/handler.cu)
  vigil_add_cpu_baselines(${name} ${name}/cpu.cpp)
  target_link_libraries(${name} PRIVATE vigil::measure)
  add_sample_tests(${name})
endfunction()

add_executable(hello)
vigil_add_handlers(hello hello/hello.cu)
target_link_libraries(hello PRIVATE vigil::vigil)
add_sample_tests(hello)

add_sample(ray)
# GCC otherwise turns the loop's selections into branches, and cannot vectorise it.
set_property(SOURCE ray/cpu.cpp APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-thread-jumps>)
add_sample(lstm)
add_sample(mlp)
add_sample(matvec matvec/cublas.cpp)
target_link_libraries(matvec PRIVATE CUDA::cublas)

# Their baselines are kernels, which only nvcc compiles.
if(VIGIL_GPU_CODE)
  add_sample(triangles triangles/launch.cu)
  add_sample(monte_carlo monte_carlo/launch.cu)
  add_sample(frames frames/launch.cu frames/reference.cpp)
endif()
