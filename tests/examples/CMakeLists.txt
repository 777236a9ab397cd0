if(TEGULA_EXAMPLES)
    add_executable(examples_test_kernels test_kernels.c)
    target_link_libraries(examples_test_kernels PRIVATE example_kernels tegula_testing)
    tegula_add_test(examples.kernels examples_test_kernels)
    tegula_add_test(examples.same_code ${PROJECT_SOURCE_DIR}/bench/same-code
                    $<TARGET_FILE:tegula_command>)
endif()
