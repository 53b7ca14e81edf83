find_package(Catch2 3.3 REQUIRED)
include(Catch)

set(skipped 4) # Catch2's exit status when every test was skipped.

add_library(test_support STATIC support/checked_traffic.cpp)
vigil_add_handlers(test_support support/handlers.cu support/response_handlers.cu
  support/forest_handlers.cu support/gather_handlers.cu support/mixed_handlers.cu
  support/parcel_handlers.cu support/step_handlers.cu support/tally_handlers.cu support/team_handlers.cu
  support/vector_handlers.cu support/wide_handlers.cu)
set_target_properties(test_support PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(test_support PUBLIC vigil::measure)

add_executable(endings support/endings.cpp)
target_link_libraries(endings PRIVATE test_support)

add_executable(model_caller model/model_caller.cpp)
target_link_libraries(model_caller PRIVATE vigil::vigil)

add_executable(remote_peer support/remote_peer.cpp)
target_link_libraries(remote_peer PRIVATE test_support)

add_executable(unloader support/unloader.cpp)
target_link_libraries(unloader PRIVATE ${CMAKE_DL_LIBS})
add_library(slow_library MODULE support/slow_library.cpp)
foreach(number 1 2)
  add_library(plug_in_${number} MODULE)
  vigil_add_handlers(plug_in_${number} support/plug_in.cu)
  target_compile_definitions(plug_in_${number} PRIVATE PLUG_IN=${number})
  # GCC's unique symbols would keep it from being unloaded.
  target_link_options(plug_in_${number} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/support/plug_in.map)
  target_link_libraries(plug_in_${number} PRIVATE vigil::vigil)
endforeach()

vigil_add_image(test_image SOURCE support/image_handler.cu HANDLER Adder
  REQUESTS "Add<int, 12>" "Add<char, 53>" "Add<int, 1024>" Count CountItems)

add_executable(vigil-tests
  c/c_test.cpp
  client/call_all_test.cpp client/channel_test.cpp client/client_test.cpp client/latest_test.cpp
  device/batch_test.cpp device/forest_test.cpp device/gather_test.cpp device/team_test.cpp
  device/vectors_test.cpp device/wide_test.cpp
  measure/measure_test.cpp
  memory/buffer_test.cpp
  model/model_file_test.cpp
  protocol/view_members_test.cpp protocol/wire_test.cpp
  remote/calls_test.cpp remote/failures_test.cpp remote/socket_test.cpp
  runtime/batch_endings_test.cpp runtime/batch_soak_test.cpp
  runtime/deadline_test.cpp runtime/endurance_test.cpp runtime/exit_test.cpp runtime/lease_test.cpp
  runtime/library_test.cpp runtime/park_test.cpp runtime/placement_test.cpp runtime/pool_test.cpp
  runtime/random_test.cpp runtime/replicas_test.cpp runtime/setup_test.cpp runtime/stop_test.cpp
  runtime/streams_test.cpp
  server/batch_queue_test.cpp server/lease_rules_test.cpp server/one_server_test.cpp
  server/work_list_test.cpp
  support/skip_without_gpu.cpp)
target_include_directories(vigil-tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_options(vigil-tests PRIVATE $<HOST_LINK:LINKER:--export-dynamic-symbol=while_loading>)
target_link_libraries(vigil-tests PRIVATE test_support Catch2::Catch2WithMain)
# A Catch2 from conda-forge needs the C++ library beside it.
target_link_directories(vigil-tests PRIVATE $<TARGET_FILE_DIR:Catch2::Catch2>)
# The build takes half as long, and test_support keeps the hot path fully optimised.
target_compile_options(vigil-tests PRIVATE $<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-O1>)
add_dependencies(vigil-tests endings plug_in_1 plug_in_2 remote_peer slow_library test_image unloader)
add_subdirectory(c)

add_test(NAME "source: the layers" COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.py)

if(VIGIL_BUILD_BENCH)
  target_sources(vigil-tests PRIVATE bench/doctor_test.cpp bench/drift_test.cpp bench/results_test.cpp
    bench/sweep_test.cpp)
  target_link_libraries(vigil-tests PRIVATE bench_analysis)
  add_test(NAME "host: the commit of a build"
    COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/bench/version_test.py ${CMAKE_COMMAND})
endif()

catch_discover_tests(vigil-tests TEST_SPEC "[host]" TEST_PREFIX "host: "
  PROPERTIES SKIP_RETURN_CODE ${skipped} ENVIRONMENT VIGIL_TEST_DEVICE=host LABELS host)
add_test(NAME "host: threads stay within taskset's mask"
  COMMAND sh -c "taskset -c $(grep -oP 'Cpus_allowed_list:\\s*\\K\\d+' /proc/self/status) \"$0\" [mask]"
          $<TARGET_FILE:vigil-tests>)

if(VIGIL_GPU_CODE)
  vigil_add_handlers(test_support
    support/constant_handlers.cu support/cuda_handlers.cu support/other_kernels.cu
    support/uneven_loop_handlers.cu)
  target_sources(vigil-tests PRIVATE
    cuda/context_test.cpp device/cuda_handler_test.cpp cuda/neighbour_test.cpp runtime/stall_test.cpp memory/view_test.cpp)
  add_library(old_architecture OBJECT support/old_architecture.cu)
  set_target_properties(old_architecture PROPERTIES CUDA_ARCHITECTURES 75)
  target_link_libraries(old_architecture PRIVATE vigil::vigil)
  target_link_libraries(vigil-tests PRIVATE old_architecture CUDA::cublas)
  set(on_gpu SKIP_RETURN_CODE ${skipped} LABELS gpu RESOURCE_LOCK gpu)
  catch_discover_tests(vigil-tests TEST_SPEC "[gpu]" TEST_PREFIX "gpu: "
    PROPERTIES ${on_gpu} ENVIRONMENT VIGIL_TEST_DEVICE=cuda)

  foreach(setting CUDA_MODULE_LOADING=LAZY CUDA_MODULE_LOADING=EAGER CUDA_LAUNCH_BLOCKING=1
                  CUDA_DEVICE_MAX_CONNECTIONS=1)
    add_test(NAME "gpu: neighbours with ${setting}" COMMAND vigil-tests "[neighbours]")
    set_tests_properties("gpu: neighbours with ${setting}"
      PROPERTIES ${on_gpu} ENVIRONMENT "VIGIL_TEST_DEVICE=cuda;${setting}")
  endforeach()

  # These tests allocate before they start: memcheck knows only the memory older than a launch.
  find_program(VIGIL_COMPUTE_SANITIZER compute-sanitizer HINTS ${CUDAToolkit_BIN_DIR})
  if(VIGIL_COMPUTE_SANITIZER)
    foreach(tool memcheck racecheck)
      add_test(NAME "gpu: ${tool}" COMMAND ${VIGIL_COMPUTE_SANITIZER} --tool ${tool}
        --error-exitcode 1 $<TARGET_FILE:vigil-tests> "[${tool}]")
      set_tests_properties("gpu: ${tool}" PROPERTIES ${on_gpu} ENVIRONMENT VIGIL_TEST_DEVICE=cuda
        SKIP_REGULAR_EXPRESSION "there is no GPU")
    endforeach()
  endif()

  add_executable(early_start support/early_start.cpp)
  target_link_libraries(early_start PRIVATE test_support)
  add_test(NAME "gpu: a start before main names the cause" COMMAND early_start)
  set_tests_properties("gpu: a start before main names the cause" PROPERTIES ${on_gpu}
    PASS_REGULAR_EXPRESSION "static initialiser" SKIP_REGULAR_EXPRESSION "cannot find a GPU")

  add_library(traffic MODULE support/traffic_library.cpp)
  target_link_libraries(traffic PRIVATE test_support)
  add_test(NAME "gpu: PyTorch in the same process"
    COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/cuda/pytorch_test.py $<TARGET_FILE:traffic>)
  set_tests_properties("gpu: PyTorch in the same process" PROPERTIES ${on_gpu})

  if(TARGET vigil-bench)
    add_test(NAME "host: the vigil-bench command"
      COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/bench/command_test.py $<TARGET_FILE:vigil-bench>)
  endif()
  add_subdirectory(compile)
endif()
