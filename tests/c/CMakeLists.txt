vigil_add_image(streams_image SOURCE streams_handler.cu HANDLER vigil::with_state_access<Totals>
  REQUESTS Add Frame vigil::read_stream<Total> vigil::write_stream<Total> vigil::reset_stream<Total>
  PARAMETERS gate)
# The tests look for their images beside themselves.
set_target_properties(streams_image PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

target_sources(vigil-tests PRIVATE streams_test.cpp versions_test.cpp)
add_dependencies(vigil-tests streams_image)
