# The simulator is optimised and free of sanitizers in every build, as it is slow enough without.

include(CheckCCompilerFlag)
check_c_compiler_flag(-march=native HAS_MARCH_NATIVE)

add_library(simulator_engine OBJECT
    barriers.c control.c copies.c decode.c float.c formats.c integer.c machine.c matrix.c memory.c
    operands.c overlap.c parse.c races.c tokens.c)
set_target_properties(simulator_engine PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(simulator_engine PUBLIC ..)
target_compile_options(simulator_engine PRIVATE
    -O2 -ftree-vectorize -fno-sanitize=all -fno-math-errno $<$<BOOL:${HAS_MARCH_NATIVE}>:-march=native>)

add_mock_driver(simulator device.c)
target_link_libraries(simulator PRIVATE simulator_engine)
target_compile_definitions(simulator PRIVATE MOCK_PARAMETER_BYTES=4096)

foreach(name detectors hardware)
    add_executable(simulator_test_${name} test_${name}.c)
    target_link_libraries(simulator_test_${name} PRIVATE simulator_engine tegula_testing)
    tegula_add_test(simulator.${name} simulator_test_${name})
endforeach()

# add_simulated_test(NAME ARCHITECTURE PROGRAM ARGUMENT...): the test simulator.NAME. A program that
# also uses the CPU chooses the back end by its own --ptx.
function(add_simulated_test name architecture program)
    set(backend TEGULA_BACKEND=ptx)
    if(--ptx IN_LIST ARGN)
        set(backend --unset=TEGULA_BACKEND)
    endif()
    tegula_add_test(simulator.${name} ${CMAKE_COMMAND} -E env --unset=TEGULA_PTXAS ${backend}
        LD_LIBRARY_PATH=$<TARGET_FILE_DIR:simulator> SIMULATOR_ARCH=${architecture}
        $<TARGET_FILE:${program}> ${ARGN})
endfunction()

foreach(arch 80 90)
    set(random random_kernels --ptx --seed ${arch}00)
    add_simulated_test(conformance_sm_${arch} ${arch} conformance -w gpu)
    add_simulated_test(wide_sm_${arch} ${arch} ${random} --wide --count 30)
    add_simulated_test(pipelines_sm_${arch} ${arch} ${random} --pipelines --count 20)
endforeach()
foreach(arch 89 120)
    add_simulated_test(products_sm_${arch} ${arch} conformance -w gpu mma)
    add_simulated_test(pipelines_sm_${arch} ${arch} conformance -w gpu pipelines)
    add_simulated_test(operands_sm_${arch} ${arch} conformance -w gpu operands:)
endforeach()
foreach(family attention attention_backward elementwise experts folded gemm layout quantized
        reduce rows sampling sequence training)
    add_simulated_test(${family} 90 kernels_test_${family})
endforeach()
add_simulated_test(math 90 ptx_test_math 0)
add_simulated_test(launches 90 host_test_kernels)
add_simulated_test(overlap 90 host_test_overlap)
add_simulated_test(stored_maps 90 launch_test_stored_maps)
if(TEGULA_EXAMPLES)
    add_simulated_test(examples 90 examples_test_kernels)
endif()
