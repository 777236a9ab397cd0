# tegula_add_kernels(TARGET FILE... [INCLUDE_DIRECTORIES DIR...] [DEFINITIONS NAME=VALUE...]
#                    [OPTIONS OPTION...])
#
# Checks each FILE at build time and compiles its launchers into TARGET, whose sources can then
# include "NAME.tile.h". A FILE is a .tile file, or a C file with kernels under `#ifdef __TEGULA__`.
# OPTIONS go to `tegula gen`. TARGET still has to link to the library.

cmake_policy(PUSH)
cmake_policy(SET CMP0116 NEW)

function(tegula_add_kernels target)
    cmake_parse_arguments(PARSE_ARGV 1 given "" "" "INCLUDE_DIRECTORIES;DEFINITIONS;OPTIONS")
    set(options ${given_OPTIONS})
    foreach(directory IN LISTS given_INCLUDE_DIRECTORIES)
        cmake_path(ABSOLUTE_PATH directory NORMALIZE)
        list(APPEND options -I ${directory})
    endforeach()
    foreach(definition IN LISTS given_DEFINITIONS)
        list(APPEND options -D ${definition})
    endforeach()

    set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}.kernels)
    foreach(source IN LISTS given_UNPARSED_ARGUMENTS)
        cmake_path(ABSOLUTE_PATH source NORMALIZE)
        cmake_path(GET source STEM LAST_ONLY name)
        set(output ${folder}/${name}.tile)
        add_custom_command(
            OUTPUT ${output}.c ${output}.h
            COMMAND tegula::command gen ${source} -o ${folder}
                    -MD -MF ${output}.d ${options}
            DEPENDS ${source} tegula::command
            DEPFILE ${output}.d
            COMMENT "Generating launchers for ${name}"
            VERBATIM)
        target_sources(${target} PRIVATE ${output}.c ${output}.h)
        # A project of C++ alone would pass over a C file in silence.
        if(NOT CMAKE_C_COMPILER_LOADED)
            set_source_files_properties(${output}.c PROPERTIES LANGUAGE CXX)
        endif()
    endforeach()
    target_include_directories(${target} PRIVATE ${folder})
endfunction()

cmake_policy(POP)
