add_executable(docs_test_language test_language.c)
target_link_libraries(docs_test_language PRIVATE tegula_testing)
tegula_add_test(docs.language docs_test_language)

tegula_add_test(docs.layers bash ${CMAKE_CURRENT_SOURCE_DIR}/layers.sh
                ${PROJECT_BINARY_DIR} ${CMAKE_C_COMPILER})

if(TEGULA_INSTALL AND NOT CMAKE_CROSSCOMPILING AND NOT TEGULA_SANITIZERS)
    tegula_add_test(docs.pages bash ${CMAKE_CURRENT_SOURCE_DIR}/pages.sh
                    ${PROJECT_BINARY_DIR} ${CMAKE_C_COMPILER})
endif()
