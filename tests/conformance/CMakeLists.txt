add_executable(conformance
    array.c cases.c expect.c formula.c functions.c main.c number.c run.c script.c)
target_link_libraries(conformance PRIVATE tegula_testing)

tegula_add_test(conformance.host conformance -w host)
tegula_add_test(conformance.gpu conformance -w gpu)
tegula_add_test(conformance.assemble conformance -w assemble)
