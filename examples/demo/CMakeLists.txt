# The example kernels' launchers and their reference, which the benchmarks and tests use too.
add_library(example_kernels STATIC reference.c)
tegula_add_kernels(example_kernels
    ../add.c ../matmul.tile ../softmax.tile ../attention.tile ../indexed.tile)
target_include_directories(example_kernels PUBLIC
    . ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_BINARY_DIR}/example_kernels.kernels)
target_link_libraries(example_kernels PUBLIC m)

add_executable(demo demo.c)
target_link_libraries(demo PRIVATE example_kernels tegula)
if(TEGULA_TESTS)
    tegula_add_test(demo demo)
endif()
