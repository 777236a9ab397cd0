# The simulator is optimised and free of sanitizers in every build, as it is slow enough without.

include(CheckCCompilerFlag)
check_c_compiler_flag(-march=native HAS_MARCH_NATIVE)

add_library(simulator_engine OBJECT
    barriers.c control.c copies.c decode.c float.c formats.c integer.c machine.c matrix.c memory.c
    operands.c parse.c races.c tokens.c)
set_target_properties(simulator_engine PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(simulator_engine PUBLIC ..)
target_compile_options(simulator_engine PRIVATE
    -O2 -ftree-vectorize -fno-sanitize=all -fno-math-errno $<$<BOOL:${HAS_MARCH_NATIVE}>:-march=native>)

add_mock_driver(simulator device.c)
target_link_libraries(simulator PRIVATE simulator_engine)
target_compile_definitions(simulator PRIVATE MOCK_PARAMETER_BYTES=4096)

add_executable(simulator_test_detectors test_detectors.c)
target_link_libraries(simulator_test_detectors PRIVATE simulator_engine ${CMOCKA_LIBRARY} m)
target_include_directories(simulator_test_detectors SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR})
tegula_add_test(simulator.detectors simulator_test_detectors)
