# An outside project in plain C, which takes Vigil from the Python package.
cmake_minimum_required(VERSION 3.25)
project(from_c LANGUAGES C)

find_package(vigil 0.2 REQUIRED)

add_executable(weigh ../../samples/c/main.c)
target_link_libraries(weigh PRIVATE vigil::vigil)

add_executable(run_model ../../samples/model/main.c)
target_link_libraries(run_model PRIVATE vigil::vigil)
