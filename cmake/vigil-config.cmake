include(CMakeFindDependencyMacro)
find_dependency(CUDAToolkit 12.8)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/vigil-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/AddImage.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/CudaStandard.cmake)
vigil_require_cuda_20(vigil::vigil)
