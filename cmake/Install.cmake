include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/vigil)

install(TARGETS vigil vigil_measure EXPORT vigil_targets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/vigil device/vigil TYPE INCLUDE)
# A wheel has the notices among its metadata.
if(NOT SKBUILD)
  install(DIRECTORY notices DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/vigil)
endif()
install(EXPORT vigil_targets NAMESPACE vigil:: FILE vigil-targets.cmake DESTINATION ${package_dir})
# The soname changes with each minor version, but a project that asks for an earlier one still builds.
write_basic_package_version_file(vigil-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/vigil-config.cmake cmake/AddImage.cmake cmake/CudaStandard.cmake
  ${PROJECT_BINARY_DIR}/vigil-config-version.cmake
  DESTINATION ${package_dir})

file(RELATIVE_PATH headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(VIGIL_STATIC)
  set(static_needs " -L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -lstdc++ -lm -ldl -lrt -pthread")
endif()
configure_file(cmake/vigil.pc.in vigil.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/vigil.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TARGET vigil-bench)
  file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET vigil-bench APPEND PROPERTY INSTALL_RPATH $ORIGIN/${library_folder})
  install(TARGETS vigil-bench)
  install(PROGRAMS bench/plot.py TYPE BIN RENAME vigil-plot)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
