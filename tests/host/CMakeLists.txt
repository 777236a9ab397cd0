# Each test runs on the CPU and on the GPU, if there is one. Most run once more on a mock driver,
# which tries the CUDA layer on any machine.

add_library(mock_cuda SHARED mock_cuda.c)
target_link_libraries(mock_cuda PRIVATE tegula_internal)
# LeakSanitizer can crash on the thread-local data of a library that was opened at run time.
target_compile_options(mock_cuda PRIVATE -ftls-model=initial-exec)
set_target_properties(mock_cuda PROPERTIES
    OUTPUT_NAME cuda
    SUFFIX .so.1
    C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)

add_library(host_support STATIC support.c)
target_link_libraries(host_support PUBLIC tegula_testing)

add_library(host_kernels STATIC)
tegula_add_kernels(host_kernels kernels.tile)
target_include_directories(host_kernels PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/host_kernels.kernels)
target_link_libraries(host_kernels PUBLIC host_support)

function(add_host_test name library)
    add_executable(host_test_${name} test_${name}.c)
    target_link_libraries(host_test_${name} PRIVATE ${library})
    if(REAL IN_LIST ARGN)
        tegula_add_test(host.${name} host_test_${name})
    endif()
    if(MOCK IN_LIST ARGN)
        add_dependencies(host_test_${name} mock_cuda)
        tegula_add_test(host.${name}_mock ${CMAKE_COMMAND} -E env
            LD_LIBRARY_PATH=$<TARGET_FILE_DIR:mock_cuda> $<TARGET_FILE:host_test_${name}>)
    endif()
endfunction()

add_host_test(tensors host_support REAL MOCK)
add_host_test(ops_threads host_support REAL MOCK)
add_host_test(graphs host_support REAL MOCK)
add_host_test(interop host_support REAL MOCK)
add_host_test(driver host_support MOCK)
add_host_test(plans host_support REAL MOCK)
add_host_test(kernels host_kernels REAL)
add_host_test(million host_kernels REAL)
add_host_test(stress host_kernels REAL MOCK)
add_host_test(faults host_kernels REAL MOCK)
