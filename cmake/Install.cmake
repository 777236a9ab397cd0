# What other projects need to find Tegula, both in the build folder and once it is installed.

set(include_folder ${PROJECT_SOURCE_DIR}/include)
configure_file(cmake/tegula.pc.in lib/pkgconfig/tegula.pc @ONLY)
set(include_folder "\${pcfiledir}/../../include")
configure_file(cmake/tegula.pc.in installed/tegula.pc @ONLY)

install(TARGETS tegula tegula_kernels tegula_command EXPORT TegulaTargets
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/tegula DESTINATION include)
install(FILES ${PROJECT_BINARY_DIR}/installed/tegula.pc DESTINATION lib/pkgconfig)
install(EXPORT TegulaTargets NAMESPACE Tegula:: DESTINATION lib/cmake/Tegula)
install(FILES cmake/TegulaConfig.cmake cmake/TegulaKernels.cmake DESTINATION lib/cmake/Tegula)
