# The inference engine: the library tegula_qwen, and the program tegula-qwen.

find_path(JANSSON_INCLUDE_DIR jansson.h)
find_path(PCRE2_INCLUDE_DIR pcre2.h)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h)
find_library(JANSSON_LIBRARY jansson)
find_library(PCRE2_LIBRARY pcre2-8)
find_library(UTF8PROC_LIBRARY utf8proc)
foreach(package JANSSON PCRE2 UTF8PROC)
    if(NOT ${package}_INCLUDE_DIR OR NOT ${package}_LIBRARY)
        string(TOLOWER ${package} package)
        message(NOTICE "The inference engine is left out, as ${package} was not found.")
        return()
    endif()
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.c text/*.c weights/*.c schedule/*.c model/*.c)
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_library(tegula_qwen STATIC ${sources})
tegula_add_kernels(tegula_qwen model/model.tile
                   INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/kernels OPTIONS --no-unsafe)
target_include_directories(tegula_qwen PUBLIC . text weights)
target_include_directories(tegula_qwen SYSTEM PUBLIC
    ${JANSSON_INCLUDE_DIR} ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(tegula_qwen PUBLIC
    tegula_static ${JANSSON_LIBRARY} ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY} m)

add_executable(tegula-qwen ${cli_sources})
target_link_libraries(tegula-qwen PRIVATE tegula_qwen)

include(static.cmake OPTIONAL)
