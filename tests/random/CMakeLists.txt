add_executable(random_kernels
    expression.c index.c inexact.c statement.c template.c trial.c run.c main.c)
target_link_libraries(random_kernels PRIVATE tegula_testing)
tegula_add_test(random.kernels random_kernels --count 300)
