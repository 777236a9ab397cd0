# What is installed, and its packages. An installed tree holds no absolute path, and may be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tegula)
set(staging ${PROJECT_BINARY_DIR}/installed)

set(exported tegula tegula_archive tegula_kernels tegula_kernels_archive tegula_tileir
    tegula_tileir_archive tegula_command)
add_custom_target(tegula_installed)
add_dependencies(tegula_installed ${exported})
install(TARGETS ${exported} EXPORT tegula-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET tegula-qwen)
    add_dependencies(tegula_installed tegula-qwen)
    install(TARGETS tegula-qwen)
    install(TARGETS tegula_qwen EXPORT tegula-targets)
    foreach(header chat_format conversation engine error lists model tokenizer)
        install(FILES apps/qwen/${header}.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tegula/qwen)
    endforeach()
    configure_file(cmake/tegula-qwen.pc.in ${staging}/tegula-qwen.pc @ONLY)
    install(FILES ${staging}/tegula-qwen.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
install(PROGRAMS scripts/tegula-install-tileiras TYPE BIN)
install(DIRECTORY include/tegula TYPE INCLUDE)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE)

write_basic_package_version_file(${staging}/tegula-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(EXPORT tegula-targets NAMESPACE tegula:: DESTINATION ${cmake_folder})
install(FILES cmake/tegula-config.cmake cmake/TegulaKernels.cmake
              ${staging}/tegula-config-version.cmake
        DESTINATION ${cmake_folder})

# pkg-config finds the build folder as it does an installed tree.
set(include_folder ${PROJECT_SOURCE_DIR}/include)
configure_file(cmake/tegula.pc.in lib/pkgconfig/tegula.pc @ONLY)
file(RELATIVE_PATH include_folder ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(include_folder "\${libdir}/${include_folder}")
configure_file(cmake/tegula.pc.in ${staging}/tegula.pc @ONLY)
install(FILES ${staging}/tegula.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR TGZ)
    find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
    if(DPKG_SHLIBDEPS AND NOT CMAKE_CROSSCOMPILING)
        list(APPEND CPACK_GENERATOR DEB)
    endif()
    set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
    set(CPACK_PACKAGE_FILE_NAME tegula-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
    set(CPACK_PACKAGE_CONTACT "Tegula maintainers")
    set(CPACK_PACKAGE_DESCRIPTION
        "The libraries, the headers, the command and the manual. A GPU needs NVIDIA's driver.")
    set(CPACK_STRIP_FILES ON)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION devel)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
    set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3-pip)
    include(CPack)
endif()
