# Like the scripts in ../command, whose common.sh they use.
foreach(name errors stages lines)
    tegula_add_test(debugging.${name} bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh
                    ${PROJECT_BINARY_DIR} ${CMAKE_C_COMPILER} ${TEGULA_SANITIZERS})
endforeach()

if(NVTX_INCLUDE_DIR)
    add_library(range_printer MODULE range_printer.c)
    target_compile_options(range_printer PRIVATE -idirafter${NVTX_INCLUDE_DIR})
    tegula_add_test(debugging.ranges bash ${CMAKE_CURRENT_SOURCE_DIR}/ranges.sh
                    ${PROJECT_BINARY_DIR} ${CMAKE_C_COMPILER} ${TEGULA_SANITIZERS})
endif()
