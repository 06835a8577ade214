# Software that we did not write, on fv0.
add_script_tests(conformance perftest pingpong rdma-core ucx)
