cmake_minimum_required(VERSION 3.21)

file(STRINGS include/tegula/base.h version REGEX "^#define TG_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(tegula VERSION ${version} DESCRIPTION "Safe tile kernels for GPUs, from C" LANGUAGES C)

option(TEGULA_WERROR "Treat warnings as errors" OFF)
option(TEGULA_TESTS "Build the tests, which need cmocka" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_EXAMPLES "Build the examples and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_PYTHON "Build the Python package, if Python's headers are found" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_ENGINE "Build tegula-qwen, if its libraries are found" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_INSTALL "Take part in `cmake --install`" ${PROJECT_IS_TOP_LEVEL})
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

include(cmake/Libraries.cmake)
include(cmake/TegulaKernels.cmake)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
    message(FATAL_ERROR "Tegula needs xxhash.h: install libxxhash-dev, or set XXHASH_INCLUDE_DIR.")
endif()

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

# NVTX is a few headers of the CUDA toolkit. Without them, profilers get no ranges.
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h
          HINTS ENV CUDA_TOOLKIT_PATH ENV CUDA_HOME PATHS /usr/local/cuda /opt/cuda
          PATH_SUFFIXES include)
if(NVTX_INCLUDE_DIR)
    set_source_files_properties(src/runtime/trace/observe.c PROPERTIES
        COMPILE_DEFINITIONS TEGULA_NVTX COMPILE_OPTIONS "-idirafter${NVTX_INCLUDE_DIR}")
endif()

# What code that sees the internal headers needs.
add_library(tegula_internal INTERFACE)
target_include_directories(tegula_internal INTERFACE include src)
target_include_directories(tegula_internal SYSTEM INTERFACE ${XXHASH_INCLUDE_DIR})
target_link_libraries(tegula_internal INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(tegula_objects OBJECT ${library_sources})
set_target_properties(tegula_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(tegula_objects PRIVATE tegula_internal)
target_compile_definitions(tegula_objects PRIVATE TG_TILEIR_API=extern) # its own copy is hidden

# For the programs of this project, which may call what the public libraries hide.
add_library(tegula_static STATIC $<TARGET_OBJECTS:tegula_objects>)
target_link_libraries(tegula_static PUBLIC tegula_internal)

tegula_add_archive(tegula static tegula_objects)
tegula_add_shared(tegula tegula tegula_objects)
# The library's worker threads may outlive a dlclose.
target_link_options(tegula PRIVATE LINKER:-z,nodelete)

# The Tile IR builder is also a library by itself, which exports only its own header's names.

file(GLOB builder_sources CONFIGURE_DEPENDS src/base/*.c src/target/tileir/builder/*.c)
add_library(tegula_tileir_objects OBJECT
    ${builder_sources} src/target/assembler.c src/target/process.c)
set_target_properties(tegula_tileir_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
# clang-tidy would read each file twice, and clang 14 loses track of va_start after the first.
set_target_properties(tegula_tileir_objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(tegula_tileir_objects PRIVATE tegula_internal)
tegula_add_archive(tegula_tileir tileir_static tegula_tileir_objects
    --wildcard --keep-global-symbol=tg_tileir_*)
tegula_add_shared(tegula_tileir tileir tegula_tileir_objects)
target_link_options(tegula_tileir PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/tileir.exports)

# The command

file(GLOB command_sources CONFIGURE_DEPENDS tools/tegula/*.c)
add_executable(tegula_command ${command_sources})
add_executable(tegula::command ALIAS tegula_command)
set_target_properties(tegula_command PROPERTIES OUTPUT_NAME tegula EXPORT_NAME command)
target_link_libraries(tegula_command PRIVATE tegula_static)

# The build folder is laid out as a prefix, whose assembler is the one that `make` fetches.
file(COPY scripts/tegula-install-tileiras DESTINATION ${PROJECT_BINARY_DIR}/bin)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/.toolchain ${PROJECT_BINARY_DIR}/libexec/tegula
     RESULT ignored SYMBOLIC)

# What is built on them

add_subdirectory(kernels)
if(TEGULA_ENGINE)
    add_subdirectory(apps/qwen)
endif()
if(TEGULA_INSTALL)
    include(cmake/Install.cmake)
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
    add_subdirectory(examples)
    add_subdirectory(examples/demo)
    add_subdirectory(bench)
endif()
