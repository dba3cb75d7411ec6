# Keeps the benchmark working. NumPy, which the tests have anyway, stands in for the peers.
scatterd_python_test(bench_tiny -m bench --build ${PROJECT_BINARY_DIR} --tiny --rounds 1 --workers 2
                     --peers numpy --calls 30)
