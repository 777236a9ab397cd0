# Each AREA/test_NAME.c is the program bin/AREA_test_NAME and the test AREA.NAME. The folder's other
# C files are linked in, and its .tile files get launchers. A folder with a CMakeLists.txt of its
# own is built by that instead.

add_library(tegula_testing INTERFACE)
target_link_libraries(tegula_testing INTERFACE tegula_static ${CMOCKA_LIBRARY})
target_include_directories(tegula_testing INTERFACE .)
target_include_directories(tegula_testing SYSTEM INTERFACE ${CMOCKA_INCLUDE_DIR})
# In a cross build, a test that starts another program puts this before it.
string(JOIN " " emulator ${CMAKE_CROSSCOMPILING_EMULATOR})
target_compile_definitions(tegula_testing INTERFACE
    TEGULA_EMULATOR="${emulator}"
    TEGULA_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
    TEGULA_BINARY_DIR="${PROJECT_BINARY_DIR}")

# tegula_add_test(NAME COMMAND...): a test with a cache apart from the user's. Exit status 77 skips.
function(tegula_add_test name)
    add_test(NAME ${name} COMMAND ${ARGN})
    set_tests_properties(${name} PROPERTIES
        ENVIRONMENT TEGULA_CACHE_DIR=${PROJECT_BINARY_DIR}/cache
        SKIP_RETURN_CODE 77
        TIMEOUT 600)
endfunction()

# tegula_start_early(NAME...): tests so long that a run would end with them alone on one core.
function(tegula_start_early)
    set_tests_properties(${ARGN} PROPERTIES COST 1000)
endfunction()

function(tegula_add_test_area area)
    file(GLOB support CONFIGURE_DEPENDS ${area}/*.c)
    file(GLOB kernels CONFIGURE_DEPENDS ${area}/*.tile)
    set(programs ${support})
    list(FILTER programs INCLUDE REGEX "/test_[^/]*$")
    list(FILTER support EXCLUDE REGEX "/test_[^/]*$")
    set(library tegula_testing)
    if(programs AND (support OR kernels))
        set(library ${area}_support)
        add_library(${library} OBJECT ${support})
        tegula_add_kernels(${library} ${kernels})
        target_include_directories(${library} PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/${library}.kernels)
        target_link_libraries(${library} PUBLIC tegula_testing)
    endif()
    foreach(program IN LISTS programs)
        cmake_path(GET program STEM name)
        set(target ${area}_${name})
        add_executable(${target} ${program})
        target_link_libraries(${target} PRIVATE ${library})
        string(REGEX REPLACE "^test_" "" name ${name})
        tegula_add_test(${area}.${name} ${target})
    endforeach()
endfunction()

file(GLOB areas RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
foreach(area IN LISTS areas)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${area}/CMakeLists.txt)
        add_subdirectory(${area})
    elseif(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${area})
        tegula_add_test_area(${area})
    endif()
endforeach()
target_link_options(ptx_test_verifier PRIVATE LINKER:--wrap=gpu_verify)
