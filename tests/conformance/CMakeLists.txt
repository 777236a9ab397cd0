add_executable(conformance
    array.c cases.c expect.c formula.c functions.c main.c number.c run.c script.c)
target_link_libraries(conformance PRIVATE tegula_testing)
# These only work out what to expect, which would take most of a sanitized run.
if(TEGULA_SANITIZERS)
    set_source_files_properties(formula.c functions.c number.c PROPERTIES
        COMPILE_OPTIONS "-O2;-fno-sanitize=all")
endif()

tegula_add_test(conformance.host conformance -w host)
tegula_add_test(conformance.gpu conformance -w gpu)
tegula_add_test(conformance.assemble conformance -w assemble)
tegula_start_early(conformance.assemble)
