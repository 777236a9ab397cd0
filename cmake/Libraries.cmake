# The two forms in which a library is given to other projects. Both export only the tg_ symbols.

set(system_libraries -pthread ${CMAKE_DL_LIBS} m)

# Other projects know TARGET as tegula::NAME, whether it is installed or part of their build.
function(tegula_publish target name)
    add_library(tegula::${name} ALIAS ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endfunction()

function(tegula_add_shared target name objects)
    add_library(${target} SHARED $<TARGET_OBJECTS:${objects}>)
    set_target_properties(${target} PROPERTIES
        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
    target_link_libraries(${target} PRIVATE ${system_libraries})
    tegula_publish(${target} ${name})
endfunction()

# Hidden symbols still clash in a static link, so the objects become one, in which those are local.
# Further arguments are options of objcopy.
function(tegula_add_archive library name objects)
    set(whole ${CMAKE_CURRENT_BINARY_DIR}/${library}.o)
    add_custom_command(
        OUTPUT ${whole}
        COMMAND ${CMAKE_LINKER} -r -o ${whole} $<TARGET_OBJECTS:${objects}>
        COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${ARGN} ${whole}
        DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
        COMMAND_EXPAND_LISTS VERBATIM)
    add_library(${library}_archive STATIC ${whole})
    set_target_properties(${library}_archive PROPERTIES OUTPUT_NAME ${library} LINKER_LANGUAGE C)
    target_link_libraries(${library}_archive INTERFACE ${system_libraries})
    tegula_publish(${library}_archive ${name})
endfunction()
