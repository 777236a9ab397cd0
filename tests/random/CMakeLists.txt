add_executable(random_kernels
    expression.c index.c inexact.c local.c pieces.c pipeline.c signature.c statement.c template.c
    trial.c rebind.c run.c main.c)
target_link_libraries(random_kernels PRIVATE tegula_testing)
tegula_add_test(random.kernels random_kernels --count 300)
tegula_add_test(random.ptx_sm_90 random_kernels --cpu --ptx --assemble 90 --seed 1000 --count 25)
tegula_add_test(random.ptx_sm_80 random_kernels --cpu --ptx --assemble 80 --seed 2000 --count 25)
