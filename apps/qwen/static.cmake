# tegula-qwen-static: one file that holds its libraries and its kernels' machine code. Only the C
# library stays shared, as the driver cannot be loaded without it.

set(TEGULA_QWEN_KERNELS "sm_90;bf16;0.6B;1.7B;4B;8B;14B;32B" CACHE STRING
    "What tegula-qwen-static embeds: each size or model folder after its architecture and type")

find_library(JANSSON_ARCHIVE libjansson.a)
find_library(PCRE2_ARCHIVE libpcre2-8.a)
find_library(UTF8PROC_ARCHIVE libutf8proc.a)
if(NOT (JANSSON_ARCHIVE AND PCRE2_ARCHIVE AND UTF8PROC_ARCHIVE))
    message(STATUS "tegula-qwen-static is left out: jansson, PCRE2 or utf8proc has no archive.")
    return()
endif()

add_executable(qwen_precompile EXCLUDE_FROM_ALL static/precompile.c)
target_link_libraries(qwen_precompile PRIVATE tegula_qwen)

set(machine_code ${CMAKE_CURRENT_BINARY_DIR}/machine_code)
add_custom_command(
    OUTPUT ${machine_code}
    COMMAND qwen_precompile ${machine_code} ${TEGULA_QWEN_KERNELS}
    DEPENDS qwen_precompile
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMENT "Compiling the engine's kernels ahead of time"
    VERBATIM)

add_executable(tegula-qwen-static EXCLUDE_FROM_ALL ${cli_sources} static/embed.c ${machine_code})
set_source_files_properties(static/embed.c PROPERTIES
    COMPILE_DEFINITIONS MACHINE_CODE="${machine_code}" OBJECT_DEPENDS ${machine_code})
target_include_directories(tegula-qwen-static PRIVATE
    $<TARGET_PROPERTY:tegula_qwen,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_options(tegula-qwen-static PRIVATE LINKER:--wrap=tg_embedded_launch)
# By its file, since the target would bring the shared libraries along.
target_link_libraries(tegula-qwen-static PRIVATE
    $<TARGET_FILE:tegula_qwen> tegula_static ${JANSSON_ARCHIVE} ${PCRE2_ARCHIVE} ${UTF8PROC_ARCHIVE})
