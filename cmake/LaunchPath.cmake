# A launch passes through many small functions in many files. With GCC, a release build optimises
# those files together, into one ordinary object, so that programs link without link-time optimisation.
# Takes them out of `library_sources`, and sets `launch_object`.

if(NOT (CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release) OR TEGULA_SANITIZERS)
    return()
endif()

file(GLOB launch_sources src/runtime/*.c src/device/*.c src/device/cuda/*.c src/lang/bind.c)
list(REMOVE_ITEM library_sources ${launch_sources})
add_library(tegula_launch_parts OBJECT ${launch_sources})
set_target_properties(tegula_launch_parts PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(tegula_launch_parts PRIVATE -flto)
target_link_libraries(tegula_launch_parts PRIVATE tegula_internal)

set(launch_object ${PROJECT_BINARY_DIR}/launch_path.o)
add_custom_command(
    OUTPUT ${launch_object}
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -fPIC -flto -flto-partition=one -flinker-output=nolto-rel
            $<TARGET_OBJECTS:tegula_launch_parts> -o ${launch_object}
    DEPENDS tegula_launch_parts $<TARGET_OBJECTS:tegula_launch_parts>
    COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(tegula_launch_path DEPENDS ${launch_object})
