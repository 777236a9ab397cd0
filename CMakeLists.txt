cmake_minimum_required(VERSION 3.21)
project(Tegula VERSION 0.1.0 LANGUAGES C)

option(TEGULA_WERROR "Treat warnings as errors" OFF)
option(TEGULA_TESTS "Build the tests, which need cmocka" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_EXAMPLES "Build the examples and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_PYTHON "Build the Python package, if Python's headers are found" ${PROJECT_IS_TOP_LEVEL})
set(TEGULA_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Without contraction, folding and the CPU back end round as the language says.
add_compile_options($<$<COMPILE_LANGUAGE:C>:-ffp-contract=off> -Wall -Wextra -Wpedantic -Wshadow)
add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
if(TEGULA_WERROR)
    add_compile_options(-Werror)
endif()
if(TEGULA_SANITIZERS)
    add_compile_options(
        -fsanitize=${TEGULA_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${TEGULA_SANITIZERS})
endif()

include(cmake/TegulaKernels.cmake)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# The library

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB_RECURSE embedded_sources CONFIGURE_DEPENDS src/*.tile)
foreach(source IN LISTS embedded_sources)
    cmake_path(GET source STEM name)
    set(output ${PROJECT_BINARY_DIR}/embedded/${name}_source.c)
    add_custom_command(
        OUTPUT ${output}
        COMMAND ${CMAKE_COMMAND} -DINPUT=${source} -DOUTPUT=${output} -DNAME=${name}_source
                -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
        DEPENDS ${source} cmake/Embed.cmake
        VERBATIM)
    list(APPEND library_sources ${output})
endforeach()

# The CPU back end's loops are shaped for these options, and are too slow to test without them.
file(GLOB interpreter_sources src/target/cpu/*.c)
set(interpreter_level -O2)
if(TEGULA_SANITIZERS)
    set(interpreter_level -O1)
endif()
set_source_files_properties(${interpreter_sources} PROPERTIES COMPILE_OPTIONS
    "${interpreter_level};-fno-math-errno;-fno-trapping-math")

# What code that sees the internal headers needs.
add_library(tegula_internal INTERFACE)
target_include_directories(tegula_internal INTERFACE include src)
target_include_directories(tegula_internal SYSTEM INTERFACE ${XXHASH_INCLUDE_DIR})
target_link_libraries(tegula_internal INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)
target_compile_definitions(tegula_internal
    INTERFACE TEGULA_OWN_TOOLCHAIN="${PROJECT_SOURCE_DIR}/.toolchain")

add_library(tegula_objects OBJECT ${library_sources})
set_target_properties(tegula_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(tegula_objects PRIVATE tegula_internal)

add_library(tegula_static STATIC $<TARGET_OBJECTS:tegula_objects>)
target_link_libraries(tegula_static PUBLIC tegula_internal)

add_library(tegula SHARED $<TARGET_OBJECTS:tegula_objects>)
add_library(Tegula::tegula ALIAS tegula)
target_include_directories(tegula PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tegula PRIVATE tegula_internal)
# The library's worker threads may outlive a dlclose.
target_link_options(tegula PRIVATE LINKER:-z,nodelete)

# The command

file(GLOB command_sources CONFIGURE_DEPENDS tools/tegula/*.c)
add_executable(tegula_command ${command_sources})
add_executable(Tegula::tegula_command ALIAS tegula_command)
set_target_properties(tegula_command PROPERTIES OUTPUT_NAME tegula)
target_link_libraries(tegula_command PRIVATE tegula_static)

# What is built on them

add_subdirectory(kernels)
add_library(Tegula::tegula_kernels ALIAS tegula_kernels)
include(cmake/Install.cmake)
if(NOT SKBUILD AND EXISTS ${PROJECT_SOURCE_DIR}/apps/qwen/CMakeLists.txt)
    add_subdirectory(apps/qwen)
endif()

find_path(CMOCKA_INCLUDE_DIR cmocka.h)
find_library(CMOCKA_LIBRARY cmocka)
if(TEGULA_TESTS AND NOT (CMOCKA_INCLUDE_DIR AND CMOCKA_LIBRARY))
    message(NOTICE "The tests are left out, as cmocka was not found.")
    set(TEGULA_TESTS OFF)
endif()
if(TEGULA_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(TEGULA_PYTHON)
    add_subdirectory(python)
endif()
if(TEGULA_EXAMPLES)
    foreach(folder examples examples/demo bench)
        if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
            add_subdirectory(${folder})
        endif()
    endforeach()
endif()
