# Each NAME.c holds its kernels and its host code, and checks its own result.
foreach(name add hello saxpy pipeline mlp graph cublas pointers dropout block_scaled)
    add_executable(example_${name} ${name}.c)
    tegula_add_kernels(example_${name} ${name}.c)
    target_link_libraries(example_${name} PRIVATE tegula m ${CMAKE_DL_LIBS})
    if(TEGULA_TESTS AND NOT name STREQUAL block_scaled)
        tegula_add_test(examples.${name} example_${name})
    endif()
endforeach()

add_executable(example_train train.c)
target_link_libraries(example_train PRIVATE tegula_kernels tegula)

add_executable(example_tileir_by_hand tileir_by_hand.c)
target_link_libraries(example_tileir_by_hand PRIVATE tegula_tileir tegula ${CMAKE_DL_LIBS})

if(TEGULA_TESTS)
    tegula_add_test(examples.train ${CMAKE_COMMAND} -E env TEGULA_SANITIZE=1
                    ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:example_train>)
    set_tests_properties(examples.train PROPERTIES FAIL_REGULAR_EXPRESSION TEGULA_SANITIZE)
    tegula_add_test(examples.tileir_by_hand example_tileir_by_hand)
    tegula_add_test(examples.mlp_on_cpus example_mlp cpu)
    tegula_add_test(examples.nvfp4 example_block_scaled nvfp4)
    tegula_add_test(examples.mxfp8 example_block_scaled mxfp8)
    set_tests_properties(examples.add PROPERTIES PASS_REGULAR_EXPRESSION "^2\n$")
    set_tests_properties(examples.hello PROPERTIES PASS_REGULAR_EXPRESSION "program 3 of 4")
endif()
