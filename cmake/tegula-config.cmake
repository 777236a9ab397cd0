# For find_package(tegula): the function tegula_add_kernels, the program tegula::command, and the
# libraries tegula::tegula and tegula::kernels, or tegula::static and tegula::kernels_static.
# Where the engine was built, its library is tegula::qwen.
include(${CMAKE_CURRENT_LIST_DIR}/tegula-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TegulaKernels.cmake)
