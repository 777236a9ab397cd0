# Each test_NAME.c is the program bin/kernels_test_NAME and the test kernels.NAME.

file(GLOB support CONFIGURE_DEPENDS *.c)
file(GLOB programs CONFIGURE_DEPENDS test_*.c)
list(REMOVE_ITEM support ${programs})
add_library(kernels_test_support STATIC ${support})
target_link_libraries(kernels_test_support PUBLIC tegula_kernels_static tegula_testing)

foreach(program IN LISTS programs)
    cmake_path(GET program STEM name)
    add_executable(kernels_${name} ${program})
    target_link_libraries(kernels_${name} PRIVATE kernels_test_support)
    string(REGEX REPLACE "^test_" "" family ${name})
    tegula_add_test(kernels.${family} kernels_${name})
endforeach()
