add_executable(hello)
vigil_add_handlers(hello hello/hello.cu)
target_link_libraries(hello PRIVATE vigil::vigil)
