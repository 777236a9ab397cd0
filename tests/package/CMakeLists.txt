# Tegula as another project meets it. every_route.sh is slow, and is left to `make test-packages`.
if(NOT TEGULA_INSTALL OR CMAKE_CROSSCOMPILING OR TEGULA_SANITIZERS)
    return()
endif()
foreach(name installed interface)
    tegula_add_test(package.${name} bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh
                    ${PROJECT_BINARY_DIR} ${CMAKE_C_COMPILER})
endforeach()
