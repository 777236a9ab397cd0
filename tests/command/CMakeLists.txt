# Each script runs the command as a user would; see common.sh.
foreach(name usage messages subscripts run input gen emit fast_paths assembler precompile tune)
    tegula_add_test(command.${name} bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh
                    ${PROJECT_BINARY_DIR} ${CMAKE_C_COMPILER} ${TEGULA_SANITIZERS})
endforeach()
