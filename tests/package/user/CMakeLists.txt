# A project of someone else's. It fetches Tegula from URL if that is set, and else finds it.
cmake_minimum_required(VERSION 3.21)
project(user ${LANGUAGE})

if(URL)
    include(FetchContent)
    FetchContent_Declare(tegula GIT_REPOSITORY ${URL} GIT_TAG ${TAG})
    FetchContent_MakeAvailable(tegula)
else()
    find_package(tegula 0.1 REQUIRED)
endif()

set_source_files_properties(user.c PROPERTIES LANGUAGE ${LANGUAGE})
foreach(library kernels kernels_static)
    add_executable(with_${library} user.c)
    tegula_add_kernels(with_${library} answer.tile INCLUDE_DIRECTORIES library DEFINITIONS HALF=20)
    target_link_libraries(with_${library} PRIVATE tegula::${library})
endforeach()
