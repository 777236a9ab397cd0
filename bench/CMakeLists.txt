add_executable(bench_kernels kernels.c contest.c peers.c)
tegula_add_kernels(bench_kernels unchecked.tile)
target_link_libraries(bench_kernels PRIVATE example_kernels tegula ${CMAKE_DL_LIBS})

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/launch.c)
    add_executable(bench_launch launch.c)
    tegula_add_kernels(bench_launch launch.tile)
    target_link_libraries(bench_launch PRIVATE tegula_static)
endif()

add_executable(bench_cpu_filter cpu_filter.c)
tegula_add_kernels(bench_cpu_filter cpu_filter.c)
target_compile_options(bench_cpu_filter PRIVATE -O3)
target_link_libraries(bench_cpu_filter PRIVATE tegula m)
