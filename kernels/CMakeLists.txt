# The kernel library. Each FAMILY.tile has a FAMILY.c that chooses its tile sizes; shared/ holds
# helpers that several families include, and support.c and call.c those of the host code.
# It uses only the public API.

file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB kernels CONFIGURE_DEPENDS *.tile)

add_library(tegula_kernels_objects OBJECT ${sources})
set_target_properties(tegula_kernels_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tegula_kernels_objects PRIVATE ${PROJECT_SOURCE_DIR}/include)
tegula_add_kernels(tegula_kernels_objects ${kernels} OPTIONS --no-unsafe)

add_library(tegula_kernels_static STATIC $<TARGET_OBJECTS:tegula_kernels_objects>)
target_link_libraries(tegula_kernels_static PUBLIC tegula_static)

tegula_add_archive(tegula_kernels kernels_static tegula_kernels_objects)
target_link_libraries(tegula_kernels_archive INTERFACE tegula_archive)

tegula_add_shared(tegula_kernels kernels tegula_kernels_objects)
target_link_libraries(tegula_kernels PUBLIC tegula)
set_target_properties(tegula_kernels PROPERTIES INSTALL_RPATH $ORIGIN)
