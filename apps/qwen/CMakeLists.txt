# The inference engine: the library tegula_qwen, and the program tegula-qwen with its server.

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

file(GLOB sources CONFIGURE_DEPENDS *.c devices/*.c gguf/*.c text/*.c weights/*.c schedule/*.c model/*.c)
add_library(tegula_qwen STATIC ${sources})
tegula_add_kernels(tegula_qwen model/model.tile
                   INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/kernels OPTIONS --no-unsafe)
set_target_properties(tegula_qwen PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME qwen)
add_library(tegula::qwen ALIAS tegula_qwen)
foreach(folder . text weights)
    target_include_directories(tegula_qwen PUBLIC
        $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${folder}>)
endforeach()
target_link_libraries(tegula_qwen PUBLIC
    $<BUILD_INTERFACE:tegula_static> $<INSTALL_INTERFACE:tegula::tegula>
    "$<INSTALL_INTERFACE:jansson;pcre2-8;utf8proc>" m ${CMAKE_DL_LIBS} -pthread)
foreach(package JANSSON PCRE2 UTF8PROC)
    target_include_directories(tegula_qwen SYSTEM PUBLIC $<BUILD_INTERFACE:${${package}_INCLUDE_DIR}>)
    target_link_libraries(tegula_qwen PUBLIC $<BUILD_INTERFACE:${${package}_LIBRARY}>)
endforeach()

set(cli_sources cli/chat.c cli/locate.c cli/main.c cli/options.c)
add_executable(tegula-qwen ${cli_sources})
target_link_libraries(tegula-qwen PRIVATE tegula_qwen)

find_path(MICROHTTPD_INCLUDE_DIR microhttpd.h)
find_library(MICROHTTPD_LIBRARY microhttpd)
if(MICROHTTPD_INCLUDE_DIR AND MICROHTTPD_LIBRARY)
    file(GLOB server_sources CONFIGURE_DEPENDS server/*.c)
    add_library(qwen_server STATIC ${server_sources})
    target_include_directories(qwen_server SYSTEM PRIVATE ${MICROHTTPD_INCLUDE_DIR})
    target_link_libraries(qwen_server PUBLIC tegula_qwen PRIVATE ${MICROHTTPD_LIBRARY})
    target_sources(tegula-qwen PRIVATE cli/serve.c)
    target_compile_definitions(tegula-qwen PRIVATE QWEN_HAS_SERVER)
    target_link_libraries(tegula-qwen PRIVATE qwen_server)
else()
    message(NOTICE "tegula-qwen will have no server, as libmicrohttpd was not found.")
endif()

include(static.cmake OPTIONAL)
