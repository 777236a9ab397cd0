# For find_package(Tegula): the targets Tegula::tegula, Tegula::tegula_kernels and
# Tegula::tegula_command, and the function tegula_add_kernels.
include(${CMAKE_CURRENT_LIST_DIR}/TegulaTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TegulaKernels.cmake)
