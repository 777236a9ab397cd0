# The Python package. It is laid out in the build folder's `python`, ready for PYTHONPATH, and
# `pip install .` installs the same files.

find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND AND SKBUILD)
    message(FATAL_ERROR "Python 3.10 or later is needed, with its headers (python3-dev).")
elseif(NOT Python_FOUND)
    message(NOTICE "The Python package is left out, as Python's headers were not found.")
    return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/tegula)
file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(tegula_python MODULE WITH_SOABI ${native_sources})
set_target_properties(tegula_python PROPERTIES
    OUTPUT_NAME _native
    LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(tegula_python PRIVATE tegula_kernels_static)
# Only the module's entry is exported, so it cannot be confused with a libtegula.so in the process.
target_link_options(tegula_python PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
install(TARGETS tegula_python DESTINATION tegula COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
    install(PROGRAMS ../scripts/tegula-install-tileiras
            DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
    install(TARGETS tegula_command DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
    install(DIRECTORY ../include DESTINATION tegula COMPONENT python)
endif()
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package}/include RESULT ignored SYMBOLIC)
# The module looks for the assembler beside its own folder.
file(CREATE_LINK ../libexec ${CMAKE_CURRENT_BINARY_DIR}/libexec RESULT ignored SYMBOLIC)

file(GLOB python_sources CONFIGURE_DEPENDS tegula/*.py tegula/*.pyi tegula/py.typed)
foreach(source IN LISTS python_sources)
    cmake_path(GET source FILENAME name)
    configure_file(${source} ${package}/${name} COPYONLY)
endforeach()

# A sanitizer's library must be loaded before the interpreter is.
if(TEGULA_TESTS AND NOT TEGULA_SANITIZERS)
    tegula_add_test(python.package ${CMAKE_COMMAND} -E env PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}
        ${Python_EXECUTABLE} -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/tests)
    tegula_start_early(python.package)
    tegula_add_test(bench.breadth ${CMAKE_COMMAND} -E env PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}
        ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/bench/compare/check.py)
    tegula_add_test(docs.headline
        ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tests/docs/test_headline.py)
endif()
