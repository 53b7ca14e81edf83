# Tests of what the compiler makes of programs.

# A test that builds an object library, which the ordinary build leaves out.
function(add_compile_test name target source)
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${target} PRIVATE vigil::vigil)
  set_target_properties(${target} PROPERTIES OPTIMIZE_DEPENDENCIES ON)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} --build ${CMAKE_BINARY_DIR} --target ${target})
  # They run one at a time, so in a parallel run they start early, or the last would end it alone.
  set_tests_properties(${name} PROPERTIES LABELS compile RESOURCE_LOCK build_tree COST 500)
endfunction()

function(expect_error mistake message)
  add_compile_test("compile: mistake ${mistake}" mistake_${mistake} mistakes.cu)
  target_compile_definitions(mistake_${mistake} PRIVATE MISTAKE_${mistake})
  # Only what fails for users counts.
  set_target_properties(mistake_${mistake} PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
  set_tests_properties("compile: mistake ${mistake}"
    PROPERTIES PASS_REGULAR_EXPRESSION "error[^\n]*${message}")
endfunction()

add_compile_test("compile: no mistake" no_mistake mistakes.cu)
expect_error(any_team "name exactly one team")
expect_error(batch_changes_resident "as const with a batch")
expect_error(batch_threads "at least 128 block_threads")
expect_error(block_threads "multiple of 32")
expect_error(buffer_in_handler "keep a vigil::view in it")
expect_error(first_block "reply_only request that runs on a vigil::grid")
expect_error(grid_state "a grid handler cannot take it")
expect_error(host_call "calling a __host__ function")
expect_error(late_stream_id "make the vigil::stream_id the request.s first member")
expect_error(max_batch "max_batch is limited to 256")
expect_error(no_grid_blocks "declares .static constexpr unsigned grid_blocks")
expect_error(no_load "fills it in")
expect_error(no_max_batch "takes a vigil::batch declares")
expect_error(no_response "names its response")
expect_error(no_stream_id "to get a stream_state")
expect_error(no_team "where Team is vigil::solo")
expect_error(not_const "must be const")
expect_error(not_served "does not serve that request type")
expect_error(part "cut at multiples of 16 bytes")
expect_error(pointer "must hold no pointer")
expect_error(registers "fills both in")
expect_error(remote_view "an address in one process")
expect_error(response_by_value "what is written is lost")
expect_error(returns_value "returns void")
expect_error(span "must hold no pointer")
expect_error(stream_state_alias "a struct of its own")
expect_error(too_large "limited to 16 KiB")
expect_error(unmarked "calling a __host__ function")
expect_error(vector "must be trivially copyable")
expect_error(visitor "the visitor must accept")

foreach(header vigil start)
  add_test(NAME "compile: ${header}.hpp as C++17"
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++17 -fsyntax-only -x c++ -I${PROJECT_SOURCE_DIR}/include
            -I${PROJECT_SOURCE_DIR}/device -include vigil/${header}.hpp /dev/null)
  set_tests_properties("compile: ${header}.hpp as C++17" PROPERTIES LABELS compile
    PASS_REGULAR_EXPRESSION "error: vigil needs C\\+\\+20" FAIL_REGULAR_EXPRESSION "error:.*error:")
endforeach()

# No compiler sees this one.
add_executable(mistake_device_only mistakes.cu)
target_compile_definitions(mistake_device_only PRIVATE MISTAKE_device_only)
target_link_libraries(mistake_device_only PRIVATE vigil::vigil)
add_test(NAME "host: mistake device_only" COMMAND mistake_device_only)
set_tests_properties("host: mistake device_only"
  PROPERTIES LABELS host PASS_REGULAR_EXPRESSION "VIGIL_HOST_DEVICE, not __device__")

add_compile_test("compile: every architecture" every_architecture every_path.cu)
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-arch OUTPUT_VARIABLE known)
# CUDA 12 also knows those before sm_75.
string(REGEX MATCHALL "1[0-9][0-9]|75|[89][0-9]" supported "${known}")
set_target_properties(every_architecture PROPERTIES CUDA_ARCHITECTURES "${supported}")

foreach(arch 75 89 90 120)
  add_library(ptx_${arch} OBJECT every_path.cu)
  target_link_libraries(ptx_${arch} PRIVATE vigil::vigil)
  set_target_properties(ptx_${arch}
    PROPERTIES CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES ${arch}-virtual)
  target_compile_options(ptx_${arch} PRIVATE -lineinfo)
  add_test(NAME "compile: PTX for sm_${arch}"
    COMMAND python3 ${PROJECT_SOURCE_DIR}/tests/ordering/ptx_check.py $<TARGET_OBJECTS:ptx_${arch}>)
  set_tests_properties("compile: PTX for sm_${arch}" PROPERTIES LABELS compile)
endforeach()

add_executable(nvrtc_check nvrtc.cpp)
target_link_libraries(nvrtc_check PRIVATE CUDA::nvrtc)
set(folders ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/device ${CMAKE_CURRENT_SOURCE_DIR})
foreach(folder IN LISTS CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES)
  list(APPEND folders ${folder} ${folder}/cccl)
endforeach()
list(TRANSFORM folders PREPEND -I)
add_test(NAME "compile: the kernels with NVRTC"
  COMMAND nvrtc_check -std=c++20 -arch=sm_90 -default-device ${folders}
          --ptxas-options=--suppress-async-bulk-multicast-advisory-warning)
set_tests_properties("compile: the kernels with NVRTC" PROPERTIES LABELS compile)

# The README's example, from its own text.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md)
file(READ ${PROJECT_SOURCE_DIR}/README.md readme)
string(REGEX MATCH "```cpp\n([^`]*)```" example "${readme}")
file(GENERATE OUTPUT readme.cu CONTENT "${CMAKE_MATCH_1}")
add_executable(readme_example ${CMAKE_CURRENT_BINARY_DIR}/readme.cu)
target_link_libraries(readme_example PRIVATE vigil::vigil)
add_test(NAME "readme: the example runs" COMMAND readme_example)
set_tests_properties("readme: the example runs"
  PROPERTIES PASS_REGULAR_EXPRESSION "2 \\+ 3 = 5" RESOURCE_LOCK gpu)
add_test(NAME "readme: the example is the first sample" COMMAND ${CMAKE_COMMAND} -E compare_files
  ${CMAKE_CURRENT_BINARY_DIR}/readme.cu ${PROJECT_SOURCE_DIR}/samples/hello/hello.cu)
